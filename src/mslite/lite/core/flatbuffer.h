/* Reads a little-endian flatbuffer that may be hostile. A read that would leave the buffer gives
 * an empty result and sets `is_damaged`, so callers check once, after a group of reads. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const uint8_t *bytes;
  size_t size;
  bool is_damaged;
} fb_buffer;

typedef size_t fb_table; /* a position in the buffer; 0 when absent */

typedef struct {
  size_t start;
  int32_t count;
} fb_vector;

fb_table fb_root(fb_buffer *buffer, size_t at);
uint64_t fb_scalar(fb_buffer *buffer, fb_table table, int slot, size_t bytes, uint64_t fallback);
const char *fb_string(fb_buffer *buffer, fb_table table, int slot); /* "" when absent */

/* A vector's items lie inside the buffer, aligned to their size. */
fb_vector fb_list(fb_buffer *buffer, fb_table table, int slot, size_t item_bytes);
const void *fb_items(const fb_buffer *buffer, fb_vector vector);
fb_table fb_table_at(fb_buffer *buffer, fb_vector vector, int32_t index);
const char *fb_string_at(fb_buffer *buffer, fb_vector vector, int32_t index);
