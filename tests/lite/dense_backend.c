/* dense_backend MODE MODEL [SET]: uses a back end for MatMul, Softmax and Reshape, on a model that
 * takes float32 [n, 4]. It prints a status and its message, and aborts if a promise is broken.
 *
 * Link with --wrap=msl_allocate, so that the core's allocations can be counted and refused. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mslite.h"

typedef struct {
  int live, runs;
  const char *compile_error, *run_error;
  float mistake; /* added to the first element of every Softmax */
} device;

typedef struct {
  const msl_backend_graph *graph;
  float *data[]; /* for each tensor */
} program;

static long allocations, refused_allocation = -1;

void *__real_msl_allocate(size_t bytes);
void *__wrap_msl_allocate(size_t bytes) {
  return allocations++ == refused_allocation ? NULL : __real_msl_allocate(bytes);
}

static int64_t size_of(const msl_tensor *x) {
  int64_t size = 1;
  for (int axis = 0; axis < x->rank; axis++) size *= x->shape[axis];
  return size;
}

static int is(const msl_backend_node *node, const char *op) { return !strcmp(node->op, op); }

static int64_t integer(const msl_backend_node *node, const char *name) {
  return msl_find_attribute(node, name)->integers[0];
}

static const char *declines(void *context, const msl_backend_node *node) {
  assert(context && !msl_find_attribute(node, "no such attribute"));
  if (node->outputs[0]->dtype != MSL_FLOAT32) return "it is not float32";
  if (is(node, "Softmax") || is(node, "Reshape")) return NULL;
  if (!is(node, "MatMul")) return "it is another operator";
  if (!node->inputs[1]->data || node->inputs[1]->rank != 2) return "it has no constant matrix";
  int is_plain = !node->inputs[3] && !integer(node, "activation") && !integer(node, "transpose_a");
  return is_plain ? NULL : "it is fused";
}

static int is_inner(const msl_backend_graph *graph, size_t index) {
  return index >= graph->input_count + graph->output_count && !graph->tensors[index].data;
}

static const char *compile(void *context, const msl_backend_graph *graph, void **compiled) {
  device *npu = context;
  if (npu->compile_error) return npu->compile_error;
  program *made = *compiled = malloc(sizeof *made + graph->tensor_count * sizeof *made->data);
  made->graph = graph;
  for (size_t i = 0; i < graph->tensor_count; i++) {
    const msl_tensor *x = &graph->tensors[i];
    made->data[i] = is_inner(graph, i) ? malloc(4 * (size_t)size_of(x)) : (float *)x->data;
  }
  npu->live++;
  return NULL;
}

static void release(void *context, void *compiled) {
  program *made = compiled;
  for (size_t i = 0; i < made->graph->tensor_count; i++) {
    if (is_inner(made->graph, i)) free(made->data[i]);
  }
  free(made);
  ((device *)context)->live--;
}

static float *data_of(const program *made, const msl_tensor *x) {
  return x ? made->data[x - made->graph->tensors] : NULL;
}

static void multiply(const program *made, const msl_backend_node *node, const float *x, float *y,
                     int64_t width) {
  const float *w = data_of(made, node->inputs[1]), *bias = data_of(made, node->inputs[2]);
  int64_t depth = size_of(node->inputs[1]) / width, flips = integer(node, "transpose_b");
  double low = msl_find_attribute(node, "low")->reals[0];
  double high = msl_find_attribute(node, "high")->reals[0];
  for (int64_t i = 0; i < size_of(node->outputs[0]); i++) {
    int64_t row = i / width, column = i % width;
    double sum = bias ? bias[column] : 0;
    for (int64_t k = 0; k < depth; k++) {
      sum += x[row * depth + k] * w[flips ? column * depth + k : k * width + column];
    }
    y[i] = (float)fmin(fmax(sum, low), high);
  }
}

static void softmax(const float *x, float *y, int64_t size, int64_t width) {
  for (int64_t row = 0; row < size; row += width) {
    double sum = 0;
    for (int64_t i = row; i < row + width; i++) sum += exp(x[i]);
    for (int64_t i = row; i < row + width; i++) y[i] = (float)(exp(x[i]) / sum);
  }
}

static const char *run(void *context, void *compiled, const void *const *inputs,
                       void *const *outputs) {
  device *npu = context;
  program *made = compiled;
  const msl_backend_graph *graph = made->graph;
  if (npu->run_error) return npu->run_error;
  memcpy(made->data, inputs, graph->input_count * sizeof *inputs);
  memcpy(made->data + graph->input_count, outputs, graph->output_count * sizeof *outputs);
  for (size_t n = 0; n < graph->node_count; n++) {
    const msl_backend_node *node = graph->nodes[n];
    const msl_tensor *result = node->outputs[0];
    float *x = data_of(made, node->inputs[0]), *y = data_of(made, result);
    int64_t width = result->rank ? result->shape[result->rank - 1] : 1;
    if (is(node, "MatMul")) multiply(made, node, x, y, width);
    if (is(node, "Reshape")) memcpy(y, x, 4 * (size_t)size_of(result));
    if (is(node, "Softmax")) {
      softmax(x, y, size_of(result), width);
      y[0] += npu->mistake;
    }
  }
  npu->runs++;
  return NULL;
}

static device npu;
static msl_backend backend = {&npu, "dense", declines, compile, run, release};
static const msl_options options = {.threads = 2, .backend = &backend};
static msl_model *model;
static msl_error error;

static msl_status run_rows(msl_interpreter *interpreter, int64_t rows, msl_tensor *y) {
  static float x[4 * 32];
  for (int i = 0; i < 4 * rows; i++) x[i] = sinf((float)(i + rows));
  return msl_run(interpreter, &(msl_tensor){x, MSL_FLOAT32, 2, {rows, 4}}, 1, y, 1, &error);
}

/* More shapes than are kept compiled. The third run of each has filled both buffers of a loop. */
static void compare(msl_interpreter *shared) {
  msl_interpreter *cpu;
  assert(!msl_interpreter_open(model, NULL, &cpu, &error));
  for (int64_t rows = 1; rows <= 20; rows++) {
    msl_tensor found, expected;
    assert(!run_rows(cpu, rows, &expected));
    assert(!run_rows(shared, rows, &found) && !run_rows(shared, rows, &found));
    long before = allocations;
    assert(!run_rows(shared, rows, &found) && allocations == before);
    assert(!memcmp(found.shape, expected.shape, sizeof found.shape));
    for (int64_t i = 0; i < size_of(&found); i++) {
      assert(fabsf(((const float *)found.data)[i] - ((const float *)expected.data)[i]) < 1e-4f);
    }
  }
  assert(npu.runs >= 60);
  msl_interpreter_close(cpu);
}

/* Whatever the first run gives, the interpreter must work once the device does. */
static msl_status run_then_compare(void) {
  msl_interpreter *interpreter;
  msl_tensor y;
  msl_status status = msl_interpreter_open(model, &options, &interpreter, &error);
  if (status) return status;
  status = run_rows(interpreter, 1, &y);
  npu.compile_error = npu.run_error = NULL;
  refused_allocation = -1;
  compare(interpreter);
  msl_interpreter_close(interpreter);
  return status;
}

/* Refuses each allocation of opening and of a first run in turn. */
static msl_status starve(void) {
  msl_interpreter *interpreter;
  msl_tensor y;
  allocations = 0;
  assert(!msl_interpreter_open(model, &options, &interpreter, &error));
  assert(!run_rows(interpreter, 1, &y));
  msl_interpreter_close(interpreter);
  msl_status last_failure = MSL_OK;
  for (long refused = allocations - 1; refused >= 0; refused--) {
    allocations = 0;
    refused_allocation = refused;
    msl_status status = run_then_compare();
    assert(status == MSL_OK || status == MSL_OUT_OF_MEMORY);
    if (status) last_failure = status;
  }
  return last_failure;
}

static msl_status act(const char *mode, const char *set) {
  if (strstr(mode, "wrong")) npu.mistake = 0.25f;
  if (strstr(mode, "self-check")) return msl_self_check(model, &options, &error);
  if (strstr(mode, "replay")) return msl_replay_file(model, &options, set, NULL, &error);
  if (!strcmp(mode, "starve")) return starve();
  if (!strcmp(mode, "fail to compile")) npu.compile_error = "the driver is too old";
  if (!strcmp(mode, "fail to run")) npu.run_error = "the device is too hot";
  if (!strcmp(mode, "lack a function")) backend.run = NULL;
  return run_then_compare();
}

int main(int argc, char **argv) {
  assert(argc > 2 && !msl_model_open(argv[2], &model, &error));
  msl_status status = act(argv[1], argv[3]);
  msl_model_close(model);
  assert(npu.live == 0);
  printf("%d %s", status, status ? error.message : "");
  return 0;
}
