/* An interpreter: everything that changes with the inputs. */
#pragma once
#include <stdatomic.h>

#include "arena.h"
#include "model.h"
#include "platform.h"
#include "pool.h"
#include "watch.h"

/* Memory that counts against the memory limit, and only grows until that is reached. */
typedef struct {
  uint8_t *data;
  size_t capacity;
} msl_buffer;

typedef struct {
  msl_value value;
  msl_buffer own;
  msl_buffer spare; /* takes the next value, while the last may still be read */
  size_t offset;    /* in the arena */
  int32_t block;
  bool has_started; /* of a state: a run or the caller has given it a value */
} msl_slot;

typedef struct {
  msl_node node;
  uint64_t packing_bytes; /* at the start of its scratch, for weights that are not constant */
  size_t scratch_offset;
  int32_t scratch_block;
  int64_t nanoseconds;
  double flops;
} msl_call;

typedef struct {
  bool is_valid;
  msl_buffer watched; /* the shapes and elements that the plan was made for */
} msl_plan;

/* One graph's state. The arrays run parallel to the graph's values, steps and segments. */
typedef struct {
  const msl_graph *graph;
  msl_slot **slots; /* on bare metal, a constant's is only the model's value */
  msl_call *calls;
  msl_plan *plans;
} msl_frame;

struct msl_interpreter {
  const msl_model *model;
  msl_model *partitioned; /* with a back end, `model` is this one, which the interpreter owns */
  msl_graph_part *parts;
  msl_options options;
  msl_heap heap;
  msl_pool *pool;
  msl_frame *frames; /* parallel to the model's graphs */
  msl_frame *main;
  msl_block *blocks; /* room for planning the largest segment */
  int32_t *block_order;
  msl_value *updates; /* room for every state's next value */
  msl_buffer arena;
  uint64_t total_bytes;
  msl_error *error; /* of the call in progress */
  int64_t next_poll_nanoseconds;
  atomic_bool is_cancelled;
  msl_watcher watcher;
  void *watcher_context;
};

static inline msl_frame *msl_frame_of(const msl_interpreter *self, const msl_graph *graph) {
  return &self->frames[graph - self->model->graphs];
}

static inline bool msl_has_buffers(const msl_frame *frame, int32_t index) {
  return !MSL_BARE_METAL || !frame->graph->values[index].declared->data;
}

/* Gives a result its address. It is done on every run, as another segment may move the arena. */
static inline uint8_t *msl_locate(const msl_interpreter *self, msl_frame *frame, int32_t index) {
  msl_slot *slot = frame->slots[index];
  bool in_arena = frame->graph->values[index].in_arena;
  return slot->value.data = in_arena ? self->arena.data + slot->offset : slot->own.data;
}

/* buffer.c: makes room for `bytes`, and keeps the first `kept` of what the buffer holds. */
msl_status msl_reserve(msl_interpreter *self, msl_buffer *buffer, uint64_t bytes, uint64_t kept);
void msl_discard(msl_interpreter *self, msl_buffer *buffer);
/* Gives a value the shape and data of `source`. False if its declaration forbids that shape. */
bool msl_bind(msl_frame *frame, int32_t index, const msl_value *source);
bool msl_fits_declaration(const msl_value *value, const msl_value *declared);

/* A caller's tensor as a value, if it fits that input of the main graph. */
msl_status msl_check_input(msl_interpreter *self, int32_t position, const msl_tensor *given,
                           msl_value *value);
msl_status msl_bind_input(msl_interpreter *self, int32_t position, const msl_tensor *given);
msl_tensor msl_tensor_of(const msl_value *value);
/* Copies a value into a slot's spare buffer, which then takes the place of its own. */
msl_status msl_hold(msl_interpreter *self, msl_slot *slot, const msl_value *value);

/* state.c: before and after a run. */
msl_status msl_start_states(msl_interpreter *self);
msl_status msl_advance_states(msl_interpreter *self);

/* plan.c: plans a segment, unless its plan still holds. */
msl_status msl_plan_segment(msl_interpreter *self, msl_frame *frame, int32_t index);
uint64_t msl_scratch_bytes(const msl_call *call);

/* execute.c */
msl_status msl_run_frame(msl_interpreter *self, msl_frame *frame);
msl_status msl_run_step(msl_interpreter *self, msl_frame *frame, int32_t index);
msl_status msl_step_failed(msl_interpreter *self, msl_frame *frame, int32_t index,
                           const char *cause);
