/* A back end that takes over Softmax. It checks and runs the network of stripes.py. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "mslite.h"

static const char *declines(void *context, const msl_backend_node *node) {
  (void)context;
  if (strcmp(node->op, "Softmax") != 0) return "it is not a Softmax";
  return node->inputs[0]->dtype == MSL_FLOAT32 ? NULL : "it is not float32";
}

/* A driver would build its program here. This one only keeps the graph, which has the shapes. */
static const char *compile(void *context, const msl_backend_graph *graph, void **compiled) {
  (void)context;
  *compiled = (void *)graph;
  return graph->input_count == graph->node_count && graph->output_count == graph->node_count
             ? NULL
             : "each Softmax needs an input and an output of its own";
}

static void softmax(const float *x, float *y, int64_t width) {
  float largest = x[0], sum = 0;
  for (int64_t i = 1; i < width; i++) largest = fmaxf(largest, x[i]);
  for (int64_t i = 0; i < width; i++) sum += y[i] = expf(x[i] - largest);
  for (int64_t i = 0; i < width; i++) y[i] /= sum;
}

static const char *run(void *context, void *compiled, const void *const *inputs,
                       void *const *outputs) {
  (void)context;
  const msl_backend_graph *graph = compiled;
  for (size_t n = 0; n < graph->node_count; n++) {
    const msl_tensor *source = graph->nodes[n]->inputs[0], *result = graph->nodes[n]->outputs[0];
    const float *x = inputs[source - graph->tensors];
    float *y = outputs[result - graph->tensors - graph->input_count];
    int64_t size = 1, width = source->shape[source->rank - 1];
    for (int axis = 0; axis < source->rank; axis++) size *= source->shape[axis];
    for (int64_t row = 0; row < size; row += width) softmax(x + row, y + row, width);
  }
  return NULL;
}

int main(int argc, char **argv) {
  static float image[32][32];
  for (int y = 0; y < 32; y++) {
    for (int x = 0; x < 32; x++) image[y][x] = x % 4 < 2 ? 1.0f : -1.0f;
  }
  msl_tensor input = {.data = image, .dtype = MSL_FLOAT32, .rank = 4, .shape = {1, 1, 32, 32}};
  msl_tensor outputs[2];
  msl_backend backend = {.name = "my-npu", .declines = declines, .compile = compile, .run = run};
  msl_options options = {.backend = &backend};
  msl_model *model = NULL;
  msl_interpreter *interpreter = NULL;
  msl_error error;

  int failed = msl_model_open(argc > 1 ? argv[1] : "stripes.msl", &model, &error) ||
               msl_self_check(model, &options, &error) ||
               msl_interpreter_open(model, &options, &interpreter, &error) ||
               msl_run(interpreter, &input, 1, outputs, 2, &error);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
  } else {
    msl_layer layer;
    for (size_t i = 0; msl_profile(interpreter, i, &layer); i++) {
      printf("%s '%s' ran on %s\n", layer.op, layer.name, layer.kernel);
    }
    const float *scores = outputs[0].data;
    printf("scores: %.3f %.3f %.3f %.3f\n", scores[0], scores[1], scores[2], scores[3]);
  }
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  return failed ? 2 : 0;
}
