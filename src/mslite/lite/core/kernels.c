/* Gives each step its kernel, and packs constant weights once for all interpreters. */
#include <string.h>

#include "control.h"
#include "interpreter.h"
#include "message.h"
#include "model.h"
#include "platform.h"
#include "watch.h"

bool msl_connect(msl_heap *heap, msl_node *node, const msl_step *step, void *values,
                 size_t stride) {
  if (!MSL_TAKE(heap, node->inputs, step->input_count + step->output_count)) return false;
  node->outputs = node->inputs + step->input_count;
  node->input_count = step->input_count;
  node->attributes = (uint8_t *)step->attributes;
  for (int32_t i = 0; i < step->input_count + step->output_count; i++) {
    int32_t index = i < step->input_count ? step->inputs[i] : step->outputs[i - step->input_count];
    if (index == MSL_NONE) continue;
    memcpy(&node->inputs[i].value, (uint8_t *)values + stride * (size_t)index, sizeof(void *));
  }
  return true;
}

msl_status msl_choose_kernel(const msl_isa *isa, msl_step *step, msl_node *node, msl_error *error) {
  if (MSL_HAS_CONTROL && step->subgraphs[0]) {
    if (msl_control_fits(step, node)) return MSL_OK;
    return msl_fail(error, MSL_BAD_FILE, "%s '%s' does not match its subgraphs", step->op->name,
                    step->source);
  }
  for (step->kernel = isa->kernels; step->kernel->name; step->kernel++) {
    bool is_meant = step->kernel->opcode == step->op->opcode && !step->kernel->absorbs;
    if (is_meant && step->kernel->accepts(node)) return MSL_OK;
  }
  msl_fail(error, MSL_UNSUPPORTED, "%s '%s': no kernel takes", step->op->name, step->source);
  for (int32_t i = 0; i < step->input_count; i++) {
    if (node->inputs[i].value) msl_append(error, i ? ", %t" : " %t", node->inputs[i].value);
  }
  if (MSL_IS_CROPPED) {
    msl_append(error, "\nTo fix: this library is cropped, so build it with --for this model too");
  }
  return MSL_UNSUPPORTED;
}

const char *msl_kernel_at(const msl_model *model, size_t index) {
  for (const msl_graph *graph = model->graphs; graph < model->graphs + model->graph_count;
       graph++) {
    if (index < (size_t)graph->step_count) {
      return graph->steps[index].kernel ? graph->steps[index].kernel->name : "subgraph";
    }
    index -= (size_t)graph->step_count;
  }
  return NULL;
}

/* Whether what was packed for `old`, a step of the first graph, serves this node too. */
static bool packs_alike(const msl_graph *first, const msl_step *old, const msl_step *step,
                        const msl_node *node) {
  if (old->kernel != step->kernel || old->input_count != step->input_count) return false;
  for (int32_t i = 0; i < step->input_count; i++) {
    const msl_value *x = node->inputs[i].value;
    const msl_value *y = old->inputs[i] == MSL_NONE ? NULL : first->values[old->inputs[i]].declared;
    if (x && y ? x->data != y->data || !msl_fits_declaration(x, y) : x != y) return false;
  }
  for (int i = 0; i < step->op->attribute_count; i++) {
    const msl_attribute *a = &old->attributes[i], *b = &step->attributes[i];
    if (a->count != b->count) return false;
    bool is_list = a->count && step->op->attributes[i].kind == MSL_ATTRIBUTE_LIST;
    if (is_list ? memcmp(a->list, b->list, 8 * (size_t)a->count)
                : a->count && a->integer != b->integer)
      return false;
  }
  return true;
}

/* A training graph repeats the frozen layers of the first, which must not be packed twice. */
static const msl_step *twin_of(const msl_graph *first, const msl_step *step, const msl_node *node) {
  for (const msl_step *old = first->steps; old < first->steps + first->step_count; old++) {
    if (packs_alike(first, old, step, node)) return old;
  }
  return NULL;
}

/* The first sweep chooses and measures. The second, with model->packed allocated, packs. */
static msl_status sweep(msl_model *model, msl_heap *heap, uint64_t *bytes, msl_error *error) {
  *bytes = 0;
  for (msl_graph *graph = model->graphs; graph < model->graphs + model->graph_count; graph++) {
    for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
      msl_node node = {0};
      if (!msl_connect(heap, &node, step, graph->values, sizeof *graph->values)) {
        return msl_out_of_memory(error);
      }
      if (!model->packed && !step->kernel)
        MSL_TRY(msl_choose_kernel(model->isa, step, &node, error));
      const msl_kernel *kernel = step->kernel;
      if (!kernel || !kernel->pack || !node.inputs[kernel->packed_operand].value->data) continue;
      bool is_alone = MSL_BARE_METAL || graph == model->graphs;
      const msl_step *twin = is_alone ? NULL : twin_of(model->graphs, step, &node);
      if (twin) {
        step->packed = twin->packed;
        continue;
      }
      if (model->packed) {
        node.packed = step->packed = model->packed + *bytes;
        kernel->pack(&node);
        const msl_value *weight = node.inputs[kernel->packed_operand].value;
        if (!MSL_BARE_METAL && model->is_mapped) {
          msl_evict(weight->data, (size_t)(weight->size * weight->element_bytes));
        }
      }
      *bytes += msl_aligned((uint64_t)kernel->packed_bytes(&node));
      if (*bytes > SIZE_MAX / 2) return msl_out_of_memory(error);
    }
  }
  return MSL_OK;
}

msl_status msl_choose_kernels(msl_model *model, msl_error *error) {
  msl_heap heap = {0};
  uint64_t bytes;
  msl_status status = sweep(model, &heap, &bytes, error);
  if (status == MSL_OK && (bytes || !MSL_BARE_METAL)) {
    model->packed = msl_allocate((size_t)bytes);
    status = model->packed ? sweep(model, &heap, &bytes, error) : msl_out_of_memory(error);
  }
  msl_heap_release(&heap);
  return status;
}
