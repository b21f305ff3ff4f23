/* Streaming state: inputs that the interpreter feeds from its own outputs. */
#include <string.h>

#include "interpreter.h"
#include "message.h"

static int32_t position_of(const msl_interpreter *self, size_t index) {
  return self->main->graph->inputs.count - self->main->graph->state_count + (int32_t)index;
}

static msl_slot *slot_of(const msl_interpreter *self, size_t index) {
  return self->main->slots[self->main->graph->inputs.values[position_of(self, index)]];
}

static const msl_value *update_of(const msl_interpreter *self, size_t index) {
  const msl_graph *graph = self->main->graph;
  int32_t position = graph->outputs.count - graph->state_count + (int32_t)index;
  return &self->main->slots[graph->outputs.values[position]]->value;
}

static int64_t size_named(const msl_interpreter *self, const char *name) {
  const msl_port *port;
  for (size_t i = 0; *name && (port = msl_input(self, i)); i++) {
    for (int axis = 0; axis < port->rank; axis++) {
      if (strcmp(port->axis_names[axis], name)) continue;
      return self->main->slots[self->main->graph->inputs.values[i]]->value.shape[axis];
    }
  }
  return 1;
}

msl_status msl_start_states(msl_interpreter *self) {
  const msl_port *port;
  for (size_t index = 0; (port = msl_state(self, index)); index++) {
    msl_slot *slot = slot_of(self, index);
    if (slot->has_started) continue;
    int32_t growing = self->main->graph->inputs.growing_axes[position_of(self, index)];
    for (int axis = 0; axis < port->rank; axis++) {
      int64_t dynamic = axis == growing ? 0 : size_named(self, port->axis_names[axis]);
      slot->value.shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : dynamic;
    }
    if (!msl_count_elements(&slot->value)) return msl_out_of_memory(self->error);
    MSL_TRY(msl_reserve(self, &slot->own, msl_bytes_of(&slot->value), 0));
    slot->value.data = memset(slot->own.data, 0, (size_t)msl_bytes_of(&slot->value));
  }
  return MSL_OK;
}

/* Either every state advances, or none does. */
msl_status msl_advance_states(msl_interpreter *self) {
  const msl_graph *graph = self->main->graph;
  size_t count = (size_t)graph->state_count;
  for (size_t index = 0; index < count; index++) {
    const msl_value *update = update_of(self, index);
    int32_t input = graph->inputs.values[position_of(self, index)];
    if (!msl_fits_declaration(update, graph->values[input].declared)) {
      return msl_fail(self->error, MSL_BAD_INPUT, "the state '%s' is %p, but its update is %t",
                      msl_state(self, index)->name, msl_state(self, index), update);
    }
    MSL_TRY(msl_reserve(self, &slot_of(self, index)->spare, msl_bytes_of(update), 0));
    /* One state's update may be another state, which is about to change. */
    memcpy(&self->updates[index], update, msl_used_bytes(update->rank));
  }
  for (size_t index = 0; index < count; index++) {
    MSL_TRY(msl_hold(self, slot_of(self, index), &self->updates[index]));
    slot_of(self, index)->has_started = true;
  }
  return MSL_OK;
}

const msl_port *msl_state(const msl_interpreter *self, size_t index) {
  const msl_graph *graph = self->main->graph;
  return index < (size_t)graph->state_count ? &graph->inputs.ports[position_of(self, index)] : NULL;
}

void msl_get_state(const msl_interpreter *self, size_t index, msl_tensor *state) {
  bool has_value = msl_state(self, index) && slot_of(self, index)->has_started;
  *state = has_value ? msl_tensor_of(&slot_of(self, index)->value) : (msl_tensor){0};
}

msl_status msl_set_state(msl_interpreter *self, size_t index, const msl_tensor *state,
                         msl_error *error) {
  self->error = error;
  if (!msl_state(self, index)) return msl_fail(error, MSL_BAD_INPUT, "there is no such state");
  msl_slot *slot = slot_of(self, index);
  if (state) {
    msl_value value;
    MSL_TRY(msl_check_input(self, position_of(self, index), state, &value));
    MSL_TRY(msl_hold(self, slot, &value));
  }
  slot->has_started = state != NULL;
  return MSL_OK;
}
