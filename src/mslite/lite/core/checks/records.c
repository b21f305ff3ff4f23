#include "records.h"

#include <string.h>

#include "message.h"
#include "model.h"

#define VERSION 1

/* Everything is padded to 8 bytes. NULL if there is too little left. */
static const void *take(msl_span *rest, uint64_t bytes) {
  const uint8_t *start = rest->bytes;
  if (bytes > rest->size || (bytes += -bytes % 8) > rest->size) return NULL;
  *rest = (msl_span){start + bytes, rest->size - (size_t)bytes};
  return start;
}

msl_status msl_open_records(msl_span *rest, const char *magic, const char *what, msl_error *error) {
  if ((uintptr_t)rest->bytes % 8) {
    return msl_fail(error, MSL_BAD_INPUT, "a %s's bytes must be aligned to 8", what);
  }
  const uint64_t *start = rest->bytes ? take(rest, 16) : NULL;
  if (!start || memcmp(start, magic, 8))
    return msl_fail(error, MSL_BAD_FILE, "this is not a %s", what);
  if (start[1] <= VERSION) return MSL_OK;
  return msl_fail(error, MSL_UNSUPPORTED, "the %s needs format version %d\nTo fix: upgrade mslite",
                  what, (int64_t)start[1]);
}

/* The field's part, or -1 if it is not valid. */
static int take_field(msl_span *rest, msl_field *field) {
  const uint8_t *start = take(rest, 8);
  if (!start || start[0] > MSL_PART_SCALE || !start[1] || start[1] > MSL_UINT64) return -1;
  msl_value value = {.rank = start[2], .element_bytes = msl_dtypes[start[1]].bytes};
  const int64_t *shape = take(rest, 8 * (uint64_t)value.rank);
  if (!shape || value.rank > MSL_MAX_RANK) return -1;
  memcpy(value.shape, shape, 8 * (size_t)value.rank);
  if (!msl_count_elements(&value)) return -1;
  field->name.size = *(const uint32_t *)(start + 4);
  field->name.bytes = take(rest, field->name.size);
  field->content = (msl_span){take(rest, msl_bytes_of(&value)), (size_t)msl_bytes_of(&value)};
  field->tensor = (msl_tensor){field->content.bytes, start[1], start[2], {0}};
  memcpy(field->tensor.shape, value.shape, sizeof value.shape);
  return field->name.bytes && field->content.bytes ? start[0] : -1;
}

bool msl_next_record(msl_span *rest, msl_span *fields) {
  const uint64_t *size = take(rest, 8);
  const uint32_t *words = size && *size % 8 == 0 ? take(rest, *size) : NULL;
  const void *checksum = words ? take(rest, MSL_CHECKSUM_BYTES) : NULL;
  if (!checksum) return false;
  uint64_t sums[2] = {0, 0};
  for (size_t i = 0; i < *size / 4; i++) sums[1] += sums[0] += words[i];
  *fields = (msl_span){(const uint8_t *)words, (size_t)*size};
  msl_field field;
  for (msl_span unread = *fields; unread.size;) {
    if (take_field(&unread, &field) < 0) return false;
  }
  return !memcmp(sums, checksum, sizeof sums);
}

bool msl_next_field(msl_span *fields, msl_part part, msl_field *field) {
  while (fields->size) {
    if (take_field(fields, field) == (int)part) return true;
  }
  return false;
}

msl_field msl_find_field(msl_span fields, msl_part part, msl_span name) {
  for (msl_field field; msl_next_field(&fields, part, &field);) {
    if (msl_spans_equal(field.name, name)) return field;
  }
  return (msl_field){0};
}

msl_field msl_note(msl_span fields, const char *name) {
  return msl_find_field(fields, MSL_PART_NOTE, msl_span_of(name));
}

msl_span msl_span_of(const char *text) { return (msl_span){(const uint8_t *)text, strlen(text)}; }

msl_span msl_attached(const msl_model *model, const char *name) {
  msl_span found;
  found.bytes = msl_attachment(model, name, &found.size);
  return found;
}

bool msl_spans_equal(msl_span a, msl_span b) {
  return a.size == b.size && (!a.size || !memcmp(a.bytes, b.bytes, a.size));
}

msl_excerpt msl_excerpt_of(msl_span span) {
  msl_excerpt excerpt = {{0}};
  size_t size = span.size < sizeof excerpt.text ? span.size : sizeof excerpt.text - 1;
  while (size && size < span.size && (span.bytes[size] & 0xC0) == 0x80) size--; /* inside UTF-8 */
  if (size) memcpy(excerpt.text, span.bytes, size);
  return excerpt;
}
