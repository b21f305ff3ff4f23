/* Runs a graph's planned steps. */
#include "backend/backend.h"
#include "control.h"
#include "message.h"
#include "platform.h"

/* Seldom enough that a callback which must wait for a lock costs little. */
#define POLL_NANOSECONDS 100000000

typedef struct {
  msl_interpreter *self;
  const msl_kernel *kernel;
  msl_node *node;
  uint8_t *scratch;
} job;

static void poll(msl_interpreter *self) {
  if (!self->options.should_stop || self->is_cancelled) return;
  if (MSL_BARE_METAL) {
    self->is_cancelled = self->options.should_stop(self->options.context);
    return;
  }
  int64_t now = msl_nanoseconds();
  if (now < self->next_poll_nanoseconds) return;
  if (self->next_poll_nanoseconds)
    self->is_cancelled = self->options.should_stop(self->options.context);
  self->next_poll_nanoseconds = now + POLL_NANOSECONDS;
}

static msl_status check_cancelled(msl_interpreter *self) {
  return self->is_cancelled ? msl_fail(self->error, MSL_CANCELLED, "the run was cancelled")
                            : MSL_OK;
}

static void run_task(void *context, int64_t task, int32_t thread) {
  const job *work = context;
  if (thread == 0) poll(work->self);
  if (work->self->is_cancelled) return;
  uint64_t offset = (uint64_t)thread * msl_aligned((uint64_t)work->node->scratch_bytes);
  work->kernel->run(work->node, task, work->scratch + offset);
}

msl_status msl_step_failed(msl_interpreter *self, msl_frame *frame, int32_t index,
                           const char *cause) {
  const msl_step *step = &frame->graph->steps[index];
  const msl_node *node = &frame->calls[index].node;
  msl_fail(self->error, MSL_BAD_INPUT, "%s '%s': %s (it got", step->op->name, step->source, cause);
  for (int32_t i = 0; i < step->input_count; i++) {
    if (node->inputs[i].value) msl_append(self->error, i ? ", %t" : " %t", node->inputs[i].value);
  }
  msl_append(self->error, ")\nTo fix: check the model's inputs:");
  const msl_ports *inputs = &self->main->graph->inputs;
  for (int32_t i = 0; i < inputs->count; i++) {
    msl_append(self->error, "%s '%s' is %t for %p", i ? ";" : "", inputs->ports[i].name,
               &self->main->slots[inputs->values[i]]->value, &inputs->ports[i]);
  }
  return MSL_BAD_INPUT;
}

msl_status msl_run_step(msl_interpreter *self, msl_frame *frame, int32_t index) {
  const msl_step *step = &frame->graph->steps[index];
  msl_call *call = &frame->calls[index];
  msl_node *node = &call->node;
  if (MSL_HAS_CONTROL && !step->kernel) return msl_run_control(self, frame, index);
  if (!MSL_BARE_METAL && step->is_taken) {
    poll(self);
    MSL_TRY(check_cancelled(self));
    return step->part ? msl_run_part(self, frame, step->part) : MSL_OK;
  }
  if (msl_is_view(step)) {
    node->outputs[0].value->data = node->inputs[0].value->data;
    return MSL_OK;
  }
  for (int32_t i = 0; i < step->output_count; i++) msl_locate(self, frame, step->outputs[i]);
  uint8_t *scratch = self->arena.data + call->scratch_offset;
  node->packed = call->packing_bytes ? scratch : step->packed;
  if (call->packing_bytes) step->kernel->pack(node);
  node->fault = MSL_FAULT_NONE;
  node->shared = scratch + call->packing_bytes;
  job work = {self, step->kernel, node, node->shared + msl_aligned((uint64_t)node->shared_bytes)};
  for (node->stage = 0; node->stage <= node->last_stage; node->stage++) {
    msl_pool_run(self->pool, run_task, &work, node->tasks);
  }
  MSL_TRY(check_cancelled(self));
  return node->fault ? msl_step_failed(self, frame, index, msl_fault_texts[node->fault]) : MSL_OK;
}

void msl_watch(msl_interpreter *self, msl_watcher watcher, void *context) {
  self->watcher = watcher;
  self->watcher_context = context;
}

static void show(msl_interpreter *self, int32_t step, int32_t value, msl_tensor result) {
  if (self->watcher(&(msl_sight){self->watcher_context, step, value, result}))
    self->is_cancelled = true;
}

static void show_results(msl_interpreter *self, const msl_frame *frame, int32_t index) {
  const msl_step *step = &frame->graph->steps[index];
  if (!step->kernel || msl_is_view(step) || (step->is_taken && !step->part)) return;
  const int32_t *results = step->part ? msl_outputs_of(step->part) : step->outputs;
  for (int32_t i = 0; i < (step->part ? step->part->output_count : step->output_count); i++) {
    int32_t producer = frame == self->main ? frame->graph->values[results[i]].producer : MSL_NONE;
    show(self, producer, results[i], msl_tensor_of(&frame->slots[results[i]]->value));
  }
}

msl_status msl_run_frame(msl_interpreter *self, msl_frame *frame) {
  const msl_graph *graph = frame->graph;
  poll(self); /* A loop's body may have no task at all. */
  if (self->watcher) show(self, MSL_NONE, MSL_NONE, (msl_tensor){0});
  MSL_TRY(check_cancelled(self));
  for (int32_t index = 0; index < graph->segment_count; index++) {
    MSL_TRY(msl_plan_segment(self, frame, index));
    for (int32_t s = graph->segments[index].first; s < graph->segments[index].stop; s++) {
      if (graph->steps[s].is_early && !msl_is_view(&graph->steps[s])) continue;
      bool is_timed = !MSL_BARE_METAL && self->options.profile;
      int64_t start = is_timed ? msl_nanoseconds() : 0;
      MSL_TRY(msl_run_step(self, frame, s));
      if (self->watcher) show_results(self, frame, s);
      if (is_timed) {
        frame->calls[s].nanoseconds += msl_nanoseconds() - start;
        frame->calls[s].flops += frame->calls[s].node.flops;
      }
    }
  }
  return MSL_OK;
}
