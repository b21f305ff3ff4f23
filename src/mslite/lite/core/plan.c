/* Plans a segment for the shapes at hand: asks each kernel, then lays out the arena. */
#include <string.h>

#include "backend/backend.h"
#include "interpreter.h"
#include "message.h"

/* Walks over what the plan depends on, and returns its size in bytes. It is compared with `saved`
 * if `differs` is given, and else stored there. */
static uint64_t visit_watched(const msl_frame *frame, const msl_segment *segment, uint8_t *saved,
                              bool *differs) {
  uint64_t at = 0;
  for (int32_t i = 0; i < segment->watched_count; i++) {
    const msl_value *value = &frame->slots[segment->watched[i] / 2]->value;
    const void *parts[] = {value->shape, value->data};
    uint64_t sizes[] = {8 * (uint64_t)value->rank, segment->watched[i] % 2 * msl_bytes_of(value)};
    for (int part = 0; part < 2; at += sizes[part++]) {
      if (!saved || !sizes[part]) continue;
      if (!differs) {
        memcpy(saved + at, parts[part], (size_t)sizes[part]);
      } else if (memcmp(saved + at, parts[part], (size_t)sizes[part])) {
        *differs = true; /* Shapes come first, so equal ones never lead past the end. */
        return at;
      }
    }
  }
  return at;
}

uint64_t msl_scratch_bytes(const msl_call *call) {
  const msl_node *node = &call->node;
  int64_t threads = node->tasks > 1 ? node->threads : node->tasks;
  return call->packing_bytes + msl_aligned((uint64_t)node->shared_bytes) +
         (uint64_t)threads * msl_aligned((uint64_t)node->scratch_bytes);
}

static msl_status plan_step(msl_interpreter *self, msl_frame *frame, int32_t index) {
  const msl_step *step = &frame->graph->steps[index];
  msl_call *call = &frame->calls[index];
  msl_node *node = &call->node;
  node->tasks = node->scratch_bytes = node->shared_bytes = node->last_stage = node->overwrites = 0;
  node->flops = 0;
  int64_t fault = step->kernel->plan(node);
  if (fault) return msl_step_failed(self, frame, index, msl_fault_texts[fault]);

  bool is_empty = true;
  for (int32_t i = 0; i < step->output_count; i++) {
    const msl_value_info *info = &frame->graph->values[step->outputs[i]];
    msl_slot *slot = frame->slots[step->outputs[i]];
    if (!msl_count_elements(&slot->value)) {
      return msl_step_failed(self, frame, index, "the result has a negative or a huge size");
    }
    if (!msl_fits_declaration(&slot->value, info->declared)) {
      return msl_step_failed(self, frame, index, msl_fault_texts[MSL_FAULT_MISMATCH]);
    }
    is_empty &= slot->value.size == 0;
    if (!info->in_arena && !info->is_hidden && !msl_is_view(step)) {
      MSL_TRY(msl_reserve(self, &slot->own, msl_bytes_of(&slot->value), 0));
    }
  }
  if (!MSL_BARE_METAL && step->is_taken) {
    node->tasks = node->shared_bytes = node->overwrites = 0;
    return step->part ? msl_compile_part(self, frame, step->part) : MSL_OK;
  }
  if (is_empty) node->tasks = node->shared_bytes = 0;
  if (node->tasks > INT32_MAX || (uint64_t)node->scratch_bytes > (uint64_t)MSL_MAX_ELEMENTS ||
      (uint64_t)node->shared_bytes > (uint64_t)MSL_MAX_ELEMENTS) {
    return msl_step_failed(self, frame, index, "it is too large");
  }
  bool packs_late = step->kernel->pack && !step->packed && node->tasks;
  call->packing_bytes = packs_late ? msl_aligned((uint64_t)step->kernel->packed_bytes(node)) : 0;
  if (!step->is_early) return MSL_OK;
  call->scratch_offset = 0; /* The arena is unused until the segment runs. */
  MSL_TRY(msl_reserve(self, &self->arena, msl_scratch_bytes(call), 0));
  return msl_run_step(self, frame, index);
}

static int32_t block_of(const msl_frame *frame, int32_t value) {
  if (value == MSL_NONE) return MSL_NONE;
  int32_t root = frame->graph->values[value].root;
  return frame->graph->values[root].in_arena ? frame->slots[root]->block : MSL_NONE;
}

/* The block of an input that dies here, and that the kernel lets its output overwrite. */
static int32_t reusable_block(const msl_interpreter *self, const msl_frame *frame, int32_t index) {
  const msl_step *step = &frame->graph->steps[index];
  const msl_node *node = &frame->calls[index].node;
  for (int32_t i = 0; i < step->input_count && i < 32; i++) {
    int32_t block = block_of(frame, step->inputs[i]);
    bool fits = node->overwrites >> i & 1 && block != MSL_NONE &&
                self->blocks[block].last == index &&
                msl_bytes_of(node->inputs[i].value) == msl_bytes_of(node->outputs[0].value);
    for (int32_t j = 0; fits && j < step->input_count; j++) {
      fits = node->overwrites >> j & 1 || block_of(frame, step->inputs[j]) != block;
    }
    if (fits) return block;
  }
  return MSL_NONE;
}

static uint64_t lay_out(msl_interpreter *self, msl_frame *frame, const msl_segment *segment) {
  const msl_graph *graph = frame->graph;
  msl_block *blocks = self->blocks;
  int32_t count = 0;
  for (int32_t s = segment->first; s < segment->stop; s++) {
    for (int32_t i = 0; i < graph->steps[s].output_count; i++) {
      int32_t index = graph->steps[s].outputs[i];
      msl_slot *slot = frame->slots[index];
      if (!graph->values[index].in_arena) continue;
      slot->block = i == 0 ? reusable_block(self, frame, s) : MSL_NONE;
      if (slot->block == MSL_NONE) {
        slot->block = count++;
        blocks[slot->block] =
            (msl_block){.bytes = msl_aligned(msl_bytes_of(&slot->value)), .first = s};
      }
      blocks[slot->block].last = graph->values[index].last_use;
    }
    uint64_t scratch = graph->steps[s].is_early ? 0 : msl_scratch_bytes(&frame->calls[s]);
    frame->calls[s].scratch_block = scratch ? count : MSL_NONE;
    if (scratch) blocks[count++] = (msl_block){.bytes = scratch, .first = s, .last = s};
  }
  uint64_t total = msl_place_blocks(blocks, count, self->block_order);
  for (int32_t s = segment->first; s < segment->stop; s++) {
    msl_call *call = &frame->calls[s];
    call->scratch_offset = call->scratch_block == MSL_NONE ? 0 : blocks[call->scratch_block].offset;
    for (int32_t i = 0; i < graph->steps[s].output_count; i++) {
      msl_slot *slot = frame->slots[graph->steps[s].outputs[i]];
      if (graph->values[graph->steps[s].outputs[i]].in_arena)
        slot->offset = blocks[slot->block].offset;
    }
  }
  return total;
}

msl_status msl_plan_segment(msl_interpreter *self, msl_frame *frame, int32_t index) {
  const msl_segment *segment = &frame->graph->segments[index];
  msl_plan *plan = &frame->plans[index];
  if (!frame->graph->steps[segment->first].kernel) return MSL_OK;
  bool differs = !plan->is_valid;
  if (!differs) visit_watched(frame, segment, plan->watched.data, &differs);
  if (!differs) return MSL_OK;

  plan->is_valid = false;
  for (int32_t s = segment->first; s < segment->stop; s++) MSL_TRY(plan_step(self, frame, s));
  MSL_TRY(msl_reserve(self, &self->arena, lay_out(self, frame, segment), 0));
  MSL_TRY(msl_reserve(self, &plan->watched, visit_watched(frame, segment, NULL, NULL), 0));
  visit_watched(frame, segment, plan->watched.data, NULL);
  plan->is_valid = true;
  return MSL_OK;
}
