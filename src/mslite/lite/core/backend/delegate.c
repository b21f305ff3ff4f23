/* Has the back end compile, run and release the parts. */
#include <string.h>

#include "backend.h"
#include "message.h"

/* Of each part. A state that grows brings new shapes on every run, so there must be a bound. */
#define MOST_COMPILATIONS 16

struct msl_compilation {
  msl_heap heap;           /* holds this struct too */
  msl_backend_graph graph; /* also says which shapes and constants it is for */
  void *compiled;
  msl_compilation *next;
};

static bool is_computed(const msl_graph_part *part, int32_t position) {
  int32_t first = part->input_count + part->output_count;
  return position >= first && position < first + part->computed_count;
}

static bool serves(const msl_compilation *compilation, const msl_frame *frame,
                   const msl_graph_part *part) {
  for (int32_t i = 0; i < part->value_count; i++) {
    const msl_tensor *tensor = &compilation->graph.tensors[i];
    const msl_value *value = &frame->slots[part->values[i]]->value;
    size_t bytes = is_computed(part, i) ? (size_t)msl_bytes_of(value) : 0;
    if (memcmp(tensor->shape, value->shape, 8 * (size_t)value->rank)) return false;
    if (bytes && memcmp(tensor->data, value->data, bytes)) return false;
  }
  return true;
}

/* False if memory runs out. */
static bool describe_part(msl_heap *heap, const msl_frame *frame, const msl_graph_part *part,
                          msl_backend_graph *graph) {
  msl_tensor *tensors;
  const msl_backend_node **nodes;
  if (!MSL_TAKE(heap, tensors, part->value_count) ||
      !MSL_TAKE(heap, nodes, part->last - part->first + 1)) {
    return false;
  }
  *graph = (msl_backend_graph){.nodes = nodes,
                               .tensors = tensors,
                               .tensor_count = (size_t)part->value_count,
                               .input_count = (size_t)part->input_count,
                               .output_count = (size_t)part->output_count};
  for (int32_t i = 0; i < part->value_count; i++) {
    const msl_value *value = &frame->slots[part->values[i]]->value;
    part->tensors[part->values[i]] = &tensors[i];
    tensors[i] = msl_tensor_of(value);
    tensors[i].data = frame->graph->values[part->values[i]].declared->data;
    if (!is_computed(part, i)) continue;
    uint8_t *copy; /* The next plan overwrites the original. */
    if (!MSL_TAKE(heap, copy, msl_bytes_of(value))) return false;
    if (value->size) memcpy(copy, value->data, (size_t)msl_bytes_of(value));
    tensors[i].data = copy;
  }
  for (int32_t s = part->first; s <= part->last; s++) {
    const msl_step *step = &frame->graph->steps[s];
    if (!step->is_taken) continue;
    if (!(nodes[graph->node_count++] = msl_describe(heap, step, part->tensors))) return false;
  }
  return true;
}

static msl_status failed(const msl_interpreter *self, const msl_frame *frame,
                         const msl_graph_part *part, const char *action, const char *reason) {
  const msl_step *first = &frame->graph->steps[part->first];
  const msl_step *last = &frame->graph->steps[part->last];
  msl_fail(self->error, MSL_BACKEND_ERROR, "the back end '%s' could not %s %s '%s'",
           self->options.backend->name, action, first->op->name, first->source);
  if (last != first) msl_append(self->error, " to %s '%s'", last->op->name, last->source);
  msl_append(self->error, ": %s", reason);
  return MSL_BACKEND_ERROR;
}

static msl_status compile(msl_interpreter *self, const msl_frame *frame, const msl_graph_part *part,
                          msl_heap *heap, msl_compilation **result) {
  const msl_backend *backend = self->options.backend;
  if (!MSL_TAKE(heap, *result, 1) || !describe_part(heap, frame, part, &(*result)->graph)) {
    return msl_out_of_memory(self->error);
  }
  (*result)->heap = *heap;
  const char *reason = backend->compile(backend->context, &(*result)->graph, &(*result)->compiled);
  return reason ? failed(self, frame, part, "compile", reason) : MSL_OK;
}

/* Takes a compilation out of its list. */
static msl_compilation *detach(msl_compilation **link) {
  msl_compilation *compilation = *link;
  *link = compilation->next;
  return compilation;
}

static void release(const msl_backend *backend, msl_compilation *compilation) {
  msl_heap heap = compilation->heap;
  if (backend->release) backend->release(backend->context, compilation->compiled);
  msl_heap_release(&heap);
}

/* Detaches the compilation for the planned shapes. If there is none, it makes room for one. */
static msl_compilation *recall(const msl_interpreter *self, const msl_frame *frame,
                               msl_graph_part *part) {
  int count = 0;
  for (msl_compilation **link = &part->compilations; *link; link = &(*link)->next) {
    if (serves(*link, frame, part)) return detach(link);
    if (++count < MOST_COMPILATIONS) continue;
    release(self->options.backend, detach(link));
    break;
  }
  return NULL;
}

msl_status msl_compile_part(msl_interpreter *self, const msl_frame *frame, msl_graph_part *part) {
  part->is_idle = true;
  for (int32_t i = 0; i < part->output_count; i++) {
    part->is_idle &= frame->slots[msl_outputs_of(part)[i]]->value.size == 0;
  }
  if (part->is_idle) return MSL_OK;
  msl_heap heap = {0};
  msl_compilation *compilation = recall(self, frame, part);
  msl_status status = compilation ? MSL_OK : compile(self, frame, part, &heap, &compilation);
  if (status == MSL_OK) {
    compilation->next = part->compilations;
    part->compilations = compilation;
  } else {
    msl_heap_release(&heap);
  }
  return status;
}

msl_status msl_run_part(msl_interpreter *self, msl_frame *frame, const msl_graph_part *part) {
  const msl_backend *backend = self->options.backend;
  void **inputs = part->addresses, **outputs = inputs + part->input_count;
  for (int32_t i = 0; i < part->input_count; i++) {
    inputs[i] = frame->slots[part->values[i]]->value.data;
  }
  for (int32_t i = 0; i < part->output_count; i++) {
    outputs[i] = msl_locate(self, frame, msl_outputs_of(part)[i]);
  }
  if (part->is_idle) return MSL_OK;
  const char *reason = backend->run(backend->context, part->compilations->compiled,
                                    (const void *const *)inputs, outputs);
  return reason ? failed(self, frame, part, "run", reason) : MSL_OK;
}

void msl_release_parts(msl_interpreter *self) {
  for (msl_graph_part *part = self->parts; part; part = part->next) {
    while (part->compilations) release(self->options.backend, detach(&part->compilations));
  }
}
