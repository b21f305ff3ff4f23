/* All that the core asks of the system, threads aside. Another platform replaces platform.c. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Aligned to 64 bytes. NULL on failure. */
void *msl_allocate(size_t bytes);
void msl_release(void *block);

/* Returns NULL, or the reason for failing. */
const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size);
void msl_unmap_file(const uint8_t *bytes, size_t size);

uint64_t msl_physical_bytes(void);
const char *msl_setting(const char *name);
int64_t msl_nanoseconds(void);
