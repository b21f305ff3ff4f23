/* WebAssembly and bare metal have no files and no settings. */
#include "platform.h"

#define NO_FILES "this system has no files\nTo fix: pass the bytes"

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
