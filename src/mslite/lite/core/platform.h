/* All that the core asks of the system, threads aside. Each has its file in platform/. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Aligned to 64 bytes. NULL on failure. */
void *msl_allocate(size_t bytes);
void msl_release(void *block);

/* Returns NULL, or the reason for failing. */
const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size);
/* The same for a part of an open file. The bytes are aligned to 8 at any offset. */
const char *msl_map_part(int file, int64_t offset, int64_t size, const uint8_t **bytes);
void msl_unmap_file(const uint8_t *bytes, size_t size);

uint64_t msl_physical_bytes(void);
const char *msl_setting(const char *name);
int64_t msl_nanoseconds(void);
