/* Passes a model's two outputs back as its two inputs, and prints them after every run. */
#include <stdio.h>

#include "mslite.h"

int main(int argc, char **argv) {
  float first[] = {1, 2, 3}, second[] = {10, 20, 30};
  msl_tensor state[] = {{first, MSL_FLOAT32, 1, {3}}, {second, MSL_FLOAT32, 1, {3}}};
  msl_model *model = NULL;
  msl_interpreter *interpreter = NULL;
  msl_error error;

  int failed = msl_model_open(argv[argc - 1], &model, &error) ||
               msl_interpreter_open(model, NULL, &interpreter, &error);
  for (int run = 0; run < 6 && !failed; run++) {
    failed = msl_run(interpreter, state, 2, state, 2, &error);
    for (int i = 0; i < 2 && !failed; i++) {
      const float *values = state[i].data;
      for (int j = 0; j < state[i].shape[0]; j++) printf("%.0f ", values[j]);
      printf("\n");
    }
  }
  if (failed) fprintf(stderr, "%s\n", error.message);
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  return failed ? 2 : 0;
}
