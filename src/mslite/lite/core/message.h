/* Error messages, without stdio.
 * %s is a string, %d an int64_t, %t a const msl_value * and %p a const msl_port *. */
#pragma once
#include "mslite.h"

/* Starts a message, and returns `status`. */
msl_status msl_fail(msl_error *error, msl_status status, const char *format, ...);
void msl_append(msl_error *error, const char *format, ...);
msl_status msl_out_of_memory(msl_error *error);

#define MSL_TRY(call)                      \
  do {                                     \
    msl_status status_ = (call);           \
    if (status_ != MSL_OK) return status_; \
  } while (0)
