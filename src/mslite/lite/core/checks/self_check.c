/* Runs a model on seeded inputs, and compares digests. converter/self_check makes them. */
#include "self_check.h"

#include <math.h>
#include <string.h>

#include "elements.h"
#include "interpreter.h"
#include "message.h"
#include "platform.h"
#include "records.h"

enum { POSITIVE = 1, BYTES_AS_FLAGS = 2 }; /* the low bits of a seed */

typedef struct {
  msl_interpreter *interpreter;
  msl_span fields;
  msl_heap heap;
  msl_tensor *inputs;
  msl_status verdict;
  msl_mender mend;
  msl_error *error;
} trial;

static uint32_t mix(uint32_t x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

static void fill(const msl_tensor *x, uint32_t seed, uint32_t position) {
  int64_t size = msl_size_of(x), row = x->rank ? x->shape[x->rank - 1] : 1;
  bool is_byte = (x->dtype == MSL_UINT8 || x->dtype == MSL_INT8) && !(seed & BYTES_AS_FLAGS);
  uint32_t start = mix(mix(seed) + position + 1);
  for (int64_t i = 0; i < size; i++) {
    uint32_t bits = mix(start + (uint32_t)i);
    if (msl_is_float(x)) {
      double share = ((bits >> 8) + 1) * 0x1p-24;
      msl_set_float(x, i, seed & POSITIVE ? share : 4 * share - 2);
    } else {
      msl_set_integer(x, i, is_byte ? bits >> 24 : bits >> 30 || i % row == 0);
    }
  }
}

/* Random signs keep errors from cancelling. A class or an index has no size, so it is hashed. */
double msl_digest_term(const msl_tensor *y, int64_t index) {
  uint32_t bits = mix((uint32_t)index + 1);
  if (msl_is_discrete(y)) {
    uint64_t integer = (uint64_t)msl_integer_at(y, index);
    return (mix(mix(bits + (uint32_t)integer) + (uint32_t)(integer >> 32)) >> 16) - 32768.0;
  }
  double number = msl_number_at(y, index);
  if (!isfinite(number)) number = 1;
  return bits >> 31 ? -number : number;
}

static void compare(trial *t, const msl_field *digest, const msl_tensor *y, const char *kind,
                    const char *name) {
  const double *numbers = digest->tensor.data;
  int64_t size = msl_size_of(y), count = msl_size_of(&digest->tensor) - FIRST_SUM;
  double apart = 0, largest = 0, tolerance = numbers[TOLERANCE];
  for (int64_t first = 0; first < count; first++) {
    double sum = 0;
    for (int64_t i = first; i < size; i += count) sum += msl_digest_term(y, i);
    apart = msl_larger(apart, msl_absolute(sum - numbers[FIRST_SUM + first]));
    largest = msl_larger(largest, msl_absolute(numbers[FIRST_SUM + first]));
  }
  if (t->interpreter->model->is_in_float16) { /* As devices/checking.py explains. */
    double most = count > 1 ? largest / 4 : INFINITY;
    tolerance = msl_larger(tolerance, 256 * tolerance < most ? 256 * tolerance : most);
    if (msl_is_discrete(y)) apart = 0;
  }
  if (t->verdict || (numbers[SIZE] == (double)size && apart <= tolerance)) return;
  if (t->mend) {
    t->mend(t->interpreter->model, (double *)numbers, count, y);
    return;
  }
  t->verdict = msl_fail(t->error, MSL_CHECK_FAILED, "%s '%s' ", kind, name);
  if (numbers[SIZE] != (double)size) {
    msl_append(t->error, "has another shape");
  } else if (tolerance == 0) {
    msl_append(t->error, "differs, and should be exact");
  } else {
    msl_append(t->error, "is off by ");
    msl_append_roughly(t->error, apart / tolerance);
    msl_append(t->error, " times its tolerance");
  }
}

/* An output's place is its position. A layer's is -1 minus the index of its value. */
static void compare_at(trial *t, int32_t place, const msl_tensor *y, const char *name) {
  msl_field digest;
  for (msl_span rest = t->fields; msl_next_field(&rest, MSL_PART_OUTPUT, &digest);) {
    if (digest.tensor.dtype != MSL_FLOAT64 || msl_size_of(&digest.tensor) < FIRST_SUM) {
      t->verdict = msl_fail(t->error, MSL_BAD_FILE, "a digest is damaged");
    } else if (msl_number_at(&digest.tensor, PLACE) == place) {
      compare(t, &digest, y, place < 0 ? "layer" : "output", name);
    }
  }
}

static int watch(const msl_sight *sight) {
  trial *t = sight->context;
  if (sight->step == MSL_NONE) return 0;
  const char *layer = t->interpreter->main->graph->steps[sight->step].source;
  compare_at(t, -1 - sight->value, &sight->result, layer);
  return t->verdict != MSL_OK;
}

static msl_status run(trial *t) {
  const msl_graph *graph = t->interpreter->main->graph;
  int32_t given = graph->inputs.count - graph->state_count;
  int32_t returned = graph->outputs.count - graph->state_count;
  msl_tensor *outputs, seed = msl_note(t->fields, "seed").tensor;
  if (!MSL_TAKE(&t->heap, t->inputs, graph->inputs.count) ||
      !MSL_TAKE(&t->heap, outputs, graph->outputs.count)) {
    return msl_out_of_memory(t->error);
  }
  msl_span rest = t->fields;
  for (int32_t i = 0; i < graph->inputs.count; i++) {
    msl_tensor *x = &t->inputs[i];
    msl_field shape;
    *x = (msl_tensor){.dtype = graph->inputs.ports[i].dtype, .rank = graph->inputs.ports[i].rank};
    if (seed.dtype != MSL_UINT32 || seed.rank || !msl_next_field(&rest, MSL_PART_INPUT, &shape) ||
        shape.content.size != 8 * (size_t)x->rank) {
      return msl_fail(t->error, MSL_BAD_FILE, "its inputs are damaged");
    }
    memcpy(x->shape, shape.content.bytes, shape.content.size);
    MSL_TRY(msl_make_room(t->interpreter, x, t->error));
    fill(x, *(const uint32_t *)seed.data, (uint32_t)i);
    if (i >= given) MSL_TRY(msl_set_state(t->interpreter, (size_t)(i - given), x, t->error));
  }
  msl_error cause;
  msl_watch(t->interpreter, watch, t);
  msl_status status =
      msl_run(t->interpreter, t->inputs, (size_t)given, outputs, (size_t)returned, &cause);
  if (status && !t->verdict) {
    /* These inputs ran where the model was converted. */
    return msl_fail(t->error, status == MSL_BAD_INPUT ? MSL_CHECK_FAILED : status, "%s",
                    cause.message);
  }
  for (int32_t i = 0; i < graph->outputs.count && !t->verdict; i++) {
    if (i >= returned) msl_get_state(t->interpreter, (size_t)(i - returned), &outputs[i]);
    compare_at(t, i, &outputs[i], graph->outputs.ports[i].name);
  }
  return t->verdict;
}

static msl_status check_graph(const msl_model *model, const msl_options *options, msl_span fields,
                              msl_mender mend, msl_error *error) {
  msl_error cause;
  trial t = {.fields = fields, .mend = mend, .error = &cause};
  MSL_TRY(msl_interpreter_open(model, options, &t.interpreter, error));
  msl_status status = run(&t);
  for (int32_t i = 0; t.inputs && i < t.interpreter->main->graph->inputs.count; i++) {
    msl_release((void *)t.inputs[i].data);
  }
  msl_heap_release(&t.heap);
  msl_interpreter_close(t.interpreter);
  if (status == MSL_OK) return MSL_OK;
  msl_fail(error, status, "the self-check of graph '%s' %s with the %s kernels", options->graph,
           status == MSL_CHECK_FAILED ? "failed" : "stopped", model->isa->name);
  if (options->backend) msl_append(error, " and the back end '%s'", options->backend->name);
  msl_append(error, ": %s", cause.message);
  return status;
}

msl_status msl_check_digests(const msl_model *model, const msl_options *options, msl_mender mend,
                             msl_error *error) {
  msl_options chosen = options ? *options : (msl_options){0};
  const char *wanted = chosen.graph;
  msl_span rest = msl_attached(model, "self-check"), fields, reason = {0};
  bool has_checked = false;
  if (rest.bytes) MSL_TRY(msl_open_records(&rest, "MSLCHECK", "self-check", error));
  for (int32_t index = 0; rest.size; index++) {
    if (index == model->graph_count || !msl_next_record(&rest, &fields)) {
      return msl_fail(error, MSL_BAD_FILE, "the model's self-check is damaged");
    }
    chosen.graph = model->graphs[index].name;
    if (wanted && strcmp(wanted, chosen.graph)) continue;
    if ((reason = msl_note(fields, "none").content).bytes) continue;
    MSL_TRY(check_graph(model, &chosen, fields, mend, error));
    has_checked = true;
  }
  if (has_checked) return MSL_OK;
  return msl_fail(error, MSL_NO_CHECK,
                  "the model has no self-check%s%s\nTo fix: check it with a replay set",
                  reason.bytes ? ": " : "", msl_excerpt_of(reason).text);
}

msl_status msl_self_check(const msl_model *model, const msl_options *options, msl_error *error) {
  return msl_check_digests(model, options, NULL, error);
}
