/* The platform for WebAssembly: no files and no settings. It asks for three functions of C11, which
 * Emscripten and the WASI SDK have, and which mslite.wasm gets from lite/web. */
#include <stdlib.h>
#include <time.h>

#include "platform.h"

#define NO_FILES "WebAssembly has no files\nTo fix: pass the bytes"

void *msl_allocate(size_t bytes) {
  return bytes > SIZE_MAX - 64 ? NULL : aligned_alloc(64, (bytes / 64 + 1) * 64);
}

void msl_release(void *block) { free(block); }

const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size) {
  (void)path, (void)bytes, (void)size;
  return NO_FILES;
}

const char *msl_map_part(int file, int64_t offset, int64_t size, const uint8_t **bytes) {
  (void)file, (void)offset, (void)size, (void)bytes;
  return NO_FILES;
}

void msl_evict(const uint8_t *bytes, size_t size) { (void)bytes, (void)size; }

void msl_unmap_file(const uint8_t *bytes, size_t size) { (void)bytes, (void)size; }

uint64_t msl_physical_bytes(void) { return SIZE_MAX; }

const char *msl_setting(const char *name) { return (void)name, NULL; }

int64_t msl_nanoseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}
