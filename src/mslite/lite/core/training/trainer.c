/* Opens a trainer, and gives access to its weights. */
#include "trainer.h"

#include <math.h>
#include <string.h>

#include "checks/elements.h"
#include "platform.h"

#define VERSION 1
#define FLOATS_PER_LINE (MSL_ALIGNMENT / sizeof(float))

static const char *const graph_names[MSL_TRAINING_GRAPHS] = {
    "train.features", "train.loss", "train.gradient", "train.update", "train.weights"};

static msl_status damaged(msl_error *error) {
  return msl_fail(error, MSL_BAD_FILE,
                  "the model's training graphs are damaged\nTo fix: convert it again");
}

void *msl_claim(msl_trainer *self, uint64_t bytes, msl_error *error) {
  uint64_t used = self->held_bytes, limit = self->options.memory_limit;
  for (int i = 0; i < MSL_TRAINING_GRAPHS; i++) used += self->runs[i]->total_bytes;
  if (bytes > SIZE_MAX / 2 || used + bytes > limit) {
    msl_fail(error, MSL_OUT_OF_MEMORY,
             "training needs more than the limit of %d bytes\n"
             "To fix: give fewer samples, or train fewer layers",
             (int64_t)limit);
    return NULL;
  }
  void *block = msl_allocate((size_t)bytes);
  if (!block) {
    msl_out_of_memory(error);
    return NULL;
  }
  self->held_bytes += bytes;
  return memset(block, 0, (size_t)bytes);
}

void msl_give_back(msl_trainer *self, void *block, uint64_t bytes) {
  if (block) self->held_bytes -= bytes;
  msl_release(block);
}

bool msl_are_finite(const float *x, size_t count) {
  bool all = true;
  for (size_t i = 0; i < count; i++) all &= isfinite(x[i]) != 0;
  return all;
}

msl_status msl_run_graph(msl_trainer *self, int graph, const msl_tensor *inputs, size_t input_count,
                         msl_tensor *outputs, size_t output_count, msl_error *error) {
  if (self->delegate && graph != MSL_UPDATE) {
    if (!self->delegate(graph_names[graph], inputs, input_count, outputs)) return MSL_OK;
    return msl_fail(error, MSL_BACKEND_ERROR, "the device could not run '%s'", graph_names[graph]);
  }
  msl_interpreter *run = self->runs[graph];
  uint64_t others = self->held_bytes, limit = self->options.memory_limit;
  for (int i = 0; i < MSL_TRAINING_GRAPHS; i++)
    others += i == graph ? 0 : self->runs[i]->total_bytes;
  run->options.memory_limit = others + run->total_bytes < limit ? limit - others : run->total_bytes;
  return msl_run(run, inputs, input_count, outputs, output_count, error);
}

void msl_trainer_delegate(msl_trainer *self, msl_delegate delegate) { self->delegate = delegate; }

static msl_status find_weights(msl_trainer *self, size_t facts_bytes, msl_error *error) {
  const msl_graph *graph = self->runs[MSL_WEIGHTS]->main->graph;
  size_t count = self->weight_count = (size_t)graph->outputs.count;
  self->feature_count = (size_t)self->runs[MSL_FEATURES]->main->graph->outputs.count;
  if (facts_bytes != sizeof *self->facts + count * sizeof(double) || self->facts->stack < 1) {
    return damaged(error);
  }
  if (!MSL_TAKE(&self->heap, self->weights, count) ||
      !MSL_TAKE(&self->heap, self->inputs, self->feature_count + MSL_LABEL_INPUTS + count) ||
      !MSL_TAKE(&self->heap, self->outputs, self->feature_count + MSL_SCORE_OUTPUTS + count)) {
    return msl_out_of_memory(error);
  }
  for (size_t i = 0; i < count; i++) {
    const msl_value *value = graph->values[graph->outputs.values[i]].declared;
    if (!value->data || value->dtype != MSL_FLOAT32) return damaged(error);
    size_t size = (size_t)value->size;
    self->weights[i] =
        (msl_weight){graph->outputs.ports[i].name, msl_tensor_of(value), self->float_count, size};
    self->float_count += size + -size % FLOATS_PER_LINE;
    if (self->float_count > self->model->weights_bytes / sizeof(float)) return damaged(error);
  }
  return MSL_OK;
}

static msl_status set_up(msl_trainer *self, msl_error *error) {
  size_t facts_bytes;
  self->facts = msl_attachment(self->model, "training", &facts_bytes);
  if (!self->facts) {
    return msl_fail(error, MSL_BAD_INPUT,
                    "the model is not trainable\nTo fix: convert it with --trainable");
  }
  if (facts_bytes < sizeof *self->facts || (uintptr_t)self->facts % 8) return damaged(error);
  if (self->facts->version > VERSION) {
    return msl_fail(error, MSL_UNSUPPORTED,
                    "training this model needs a newer release\nTo fix: upgrade mslite");
  }
  for (int i = 0; i < MSL_TRAINING_GRAPHS; i++) {
    msl_options options = self->options;
    options.graph = graph_names[i];
    if (i >= MSL_UPDATE) options.threads = 1;
    MSL_TRY(msl_interpreter_open(self->model, &options, &self->runs[i], error));
    if (self->runs[i]->main->graph->state_count) return damaged(error);
  }
  MSL_TRY(find_weights(self, facts_bytes, error));
  self->current = msl_claim(self, self->float_count * sizeof(float), error);
  if (!self->current) return MSL_OUT_OF_MEMORY;
  for (size_t i = 0; i < self->weight_count; i++) {
    msl_trainer_weight(self, i, msl_weight_input(self, i));
    msl_trainer_set_weight(self, i, NULL, 0, NULL);
  }
  return MSL_OK;
}

msl_status msl_trainer_open(const msl_model *model, const msl_options *options,
                            msl_trainer **result, msl_error *error) {
  *result = NULL;
  if (options && options->backend) {
    return msl_fail(error, MSL_UNSUPPORTED, "a trainer takes no back end");
  }
  msl_trainer *self = msl_allocate(sizeof *self);
  if (!self) return msl_out_of_memory(error);
  *self = (msl_trainer){.model = model, .options = options ? *options : (msl_options){0}};
  self->options.graph = NULL;
  if (!self->options.memory_limit) self->options.memory_limit = msl_physical_bytes();
  msl_status status = set_up(self, error);
  if (status == MSL_OK) {
    *result = self;
  } else {
    msl_trainer_close(self);
  }
  return status;
}

void msl_trainer_reset(msl_trainer *self) {
  float **arrays[] = {&self->sums, &self->means, &self->squares, &self->anchor};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) {
    msl_give_back(self, *arrays[i], self->float_count * sizeof(float));
    *arrays[i] = NULL;
  }
  self->mean_weight = self->square_weight = 0;
}

void msl_trainer_close(msl_trainer *self) {
  if (!self) return;
  msl_trainer_reset(self);
  msl_trainer_forget(self, 0);
  for (int i = 0; i < MSL_TRAINING_GRAPHS; i++) msl_interpreter_close(self->runs[i]);
  msl_release(self->samples);
  msl_release(self->stacked);
  msl_release(self->current);
  msl_heap_release(&self->heap);
  msl_release(self);
}

const char *msl_trainer_weight(const msl_trainer *self, size_t index, msl_tensor *weight) {
  if (index >= self->weight_count) return NULL;
  if (weight) {
    *weight = self->weights[index].stored;
    weight->data = msl_weight_data(self, index);
  }
  return self->weights[index].name;
}

msl_status msl_trainer_set_weight(msl_trainer *self, size_t index, const float *data, size_t count,
                                  msl_error *error) {
  if (index >= self->weight_count) return msl_fail(error, MSL_BAD_INPUT, "there is no such weight");
  const msl_weight *weight = &self->weights[index];
  if (data && count != weight->size) {
    return msl_fail(error, MSL_BAD_INPUT, "the weight '%s' has %d elements, not %d", weight->name,
                    (int64_t)weight->size, (int64_t)count);
  }
  if (data && !msl_are_finite(data, count)) {
    return msl_fail(error, MSL_BAD_INPUT, "the weight '%s' holds NaN or infinity", weight->name);
  }
  memmove(msl_weight_data(self, index), data ? data : weight->stored.data,
          weight->size * sizeof(float));
  return MSL_OK;
}
