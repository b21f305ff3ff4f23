/* Where an interpreter's tensors get their memory and their shapes. */
#include <string.h>

#include "interpreter.h"
#include "message.h"
#include "platform.h"

msl_status msl_reserve(msl_interpreter *self, msl_buffer *buffer, uint64_t bytes, uint64_t kept) {
  if (buffer->data && bytes <= buffer->capacity) return MSL_OK;
  uint64_t others = self->total_bytes - buffer->capacity, limit = self->options.memory_limit;
  if (limit && others + bytes > limit) {
    return msl_fail(self->error, MSL_OUT_OF_MEMORY,
                    "the model needs at least %d bytes, but the memory limit is %d\n"
                    "To fix: raise the limit, or use smaller inputs",
                    (int64_t)(others + bytes), (int64_t)limit);
  }
  /* A buffer that is being appended to doubles. Near the limit it takes a share of what is left,
   * so that it is still copied seldom, and leaves room for others. */
  uint64_t share = limit ? (limit - others - bytes) / 4 : kept;
  bytes += share < kept ? share : kept;
  uint8_t *data = bytes <= SIZE_MAX / 2 ? msl_allocate((size_t)bytes) : NULL;
  if (!data) {
    return msl_fail(self->error, MSL_OUT_OF_MEMORY, "out of memory: the model needs %d bytes",
                    (int64_t)(others + bytes));
  }
  if (kept) memcpy(data, buffer->data, (size_t)kept);
  msl_release(buffer->data);
  *buffer = (msl_buffer){data, bytes};
  self->total_bytes = others + bytes;
  return MSL_OK;
}

void msl_discard(msl_interpreter *self, msl_buffer *buffer) {
  msl_release(buffer->data);
  self->total_bytes -= buffer->capacity;
  *buffer = (msl_buffer){0};
}

void msl_swap_buffers(msl_slot *slot) {
  msl_buffer filled = slot->spare;
  slot->spare = slot->own;
  slot->own = filled;
}

bool msl_fits_declaration(const msl_value *value, const msl_value *declared) {
  bool fits = value->dtype == declared->dtype && value->rank == declared->rank;
  for (int axis = 0; fits && axis < value->rank; axis++) {
    fits = declared->shape[axis] < 0 || declared->shape[axis] == value->shape[axis];
  }
  return fits;
}

bool msl_bind(msl_frame *frame, int32_t index, const msl_value *source) {
  if (!msl_fits_declaration(source, &frame->graph->values[index].declared)) return false;
  frame->slots[index].value = *source;
  return true;
}
