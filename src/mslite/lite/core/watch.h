/* What self-checks, cropping and devices need of the core. It is for mslite alone, and may change.
 */
#pragma once
#include "mslite.h"

typedef struct {
  void *context;
  int32_t step; /* -1 inside a subgraph */
  int32_t value;
  msl_tensor result; /* all zeros when a graph starts */
} msl_sight;

/* Sees each kernel's result, and may change its elements. Nonzero cancels the run. */
typedef int (*msl_watcher)(const msl_sight *sight);

MSL_API void msl_watch(msl_interpreter *interpreter, msl_watcher watcher, void *context);
/* msl_model_from_memory, for a file that the caller has mapped for reading. */
MSL_API msl_status msl_mapped_model(const void *bytes, size_t size, msl_model **model,
                                    msl_error *error);
/* msl_model_from_memory, with the kernels that every processor of this family runs. */
MSL_API msl_status msl_baseline_model(const void *bytes, size_t size, msl_model **model,
                                      msl_error *error);
/* The kernel of each step of each graph, subgraphs included. NULL past the last. */
MSL_API const char *msl_kernel_at(const msl_model *model, size_t index);

/* Runs one of a trainer's graphs elsewhere. The outputs stay valid until it runs that one again. */
typedef int (*msl_delegate)(const char *graph, const msl_tensor *inputs, size_t input_count,
                            msl_tensor *outputs);

MSL_API void msl_trainer_delegate(msl_trainer *trainer, msl_delegate delegate);
