#include "arena.h"

#include <stdbool.h>

/* No greedy order wins on every graph, so several are tried. */
typedef enum { LARGEST, LARGEST_AREA, EARLIEST, LATEST, STRATEGY_COUNT } strategy;

static bool goes_before(const msl_block *blocks, int32_t i, int32_t j, strategy by) {
  const msl_block *a = &blocks[i], *b = &blocks[j];
  uint64_t first = a->bytes, second = b->bytes;
  if (by == LARGEST_AREA) {
    first = first / 64 * (uint64_t)(a->last - a->first + 1);
    second = second / 64 * (uint64_t)(b->last - b->first + 1);
  }
  if (by == LATEST && a->last != b->last) return a->last > b->last;
  return by == EARLIEST || first == second ? i < j : first > second;
}

/* Shell's sort: it needs no memory, and little code. */
static void sort(const msl_block *blocks, int32_t count, int32_t *order, strategy by) {
  for (int32_t i = 0; i < count; i++) order[i] = i;
  for (int32_t gap = count; gap > 1;) {
    gap = gap / 3 + 1;
    for (int32_t i = gap; i < count; i++) {
      int32_t moved = order[i], at = i;
      for (; at >= gap && goes_before(blocks, moved, order[at - gap], by); at -= gap) {
        order[at] = order[at - gap];
      }
      order[at] = moved;
    }
  }
}

/* Each block takes the lowest gap among the placed blocks, which are linked by rising offset. */
static uint64_t place(msl_block *blocks, int32_t count, int32_t *order, strategy by) {
  uint64_t total = 0;
  int32_t lowest = -1;
  sort(blocks, count, order, by);
  for (int32_t i = 0; i < count; i++) {
    msl_block *block = &blocks[order[i]];
    block->offset = 0;
    for (int32_t at = lowest; at >= 0; at = blocks[at].next) {
      const msl_block *other = &blocks[at];
      if (other->offset >= block->offset + block->bytes) break;
      bool coexists = other->first <= block->last && block->first <= other->last;
      if (coexists && other->offset + other->bytes > block->offset) {
        block->offset = other->offset + other->bytes;
      }
    }
    int32_t *link = &lowest;
    while (*link >= 0 && blocks[*link].offset < block->offset) link = &blocks[*link].next;
    block->next = *link;
    *link = order[i];
    if (block->offset + block->bytes > total) total = block->offset + block->bytes;
  }
  return total;
}

uint64_t msl_place_blocks(msl_block *blocks, int32_t count, int32_t *order) {
  uint64_t smallest = UINT64_MAX;
  strategy best = LARGEST;
  for (strategy by = LARGEST; by < STRATEGY_COUNT; by++) {
    uint64_t total = place(blocks, count, order, by);
    if (total < smallest) {
      smallest = total;
      best = by;
    }
  }
  return place(blocks, count, order, best);
}
