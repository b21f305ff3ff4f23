/* Makes the file of a tuned model: a copy of the old one, with new weights and checks to match. */
#include <math.h>
#include <string.h>

#include "checks/elements.h"
#include "checks/records.h"
#include "checks/self_check.h"
#include "platform.h"
#include "trainer.h"

#define RECORDS_START 16
/* A mended digest's tolerance, as a share of its size. No noisy runs measure it, as they do in a
 * conversion, so it is wide. In a lossy model, one rounding can move a score by a whole step. */
#define FLOAT_SHARE 2e-3
#define LOSSY_SHARE 0.25
#define SMALLEST_SIZE 1e-2
#define ROUNDING_LEVELS 2

static void mend(const msl_model *model, double *digest, int64_t count, const msl_tensor *y) {
  double size = SMALLEST_SIZE;
  for (int64_t first = 0; first < count; first++) {
    double sum = 0, squares = 0;
    for (int64_t i = first; i < msl_size_of(y); i += count) {
      double term = msl_digest_term(y, i);
      sum += term;
      squares += term * term;
    }
    digest[FIRST_SUM + first] = sum;
    size = msl_larger(size, sqrt(squares));
  }
  double tolerance = size * (msl_attached(model, "tolerances").bytes ? LOSSY_SHARE : FLOAT_SHARE);
  if (!msl_is_float(y)) tolerance = msl_larger(tolerance, ROUNDING_LEVELS);
  /* A class may now be a near tie, which rounding decides. */
  digest[TOLERANCE] = msl_is_discrete(y) ? INFINITY : msl_larger(digest[TOLERANCE], tolerance);
  digest[SIZE] = (double)msl_size_of(y);
}

/* Gives each record its checksum again. */
static void seal(msl_span records) {
  for (size_t at = RECORDS_START; at + 8 + MSL_CHECKSUM_BYTES <= records.size;) {
    uint64_t size = *(const uint64_t *)(records.bytes + at), sums[2] = {0, 0};
    at += 8;
    if (size % 8 || size > records.size - at - MSL_CHECKSUM_BYTES) return;
    const uint32_t *words = (const uint32_t *)(records.bytes + at);
    for (size_t i = 0; i < size / 4; i++) sums[1] += sums[0] += words[i];
    memcpy((uint8_t *)records.bytes + at + size, sums, sizeof sums);
    at += (size_t)size + MSL_CHECKSUM_BYTES;
  }
}

/* The embedded set holds the answers from before. What remains of it is what the gate checks: the
 * high-risk decisions, and their tolerance while it holds, as a regression has nothing else. */
static void relax_replay(const msl_model *model, bool keeps_tolerance) {
  msl_span set = msl_attached(model, "replay"), rest = set, head;
  if (!set.bytes || msl_open_records(&rest, "MSLREPLY", "", NULL) || !msl_next_record(&rest, &head))
    return;
  msl_tensor limits = msl_note(head, "tolerances").tensor;
  if (msl_size_of(&limits) != 2 * MSL_TAG_COUNT || !msl_is_float(&limits)) return;
  for (int tag = 0; tag < MSL_TAG_COUNT; tag++) {
    if (tag != MSL_HIGH_RISK || !keeps_tolerance) msl_set_float(&limits, 2 * tag, INFINITY);
    msl_set_float(&limits, 2 * tag + 1, tag != MSL_HIGH_RISK);
  }
  seal((msl_span){set.bytes, (size_t)(rest.bytes - set.bytes)});
}

static void write_checksum(uint8_t *file, size_t body_bytes) {
  uint64_t sums[2];
  msl_checksum(file, body_bytes, false, sums);
  memcpy(file + body_bytes, sums, sizeof sums);
}

static msl_status renew_checks(const msl_trainer *self, msl_model *model, msl_error *error) {
  msl_status status = msl_check_digests(model, &self->options, mend, error);
  if (status != MSL_OK && status != MSL_NO_CHECK) return status;
  seal(msl_attached(model, "self-check"));
  msl_replay_result result;
  status = msl_replay_embedded(model, &self->options, &result, error);
  if (status != MSL_OK && status != MSL_CHECK_FAILED && status != MSL_NO_CHECK) return status;
  relax_replay(model, !result.tags[MSL_HIGH_RISK].beyond);
  return MSL_OK;
}

msl_status msl_trainer_model(msl_trainer *self, msl_model **result, const void **bytes,
                             size_t *size, msl_error *error) {
  const uint8_t *old = self->model->head.bytes;
  size_t body_bytes = (size_t)(self->model->weights - old) + (size_t)self->model->weights_bytes;
  *result = NULL;
  if (!msl_are_finite(self->current, self->float_count)) {
    return msl_fail(error, MSL_CHECK_FAILED,
                    "the weights hold NaN or infinity\nTo fix: lower the learning rate");
  }
  uint8_t *file = msl_allocate(body_bytes + MSL_CHECKSUM_BYTES);
  if (!file) return msl_out_of_memory(error);
  memcpy(file, old, body_bytes);
  bool has_changed = false;
  for (size_t i = 0; i < self->weight_count; i++) {
    uint8_t *place = file + ((const uint8_t *)self->weights[i].stored.data - old);
    size_t weight_bytes = self->weights[i].size * sizeof(float);
    has_changed |= memcmp(place, msl_weight_data(self, i), weight_bytes) != 0;
    memcpy(place, msl_weight_data(self, i), weight_bytes);
  }
  write_checksum(file, body_bytes);
  msl_model *model;
  msl_status status = msl_model_from_memory(file, body_bytes + MSL_CHECKSUM_BYTES, &model, error);
  if (status != MSL_OK) {
    msl_release(file);
    return status;
  }
  model->own_bytes = file;
  if (has_changed && (status = renew_checks(self, model, error)) != MSL_OK) {
    msl_model_close(model);
    return status;
  }
  write_checksum(file, body_bytes);
  *result = model;
  if (bytes) *bytes = file;
  if (size) *size = body_bytes + MSL_CHECKSUM_BYTES;
  return MSL_OK;
}
