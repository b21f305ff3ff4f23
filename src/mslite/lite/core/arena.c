#include "arena.h"

#include <stdbool.h>

#define UNPLACED UINT64_MAX

/* No greedy order wins on every graph, so all but LOWEST are tried. */
typedef enum { LARGEST, LARGEST_AREA, EARLIEST, LATEST, LOWEST } ordering;

static bool goes_before(const msl_block *blocks, int32_t i, int32_t j, ordering by) {
  const msl_block *a = &blocks[i], *b = &blocks[j];
  uint64_t first = a->bytes, second = b->bytes;
  if (by == LOWEST) return a->offset < b->offset;
  if (by == LARGEST_AREA) {
    first = first / 64 * (uint64_t)(a->last - a->first + 1);
    second = second / 64 * (uint64_t)(b->last - b->first + 1);
  }
  if (by == LATEST && a->last != b->last) return a->last > b->last;
  return by == EARLIEST || first == second ? i < j : first > second;
}

/* Shell's sort: it needs no memory, and little code. */
static void sort(const msl_block *blocks, int32_t *indices, int32_t count, ordering by) {
  for (int32_t gap = count; gap > 1;) {
    gap = gap / 3 + 1;
    for (int32_t i = gap; i < count; i++) {
      int32_t moved = indices[i], at = i;
      for (; at >= gap && goes_before(blocks, moved, indices[at - gap], by); at -= gap) {
        indices[at] = indices[at - gap];
      }
      indices[at] = moved;
    }
  }
}

/* Lists the placed blocks that are alive together with one, and skips over the long dead. */
static int32_t list_neighbours(const msl_block *blocks, int32_t count, int32_t i, int32_t *found) {
  int32_t listed = 0;
  for (int32_t j = i - 1; j >= 0;) {
    bool coexists = blocks[j].last >= blocks[i].first;
    if (coexists && blocks[j].offset != UNPLACED) found[listed++] = j;
    j = coexists ? j - 1 : blocks[j].outliver;
  }
  for (int32_t j = i + 1; j < count && blocks[j].first <= blocks[i].last; j++) {
    if (blocks[j].offset != UNPLACED) found[listed++] = j;
  }
  return listed;
}

/* In the given order, each block takes the lowest gap among its neighbours. */
static uint64_t place(msl_block *blocks, int32_t count, int32_t *order, ordering by) {
  int32_t *neighbours = order + count;
  uint64_t total = 0;
  for (int32_t i = 0; i < count; i++) {
    order[i] = i;
    blocks[i].offset = UNPLACED;
  }
  sort(blocks, order, count, by);
  for (int32_t i = 0; i < count; i++) {
    int32_t listed = list_neighbours(blocks, count, order[i], neighbours);
    uint64_t offset = 0, bytes = blocks[order[i]].bytes;
    sort(blocks, neighbours, listed, LOWEST);
    for (int32_t n = 0; n < listed && blocks[neighbours[n]].offset < offset + bytes; n++) {
      uint64_t end = blocks[neighbours[n]].offset + blocks[neighbours[n]].bytes;
      if (end > offset) offset = end;
    }
    blocks[order[i]].offset = offset;
    if (offset + bytes > total) total = offset + bytes;
  }
  return total;
}

uint64_t msl_place_blocks(msl_block *blocks, int32_t count, int32_t *order) {
  for (int32_t i = 0; i < count; i++) {
    int32_t j = i - 1;
    while (j >= 0 && blocks[j].last <= blocks[i].last) j = blocks[j].outliver;
    blocks[i].outliver = j;
  }
  uint64_t smallest = UINT64_MAX;
  ordering best = LARGEST;
  for (ordering by = LARGEST; by < LOWEST; by++) {
    uint64_t total = place(blocks, count, order, by);
    if (total < smallest) {
      smallest = total;
      best = by;
    }
  }
  return place(blocks, count, order, best);
}
