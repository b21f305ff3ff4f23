/* Opens a model: checks the container, then has each graph decoded, scheduled and packed. */
#include "model.h"

#include <string.h>

#include "message.h"
#include "platform.h"
#include "watch.h"

#define HEADER_BYTES 12
#define EVICTED_BYTES ((size_t)2 << 20)

/* Fletcher's sums over 32-bit words. Sixteen interleaved pairs of sums vectorize. */
void msl_checksum(const uint8_t *bytes, size_t size, bool evicts, uint64_t found[2]) {
  enum { LANES = MSL_ALIGNMENT / 4 };
  uint64_t sums[LANES] = {0}, sums_of_sums[LANES] = {0};
  found[0] = found[1] = 0;
  for (size_t at = 0; at < size; at += MSL_ALIGNMENT) {
    const uint32_t *words = (const uint32_t *)(bytes + at);
    for (int lane = 0; lane < LANES; lane++) sums_of_sums[lane] += sums[lane] += words[lane];
    if (!MSL_BARE_METAL && evicts && at && at % EVICTED_BYTES == 0) {
      msl_evict(bytes + at - EVICTED_BYTES, EVICTED_BYTES);
    }
  }
  for (int lane = 0; lane < LANES; lane++) {
    found[0] += sums[lane];
    found[1] += LANES * sums_of_sums[lane] - (uint64_t)lane * sums[lane];
  }
}

static bool has_right_checksum(const msl_model *model, const uint8_t *bytes, size_t size) {
  uint64_t found[2];
  msl_checksum(bytes, size, model->is_mapped, found);
  return memcmp(found, bytes + size, sizeof found) == 0;
}

static msl_status check_container(msl_model *model, const uint8_t *bytes, size_t size,
                                  msl_error *error) {
  const char *remedy = "\nTo fix: copy or convert the model again";
  if (size >= HEADER_BYTES && !memcmp(bytes + 8, MSL_MIR_IDENTIFIER, 4)) {
    return msl_fail(error, MSL_BAD_FILE,
                    "this is an exported .mir, which does not run as it is\n"
                    "To fix: convert it with `mslite convert` or mslite.convert");
  }
  if (size < HEADER_BYTES || memcmp(bytes + 8, MSL_IDENTIFIER, 4)) {
    return msl_fail(error, MSL_BAD_FILE,
                    "this is not an mslite model\nTo fix: make one with `mslite convert`");
  }
  uint64_t head_bytes = 4 + (uint64_t)*(const uint32_t *)bytes;
  if (head_bytes > size) return msl_fail(error, MSL_BAD_FILE, "the model is truncated%s", remedy);
  fb_buffer *head = &model->head;
  *head = (fb_buffer){bytes, (size_t)head_bytes, false};
  int64_t version = (int64_t)fb_scalar(head, fb_root(head, 4), FB_MODEL_VERSION, 4, 0);
  if (version > MSL_FORMAT_VERSION) {
    return msl_fail(error, MSL_UNSUPPORTED,
                    "the model needs format version %d, but this release reads up to version %d\n"
                    "To fix: upgrade mslite",
                    version, (int64_t)MSL_FORMAT_VERSION);
  }
  model->weights_bytes = fb_scalar(head, fb_root(head, 4), FB_MODEL_WEIGHTS_BYTES, 8, 0);
  uint64_t body_bytes = msl_aligned(head_bytes) + model->weights_bytes;
  if (model->weights_bytes > size || body_bytes + MSL_CHECKSUM_BYTES > size) {
    return msl_fail(error, MSL_BAD_FILE, "the model is truncated%s", remedy);
  }
  if (body_bytes % MSL_ALIGNMENT || body_bytes + MSL_CHECKSUM_BYTES != size ||
      !has_right_checksum(model, bytes, (size_t)body_bytes)) {
    return msl_fail(error, MSL_BAD_FILE, "the model is damaged: its checksum is wrong%s", remedy);
  }
  model->weights = bytes + msl_aligned(head_bytes);
  return MSL_OK;
}

static msl_status choose_isa(msl_model *model, const char *wanted, msl_error *error) {
  for (model->isa = msl_isas; model->isa->name; model->isa++) {
    bool is_wanted = !wanted || !*wanted || strcmp(wanted, model->isa->name) == 0;
    if (is_wanted && model->isa->is_supported()) return MSL_OK;
  }
  msl_fail(error, MSL_UNSUPPORTED, "MSLITE_ISA is '%s', but this machine runs only:", wanted);
  for (const msl_isa *isa = msl_isas; isa->name; isa++) {
    if (isa->is_supported()) msl_append(error, " %s", isa->name);
  }
  return MSL_UNSUPPORTED;
}

static msl_status load(msl_model *model, const uint8_t *bytes, size_t size, const char *isa,
                       msl_error *error) {
  MSL_TRY(check_container(model, bytes, size, error));
  MSL_TRY(choose_isa(model, isa, error));
  fb_vector graphs = fb_list(&model->head, fb_root(&model->head, 4), FB_MODEL_GRAPHS, 4);
  if (!graphs.count) return msl_fail(error, MSL_BAD_FILE, "the model holds no graph");
  model->graph_count = graphs.count;
  if (!MSL_TAKE(&model->heap, model->graphs, graphs.count)) return msl_out_of_memory(error);
  for (int32_t index = graphs.count - 1; index >= 0; index--) {
    MSL_TRY(msl_decode_graph(model, index, fb_table_at(&model->head, graphs, index), error));
    MSL_TRY(msl_absorb_steps(model, &model->graphs[index], error));
  }
  MSL_TRY(msl_choose_kernels(model, error));
  for (int32_t index = 0; index < graphs.count; index++) {
    MSL_TRY(msl_schedule(&model->heap, &model->graphs[index], error));
  }
  return MSL_OK;
}

static msl_status from_memory(const void *bytes, size_t size, const char *isa, bool is_mapped,
                              msl_model **result, msl_error *error) {
  *result = NULL;
  if (!bytes || (uintptr_t)bytes % 8) {
    return msl_fail(error, MSL_BAD_INPUT, "a model's bytes must be aligned to 8");
  }
  msl_model *model = msl_allocate(sizeof *model);
  if (!model) return msl_out_of_memory(error);
  memset(model, 0, sizeof *model);
  model->is_mapped = is_mapped;
  msl_status status = load(model, bytes, size, isa, error);
  if (status == MSL_OK) {
    *result = model;
  } else {
    msl_model_close(model);
  }
  return status;
}

msl_status msl_model_from_memory(const void *bytes, size_t size, msl_model **model,
                                 msl_error *error) {
  return from_memory(bytes, size, msl_setting("MSLITE_ISA"), false, model, error);
}

msl_status msl_mapped_model(const void *bytes, size_t size, msl_model **model, msl_error *error) {
  return from_memory(bytes, size, msl_setting("MSLITE_ISA"), true, model, error);
}

msl_status msl_baseline_model(const void *bytes, size_t size, msl_model **model, msl_error *error) {
  const msl_isa *oldest = msl_isas;
  while (oldest[1].name) oldest++;
  return from_memory(bytes, size, oldest->name, false, model, error);
}

/* The model keeps the mapping, unless it fails to load. */
static msl_status from_mapping(const uint8_t *bytes, size_t size, msl_model **model,
                               msl_error *error) {
  msl_status status = msl_mapped_model(bytes, size, model, error);
  if (status == MSL_OK) {
    (*model)->mapped_bytes = size;
  } else {
    msl_unmap_file(bytes, size);
  }
  return status;
}

msl_status msl_model_open(const char *path, msl_model **model, msl_error *error) {
  const uint8_t *bytes;
  size_t size;
  msl_error cause;
  *model = NULL;
  const char *reason = msl_map_file(path, &bytes, &size);
  if (reason) return msl_fail(error, MSL_BAD_FILE, "cannot read '%s': %s", path, reason);
  msl_status status = from_mapping(bytes, size, model, &cause);
  if (status == MSL_OK) return MSL_OK;
  return msl_fail(error, status, "cannot load '%s': %s", path, cause.message);
}

msl_status msl_model_from_descriptor(int file, int64_t offset, int64_t size, msl_model **model,
                                     msl_error *error) {
  const uint8_t *bytes;
  *model = NULL;
  const char *reason = msl_map_part(file, offset, size, &bytes);
  if (reason) return msl_fail(error, MSL_BAD_FILE, "cannot read the model: %s", reason);
  return from_mapping(bytes, (size_t)size, model, error);
}

void msl_model_close(msl_model *model) {
  if (!model) return;
  if (model->mapped_bytes) msl_unmap_file(model->head.bytes, model->mapped_bytes);
  msl_heap_release(&model->heap);
  msl_release(model->packed);
  msl_release(model->own_bytes);
  msl_release(model);
}

const char *msl_model_isa(const msl_model *model) { return model->isa->name; }
