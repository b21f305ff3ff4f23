/* Finds the parts of a scheduled graph, and what crosses the border of each. */
#include "backend.h"

typedef enum { UNLISTED, INPUT, OUTPUT, COMPUTED, OTHER } role;

typedef struct {
  msl_interpreter *self;
  msl_graph *graph;
  int32_t *last_reads; /* by value: the last step that needs its elements */
  uint8_t *roles;      /* by value, in the part at hand */
  const msl_tensor **tensors;
} finder;

static void find_last_reads(const finder *f) {
  const msl_graph *graph = f->graph;
  for (int32_t s = 0; s < graph->step_count; s++) {
    const msl_step *step = &graph->steps[s];
    for (int32_t i = 0; i < step->input_count && step->op->opcode != MSL_OP_SHAPE; i++) {
      if (step->inputs[i] != MSL_NONE) f->last_reads[step->inputs[i]] = s;
    }
  }
  for (int32_t i = 0; i < graph->outputs.count; i++) {
    f->last_reads[graph->outputs.values[i]] = graph->step_count;
  }
}

static void assign_roles(const finder *f, const msl_graph_part *part, const msl_step *step) {
  for (int32_t i = 0; i < step->input_count; i++) {
    int32_t index = step->inputs[i];
    if (index == MSL_NONE) continue;
    const msl_value_info *value = &f->graph->values[index];
    bool is_early = value->producer != MSL_NONE && f->graph->steps[value->producer].is_early;
    if (value->declared->data) {
      f->roles[index] = OTHER;
    } else if (is_early || msl_is_shape_operand(step, i)) {
      f->roles[index] = COMPUTED;
    } else if (f->roles[index] == UNLISTED) {
      f->roles[index] = INPUT;
    }
  }
  for (int32_t i = 0; i < step->output_count; i++) {
    msl_value_info *value = &f->graph->values[step->outputs[i]];
    value->is_hidden = f->last_reads[step->outputs[i]] <= part->last;
    value->in_arena &= !value->is_hidden;
    f->roles[step->outputs[i]] = value->is_hidden ? OTHER : OUTPUT;
  }
}

/* Appends the values that have a role to the part's, and returns their number. */
static int32_t list_values(const finder *f, msl_graph_part *part, role wanted) {
  int32_t before = part->value_count;
  for (int32_t s = part->first; s <= part->last; s++) {
    const msl_step *step = &f->graph->steps[s];
    for (int32_t i = -step->input_count; i < step->output_count && step->is_taken; i++) {
      int32_t index = i < 0 ? step->inputs[step->input_count + i] : step->outputs[i];
      if (index == MSL_NONE || f->roles[index] != wanted) continue;
      part->values[part->value_count++] = index;
      f->roles[index] = UNLISTED;
    }
  }
  return part->value_count - before;
}

static bool add_part(const finder *f, int32_t first, int32_t last) {
  msl_heap *heap = &f->self->heap;
  msl_step *steps = f->graph->steps;
  msl_graph_part *part;
  if (!MSL_TAKE(heap, part, 1)) return false;
  *part =
      (msl_graph_part){.first = first, .last = last, .tensors = f->tensors, .next = f->self->parts};
  f->self->parts = steps[last].part = part;
  size_t operand_count = 0;
  for (const msl_step *step = steps + first; step <= steps + last; step++) {
    if (!step->is_taken) continue;
    assign_roles(f, part, step);
    operand_count += (size_t)(step->input_count + step->output_count);
  }
  if (!MSL_TAKE(heap, part->values, operand_count)) return false;
  part->input_count = list_values(f, part, INPUT);
  part->output_count = list_values(f, part, OUTPUT);
  part->computed_count = list_values(f, part, COMPUTED);
  list_values(f, part, OTHER);
  /* Outputs are read after the last step. With the inputs kept until then, all are alive there. */
  for (int32_t i = 0; i < part->input_count; i++) {
    msl_value_info *root = &f->graph->values[f->graph->values[part->values[i]].root];
    if (root->last_use < last) root->last_use = last;
  }
  return MSL_TAKE(heap, part->addresses, part->input_count + part->output_count);
}

static bool add_parts_of(const finder *f, const msl_segment *segment) {
  const msl_step *steps = f->graph->steps;
  for (int32_t first = segment->first; first < segment->stop; first++) {
    if (!steps[first].is_taken) continue;
    int32_t last = first;
    for (int32_t s = first; s < segment->stop && (steps[s].is_taken || steps[s].is_early); s++) {
      if (steps[s].is_taken) last = s;
    }
    if (!add_part(f, first, last)) return false;
    first = last;
  }
  return true;
}

bool msl_find_parts(msl_interpreter *self, msl_heap *scratch, msl_graph *graph) {
  finder f = {.self = self, .graph = graph};
  if (!MSL_TAKE(scratch, f.last_reads, graph->value_count) ||
      !MSL_TAKE(scratch, f.roles, graph->value_count) ||
      !MSL_TAKE(&self->heap, f.tensors, graph->value_count)) {
    return false;
  }
  find_last_reads(&f);
  for (int32_t index = 0; index < graph->segment_count; index++) {
    if (!add_parts_of(&f, &graph->segments[index])) return false;
  }
  return true;
}
