/* What self-checks need of the core. It is exported for the converter alone, and may change. */
#pragma once
#include "mslite.h"

/* Sees each kernel's result, and may change its elements. `step` is -1 inside a subgraph. `result`
 * is NULL when a graph starts. Nonzero cancels the run. */
typedef int (*msl_watcher)(void *context, int32_t step, int32_t value, const msl_tensor *result);

MSL_API void msl_watch(msl_interpreter *interpreter, msl_watcher watcher, void *context);
/* msl_model_from_memory, with the kernels that every processor of this family runs. */
MSL_API msl_status msl_baseline_model(const void *bytes, size_t size, msl_model **model,
                                      msl_error *error);
