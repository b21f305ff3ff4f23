/* Loads a model's graphs again for one interpreter, and offers their nodes to its back end. */
#include "backend.h"
#include "message.h"
#include "platform.h"

#define MOST_REASONS 3

typedef struct {
  msl_interpreter *self;
  const msl_model *shared;
  msl_heap scratch;
  msl_error reasons; /* the first that the back end gave */
  int32_t reason_count;
  msl_error *error;
} partitioner;

/* The shared graphs will not do: their kernels have absorbed nodes that a back end must see. */
static msl_status decode_again(const partitioner *p) {
  const msl_model *shared = p->shared;
  msl_model *model = msl_allocate(sizeof *model);
  if (!model) return msl_out_of_memory(p->error);
  *model = (msl_model){.head = shared->head,
                       .weights = shared->weights,
                       .weights_bytes = shared->weights_bytes,
                       .isa = shared->isa,
                       .graph_count = shared->graph_count};
  p->self->model = p->self->partitioned = model;
  fb_vector graphs = fb_list(&model->head, fb_root(&model->head, 4), FB_MODEL_GRAPHS, 4);
  if (!MSL_TAKE(&model->heap, model->graphs, graphs.count)) return msl_out_of_memory(p->error);
  for (int32_t index = graphs.count - 1; index >= 0; index--) {
    MSL_TRY(msl_decode_graph(model, index, fb_table_at(&model->head, graphs, index), p->error));
  }
  return MSL_OK;
}

static bool computes_sizes(const msl_graph *graph, const msl_step *step) {
  if (step->op->opcode == MSL_OP_SHAPE) return true;
  if (step->subgraphs[0] || graph->values[step->outputs[0]].declared->rank > 1) return false;
  for (int32_t i = 0; i < step->input_count; i++) {
    if (step->inputs[i] == MSL_NONE) continue;
    const msl_value_info *input = &graph->values[step->inputs[i]];
    if (!input->declared->data && !input->decides_shapes) return false;
  }
  return !msl_reads_only_constants(graph, step);
}

/* A back end gets sizes as constants, so even those that decide no shape are needed early. */
static void find_size_steps(msl_graph *graph) {
  for (const msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    if (computes_sizes(graph, step)) graph->values[step->outputs[0]].decides_shapes = true;
  }
  msl_find_early_steps(graph);
}

/* False if memory runs out. */
static bool offer_steps(partitioner *p, msl_graph *graph) {
  const msl_backend *backend = p->self->options.backend;
  msl_tensor *declared;
  const msl_tensor **tensors;
  if (!MSL_TAKE(&p->scratch, declared, graph->value_count) ||
      !MSL_TAKE(&p->scratch, tensors, graph->value_count)) {
    return false;
  }
  for (int32_t i = 0; i < graph->value_count; i++) {
    declared[i] = msl_tensor_of(graph->values[i].declared);
    tensors[i] = &declared[i];
  }
  for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    if (step->is_early || step->subgraphs[0]) continue;
    const msl_backend_node *node = msl_describe(&p->scratch, step, tensors);
    if (!node) return false;
    const char *reason = backend->declines(backend->context, node);
    step->is_taken = !reason;
    if (reason && p->reason_count++ < MOST_REASONS) {
      msl_append(&p->reasons, "\n  %s '%s': %s", node->op, node->name, reason);
    }
  }
  return true;
}

/* Weights are not packed again: a step that has the kernel of its shared twin uses the twin's. */
static msl_status choose_kernels(partitioner *p, msl_graph *graph) {
  const msl_graph *shared = &p->shared->graphs[graph - p->self->model->graphs];
  for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    if (step->subgraphs[0]) continue;
    msl_node node = {0};
    if (!msl_connect(&p->scratch, &node, step, graph->values, sizeof *graph->values)) {
      return msl_out_of_memory(p->error);
    }
    if (!step->kernel) MSL_TRY(msl_choose_kernel(p->shared->isa, step, &node, p->error));
    int32_t twin = shared->values[step->outputs[0]].producer;
    if (twin != MSL_NONE && shared->steps[twin].kernel == step->kernel) {
      step->packed = shared->steps[twin].packed;
    }
  }
  return MSL_OK;
}

static msl_status partition_graph(partitioner *p, msl_graph *graph) {
  msl_model *model = p->self->partitioned;
  find_size_steps(graph);
  if (!offer_steps(p, graph)) return msl_out_of_memory(p->error);
  MSL_TRY(msl_absorb_steps(model, graph, p->error));
  MSL_TRY(choose_kernels(p, graph));
  if (!msl_gather_taken_steps(&p->scratch, graph)) return msl_out_of_memory(p->error);
  MSL_TRY(msl_schedule(&model->heap, graph, p->error));
  if (!msl_find_parts(p->self, &p->scratch, graph)) return msl_out_of_memory(p->error);
  for (const msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    for (int i = 0; i < 2 && step->subgraphs[i]; i++) {
      MSL_TRY(partition_graph(p, step->subgraphs[i]));
    }
  }
  return MSL_OK;
}

msl_status msl_partition(msl_interpreter *self, const msl_graph **graph, msl_error *error) {
  const msl_backend *backend = self->options.backend;
  if (!backend->name || !backend->declines || !backend->compile || !backend->run) {
    return msl_fail(error, MSL_BAD_INPUT, "a back end needs a name, declines, compile and run");
  }
  partitioner p = {.self = self, .shared = self->model, .error = error};
  MSL_TRY(decode_again(&p));
  msl_graph *own = &self->partitioned->graphs[*graph - p.shared->graphs];
  *graph = own;
  msl_status status = partition_graph(&p, own);
  msl_heap_release(&p.scratch);
  if (status != MSL_OK || self->parts) return status;
  return msl_fail(error, MSL_UNSUPPORTED,
                  "the back end '%s' takes nothing of graph '%s'%s\n"
                  "To fix: convert the model into a form that it takes, or run without it",
                  backend->name, own->name, p.reasons.message);
}
