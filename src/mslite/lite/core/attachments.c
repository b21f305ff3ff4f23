/* What a model's file holds beside its graphs. */
#include <string.h>

#include "model.h"

const void *msl_attachment(const msl_model *model, const char *name, size_t *size) {
  fb_buffer head = model->head; /* Reading marks damage, and threads share the model. */
  fb_vector list = fb_list(&head, fb_root(&head, 4), FB_MODEL_ATTACHMENTS, 4);
  *size = 0;
  for (int32_t i = 0; i < list.count; i++) {
    fb_table table = fb_table_at(&head, list, i);
    uint64_t offset = fb_scalar(&head, table, FB_ATTACHMENT_OFFSET, 8, 0);
    uint64_t bytes = fb_scalar(&head, table, FB_ATTACHMENT_SIZE, 8, 0);
    if (strcmp(fb_string(&head, table, FB_ATTACHMENT_NAME), name)) continue;
    if (offset > model->weights_bytes || bytes > model->weights_bytes - offset) break;
    *size = (size_t)bytes;
    return model->weights + offset;
  }
  return NULL;
}

const char *msl_label(const msl_model *model, int64_t index) {
  size_t size;
  const char *label = msl_attachment(model, "labels", &size), *end;
  while (index >= 0 && size && (end = memchr(label, 0, size))) {
    if (!index--) return label;
    size -= (size_t)(end + 1 - label);
    label = end + 1;
  }
  return NULL;
}
