/* mslite.js reads and writes these structs by their offsets. */
#include "mslite.h"

#define AT(type, member, offset) \
  _Static_assert(offsetof(type, member) == offset, "mslite.js is out of step")
#define FITS(type, bytes) _Static_assert(sizeof(type) <= bytes, "mslite.js is out of step")

AT(msl_tensor, dtype, 4);
AT(msl_tensor, rank, 8);
AT(msl_tensor, shape, 16);
FITS(msl_tensor, 80);
AT(msl_port, dtype, 4);
AT(msl_port, rank, 8);
AT(msl_port, shape, 16);
AT(msl_options, graph, 0);
AT(msl_options, memory_limit, 8);
FITS(msl_options, 1024);
FITS(msl_error, 1024);
AT(msl_replay_result, all.samples, 128);
AT(msl_replay_result, all.max_error, 152);
AT(msl_replay_result, first_failed, 160);
FITS(msl_replay_result, 1024);
