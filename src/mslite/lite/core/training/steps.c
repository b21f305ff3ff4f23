/* Sums the gradients of a batch, has the optimizer's graph apply them, and runs epochs of that. */
#include <math.h>
#include <string.h>

#include "checks/elements.h"
#include "trainer.h"

#define DEFAULT_BATCH_SIZE 16
#define FEWEST_EPOCHS 3
#define MOST_EPOCHS 40
#define WARM_UP 0.1
#define MEAN_DECAY 0.9
#define SQUARE_DECAY 0.99
#define EPSILON 1e-8
#define SGD_RATE 0.01
/* The update's graph gets this many weights at a time, so its memory is small, and in the cache. */
#define CHUNK 8192

/* The inputs of that graph. The first three are its outputs too. */
enum { WEIGHT, MEAN, SQUARE, SUM, ANCHOR, VECTORS };
enum { SHARE, PULL, KEEP_MEAN, KEEP_SQUARE, ROOT_SCALE, FLOOR, RATE, SCALARS };

static msl_status settle(const msl_training *given, msl_training *how, msl_error *error) {
  *how = given ? *given : (msl_training){0};
  const double numbers[] = {how->rate, how->pace,       how->momentum, how->proximal,
                            how->clip, how->batch_size, how->epochs};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    if (!(numbers[i] >= 0 && isfinite((float)numbers[i]))) {
      return msl_fail(error, MSL_BAD_INPUT, "a training setting is negative, or not finite");
    }
  }
  if ((how->optimizer != MSL_ADAM && how->optimizer != MSL_SGD) || how->momentum >= 1) {
    return msl_fail(error, MSL_BAD_INPUT, "the optimizer is unknown, or the momentum not below 1");
  }
  if (how->add_noise && how->clip == 0) {
    return msl_fail(error, MSL_BAD_INPUT, "noise protects nothing unless gradients are clipped");
  }
  if (how->pace == 0) how->pace = 1;
  if (how->rate == 0 && how->optimizer == MSL_SGD) how->rate = SGD_RATE;
  if (!how->batch_size) how->batch_size = DEFAULT_BATCH_SIZE;
  return MSL_OK;
}

static msl_status make_state(msl_trainer *self, const msl_training *how, msl_error *error) {
  uint64_t bytes = self->float_count * sizeof(float);
  float **arrays[] = {&self->sums, &self->means, &self->squares, &self->anchor};
  for (size_t i = 0; i < (how->proximal > 0 ? 4u : 3u); i++) {
    if (*arrays[i]) continue;
    if (!(*arrays[i] = msl_claim(self, bytes, error))) return MSL_OUT_OF_MEMORY;
    if (arrays[i] == &self->anchor) memcpy(self->anchor, self->current, (size_t)bytes);
  }
  return MSL_OK;
}

static double gradient_length(const msl_trainer *self) {
  double squares = 0;
  for (size_t w = 0; w < self->weight_count; w++) {
    const float *gradient = self->outputs[MSL_SCORE_OUTPUTS + w].data;
    for (size_t i = 0; i < self->weights[w].size; i++) squares += (double)gradient[i] * gradient[i];
  }
  return sqrt(squares);
}

static void add_gradient(msl_trainer *self, float factor) {
  for (size_t w = 0; w < self->weight_count; w++) {
    const float *gradient = self->outputs[MSL_SCORE_OUTPUTS + w].data;
    float *sum = self->sums + self->weights[w].start;
    for (size_t i = 0; i < self->weights[w].size; i++) sum[i] += factor * gradient[i];
  }
}

static msl_status sum_gradients(msl_trainer *self, const size_t *samples, size_t count, double clip,
                                double *loss, msl_error *error) {
  memset(self->sums, 0, self->float_count * sizeof(float));
  for (size_t done = 0, taken; done < count; done += taken) {
    taken = clip > 0 ? 1 : count - done;
    MSL_TRY(msl_run_stack(self, MSL_GRADIENT, samples + done, &taken, error));
    double own = msl_scalar_output(self, MSL_LOSS_SUM);
    double length = clip > 0 ? gradient_length(self) : 0;
    /* To fail here would tell that this sample was drawn. */
    if (clip > 0 && !(isfinite(length) && isfinite(own))) continue;
    add_gradient(self, length > clip ? (float)(clip / length) : 1);
    *loss += own / (double)count;
  }
  return MSL_OK;
}

static msl_status update_part(msl_trainer *self, size_t start, size_t size, const float *scalars,
                              msl_error *error) {
  float *vectors[VECTORS] = {self->current, self->means, self->squares, self->sums,
                             self->anchor ? self->anchor : self->current};
  msl_tensor inputs[VECTORS + SCALARS], outputs[SUM];
  for (int i = 0; i < VECTORS; i++) {
    inputs[i] = (msl_tensor){vectors[i] + start, MSL_FLOAT32, 1, {(int64_t)size}};
  }
  for (int i = 0; i < SCALARS; i++)
    inputs[VECTORS + i] = (msl_tensor){scalars + i, MSL_FLOAT32, 0, {0}};
  MSL_TRY(msl_run_graph(self, MSL_UPDATE, inputs, VECTORS + SCALARS, outputs, SUM, error));
  for (int i = 0; i < SUM; i++) {
    if (outputs[i].dtype != MSL_FLOAT32 || msl_size_of(&outputs[i]) != (int64_t)size) {
      return msl_fail(error, MSL_BAD_FILE, "the model's optimizer is damaged");
    }
    memmove(vectors[i] + start, outputs[i].data, size * sizeof(float));
  }
  return MSL_OK;
}

/* What Adam will divide by in this step, as the root mean square over a whole tensor. */
static double shared_root(const msl_trainer *self, const msl_weight *weight, double divisor) {
  double total = 0;
  for (size_t i = weight->start; i < weight->start + weight->size; i++) {
    double gradient = self->sums[i] / divisor;
    total += self->squares[i] * SQUARE_DECAY + gradient * gradient;
  }
  return sqrt(total / (double)weight->size / self->square_weight);
}

/* The graph keeps decaying sums. Adam divides them by their weights, and SGD takes the first. */
static msl_status update(msl_trainer *self, const msl_training *how, double divisor,
                         msl_error *error) {
  bool is_adam = how->optimizer == MSL_ADAM;
  self->mean_weight = self->mean_weight * MEAN_DECAY + 1;
  self->square_weight = self->square_weight * SQUARE_DECAY + 1;
  float scalars[SCALARS] = {
      [SHARE] = (float)(1 / divisor),
      [PULL] = (float)how->proximal,
      [KEEP_MEAN] = (float)(is_adam ? MEAN_DECAY : how->momentum),
      [KEEP_SQUARE] = (float)SQUARE_DECAY,
  };
  for (size_t w = 0; w < self->weight_count; w++) {
    double rate = how->pace * (how->rate > 0 ? how->rate : self->facts->rates[w]);
    bool is_shared = rate < 0;
    double shared = is_shared ? shared_root(self, &self->weights[w], divisor) : 0;
    scalars[ROOT_SCALE] = is_adam && !is_shared ? (float)(1 / sqrt(self->square_weight)) : 0;
    scalars[FLOOR] = is_adam ? (float)(shared + EPSILON) : 1;
    if (is_shared) rate = -rate;
    scalars[RATE] = (float)(is_adam ? rate / self->mean_weight : rate);
    for (size_t done = 0, size = self->weights[w].size; done < size; done += CHUNK) {
      size_t part = size - done < CHUNK ? size - done : CHUNK;
      MSL_TRY(update_part(self, self->weights[w].start + done, part, scalars, error));
    }
  }
  return MSL_OK;
}

msl_status msl_trainer_step(msl_trainer *self, const size_t *samples, size_t count,
                            const msl_training *given, double *loss, msl_error *error) {
  msl_training how;
  double mean = 0;
  MSL_TRY(settle(given, &how, error));
  /* A private step must be taken even if its draw was empty. */
  if (!how.add_noise) MSL_TRY(msl_check_range(self, 0, count > 0, error));
  for (size_t i = 0; i < count; i++) MSL_TRY(msl_check_range(self, samples[i], 1, error));
  MSL_TRY(make_state(self, &how, error));
  MSL_TRY(sum_gradients(self, samples, count, how.clip, &mean, error));
  for (size_t w = 0; how.add_noise && w < self->weight_count; w++) {
    if (how.add_noise(how.context, self->sums + self->weights[w].start, self->weights[w].size)) {
      return msl_fail(error, MSL_CANCELLED, "the noise could not be drawn");
    }
  }
  if (loss) *loss = mean;
  if (!isfinite(mean) || !msl_are_finite(self->sums, self->float_count)) {
    return msl_fail(error, MSL_CHECK_FAILED,
                    "the loss or its gradient is NaN or infinite\n"
                    "To fix: lower the learning rate, or look for such numbers in the samples");
  }
  return update(self, &how, how.add_noise ? how.batch_size : (double)count, error);
}

static void shuffle(size_t *order, size_t count, uint64_t *state) {
  for (size_t left = count; left > 1; left--) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    size_t chosen = (uint32_t)(*state >> 32) % left, last = order[left - 1];
    order[left - 1] = order[chosen];
    order[chosen] = last;
  }
}

static msl_status run_epochs(msl_trainer *self, size_t *order, size_t count, msl_training how,
                             double *loss, msl_error *error) {
  size_t batches = (count - 1) / (size_t)how.batch_size + 1;
  double pace = how.pace, steps = (double)batches * how.epochs, taken = 0;
  uint64_t state = how.seed;
  for (int32_t epoch = 0; epoch < how.epochs; epoch++) {
    shuffle(order, count, &state);
    *loss = 0;
    for (size_t done = 0, left = batches; left; left--) {
      size_t size = (count - done) / left; /* Even batches: a last one of one sample is noise. */
      double own, rising = (taken + 1) / (WARM_UP * steps + 1), falling = 1 - taken / steps;
      falling /= 1 - WARM_UP;
      how.pace = pace * (rising < falling ? rising : falling);
      if (how.pace > pace) how.pace = pace;
      MSL_TRY(msl_trainer_step(self, order + done, size, &how, &own, error));
      *loss += own * (double)size / (double)count;
      done += size;
      taken++;
    }
    if (how.on_epoch) how.on_epoch(how.context, epoch + 1, how.epochs, *loss);
  }
  return MSL_OK;
}

msl_status msl_trainer_fit(msl_trainer *self, size_t first, size_t count, const msl_training *given,
                           double *loss, msl_error *error) {
  msl_training how;
  double unwanted;
  MSL_TRY(settle(given, &how, error));
  MSL_TRY(msl_check_range(self, first, count, error));
  if (how.add_noise) {
    return msl_fail(error, MSL_BAD_INPUT,
                    "private batches must be drawn in secret\nTo fix: use msl_trainer_step");
  }
  if (!how.epochs) {
    int64_t epochs = self->facts->visits / (int64_t)count;
    how.epochs = epochs < FEWEST_EPOCHS ? FEWEST_EPOCHS
                 : epochs > MOST_EPOCHS ? MOST_EPOCHS
                                        : (int32_t)epochs;
  }
  size_t *order = msl_claim(self, count * sizeof *order, error);
  if (!order) return MSL_OUT_OF_MEMORY;
  for (size_t i = 0; i < count; i++) order[i] = first + i;
  msl_status status = run_epochs(self, order, count, how, loss ? loss : &unwanted, error);
  msl_give_back(self, order, count * sizeof *order);
  return status;
}
