/* The interpreter's public functions. */
#include "interpreter.h"

#include <string.h>

#include "backend/backend.h"
#include "message.h"
#include "platform.h"

static bool open_slot(msl_heap *heap, msl_value *declared, msl_slot **slot) {
  if (MSL_BARE_METAL && declared->data) {
    *slot = (msl_slot *)declared;
    return true;
  }
  if (!MSL_TAKE(heap, *slot, 1)) return false;
  memcpy(&(*slot)->value, declared, msl_used_bytes(declared->rank));
  return true;
}

static bool open_frame(msl_interpreter *self, const msl_graph *graph, int32_t *block_count) {
  msl_frame *frame = msl_frame_of(self, graph);
  if (!MSL_TAKE(&self->heap, frame->slots, graph->value_count) ||
      !MSL_TAKE(&self->heap, frame->calls, graph->step_count) ||
      !MSL_TAKE(&self->heap, frame->plans, graph->segment_count)) {
    return false;
  }
  for (int32_t i = 0; i < graph->value_count; i++) {
    if (!open_slot(&self->heap, graph->values[i].declared, &frame->slots[i])) return false;
  }
  frame->graph = graph;
  int32_t blocks = 0;
  for (int32_t s = 0; s < graph->step_count; s++) {
    const msl_step *step = &graph->steps[s];
    msl_node *node = &frame->calls[s].node;
    node->threads = self->options.threads;
    blocks += step->output_count + 1;
    if (!msl_connect(&self->heap, node, step, frame->slots, sizeof *frame->slots) ||
        !MSL_TAKE(&self->heap, node->state, step->kernel ? step->kernel->state_bytes : 0)) {
      return false;
    }
    for (int i = 0; i < 2 && step->subgraphs[i]; i++) {
      if (!open_frame(self, step->subgraphs[i], block_count)) return false;
    }
  }
  if (blocks > *block_count) *block_count = blocks;
  return true;
}

static msl_status find_graph(const msl_model *model, const char *name, const msl_graph **found,
                             msl_error *error) {
  const msl_graph *end = model->graphs + model->graph_count;
  for (*found = model->graphs; *found < end; ++*found) {
    if (!(*found)->is_subgraph && (!name || strcmp(name, (*found)->name) == 0)) return MSL_OK;
  }
  msl_fail(error, MSL_BAD_INPUT, "the model has no graph '%s'; it has:", name);
  for (const msl_graph *graph = model->graphs; graph < end; graph++) {
    if (!graph->is_subgraph) msl_append(error, " '%s'", graph->name);
  }
  return MSL_BAD_INPUT;
}

static msl_status set_up(msl_interpreter *self, const msl_graph *graph, msl_error *error) {
  if (self->options.backend) {
    if (MSL_BARE_METAL) return msl_fail(error, MSL_UNSUPPORTED, "this library takes no back end");
    MSL_TRY(msl_partition(self, &graph, error));
  }
  int32_t blocks = 0;
  if (!MSL_TAKE(&self->heap, self->frames, self->model->graph_count) ||
      !open_frame(self, graph, &blocks) || !MSL_TAKE(&self->heap, self->blocks, blocks) ||
      !MSL_TAKE(&self->heap, self->block_order, 2 * (size_t)blocks) ||
      !MSL_TAKE(&self->heap, self->updates, graph->state_count) ||
      !(self->pool = msl_pool_open(self->options.threads))) {
    return msl_out_of_memory(error);
  }
  self->main = msl_frame_of(self, graph);
  return MSL_OK;
}

msl_status msl_interpreter_open(const msl_model *model, const msl_options *options,
                                msl_interpreter **result, msl_error *error) {
  msl_options chosen = options ? *options : (msl_options){0};
  const msl_graph *graph;
  *result = NULL;
  if (chosen.threads < 0 || chosen.threads > MSL_MAX_THREADS) {
    return msl_fail(error, MSL_BAD_INPUT, "threads must be from 1 to %d", (int64_t)MSL_MAX_THREADS);
  }
  chosen.threads += !chosen.threads;
  if (!chosen.memory_limit) chosen.memory_limit = msl_physical_bytes();
  MSL_TRY(find_graph(model, chosen.graph, &graph, error));
  msl_interpreter *self = msl_allocate(sizeof *self);
  if (!self) return msl_out_of_memory(error);
  *self = (msl_interpreter){.model = model, .options = chosen};
  msl_status status = set_up(self, graph, error);
  if (status == MSL_OK) {
    *result = self;
  } else {
    msl_interpreter_close(self);
  }
  return status;
}

/* Gives back every plan and buffer, except those that hold the inputs and the states. */
static void forget_plans(msl_interpreter *self) {
  for (int32_t g = 0; self->frames && g < self->model->graph_count; g++) {
    const msl_frame *frame = &self->frames[g];
    if (!frame->graph) continue;
    for (int32_t i = 0; i < frame->graph->value_count; i++) {
      if (!msl_has_buffers(frame, i)) continue;
      bool is_input = frame == self->main && frame->graph->values[i].producer == MSL_NONE;
      if (!is_input) msl_discard(self, &frame->slots[i]->own);
      msl_discard(self, &frame->slots[i]->spare);
    }
    for (int32_t i = 0; i < frame->graph->segment_count; i++) {
      msl_discard(self, &frame->plans[i].watched);
      frame->plans[i].is_valid = false;
    }
  }
  msl_discard(self, &self->arena);
}

void msl_interpreter_close(msl_interpreter *self) {
  if (!self) return;
  msl_pool_close(self->pool);
  self->main = NULL; /* So that the inputs' buffers go too. */
  forget_plans(self);
  if (!MSL_BARE_METAL) msl_release_parts(self);
  msl_model_close(self->partitioned);
  msl_heap_release(&self->heap);
  msl_release(self);
}

static const msl_port *port_at(const msl_graph *graph, const msl_ports *ports, size_t index) {
  return index < (size_t)(ports->count - graph->state_count) ? &ports->ports[index] : NULL;
}

const msl_port *msl_input(const msl_interpreter *self, size_t index) {
  return port_at(self->main->graph, &self->main->graph->inputs, index);
}

const msl_port *msl_output(const msl_interpreter *self, size_t index) {
  return port_at(self->main->graph, &self->main->graph->outputs, index);
}

static msl_status check_count(msl_interpreter *self, const char *role, size_t given,
                              int32_t count) {
  if (given == (size_t)count) return MSL_OK;
  return msl_fail(self->error, MSL_BAD_INPUT, "the model has %d %s, not %d", (int64_t)count, role,
                  (int64_t)given);
}

static msl_status begin_call(msl_interpreter *self, const msl_tensor *inputs, size_t count,
                             msl_error *error) {
  const msl_graph *graph = self->main->graph;
  self->error = error;
  self->next_poll_nanoseconds = 0;
  self->is_cancelled = false;
  MSL_TRY(check_count(self, "inputs", count, graph->inputs.count - graph->state_count));
  for (size_t i = 0; i < count; i++) MSL_TRY(msl_bind_input(self, (int32_t)i, &inputs[i]));
  return MSL_OK;
}

/* Buffers that grew for earlier inputs must not take the memory that these inputs need. */
static msl_status attempt(msl_interpreter *self,
                          msl_status (*work)(msl_interpreter *, msl_frame *)) {
  bool is_fresh = self->total_bytes == 0;
  msl_status status = work(self, self->main);
  if (status != MSL_OUT_OF_MEMORY || is_fresh) return status;
  forget_plans(self);
  return work(self, self->main);
}

static msl_status plan_first_segment(msl_interpreter *self, msl_frame *frame) {
  MSL_TRY(msl_start_states(self));
  return frame->graph->segment_count ? msl_plan_segment(self, frame, 0) : MSL_OK;
}

static msl_status run_with_states(msl_interpreter *self, msl_frame *frame) {
  MSL_TRY(msl_start_states(self));
  return msl_run_frame(self, frame);
}

msl_status msl_prepare(msl_interpreter *self, const msl_tensor *inputs, size_t input_count,
                       msl_error *error) {
  MSL_TRY(begin_call(self, inputs, input_count, error));
  return attempt(self, plan_first_segment);
}

msl_status msl_run(msl_interpreter *self, const msl_tensor *inputs, size_t input_count,
                   msl_tensor *outputs, size_t output_count, msl_error *error) {
  const msl_ports *ports = &self->main->graph->outputs;
  MSL_TRY(begin_call(self, inputs, input_count, error));
  MSL_TRY(
      check_count(self, "outputs", output_count, ports->count - self->main->graph->state_count));
  MSL_TRY(attempt(self, run_with_states));
  for (size_t i = 0; i < output_count; i++) {
    outputs[i] = msl_tensor_of(&self->main->slots[ports->values[i]]->value);
  }
  return msl_advance_states(self);
}

void msl_memory_use(const msl_interpreter *self, msl_memory *memory) {
  const msl_graph *graph = self->main->graph;
  *memory = (msl_memory){self->arena.capacity, self->total_bytes,
                         graph->segment_count > 1 || graph->nesting};
  for (int32_t i = 0; i < graph->inputs.count; i++) {
    memory->can_grow |= graph->values[graph->inputs.values[i]].decides_shapes;
  }
}

int msl_profile(const msl_interpreter *self, size_t index, msl_layer *layer) {
  if (index >= (size_t)self->main->graph->step_count) return 0;
  const msl_step *step = &self->main->graph->steps[index];
  const msl_call *call = &self->main->calls[index];
  const char *kernel = step->kernel ? step->kernel->name : "subgraph";
  if (step->is_taken) kernel = self->options.backend->name;
  *layer = (msl_layer){step->source, step->op->name, kernel, (double)call->nanoseconds * 1e-9,
                       call->flops};
  return 1;
}
