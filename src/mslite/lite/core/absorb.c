/* Merges a step into its only reader, where one kernel does the work of both. */
#include <string.h>

#include "message.h"
#include "model.h"

static bool try_kernel(msl_heap *heap, msl_graph *graph, const msl_kernel *kernel, msl_step *step,
                       const msl_step *inner, bool *is_merged) {
  msl_step merged = *step;
  msl_node node = {0};
  size_t own = (size_t)step->op->attribute_count, more = (size_t)inner->op->attribute_count;
  merged.kernel = kernel;
  merged.inputs = inner->inputs;
  merged.input_count = inner->input_count;
  if (!MSL_TAKE(heap, merged.attributes, (int32_t)(own + more))) return false;
  memcpy(merged.attributes, step->attributes, own * sizeof(msl_attribute));
  memcpy(merged.attributes + own, inner->attributes, more * sizeof(msl_attribute));
  if (!msl_connect(heap, &node, &merged, graph->values, sizeof *graph->values)) return false;
  *is_merged = kernel->accepts(&node);
  if (*is_merged) *step = merged;
  return true;
}

/* An absorbed step has no operator. */
static void drop_absorbed(msl_graph *graph) {
  int32_t kept = 0;
  for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    for (int32_t i = 0; i < step->output_count; i++) {
      graph->values[step->outputs[i]].producer = step->op ? kept : MSL_NONE;
    }
    if (step->op) graph->steps[kept++] = *step;
  }
  graph->step_count = kept;
}

msl_status msl_absorb_steps(msl_model *model, msl_graph *graph, msl_error *error) {
  msl_value_info *values = graph->values;
  msl_step *steps = graph->steps;
  for (int32_t i = 0; i < graph->outputs.count; i++) values[graph->outputs.values[i]].readers++;
  for (msl_step *step = steps; step < steps + graph->step_count; step++) {
    for (int32_t i = 0; i < step->input_count; i++) {
      if (step->inputs[i] != MSL_NONE) values[step->inputs[i]].readers++;
    }
  }
  for (msl_step *step = steps; step < steps + graph->step_count; step++) {
    if (step->input_count != 1 || step->inputs[0] == MSL_NONE) continue;
    const msl_value_info *between = &values[step->inputs[0]];
    if (between->readers > 1 || between->producer == MSL_NONE) continue;
    msl_step *inner = &steps[between->producer];
    bool is_merged = inner->kernel;
    for (const msl_kernel *kernel = model->isa->kernels; kernel->name && !is_merged; kernel++) {
      if (kernel->opcode != step->op->opcode || kernel->absorbs != inner->op->opcode) continue;
      if (!try_kernel(&model->heap, graph, kernel, step, inner, &is_merged)) {
        return msl_out_of_memory(error);
      }
      if (is_merged) inner->op = NULL;
    }
  }
  drop_absorbed(graph);
  return MSL_OK;
}
