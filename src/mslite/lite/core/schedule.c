/* Works out, once for all shapes, which steps compute shapes, where the plan must be cut, and how
 * long each tensor lives. */
#include "message.h"
#include "model.h"

/* Whether the plan reads this input's elements, and not only its shape. */
static bool plan_reads(const msl_step *step, int32_t input) {
  return msl_is_shape_operand(step, input) || (step->is_early && step->op->opcode != MSL_OP_SHAPE);
}

static bool is_known_early(const msl_graph *graph, int32_t index) {
  const msl_value_info *value = &graph->values[index];
  return value->producer == MSL_NONE ? value->declared->data != NULL
                                     : graph->steps[value->producer].is_early;
}

void msl_find_early_steps(msl_graph *graph) {
  for (int32_t s = graph->step_count - 1; s >= 0; s--) {
    msl_step *step = &graph->steps[s];
    step->is_early = !step->subgraphs[0] && graph->values[step->outputs[0]].decides_shapes;
    step->is_early &= step->op->opcode != MSL_OP_RANDOM; /* A plan serves many runs. */
    for (int32_t i = 0; i < step->input_count; i++) {
      if (step->inputs[i] != MSL_NONE && plan_reads(step, i)) {
        graph->values[step->inputs[i]].decides_shapes = true;
      }
    }
  }
  /* A step that needs the inputs' data stays in the run, and the plan is cut after it. */
  for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    for (int32_t i = 0; i < step->input_count && step->op->opcode != MSL_OP_SHAPE; i++) {
      if (step->inputs[i] != MSL_NONE) step->is_early &= is_known_early(graph, step->inputs[i]);
    }
  }
}

static bool must_cut(const msl_graph *graph, int32_t first, int32_t s) {
  const msl_step *step = &graph->steps[s];
  bool cuts = !step->kernel || !step[-1].kernel;
  for (int32_t i = 0; i < step->input_count; i++) {
    int32_t index = step->inputs[i];
    cuts |= index != MSL_NONE && msl_is_shape_operand(step, i) &&
            graph->values[index].producer >= first && !is_known_early(graph, index);
  }
  return cuts;
}

static int32_t next_cut(const msl_graph *graph, int32_t first) {
  int32_t stop = first + 1;
  while (stop < graph->step_count && !must_cut(graph, first, stop)) stop++;
  return stop;
}

static void find_lifetimes(msl_graph *graph) {
  msl_value_info *values = graph->values;
  for (int32_t index = 0; index < graph->value_count; index++) values[index].root = index;
  for (int32_t s = 0; s < graph->step_count; s++) {
    const msl_step *step = &graph->steps[s];
    for (int32_t i = 0; i < step->input_count; i++) {
      if (step->inputs[i] != MSL_NONE) values[values[step->inputs[i]].root].last_use = s;
    }
    for (int32_t i = 0; i < step->output_count; i++) values[step->outputs[i]].last_use = s;
    if (msl_is_view(step)) values[step->outputs[0]].root = values[step->inputs[0]].root;
  }
  for (int32_t i = 0; i < graph->outputs.count; i++) {
    values[values[graph->outputs.values[i]].root].last_use = graph->step_count;
  }
}

/* Nothing in the arena outlives its segment, so the arena can move between segments, and a
 * subgraph can use all of it. */
static void find_arena_values(msl_graph *graph, const msl_segment *segment) {
  for (int32_t s = segment->first; s < segment->stop; s++) {
    const msl_step *step = &graph->steps[s];
    if (!step->kernel || step->is_early || msl_is_view(step)) continue;
    for (int32_t i = 0; i < step->output_count; i++) {
      msl_value_info *value = &graph->values[step->outputs[i]];
      value->in_arena = value->last_use < segment->stop || segment->stop == graph->step_count;
    }
  }
}

/* An entry is a value's index, doubled, plus one if the plan depends on its elements too. */
static int32_t list_watched(const msl_graph *graph, const msl_segment *segment, int32_t *watched) {
  int32_t count = 0;
  for (int32_t s = segment->first; s < segment->stop; s++) {
    const msl_step *step = &graph->steps[s];
    for (int32_t i = 0; i < step->input_count; i++) {
      if (step->inputs[i] == MSL_NONE) continue;
      const msl_value_info *value = &graph->values[step->inputs[i]];
      if (value->declared->data || value->producer >= segment->first) continue;
      bool is_compiled_in = step->is_taken && is_known_early(graph, step->inputs[i]);
      if (watched) watched[count] = 2 * step->inputs[i] + (plan_reads(step, i) || is_compiled_in);
      count++;
    }
  }
  return count;
}

msl_status msl_schedule(msl_heap *heap, msl_graph *graph, msl_error *error) {
  msl_find_early_steps(graph);
  find_lifetimes(graph);
  int32_t count = 0;
  for (int32_t first = 0; first < graph->step_count; first = next_cut(graph, first)) count++;
  if (!MSL_TAKE(heap, graph->segments, count)) return msl_out_of_memory(error);
  for (int32_t first = 0, stop; first < graph->step_count; first = stop) {
    stop = next_cut(graph, first);
    msl_segment *segment = &graph->segments[graph->segment_count++];
    *segment = (msl_segment){.first = first, .stop = stop};
    find_arena_values(graph, segment);
    segment->watched_count = list_watched(graph, segment, NULL);
    if (!MSL_TAKE(heap, segment->watched, segment->watched_count)) return msl_out_of_memory(error);
    list_watched(graph, segment, segment->watched);
  }
  return MSL_OK;
}
