/* Shows a step to a back end. */
#include <string.h>

#include "backend.h"

static msl_backend_attribute describe_attribute(const msl_attribute_info *info,
                                                const msl_attribute *attribute) {
  msl_backend_attribute shown = {info->name, 1, NULL, NULL};
  if (info->kind == MSL_ATTRIBUTE_FLOAT) {
    shown.reals = &attribute->real;
  } else {
    /* An empty list has an address too, so that its kind shows. */
    if (info->kind == MSL_ATTRIBUTE_LIST) shown.count = (size_t)attribute->count;
    bool has_list = info->kind == MSL_ATTRIBUTE_LIST && shown.count;
    shown.integers = has_list ? attribute->list : &attribute->integer;
  }
  return shown;
}

const msl_backend_node *msl_describe(msl_heap *heap, const msl_step *step,
                                     const msl_tensor *const *tensors) {
  msl_backend_node *node;
  msl_backend_attribute *attributes;
  const msl_tensor **inputs, **outputs;
  if (!MSL_TAKE(heap, node, 1) || !MSL_TAKE(heap, attributes, step->op->attribute_count) ||
      !MSL_TAKE(heap, inputs, step->input_count) || !MSL_TAKE(heap, outputs, step->output_count)) {
    return NULL;
  }
  for (int32_t i = 0; i < step->input_count; i++) {
    inputs[i] = step->inputs[i] == MSL_NONE ? NULL : tensors[step->inputs[i]];
  }
  for (int32_t i = 0; i < step->output_count; i++) outputs[i] = tensors[step->outputs[i]];
  for (int32_t i = 0; i < step->op->attribute_count; i++) {
    attributes[i] = describe_attribute(&step->op->attributes[i], &step->attributes[i]);
  }
  *node = (msl_backend_node){.op = step->op->name,
                             .name = step->source,
                             .inputs = inputs,
                             .outputs = outputs,
                             .attributes = attributes,
                             .input_count = (size_t)step->input_count,
                             .output_count = (size_t)step->output_count,
                             .attribute_count = (size_t)step->op->attribute_count};
  return node;
}

const msl_backend_attribute *msl_find_attribute(const msl_backend_node *node, const char *name) {
  for (size_t i = 0; i < node->attribute_count; i++) {
    if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
  }
  return NULL;
}
