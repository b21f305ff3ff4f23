/* Reorders a graph's steps, so that those that a back end took lie in as few runs as can be.
 *
 * Each step gets a turn: the processor has the even ones, and the back end the odd ones. An early
 * step does not run with the others, so any turn suits it. */
#include <string.h>

#include "backend.h"

#define NEVER INT32_MAX

static int32_t producer_of(const msl_graph *graph, const msl_step *step, int32_t input) {
  return step->inputs[input] == MSL_NONE ? MSL_NONE : graph->values[step->inputs[input]].producer;
}

static bool suits(const msl_step *step, int32_t turn) {
  return step->is_early || turn % 2 == step->is_taken;
}

static void take_first_turns(const msl_graph *graph, int32_t *turns) {
  for (int32_t s = 0; s < graph->step_count; s++) {
    const msl_step *step = &graph->steps[s];
    for (int32_t i = 0; i < step->input_count; i++) {
      int32_t producer = producer_of(graph, step, i);
      if (producer != MSL_NONE && turns[producer] > turns[s]) turns[s] = turns[producer];
    }
    turns[s] += !suits(step, turns[s]);
  }
}

/* A taken step joins its first reader if that is taken too, so its result need not leave the back
 * end. Compressed weights wait for theirs, or all of them would be expanded at the start. */
static void move_to_readers(const msl_graph *graph, int32_t *turns, int32_t *first_reads) {
  for (int32_t s = 0; s < graph->step_count; s++) first_reads[s] = NEVER;
  for (int32_t s = graph->step_count - 1; s >= 0; s--) {
    const msl_step *step = &graph->steps[s];
    int32_t read = first_reads[s];
    bool joins = step->is_taken && suits(step, read);
    if (read != NEVER && (joins || msl_reads_only_constants(graph, step))) {
      turns[s] = read - !suits(step, read);
    }
    for (int32_t i = 0; i < step->input_count; i++) {
      int32_t producer = producer_of(graph, step, i);
      if (producer != MSL_NONE && turns[s] < first_reads[producer]) {
        first_reads[producer] = turns[s];
      }
    }
  }
}

/* A counting sort, which keeps the order within a turn. No turn exceeds the number of steps. */
static bool sort_by_turn(msl_heap *scratch, msl_graph *graph, const int32_t *turns) {
  int32_t count = graph->step_count, *starts;
  msl_step *unsorted;
  if (!MSL_TAKE(scratch, starts, count + 2) || !MSL_TAKE(scratch, unsorted, count)) return false;
  memcpy(unsorted, graph->steps, (size_t)count * sizeof *unsorted);
  for (int32_t s = 0; s < count; s++) starts[turns[s] + 1]++;
  for (int32_t turn = 0; turn < count; turn++) starts[turn + 1] += starts[turn];
  for (int32_t s = 0; s < count; s++) {
    int32_t place = starts[turns[s]]++;
    graph->steps[place] = unsorted[s];
    for (int32_t i = 0; i < unsorted[s].output_count; i++) {
      graph->values[unsorted[s].outputs[i]].producer = place;
    }
  }
  return true;
}

bool msl_gather_taken_steps(msl_heap *scratch, msl_graph *graph) {
  int32_t *turns, *first_reads;
  if (!MSL_TAKE(scratch, turns, graph->step_count) ||
      !MSL_TAKE(scratch, first_reads, graph->step_count)) {
    return false;
  }
  take_first_turns(graph, turns);
  move_to_readers(graph, turns, first_reads);
  return sort_by_turn(scratch, graph, turns);
}
