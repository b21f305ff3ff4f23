/* Shows vertical stripes to the network of stripes.py, and prints the best class. */
#include <stdio.h>

#include "mslite.h"

int main(int argc, char **argv) {
  static float image[32][32];
  for (int y = 0; y < 32; y++) {
    for (int x = 0; x < 32; x++) image[y][x] = x % 4 < 2 ? 1.0f : -1.0f;
  }
  msl_tensor input = {.data = image, .dtype = MSL_FLOAT32, .rank = 4, .shape = {1, 1, 32, 32}};
  msl_tensor outputs[2];
  msl_options options = {.threads = 2};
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
    const float *scores = outputs[0].data;
    int64_t best = *(const int64_t *)outputs[1].data;
    const char *label = msl_label(model, best);
    printf("%s (class %d): %.3f\n", label ? label : "no label", (int)best, scores[best]);
  }
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  return failed ? 2 : 0;
}
