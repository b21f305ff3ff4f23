#include "elements.h"

#include <math.h>
#include <string.h>

#include "interpreter.h"
#include "message.h"
#include "platform.h"

int64_t msl_size_of(const msl_tensor *x) {
  int64_t size = 1;
  for (int axis = 0; axis < x->rank; axis++) size *= x->shape[axis];
  return size;
}

int64_t msl_integer_at(const msl_tensor *x, int64_t index) {
  switch (x->dtype) {
    case MSL_INT8:
      return ((const int8_t *)x->data)[index];
    case MSL_INT16:
      return ((const int16_t *)x->data)[index];
    case MSL_INT32:
      return ((const int32_t *)x->data)[index];
    case MSL_BOOL:
    case MSL_UINT8:
      return ((const uint8_t *)x->data)[index];
    case MSL_UINT16:
      return ((const uint16_t *)x->data)[index];
    case MSL_UINT32:
      return ((const uint32_t *)x->data)[index];
    default:
      return ((const int64_t *)x->data)[index];
  }
}

static double from_half(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent ? (1024 + fraction) * 0x1p-25 * (1u << exponent) : fraction * 0x1p-24;
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

static uint16_t to_half(double number) {
  if (isnan(number)) return 0x7E00;
  uint32_t sign = signbit(number) ? 0x8000 : 0, exponent = 0;
  double units = (sign ? -number : number) * 0x1p24;
  if (units >= 65520 * 0x1p24) return (uint16_t)(sign | 0x7C00);
  for (; units >= 2048; units /= 2) exponent++;
  uint32_t whole = (uint32_t)units;
  whole += units - whole > 0.5 || (units - whole == 0.5 && whole % 2);
  return (uint16_t)(sign | ((exponent << 10) + whole));
}

double msl_number_at(const msl_tensor *x, int64_t index) {
  switch (x->dtype) {
    case MSL_FLOAT32:
      return ((const float *)x->data)[index];
    case MSL_FLOAT16:
      return from_half(((const uint16_t *)x->data)[index]);
    case MSL_FLOAT64:
      return ((const double *)x->data)[index];
    case MSL_UINT64:
      return (double)((const uint64_t *)x->data)[index];
    default:
      return (double)msl_integer_at(x, index);
  }
}

void msl_set_integer(const msl_tensor *x, int64_t index, int64_t integer) {
  int32_t width = msl_dtypes[x->dtype].bytes;
  memcpy((uint8_t *)x->data + index * width, &integer, (size_t)width);
}

void msl_set_float(const msl_tensor *x, int64_t index, double number) {
  if (x->dtype == MSL_FLOAT32) ((float *)x->data)[index] = (float)number;
  if (x->dtype == MSL_FLOAT16) ((uint16_t *)x->data)[index] = to_half(number);
  if (x->dtype == MSL_FLOAT64) ((double *)x->data)[index] = number;
}

msl_status msl_make_room(const msl_interpreter *interpreter, msl_tensor *x, msl_error *error) {
  msl_value value = {.rank = x->rank, .element_bytes = msl_dtypes[x->dtype].bytes};
  memcpy(value.shape, x->shape, sizeof value.shape);
  bool fits = msl_count_elements(&value) && msl_bytes_of(&value) <= SIZE_MAX / 2 &&
              msl_bytes_of(&value) <= interpreter->options.memory_limit;
  x->data = fits ? msl_allocate((size_t)msl_bytes_of(&value)) : NULL;
  return x->data ? MSL_OK : msl_out_of_memory(error);
}

void msl_append_roughly(msl_error *error, double number) {
  if (!isfinite(number) || number <= 0) {
    msl_append(error, number <= 0 ? "0" : "infinity");
    return;
  }
  int64_t exponent = 0;
  for (; number < 1; number *= 10) exponent--;
  for (; number >= 9.95; number /= 10) exponent++;
  int64_t digits = (int64_t)(number * 10 + 0.5);
  msl_append(error, exponent ? "%d.%de%d" : "%d.%d", digits / 10, digits % 10, exponent);
}
