/* Opens a model as firmware would, inside an emulator. builder/probe.py is the other side. */
#include "message.h"
#include "watch.h"

#define MAX_PORTS 64

typedef struct {
  const void *bytes;
  size_t size;
  void *arena;
  size_t arena_bytes;
  const char *graph;
  const msl_tensor *inputs;
  size_t input_count, runs;
  /* The answer. */
  msl_error *error;
  const char **kernels;
  size_t peak, check_peak;
} question;

/* Not every compiler brings a libm, so the host computes these. */
static double ask_host(const char *name, double a, double b) {
  double numbers[] = {a, b};
  register const char *r0 __asm__("r0") = name;
  register double *r1 __asm__("r1") = numbers;
  __asm__ volatile("svc 0" : : "r"(r0), "r"(r1) : "memory");
  return numbers[0];
}

#define ON_HOST(name) \
  double name(double a) { return ask_host(#name, a, 0); }
ON_HOST(acos) ON_HOST(asin) ON_HOST(atan) ON_HOST(erf) ON_HOST(expm1) ON_HOST(log1p) ON_HOST(tanh)
ON_HOST(rint)
double pow(double a, double b) { return ask_host("pow", a, b); }

static msl_status use(question *q, const msl_model *model, const msl_options *options) {
  static msl_tensor outputs[MAX_PORTS];
  msl_interpreter *interpreter;
  size_t count = 0;
  MSL_TRY(msl_interpreter_open(model, options, &interpreter, q->error));
  while (count < MAX_PORTS && msl_output(interpreter, count)) count++;
  MSL_TRY(msl_prepare(interpreter, q->inputs, q->input_count, q->error));
  for (size_t run = 0; run < q->runs; run++) {
    MSL_TRY(msl_run(interpreter, q->inputs, q->input_count, outputs, count, q->error));
  }
  q->peak = msl_arena_peak();
  msl_interpreter_close(interpreter);
  return MSL_OK;
}

msl_status probe(question *q) {
  msl_model *model;
  msl_options options = {.graph = q->graph};
  msl_set_arena(q->arena, q->arena_bytes);
  MSL_TRY(msl_model_from_memory(q->bytes, q->size, &model, q->error));
  for (size_t i = 0; (q->kernels[i] = msl_kernel_at(model, i));) i++;
  MSL_TRY(use(q, model, &options));
  msl_status verdict = msl_self_check(model, &options, NULL);
  if (verdict == MSL_OK || verdict == MSL_CHECK_FAILED) q->check_peak = msl_arena_peak();
  return MSL_OK;
}
