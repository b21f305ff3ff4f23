#include "message.h"

#include <stdarg.h>
#include <string.h>

#include "platform.h"
#include "tables.h"

static void put_text(msl_error *error, const char *text, size_t length) {
  size_t used = strlen(error->message), room = sizeof error->message - 1 - used;
  if (length > room) length = room;
  memcpy(error->message + used, text, length);
  error->message[used + length] = 0;
}

static void put_number(msl_error *error, int64_t number) {
  char digits[20], *first = digits + sizeof digits;
  uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
  do *--first = (char)('0' + rest % 10);
  while (rest /= 10);
  if (number < 0) *--first = '-';
  put_text(error, first, (size_t)(digits + sizeof digits - first));
}

static void put_type(msl_error *error, int64_t dtype, int64_t rank, const int64_t *shape,
                     const char *const *axis_names) {
  msl_append(error, "%s[", msl_dtypes[dtype].name);
  for (int axis = 0; axis < rank; axis++) {
    if (axis) msl_append(error, ", ");
    if (shape[axis] != -1) {
      put_number(error, shape[axis]);
    } else {
      msl_append(error, "%s", axis_names && *axis_names[axis] ? axis_names[axis] : "?");
    }
  }
  msl_append(error, "]");
}

static void put_formatted(msl_error *error, const char *format, va_list arguments) {
  for (; *format; format++) {
    if (*format != '%') {
      put_text(error, format, 1);
    } else if (*++format == 's') {
      const char *text = va_arg(arguments, const char *);
      put_text(error, text, strlen(text));
    } else if (*format == 'd') {
      put_number(error, va_arg(arguments, int64_t));
    } else if (*format == 't') {
      const msl_value *value = va_arg(arguments, const msl_value *);
      put_type(error, value->dtype, value->rank, value->shape, NULL);
    } else {
      const msl_port *port = va_arg(arguments, const msl_port *);
      put_type(error, port->dtype, port->rank, port->shape, port->axis_names);
    }
  }
}

void msl_append(msl_error *error, const char *format, ...) {
  if (!error) return;
  va_list arguments;
  va_start(arguments, format);
  put_formatted(error, format, arguments);
  va_end(arguments);
}

msl_status msl_fail(msl_error *error, msl_status status, const char *format, ...) {
  if (!error) return status;
  va_list arguments;
  va_start(arguments, format);
  error->message[0] = 0;
  put_formatted(error, format, arguments);
  va_end(arguments);
  return status;
}

msl_status msl_out_of_memory(msl_error *error) {
  const char *too_small = "the arena is too small\nTo fix: see `mslite inspect --target`";
  return msl_fail(error, MSL_OUT_OF_MEMORY, MSL_BARE_METAL ? too_small : "out of memory");
}
