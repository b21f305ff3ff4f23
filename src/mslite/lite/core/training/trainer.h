/* A trainer: the weights that change, the samples, and an interpreter for each training graph.
 * mslite/learning/graphs.py makes those graphs, and says what they take and give. */
#pragma once
#include "interpreter.h"
#include "message.h"

enum { MSL_FEATURES, MSL_LOSS, MSL_GRADIENT, MSL_UPDATE, MSL_WEIGHTS, MSL_TRAINING_GRAPHS };
/* What the loss and the gradient take between the features and the weights, and give first. */
enum { MSL_CLASSES, MSL_TARGETS, MSL_IS_CLASS, MSL_LABEL_INPUTS };
enum { MSL_LOSS_SUM, MSL_CORRECT, MSL_SCORE_OUTPUTS };

/* The attachment "training". */
typedef struct {
  int64_t version;
  int64_t stack;   /* the most samples in one run of a graph */
  int64_t visits;  /* about how many samples a fit of the default length sees */
  int64_t classes; /* 0 if that depends on the input, as for `targets` */
  int64_t targets; /* the floats that the model gives for a sample */
  double rates[];  /* for each weight; negative if its elements share Adam's divisor */
} msl_training_facts;

typedef struct {
  uint64_t bytes;
  bool is_class;
  msl_tensor parts[]; /* the features, then the label as a vector of floats */
} msl_sample;

typedef struct {
  const char *name;
  msl_tensor stored; /* in the model's file */
  size_t start, size;
} msl_weight;

struct msl_trainer {
  const msl_model *model;
  const msl_training_facts *facts;
  msl_options options;
  msl_delegate delegate;
  msl_interpreter *runs[MSL_TRAINING_GRAPHS];
  msl_heap heap;
  msl_weight *weights;
  size_t weight_count, float_count, feature_count;
  /* Each has float_count elements. All but the first are made by the first step that needs them. */
  float *current, *sums, *means, *squares, *anchor;
  double mean_weight, square_weight; /* how much of the running means the steps so far make up */
  msl_tensor *inputs, *outputs;      /* of the gradient graph */
  msl_sample **samples;
  size_t sample_count, sample_capacity;
  uint8_t *stacked;
  uint64_t stacked_bytes, held_bytes;
};

/* trainer.c */
msl_status msl_run_graph(msl_trainer *self, int graph, const msl_tensor *inputs, size_t input_count,
                         msl_tensor *outputs, size_t output_count, msl_error *error);
/* Zeroed memory that counts against the limit. NULL, with a message, on failure. */
void *msl_claim(msl_trainer *self, uint64_t bytes, msl_error *error);
void msl_give_back(msl_trainer *self, void *block, uint64_t bytes);
bool msl_are_finite(const float *x, size_t count);

/* samples.c: runs the loss or the gradient on the first of these samples, and on as many of the
 * next as stack with it. `count` is the most to take, and becomes the number taken. */
msl_status msl_run_stack(msl_trainer *self, int graph, const size_t *numbers, size_t *count,
                         msl_error *error);
msl_status msl_check_range(const msl_trainer *self, size_t first, size_t count, msl_error *error);

static inline float *msl_weight_data(const msl_trainer *self, size_t index) {
  return self->current + self->weights[index].start;
}

static inline msl_tensor *msl_weight_input(const msl_trainer *self, size_t index) {
  return &self->inputs[self->feature_count + MSL_LABEL_INPUTS + index];
}

static inline float msl_scalar_output(const msl_trainer *self, int index) {
  return *(const float *)self->outputs[index].data;
}
