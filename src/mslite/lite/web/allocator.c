/* First fit over WebAssembly's memory. The core makes few blocks, and large ones, so what counts is
 * that neighbours merge: the memory can grow, but never shrinks. */
#include <stdint.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, PAGE_BYTES = 65536 };

/* It lies before each block. */
typedef struct header {
  _Alignas(ALIGNMENT) size_t bytes; /* its own included */
  struct header *next;              /* of the free ones, by address */
} header;

static header *first_free;

static header *after(header *block, size_t bytes) { return (header *)((uintptr_t)block + bytes); }

static void merge_with_next(header *block) {
  if (after(block, block->bytes) != block->next) return;
  block->bytes += block->next->bytes;
  block->next = block->next->next;
}

void free(void *data) {
  if (!data) return;
  header *block = (header *)data - 1, *previous = NULL, **link = &first_free;
  for (; *link && *link < block; link = &previous->next) previous = *link;
  block->next = *link;
  *link = block;
  merge_with_next(block);
  if (previous) merge_with_next(previous);
}

/* Makes the last free block this large. `last` is that block now, if there is one. */
static int grow(header *last, size_t bytes) {
  uintptr_t end = __builtin_wasm_memory_size(0) * PAGE_BYTES;
  if (last && (uintptr_t)after(last, last->bytes) == end) bytes -= last->bytes;
  size_t pages = (bytes - 1) / PAGE_BYTES + 1;
  if (__builtin_wasm_memory_grow(0, pages) == SIZE_MAX) return 0;
  header *added = (header *)end;
  added->bytes = pages * PAGE_BYTES;
  free(added + 1);
  return 1;
}

void *aligned_alloc(size_t alignment, size_t bytes) {
  if (alignment > ALIGNMENT || bytes > SIZE_MAX - 2 * ALIGNMENT) return NULL;
  bytes = sizeof(header) + (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  header *last = NULL;
  do {
    for (header **link = &first_free; *link; link = &last->next) {
      if ((last = *link)->bytes < bytes) continue;
      *link = last->next;
      if (last->bytes > bytes) {
        *(*link = after(last, bytes)) = (header){last->bytes - bytes, last->next};
        last->bytes = bytes;
      }
      return last + 1;
    }
  } while (grow(last, bytes));
  return NULL;
}
