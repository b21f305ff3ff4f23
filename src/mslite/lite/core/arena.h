/* Packs blocks of known lifetimes into one arena. */
#pragma once
#include <stdint.h>

typedef struct {
  uint64_t bytes, offset;
  int32_t first, last; /* the steps during which it is alive, both included */
  int32_t outliver;    /* the nearest earlier block that dies later; the placer sets it */
} msl_block;

/* Sets the offsets of blocks that are listed by rising `first`, and returns the arena's size.
 * `order` has room for twice `count` indices. */
uint64_t msl_place_blocks(msl_block *blocks, int32_t count, int32_t *order);
