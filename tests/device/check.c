/* check self|embedded|file|memory MODEL [SET]: prints the status, the counts and the message.
 *
 * WRONG_OP names an operator, whose kernel then gets the last element of its result wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static const msl_kernel *right;

static void run_wrongly(msl_node *node, int64_t task, uint8_t *scratch) {
  right->run(node, task, scratch);
  if (task < node->tasks - 1 || node->stage < node->last_stage) return;
  msl_value *y = node->outputs[0].value;
  if (y->dtype == MSL_FLOAT32) {
    ((float *)y->data)[y->size - 1] += 0.05f;
  } else {
    y->data[(y->size - 1) * y->element_bytes] ^= 1;
  }
}

static void plant(msl_graph *graph, const char *op) {
  static msl_kernel wrong;
  for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    if (strcmp(step->op->name, op)) continue;
    right = step->kernel;
    wrong = *right;
    wrong.run = run_wrongly;
    step->kernel = &wrong;
    return;
  }
  abort();
}

int main(int argc, char **argv) {
  static uint64_t bytes[1 << 18];
  msl_model *model;
  msl_error error = {""};
  msl_replay_result result = {0};
  if (argc < 3 || msl_model_open(argv[2], &model, &error)) return 2;
  if (getenv("WRONG_OP")) plant(&model->graphs[model->graph_count - 1], getenv("WRONG_OP"));
  msl_status status;
  if (!strcmp(argv[1], "self")) {
    status = msl_self_check(model, NULL, &error);
  } else if (!strcmp(argv[1], "embedded")) {
    status = msl_replay_embedded(model, NULL, &result, &error);
  } else if (!strcmp(argv[1], "file")) {
    status = msl_replay_file(model, NULL, argv[3], &result, &error);
  } else {
    size_t size = fread(bytes, 1, sizeof bytes, fopen(argv[3], "rb"));
    status = msl_replay_memory(model, NULL, bytes, size, &result, &error);
  }
  printf("%d %d\n", (int)status, (int)result.first_failed);
  for (const msl_replay_counts *x = result.tags; x < result.tags + MSL_TAG_COUNT; x++) {
    printf("%d %d %d %.17g\n", (int)x->samples, (int)x->beyond, (int)x->changed, x->max_error);
  }
  printf("%s", status ? error.message : "");
  msl_model_close(model);
  return 0;
}
