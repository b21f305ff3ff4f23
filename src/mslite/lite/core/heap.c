#include "heap.h"

#include <string.h>

#include "platform.h"

#define CHUNK_BYTES (MSL_BARE_METAL ? 0 : 4096)

struct msl_chunk {
  struct msl_chunk *previous;
  _Alignas(8) uint8_t bytes[];
};

void *msl_heap_take(msl_heap *heap, size_t count, size_t item_bytes) {
  if (item_bytes && count > SIZE_MAX / 2 / item_bytes) return NULL;
  size_t bytes = (count * item_bytes + 7) & ~(size_t)7;
#if MSL_BARE_METAL
  if (heap->chunks && msl_extend(heap->chunks, bytes)) heap->spare_bytes = bytes;
#endif
  if (!heap->next || bytes > heap->spare_bytes) {
    size_t room = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    struct msl_chunk *chunk = msl_allocate(sizeof *chunk + room);
    if (!chunk) return NULL;
    chunk->previous = heap->chunks;
    heap->chunks = chunk;
    heap->next = chunk->bytes;
    heap->spare_bytes = room;
  }
  void *taken = memset(heap->next, 0, bytes);
  heap->next += bytes;
  heap->spare_bytes -= bytes;
  heap->taken_bytes += bytes;
  return taken;
}

void msl_heap_release(msl_heap *heap) {
  for (struct msl_chunk *chunk = heap->chunks, *previous; chunk; chunk = previous) {
    previous = chunk->previous;
    msl_release(chunk);
  }
}
