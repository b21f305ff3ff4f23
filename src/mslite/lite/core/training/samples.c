/* Keeps what the frozen layers make of each sample, and stacks samples for the training graphs. */
#include <math.h>
#include <string.h>

#include "checks/elements.h"
#include "trainer.h"

static size_t bytes_of(const msl_tensor *x) {
  return (size_t)(msl_size_of(x) * msl_dtypes[x->dtype].bytes);
}

static size_t header_bytes(const msl_trainer *self) {
  return (size_t)msl_aligned(sizeof(msl_sample) + (self->feature_count + 1) * sizeof(msl_tensor));
}

static msl_status check_label(const msl_trainer *self, const msl_tensor *label, msl_error *error) {
  msl_value value = {.rank = label ? label->rank : -1};
  bool is_valid = value.rank >= 0 && value.rank <= MSL_MAX_RANK && label->data &&
                  label->dtype >= MSL_FLOAT32 && label->dtype <= MSL_UINT64;
  if (is_valid) memcpy(value.shape, label->shape, sizeof value.shape);
  if (!is_valid || !msl_count_elements(&value) || !value.size) {
    return msl_fail(error, MSL_BAD_INPUT, "the label is empty, or no tensor");
  }
  int64_t classes = self->facts->classes, targets = self->facts->targets;
  if (msl_is_float(label) && targets && value.size != targets) {
    return msl_fail(error, MSL_BAD_INPUT,
                    "the label has %d floats, but the model gives %d\n"
                    "To fix: give a class as an integer",
                    value.size, targets);
  }
  for (int64_t i = 0; i < value.size; i++) {
    double number = msl_number_at(label, i);
    if (!isfinite((float)number)) {
      return msl_fail(error, MSL_BAD_INPUT, "the label holds NaN or infinity");
    }
    if (!msl_is_float(label) && (number < 0 || (classes && number >= (double)classes))) {
      return msl_fail(error, MSL_BAD_INPUT,
                      "the label is %d, but the model has %d classes, counted from 0\n"
                      "To fix: for classes of your own, convert it with --new-head",
                      msl_integer_at(label, i), classes);
    }
  }
  return MSL_OK;
}

static msl_status make_place(msl_trainer *self, msl_error *error) {
  if (self->sample_count < self->sample_capacity) return MSL_OK;
  size_t capacity = 2 * self->sample_capacity + 16, item = sizeof *self->samples;
  msl_sample **places = msl_claim(self, (uint64_t)capacity * item, error);
  if (!places) return MSL_OUT_OF_MEMORY;
  if (self->samples) memcpy(places, self->samples, self->sample_count * item);
  msl_give_back(self, self->samples, self->sample_capacity * item);
  self->samples = places;
  self->sample_capacity = capacity;
  return MSL_OK;
}

msl_status msl_trainer_add(msl_trainer *self, const msl_tensor *inputs, size_t input_count,
                           const msl_tensor *label, msl_error *error) {
  size_t count = self->feature_count;
  const msl_tensor *features = self->outputs;
  MSL_TRY(check_label(self, label, error));
  MSL_TRY(make_place(self, error));
  MSL_TRY(msl_run_graph(self, MSL_FEATURES, inputs, input_count, self->outputs, count, error));
  int64_t label_size = msl_size_of(label);
  uint64_t bytes = header_bytes(self) + (uint64_t)label_size * sizeof(float);
  for (size_t i = 0; i < count; i++) {
    if (features[i].rank == MSL_MAX_RANK) {
      return msl_fail(error, MSL_UNSUPPORTED, "a feature has too many dimensions to be stacked");
    }
    bytes += msl_aligned(bytes_of(&features[i]));
  }
  msl_sample *sample = msl_claim(self, bytes, error);
  if (!sample) return MSL_OUT_OF_MEMORY;
  sample->bytes = bytes;
  sample->is_class = !msl_is_float(label);
  uint8_t *next = (uint8_t *)sample + header_bytes(self);
  for (size_t i = 0; i < count; i++) {
    size_t size = bytes_of(&features[i]);
    sample->parts[i] = features[i];
    sample->parts[i].data = size ? memcpy(next, features[i].data, size) : next;
    next += msl_aligned(size);
  }
  sample->parts[count] = (msl_tensor){next, MSL_FLOAT32, 1, {label_size}};
  for (int64_t i = 0; i < label_size; i++) ((float *)next)[i] = (float)msl_number_at(label, i);
  self->samples[self->sample_count++] = sample;
  return MSL_OK;
}

size_t msl_trainer_samples(const msl_trainer *self) { return self->sample_count; }

void msl_trainer_forget(msl_trainer *self, size_t kept) {
  while (self->sample_count > kept) {
    msl_sample *sample = self->samples[--self->sample_count];
    msl_give_back(self, sample, sample->bytes);
  }
}

msl_status msl_check_range(const msl_trainer *self, size_t first, size_t count, msl_error *error) {
  if (!count) return msl_fail(error, MSL_BAD_INPUT, "there are no samples");
  if (first < self->sample_count && count <= self->sample_count - first) return MSL_OK;
  return msl_fail(error, MSL_BAD_INPUT, "the trainer has only %d samples",
                  (int64_t)self->sample_count);
}

static bool are_alike(const msl_trainer *self, const msl_sample *a, const msl_sample *b) {
  for (size_t i = 0; i <= self->feature_count; i++) {
    if (memcmp(a->parts[i].shape, b->parts[i].shape, 8 * (size_t)a->parts[i].rank)) return false;
  }
  return a->is_class == b->is_class;
}

static msl_status stack(msl_trainer *self, const size_t *numbers, size_t count, msl_error *error) {
  const msl_sample *first = self->samples[numbers[0]];
  uint64_t bytes = first->bytes * count;
  if (bytes > self->stacked_bytes) {
    msl_give_back(self, self->stacked, self->stacked_bytes);
    self->stacked_bytes = 0;
    if (!(self->stacked = msl_claim(self, bytes, error))) return MSL_OUT_OF_MEMORY;
    self->stacked_bytes = bytes;
  }
  uint8_t *next = self->stacked;
  for (size_t i = 0; i <= self->feature_count; i++) {
    const msl_tensor *part = &first->parts[i];
    size_t size = bytes_of(part);
    self->inputs[i] = (msl_tensor){next, part->dtype, part->rank + 1, {(int64_t)count}};
    memcpy(self->inputs[i].shape + 1, part->shape, 8 * (size_t)part->rank);
    for (size_t row = 0; row < count; row++) {
      memcpy(next + row * size, self->samples[numbers[row]]->parts[i].data, size);
    }
    next += msl_aligned(count * size);
  }
  /* The graphs compute both kinds of loss. The one that they drop gets one number a sample. */
  msl_tensor *labels = self->inputs + self->feature_count;
  labels[MSL_TARGETS] = labels[MSL_CLASSES];
  labels[first->is_class ? MSL_TARGETS : MSL_CLASSES].shape[1] = 1;
  labels[MSL_IS_CLASS] = (msl_tensor){&first->is_class, MSL_BOOL, 0, {0}};
  return MSL_OK;
}

static bool has_floats(const msl_tensor *y, size_t count) {
  return y->dtype == MSL_FLOAT32 && msl_size_of(y) == (int64_t)count;
}

msl_status msl_run_stack(msl_trainer *self, int graph, const size_t *numbers, size_t *count,
                         msl_error *error) {
  size_t taken = 1, gradients = graph == MSL_GRADIENT ? self->weight_count : 0;
  while (taken < *count && (int64_t)taken < self->facts->stack &&
         are_alike(self, self->samples[numbers[0]], self->samples[numbers[taken]])) {
    taken++;
  }
  *count = taken;
  if (self->options.should_stop && self->options.should_stop(self->options.context)) {
    return msl_fail(error, MSL_CANCELLED, "training was cancelled");
  }
  MSL_TRY(stack(self, numbers, taken, error));
  MSL_TRY(msl_run_graph(self, graph, self->inputs,
                        self->feature_count + MSL_LABEL_INPUTS + self->weight_count, self->outputs,
                        MSL_SCORE_OUTPUTS + gradients, error));
  for (size_t i = 0; i < MSL_SCORE_OUTPUTS + gradients; i++) {
    size_t size = i < MSL_SCORE_OUTPUTS ? 1 : self->weights[i - MSL_SCORE_OUTPUTS].size;
    if (!has_floats(&self->outputs[i], size)) {
      return msl_fail(error, MSL_BAD_FILE, "the model's training graphs do not fit its weights");
    }
  }
  return MSL_OK;
}
