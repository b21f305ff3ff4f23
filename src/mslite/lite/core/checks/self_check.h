/* What a trainer needs of the self-check, to bring it up to date. */
#pragma once
#include "mslite.h"

enum { PLACE, SIZE, TOLERANCE, FIRST_SUM }; /* the numbers of a digest */

/* Gets a digest of `count` sums, inside the model's file, that no longer fits its result. */
typedef void (*msl_mender)(const msl_model *model, double *digest, int64_t count,
                           const msl_tensor *y);

double msl_digest_term(const msl_tensor *y, int64_t index);
/* msl_self_check. With `mend`, a digest that does not fit goes there, and is no failure. */
msl_status msl_check_digests(const msl_model *model, const msl_options *options, msl_mender mend,
                             msl_error *error);
