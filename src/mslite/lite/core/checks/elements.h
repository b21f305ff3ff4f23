/* A tensor's elements, whatever their type. */
#pragma once
#include <stdbool.h>

#include "mslite.h"

static inline bool msl_is_float(const msl_tensor *x) { return x->dtype <= MSL_FLOAT64; }

/* Narrower integers are quantized scores, or pixels. */
static inline bool msl_is_discrete(const msl_tensor *x) {
  return x->dtype == MSL_BOOL || x->dtype == MSL_INT32 || x->dtype == MSL_INT64 ||
         x->dtype >= MSL_UINT32;
}

static inline double msl_larger(double a, double b) { return a > b ? a : b; }
static inline double msl_absolute(double x) { return msl_larger(x, -x); }

int64_t msl_size_of(const msl_tensor *x);
/* Not for floats. A uint64 wraps. */
int64_t msl_integer_at(const msl_tensor *x, int64_t index);
double msl_number_at(const msl_tensor *x, int64_t index);
/* For a tensor from msl_make_room. An integer keeps its low bits, and a float is rounded. */
void msl_set_integer(const msl_tensor *x, int64_t index, int64_t integer);
void msl_set_float(const msl_tensor *x, int64_t index, double number);

/* Allocates the data, within the interpreter's memory limit, for msl_release to give back. */
msl_status msl_make_room(const msl_interpreter *interpreter, msl_tensor *x, msl_error *error);
/* Appends a positive number to a message, with two digits: 1.2e-3. */
void msl_append_roughly(msl_error *error, double number);
