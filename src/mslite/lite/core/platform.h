/* All that the core asks of the system, threads aside. Each has its file in platform/. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A microcontroller: memory is a caller's small arena, and there are no clock and no back ends. */
#ifndef MSL_BARE_METAL
#define MSL_BARE_METAL 0
#endif

/* Aligned to 64 bytes, or to 8 on bare metal. NULL on failure. */
void *msl_allocate(size_t bytes);
/* Only on bare metal: lengthens a block where it lies, if there is room. */
bool msl_extend(void *block, size_t more_bytes);
void msl_release(void *block);

/* Returns NULL, or the reason for failing. */
const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size);
/* The same for a part of an open file. The bytes are aligned to 8 at any offset. */
const char *msl_map_part(int file, int64_t offset, int64_t size, const uint8_t **bytes);
void msl_unmap_file(const uint8_t *bytes, size_t size);
/* Lets these pages of a mapped file leave memory. Reading them brings them back. */
void msl_evict(const uint8_t *bytes, size_t size);

uint64_t msl_physical_bytes(void);
const char *msl_setting(const char *name);
int64_t msl_nanoseconds(void);
