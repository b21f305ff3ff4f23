/* app LIBRARY ARCHIVE OFFSET SIZE SET: loads the library as Android would, and checks a model. */
#define _FILE_OFFSET_BITS 64
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mslite.h"

#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

int main(int count, char **words) {
  void *library = count == 6 ? dlopen(words[1], RTLD_NOW) : NULL;
  if (!library) return puts(dlerror()), 2;
  msl_model *model;
  msl_options options = {.threads = 3};
  msl_error error;
  int file = open(words[2], O_RDONLY);
  if (CALL(msl_model_from_descriptor, file, atoll(words[3]), atoll(words[4]), &model, &error) ||
      close(file) || CALL(msl_self_check, model, &options, &error) ||
      CALL(msl_replay_file, model, &options, words[5], NULL, &error)) {
    return puts(error.message), 1;
  }
  printf("passed with %s\n", CALL(msl_model_isa, model));
  CALL(msl_model_close, model);
}
