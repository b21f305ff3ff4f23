/* Merges a step into its reader, where one kernel does the work of both.
 *
 * The step's first input takes the place of its result, and its others follow the reader's. A step
 * that reads only constants, as compressed weights do, is merged into each of its readers. */
#include <string.h>

#include "message.h"
#include "model.h"

static bool try_kernel(msl_heap *heap, msl_graph *graph, const msl_kernel *kernel, msl_step *step,
                       int32_t operand, const msl_step *inner, bool *is_merged) {
  msl_step merged = *step;
  msl_node node = {0};
  size_t own = (size_t)step->op->attribute_count, more = (size_t)inner->op->attribute_count;
  merged.kernel = kernel;
  merged.input_count = step->input_count + inner->input_count - 1;
  int32_t *inputs;
  if (!MSL_TAKE(heap, inputs, merged.input_count)) return false;
  for (int32_t i = 0; i < step->input_count; i++) inputs[i] = step->inputs[i];
  for (int32_t i = 0; i < inner->input_count; i++) {
    inputs[i ? step->input_count + i - 1 : operand] = inner->inputs[i];
  }
  merged.inputs = inputs;
  if (!MSL_TAKE(heap, merged.attributes, (int32_t)(own + more))) return false;
  memcpy(merged.attributes, step->attributes, own * sizeof(msl_attribute));
  memcpy(merged.attributes + own, inner->attributes, more * sizeof(msl_attribute));
  if (!msl_connect(heap, &node, &merged, graph->values, sizeof *graph->values)) return false;
  *is_merged = kernel->accepts(&node);
  if (*is_merged) *step = merged;
  return true;
}

bool msl_reads_only_constants(const msl_graph *graph, const msl_step *step) {
  for (int32_t i = 0; i < step->input_count; i++) {
    if (step->inputs[i] != MSL_NONE && !graph->values[step->inputs[i]].declared->data) return false;
  }
  return true;
}

/* False if memory runs out. */
static bool absorb_operand(msl_model *model, msl_graph *graph, msl_step *step, int32_t operand) {
  if (step->inputs[operand] == MSL_NONE) return true;
  msl_value_info *between = &graph->values[step->inputs[operand]];
  if (between->producer == MSL_NONE) return true;
  msl_step *inner = &graph->steps[between->producer];
  if (inner->kernel || !inner->input_count) return true;
  bool is_merged = false;
  for (const msl_kernel *kernel = model->isa->kernels; kernel->name && !is_merged; kernel++) {
    if (kernel->opcode != step->op->opcode || kernel->absorbs != inner->op->opcode) continue;
    bool must_stay = between->readers > 1 || inner->is_taken;
    if (must_stay && !msl_reads_only_constants(graph, inner)) return true;
    /* On a copy first, so that a kernel that declines takes none of the model's memory. */
    msl_heap trial = {0};
    msl_step copy = *step;
    bool has_room = try_kernel(&trial, graph, kernel, &copy, operand, inner, &is_merged);
    msl_heap_release(&trial);
    if (has_room && is_merged) {
      has_room = try_kernel(&model->heap, graph, kernel, step, operand, inner, &is_merged);
    }
    if (!has_room) return false;
  }
  if (is_merged && !--between->readers) inner->op = NULL;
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
  if (!MSL_HAS_ABSORBING) return MSL_OK;
  msl_value_info *values = graph->values;
  msl_step *steps = graph->steps;
  for (int32_t i = 0; i < graph->outputs.count; i++) values[graph->outputs.values[i]].readers++;
  for (msl_step *step = steps; step < steps + graph->step_count; step++) {
    for (int32_t i = 0; i < step->input_count; i++) {
      if (step->inputs[i] != MSL_NONE) values[step->inputs[i]].readers++;
    }
  }
  for (msl_step *step = steps; step < steps + graph->step_count; step++) {
    for (int32_t i = 0; i < step->input_count && !step->kernel && !step->is_taken; i++) {
      if (!absorb_operand(model, graph, step, i)) return msl_out_of_memory(error);
    }
  }
  drop_absorbed(graph);
  return MSL_OK;
}
