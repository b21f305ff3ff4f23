/* A subgraph's results lie in the shared arena, so they are copied out before anything else runs.
 */
#include "control.h"

#include <string.h>

#include "message.h"

enum { LOOP_LIMIT, LOOP_CONDITION, LOOP_OPERANDS };
enum { LOOP_CARRIED_ATTRIBUTE = 1 };

typedef struct {
  msl_interpreter *self;
  msl_frame *frame;
  int32_t index;
  const msl_step *step;
  const msl_ref *inputs;
} control;

bool msl_control_fits(const msl_step *step, const msl_node *node) {
  const msl_graph *first = step->subgraphs[0], *second = step->subgraphs[1];
  if (step->op->opcode == MSL_OP_IF) {
    return node->inputs[0].value->dtype == MSL_BOOL &&
           first->inputs.count == step->input_count - 1 &&
           first->outputs.count == step->output_count &&
           second->inputs.count == step->input_count - 1 &&
           second->outputs.count == step->output_count;
  }
  int64_t carried = step->attributes[LOOP_CARRIED_ATTRIBUTE].integer;
  return node->inputs[LOOP_LIMIT].value->dtype == MSL_INT64 &&
         node->inputs[LOOP_CONDITION].value->dtype == MSL_BOOL && carried >= 0 &&
         carried <= step->input_count - LOOP_OPERANDS && carried <= step->output_count &&
         first->inputs.count == step->input_count &&
         first->outputs.count == 1 + step->output_count &&
         first->outputs.ports[0].dtype == MSL_BOOL;
}

static msl_status require(const control *c, bool holds) {
  if (holds) return MSL_OK;
  return msl_step_failed(c->self, c->frame, c->index, msl_fault_texts[MSL_FAULT_MISMATCH]);
}

static const msl_value *result_of(const msl_frame *frame, int32_t output) {
  return &frame->slots[frame->graph->outputs.values[output]]->value;
}

static msl_status pass(const control *c, msl_frame *inner, int32_t input, const msl_value *value) {
  return require(c, msl_bind(inner, inner->graph->inputs.values[input], value));
}

/* The buffers alternate, because the subgraph's other results may still lie in the last one. */
static msl_status keep(const control *c, int32_t output, const msl_value *value) {
  int32_t index = c->step->outputs[output];
  MSL_TRY(require(c, msl_fits_declaration(value, c->frame->graph->values[index].declared)));
  return msl_hold(c->self, c->frame->slots[index], value);
}

static msl_status run_if(const control *c) {
  MSL_TRY(require(c, c->inputs[0].value->size == 1));
  msl_frame *branch = msl_frame_of(c->self, c->step->subgraphs[!c->inputs[0].value->data[0]]);
  for (int32_t i = 1; i < c->step->input_count; i++)
    MSL_TRY(pass(c, branch, i - 1, c->inputs[i].value));
  MSL_TRY(msl_run_frame(c->self, branch));
  for (int32_t i = 0; i < c->step->output_count; i++) MSL_TRY(keep(c, i, result_of(branch, i)));
  return MSL_OK;
}

static msl_status start_stack(const control *c, int32_t output) {
  msl_slot *slot = c->frame->slots[c->step->outputs[output]];
  msl_value *stack = &slot->value;
  const msl_value *declared = c->frame->graph->values[c->step->outputs[output]].declared;
  memcpy(stack, declared, msl_used_bytes(declared->rank));
  for (int axis = 0; axis < stack->rank; axis++) {
    if (stack->shape[axis] < 0) stack->shape[axis] = 0;
  }
  MSL_TRY(msl_reserve(c->self, &slot->own, 0, 0));
  stack->data = slot->own.data;
  return require(c, stack->rank > 0 && stack->shape[0] == 0 && msl_count_elements(stack));
}

static msl_status push(const control *c, int32_t output, const msl_value *row) {
  int32_t index = c->step->outputs[output];
  msl_slot *slot = c->frame->slots[index];
  msl_value grown = slot->value;
  size_t shape_bytes = 8 * (size_t)row->rank;
  MSL_TRY(require(c, row->dtype == grown.dtype && row->rank + 1 == grown.rank));
  if (grown.shape[0]++ == 0) memcpy(grown.shape + 1, row->shape, shape_bytes);
  MSL_TRY(
      require(c, !memcmp(grown.shape + 1, row->shape, shape_bytes) && msl_count_elements(&grown)));
  uint64_t kept = msl_bytes_of(&slot->value);
  MSL_TRY(msl_reserve(c->self, &slot->own, msl_bytes_of(&grown), kept));
  grown.data = slot->own.data;
  if (row->size) memcpy(grown.data + kept, row->data, (size_t)msl_bytes_of(row));
  return require(c, msl_bind(c->frame, index, &grown));
}

static msl_status run_loop(const control *c) {
  const msl_step *step = c->step;
  const msl_value *limit = c->inputs[LOOP_LIMIT].value,
                  *condition = c->inputs[LOOP_CONDITION].value;
  msl_frame *body = msl_frame_of(c->self, step->subgraphs[0]);
  int32_t carried = (int32_t)step->attributes[LOOP_CARRIED_ATTRIBUTE].integer;
  int64_t iteration = 0;
  uint8_t yes = 1;
  msl_value counter = {.dtype = MSL_INT64, .element_bytes = 8, .size = 1};
  msl_value flag = {.dtype = MSL_BOOL, .element_bytes = 1, .size = 1};
  counter.data = (uint8_t *)&iteration;
  flag.data = &yes;
  MSL_TRY(pass(c, body, LOOP_LIMIT, &counter));
  MSL_TRY(pass(c, body, LOOP_CONDITION, &flag));
  for (int32_t i = LOOP_OPERANDS + carried; i < step->input_count; i++) {
    MSL_TRY(pass(c, body, i, c->inputs[i].value));
  }
  for (int32_t i = 0; i < step->output_count; i++) {
    MSL_TRY(i < carried ? keep(c, i, c->inputs[LOOP_OPERANDS + i].value) : start_stack(c, i));
  }
  for (;; iteration++) {
    MSL_TRY(require(c, limit->size == 1 && condition->size == 1));
    if (iteration >= *(const int64_t *)limit->data || !condition->data[0]) return MSL_OK;
    for (int32_t i = 0; i < carried; i++) {
      MSL_TRY(pass(c, body, LOOP_OPERANDS + i, &c->frame->slots[step->outputs[i]]->value));
    }
    MSL_TRY(msl_run_frame(c->self, body));
    for (int32_t i = 0; i < step->output_count; i++) {
      MSL_TRY((i < carried ? keep : push)(c, i, result_of(body, 1 + i)));
    }
    condition = result_of(body, 0);
  }
}

msl_status msl_run_control(msl_interpreter *self, msl_frame *frame, int32_t index) {
  const control c = {self, frame, index, &frame->graph->steps[index],
                     frame->calls[index].node.inputs};
  return c.step->op->opcode == MSL_OP_IF ? run_if(&c) : run_loop(&c);
}
