#include "flatbuffer.h"

#include <string.h>

static bool fits(fb_buffer *buffer, uint64_t at, uint64_t bytes) {
  bool inside = at <= buffer->size && bytes <= buffer->size - at;
  buffer->is_damaged |= !inside;
  return inside;
}

static uint64_t read_at(fb_buffer *buffer, uint64_t at, size_t bytes) {
  uint64_t value = 0;
  if (fits(buffer, at, bytes)) memcpy(&value, buffer->bytes + at, bytes);
  return value;
}

static size_t follow(fb_buffer *buffer, size_t at) {
  uint64_t target = at ? at + read_at(buffer, at, 4) : 0;
  return fits(buffer, target, 4) ? (size_t)target : 0;
}

static size_t field(fb_buffer *buffer, fb_table table, int slot) {
  if (!table) return 0;
  uint64_t vtable = table - (uint64_t)(int64_t)(int32_t)read_at(buffer, table, 4);
  uint64_t entry = 4 + 2 * (uint64_t)slot;
  if (entry + 2 > read_at(buffer, vtable, 2)) return 0;
  size_t offset = (size_t)read_at(buffer, vtable + entry, 2);
  return offset ? table + offset : 0;
}

static fb_vector vector_at(fb_buffer *buffer, size_t at, size_t item_bytes) {
  uint64_t count = at ? read_at(buffer, at, 4) : 0;
  buffer->is_damaged |= count && ((at + 4) % item_bytes || count > INT32_MAX / 2);
  if (!count || !fits(buffer, at + 4, count * item_bytes) || buffer->is_damaged) {
    return (fb_vector){0, 0};
  }
  return (fb_vector){at + 4, (int32_t)count};
}

static const char *string_at(fb_buffer *buffer, size_t at) {
  fb_vector text = vector_at(buffer, at, 1);
  buffer->is_damaged |= text.count && read_at(buffer, text.start + (size_t)text.count, 1) != 0;
  return text.count && !buffer->is_damaged ? fb_items(buffer, text) : "";
}

fb_table fb_root(fb_buffer *buffer, size_t at) { return follow(buffer, at); }

uint64_t fb_scalar(fb_buffer *buffer, fb_table table, int slot, size_t bytes, uint64_t fallback) {
  size_t at = field(buffer, table, slot);
  return at ? read_at(buffer, at, bytes) : fallback;
}

const char *fb_string(fb_buffer *buffer, fb_table table, int slot) {
  return string_at(buffer, follow(buffer, field(buffer, table, slot)));
}

fb_vector fb_list(fb_buffer *buffer, fb_table table, int slot, size_t item_bytes) {
  return vector_at(buffer, follow(buffer, field(buffer, table, slot)), item_bytes);
}

const void *fb_items(const fb_buffer *buffer, fb_vector vector) {
  return buffer->bytes + vector.start;
}

fb_table fb_table_at(fb_buffer *buffer, fb_vector vector, int32_t index) {
  return follow(buffer, vector.start + 4 * (size_t)index);
}

const char *fb_string_at(fb_buffer *buffer, fb_vector vector, int32_t index) {
  return string_at(buffer, fb_table_at(buffer, vector, index));
}
