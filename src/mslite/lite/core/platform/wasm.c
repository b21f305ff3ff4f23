/* The platform for WebAssembly. It asks for three functions of C11, which Emscripten and the
 * WASI SDK have, and which mslite.wasm gets from lite/web. */
#include <stdlib.h>
#include <time.h>

#include "platform.h"

void *msl_allocate(size_t bytes) {
  return bytes > SIZE_MAX - 64 ? NULL : aligned_alloc(64, (bytes / 64 + 1) * 64);
}

void msl_release(void *block) { free(block); }

int64_t msl_nanoseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}
