/* The platform for microcontrollers: all memory comes from the caller's arena.
 *
 * A block takes the first gap that holds it. Where it lands does not depend on the arena's size, so
 * an arena of the peak size serves the same calls as a larger one. */
#include "mslite.h"
#include "platform.h"

typedef struct block {
  struct block *next; /* by rising address */
  uint8_t *end;
} block;

static block head; /* it ends where the arena starts */
static uint8_t *limit, *peak;

void msl_set_arena(void *arena, size_t bytes) {
  size_t skipped = -(uintptr_t)arena % 8;
  if (!arena || bytes < skipped) bytes = skipped;
  head = (block){NULL, (uint8_t *)arena + skipped};
  peak = head.end;
  limit = head.end + (bytes - skipped) / 8 * 8;
}

size_t msl_arena_peak(void) { return (size_t)(peak - head.end); }

static size_t gap_after(const block *b) {
  return (size_t)((b->next ? (uint8_t *)b->next : limit) - b->end);
}

static bool grow(block *b, size_t bytes) {
  if (bytes > gap_after(b)) return false;
  b->end += (bytes + 7) / 8 * 8;
  if (b->end > peak) peak = b->end;
  return true;
}

void *msl_allocate(size_t bytes) {
  for (block *before = &head; before; before = before->next) {
    if (gap_after(before) < sizeof(block) || gap_after(before) - sizeof(block) < bytes) continue;
    block *b = (block *)before->end;
    *b = (block){before->next, (uint8_t *)(b + 1)};
    before->next = b;
    grow(b, bytes);
    return b + 1;
  }
  return NULL;
}

bool msl_extend(void *bytes, size_t more_bytes) { return grow((block *)bytes - 1, more_bytes); }

void msl_release(void *bytes) {
  for (block *before = &head; before->next; before = before->next) {
    if (before->next + 1 != bytes) continue;
    before->next = before->next->next;
    return;
  }
}

/* There is no clock. Random, which seeds itself from one, still gets a new number each time. */
int64_t msl_nanoseconds(void) {
  static uint32_t calls;
  return ++calls;
}
