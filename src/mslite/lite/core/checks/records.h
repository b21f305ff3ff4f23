/* Reads the records of a replay set or a self-check, and trusts none of their sizes. */
#pragma once
#include <stdbool.h>

#include "mslite.h"

typedef struct {
  const uint8_t *bytes; /* NULL if there is no such thing */
  size_t size;
} msl_span;

typedef enum { MSL_PART_NOTE, MSL_PART_INPUT, MSL_PART_OUTPUT, MSL_PART_SCALE } msl_part;

typedef struct {
  msl_span name, content;
  msl_tensor tensor;
} msl_field;

/* Checks a file's magic and version, and leaves its records in `rest`. */
msl_status msl_open_records(msl_span *rest, const char *magic, const char *what, msl_error *error);
/* Takes the next record's fields from `rest`. False if it is cut short or damaged. */
bool msl_next_record(msl_span *rest, msl_span *fields);
/* Takes the next field of that part from `fields`. False past the last. */
bool msl_next_field(msl_span *fields, msl_part part, msl_field *field);
/* A field that is all zeros if there is none. */
msl_field msl_find_field(msl_span fields, msl_part part, msl_span name);
msl_field msl_note(msl_span fields, const char *name);

msl_span msl_span_of(const char *text);
msl_span msl_attached(const msl_model *model, const char *name);
bool msl_spans_equal(msl_span a, msl_span b);

/* The start of a span, as a string for a message. */
typedef struct {
  char text[200];
} msl_excerpt;
msl_excerpt msl_excerpt_of(msl_span span);
