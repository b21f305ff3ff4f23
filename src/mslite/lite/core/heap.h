/* Memory that lives as long as its owner, and is released all at once. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
  struct msl_chunk *chunks;
  uint8_t *next;
  size_t spare_bytes;
  uint64_t taken_bytes;
} msl_heap;

/* Zeroed and aligned to 8. NULL on failure. */
void *msl_heap_take(msl_heap *heap, size_t count, size_t item_bytes);
void msl_heap_release(msl_heap *heap);

#define MSL_TAKE(heap, pointer, count) \
  ((pointer) = msl_heap_take((heap), (size_t)(count), sizeof *(pointer)))
