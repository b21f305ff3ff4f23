/* Where an interpreter's tensors get their memory and their shapes. */
#include <string.h>

#include "interpreter.h"
#include "message.h"
#include "platform.h"

msl_status msl_reserve(msl_interpreter *self, msl_buffer *buffer, uint64_t bytes, uint64_t kept) {
  if (buffer->data && bytes <= buffer->capacity) return MSL_OK;
  uint64_t others = self->total_bytes - buffer->capacity, limit = self->options.memory_limit;
  if (others + bytes > limit) {
    return msl_fail(self->error, MSL_OUT_OF_MEMORY,
                    "the model needs at least %d bytes, but the memory limit is %d\n"
                    "To fix: raise the limit, or use smaller inputs",
                    (int64_t)(others + bytes), (int64_t)limit);
  }
  /* A buffer that is being appended to doubles. Near the limit it takes a share of what is left,
   * so that it is still copied seldom, and leaves room for others. */
  uint64_t share = (limit - others - bytes) / 4;
  bytes += share < kept ? share : kept;
  uint8_t *data = bytes <= SIZE_MAX / 2 ? msl_allocate((size_t)bytes) : NULL;
  if (!data) {
    if (MSL_BARE_METAL) return msl_out_of_memory(self->error);
    return msl_fail(self->error, MSL_OUT_OF_MEMORY, "out of memory: the model needs %d bytes",
                    (int64_t)(others + bytes));
  }
  if (kept) memcpy(data, buffer->data, (size_t)kept);
  msl_release(buffer->data);
  *buffer = (msl_buffer){data, (size_t)bytes};
  self->total_bytes = others + bytes;
  return MSL_OK;
}

void msl_discard(msl_interpreter *self, msl_buffer *buffer) {
  msl_release(buffer->data);
  self->total_bytes -= buffer->capacity;
  *buffer = (msl_buffer){0};
}

bool msl_fits_declaration(const msl_value *value, const msl_value *declared) {
  bool fits = value->dtype == declared->dtype && value->rank == declared->rank;
  for (int axis = 0; fits && axis < value->rank; axis++) {
    fits = declared->shape[axis] < 0 || declared->shape[axis] == value->shape[axis];
  }
  return fits;
}

bool msl_bind(msl_frame *frame, int32_t index, const msl_value *source) {
  if (!msl_fits_declaration(source, frame->graph->values[index].declared)) return false;
  memmove(&frame->slots[index]->value, source, msl_used_bytes(source->rank));
  return true;
}

static bool holds(const msl_buffer *buffer, const uint8_t *data) {
  return (uintptr_t)data - (uintptr_t)buffer->data < buffer->capacity;
}

/* Whether running would overwrite these bytes, as it would an earlier run's output. */
static bool is_an_output(const msl_interpreter *self, const uint8_t *data) {
  const msl_graph *graph = self->main->graph;
  for (int32_t i = 0; i < graph->outputs.count; i++) {
    int32_t root = graph->values[graph->outputs.values[i]].root;
    if (!msl_has_buffers(self->main, root)) continue;
    const msl_slot *slot = self->main->slots[root];
    if (holds(&slot->own, data) || holds(&slot->spare, data)) return true;
  }
  return holds(&self->arena, data);
}

msl_status msl_check_input(msl_interpreter *self, int32_t position, const msl_tensor *given,
                           msl_value *value) {
  const msl_graph *graph = self->main->graph;
  const msl_port *port = &graph->inputs.ports[position];
  *value = (msl_value){.dtype = given->dtype, .rank = given->rank};
  value->data = (uint8_t *)given->data;
  memcpy(value->shape, given->shape, sizeof value->shape);
  if (value->dtype < 1 || value->dtype > MSL_UINT64 || value->rank < 0 ||
      value->rank > MSL_MAX_RANK || !msl_count_elements(value) || (value->size && !value->data)) {
    return msl_fail(self->error, MSL_BAD_INPUT, "input '%s' has no valid type, shape or data",
                    port->name);
  }
  value->element_bytes = msl_dtypes[value->dtype].bytes;
  if (msl_fits_declaration(value, graph->values[graph->inputs.values[position]].declared))
    return MSL_OK;
  return msl_fail(self->error, MSL_BAD_INPUT, "input '%s' is %t, but the model expects %p",
                  port->name, value, port);
}

msl_status msl_bind_input(msl_interpreter *self, int32_t position, const msl_tensor *given) {
  msl_slot *slot = self->main->slots[self->main->graph->inputs.values[position]];
  msl_value value;
  MSL_TRY(msl_check_input(self, position, given, &value));
  if (is_an_output(self, value.data)) return msl_hold(self, slot, &value);
  slot->value = value;
  return MSL_OK;
}

msl_tensor msl_tensor_of(const msl_value *value) {
  msl_tensor tensor = {value->data, (int32_t)value->dtype, (int32_t)value->rank, {0}};
  memcpy(tensor.shape, value->shape, 8 * (size_t)value->rank);
  return tensor;
}

msl_status msl_hold(msl_interpreter *self, msl_slot *slot, const msl_value *value) {
  MSL_TRY(msl_reserve(self, &slot->spare, msl_bytes_of(value), 0));
  msl_buffer filled = slot->spare;
  if (value->size) memmove(filled.data, value->data, (size_t)msl_bytes_of(value));
  slot->spare = slot->own;
  slot->own = filled;
  memmove(&slot->value, value, msl_used_bytes(value->rank));
  slot->value.data = filled.data;
  return MSL_OK;
}
