/* Back ends. An interpreter that has one decodes graphs of its own, so the model stays as it is.
 *
 * The steps that the back end takes stay in those graphs, where their kernels plan their shapes. A
 * part is a run of them within one segment, and all of it runs in the place of its last step. */
#pragma once
#include "interpreter.h"

typedef struct msl_compilation msl_compilation;

struct msl_graph_part {
  int32_t first, last; /* steps, among which there can also be early ones */
  /* Inputs, outputs, constants that planning computes, then the file's and the hidden values. */
  int32_t *values;
  int32_t value_count, input_count, output_count, computed_count;
  void **addresses;              /* room for the inputs' and the outputs' */
  const msl_tensor **tensors;    /* room for one for each of the graph's values; parts share it */
  msl_compilation *compilations; /* the latest that was planned comes first */
  bool is_idle;                  /* as planned, its outputs have no elements */
  msl_graph_part *next;          /* in the interpreter */
};

static inline const int32_t *msl_outputs_of(const msl_graph_part *part) {
  return part->values + part->input_count;
}

/* partition.c: gives the interpreter its own model, and moves `graph` into it. */
msl_status msl_partition(msl_interpreter *self, const msl_graph **graph, msl_error *error);

/* Its stages, which give false if memory runs out. What is taken from `scratch` is not kept. */
bool msl_gather_taken_steps(msl_heap *scratch, msl_graph *graph);
bool msl_find_parts(msl_interpreter *self, msl_heap *scratch, msl_graph *graph);

/* describe.c: `tensors` is indexed by value. NULL if memory runs out. */
const msl_backend_node *msl_describe(msl_heap *heap, const msl_step *step,
                                     const msl_tensor *const *tensors);

/* delegate.c */
msl_status msl_compile_part(msl_interpreter *self, const msl_frame *frame, msl_graph_part *part);
msl_status msl_run_part(msl_interpreter *self, msl_frame *frame, const msl_graph_part *part);
void msl_release_parts(msl_interpreter *self);
