/* Decodes one graph of a file, and trusts none of its indices, sizes or offsets. */
#include <string.h>

#include "message.h"
#include "model.h"
#include "platform.h"

/* Kernels multiply attributes by sizes, which must not overflow. */
#define MAX_ATTRIBUTE ((int64_t)1 << 22)
/* Flatbuffer tables can be shared, so a small file could describe a huge graph. */
#define MAX_EXPANSION 64

typedef struct {
  msl_model *model;
  fb_buffer *head;
  msl_graph *graph;
  msl_error *error;
} decoder;

static msl_status damaged(const decoder *d, const char *cause) {
  return msl_fail(d->error, MSL_BAD_FILE, "the model is damaged: %s", cause);
}

static msl_status check_progress(const decoder *d) {
  bool is_bloated = d->model->heap.taken_bytes > (uint64_t)d->head->size * MAX_EXPANSION;
  return d->head->is_damaged || is_bloated ? damaged(d, "its structure is not valid") : MSL_OK;
}

bool msl_count_elements(msl_value *value) {
  /* An empty tensor's other sizes are limited too: kernels compute strides from them. */
  int64_t extent = 1;
  bool is_empty = false;
  for (int axis = 0; axis < value->rank; axis++) {
    int64_t size = value->shape[axis];
    if (size < 0 || size > MSL_MAX_ELEMENTS / extent) return false;
    is_empty |= size == 0;
    extent *= size ? size : 1;
  }
  value->size = is_empty ? 0 : extent;
  return true;
}

static msl_status decode_value(const decoder *d, fb_table table, msl_value_info *info) {
  fb_vector shape = fb_list(d->head, table, FB_VALUE_SHAPE, 8);
  uint8_t dtype = (uint8_t)fb_scalar(d->head, table, FB_VALUE_DTYPE, 1, 0);
  if (!dtype || dtype > MSL_UINT64 || shape.count > MSL_MAX_RANK) {
    return damaged(d, "a tensor has an unknown type");
  }
  size_t bytes = msl_used_bytes(MSL_BARE_METAL ? shape.count : MSL_MAX_RANK);
  msl_value *value = info->declared = msl_heap_take(&d->model->heap, 1, bytes);
  if (!value) return msl_out_of_memory(d->error);
  value->dtype = dtype;
  value->rank = shape.count;
  value->element_bytes = msl_dtypes[value->dtype].bytes;
  memcpy(value->shape, fb_items(d->head, shape), 8 * (size_t)shape.count);
  info->producer = MSL_NONE;
  uint64_t offset = fb_scalar(d->head, table, FB_VALUE_DATA_OFFSET, 8, UINT64_MAX);
  if (offset == UINT64_MAX) return MSL_OK;
  if (!msl_count_elements(value) || offset % MSL_ALIGNMENT || offset > d->model->weights_bytes ||
      msl_bytes_of(value) > d->model->weights_bytes - offset) {
    return damaged(d, "a constant lies outside the weights");
  }
  value->data = (uint8_t *)d->model->weights + offset;
  info->is_defined = true;
  return MSL_OK;
}

static msl_status define(const decoder *d, int32_t index, int32_t producer) {
  if (index < 0 || index >= d->graph->value_count || d->graph->values[index].is_defined) {
    return damaged(d, "a tensor is defined twice, or does not exist");
  }
  d->graph->values[index].is_defined = true;
  d->graph->values[index].producer = producer;
  return MSL_OK;
}

static msl_status use(const decoder *d, int32_t index) {
  bool exists = index >= 0 && index < d->graph->value_count && d->graph->values[index].is_defined;
  return exists ? MSL_OK : damaged(d, "a tensor is used before it is defined");
}

static msl_status decode_ports(const decoder *d, fb_vector list, msl_ports *ports) {
  ports->count = list.count;
  if (!MSL_TAKE(&d->model->heap, ports->values, list.count) ||
      !MSL_TAKE(&d->model->heap, ports->ports, list.count) ||
      !MSL_TAKE(&d->model->heap, ports->growing_axes, list.count)) {
    return msl_out_of_memory(d->error);
  }
  for (int32_t i = 0; i < list.count; i++) {
    fb_table table = fb_table_at(d->head, list, i);
    int32_t index = ports->values[i] = (int32_t)fb_scalar(d->head, table, FB_PORT_VALUE, 4, 0);
    MSL_TRY(ports == &d->graph->inputs ? define(d, index, MSL_NONE) : use(d, index));
    const msl_value *value = d->graph->values[index].declared;
    fb_vector names = fb_list(d->head, table, FB_PORT_AXIS_NAMES, 4);
    msl_port *port = &ports->ports[i];
    port->name = fb_string(d->head, table, FB_PORT_NAME);
    ports->growing_axes[i] =
        (int32_t)fb_scalar(d->head, table, FB_PORT_GROWING_AXIS, 4, UINT32_MAX);
    port->dtype = (int32_t)value->dtype;
    port->rank = (int32_t)value->rank;
    for (int axis = 0; axis < MSL_MAX_RANK; axis++) {
      port->shape[axis] = axis < port->rank ? value->shape[axis] : 0;
      port->axis_names[axis] = axis < names.count ? fb_string_at(d->head, names, axis) : "";
    }
  }
  return check_progress(d);
}

static msl_status decode_attribute(const decoder *d, fb_table table, msl_step *step) {
  const char *name = fb_string(d->head, table, FB_ATTRIBUTE_NAME);
  int slot = 0;
  while (slot < step->op->attribute_count && strcmp(step->op->attributes[slot].name, name)) slot++;
  if (slot == step->op->attribute_count) return damaged(d, "an attribute is unknown");

  msl_attribute_kind kind = step->op->attributes[slot].kind;
  bool is_float = kind == MSL_ATTRIBUTE_FLOAT;
  fb_vector list = fb_list(d->head, table, is_float ? FB_ATTRIBUTE_FLOATS : FB_ATTRIBUTE_INTS, 8);
  const int64_t *items = fb_items(d->head, list);
  for (int32_t i = 0; i < list.count && !is_float; i++) {
    if (items[i] < -MAX_ATTRIBUTE || items[i] > MAX_ATTRIBUTE) {
      return msl_fail(d->error, MSL_UNSUPPORTED, "%s '%s': %s is beyond the limit of %d",
                      step->op->name, step->source, name, MAX_ATTRIBUTE);
    }
  }
  step->attributes[slot].count = list.count;
  if (kind == MSL_ATTRIBUTE_LIST) {
    step->attributes[slot].list = items;
  } else if (list.count == 1) {
    memcpy(&step->attributes[slot].integer, items, 8);
  } else {
    return damaged(d, "an attribute is not one number");
  }
  return MSL_OK;
}

/* Each subgraph has one parent that comes before it, so the graphs form a finite tree. */
static msl_status adopt_subgraphs(const decoder *d, fb_vector list, msl_step *step) {
  const int32_t *indices = fb_items(d->head, list);
  int32_t expected = 0;
  for (int slot = 0; slot < step->op->attribute_count; slot++) {
    expected += step->op->attributes[slot].kind == MSL_ATTRIBUTE_GRAPH;
  }
  if (list.count != expected) return damaged(d, "a node has the wrong number of subgraphs");
  for (int32_t i = 0; i < list.count; i++) {
    if (indices[i] <= d->graph - d->model->graphs || indices[i] >= d->model->graph_count ||
        d->model->graphs[indices[i]].is_subgraph) {
      return damaged(d, "a subgraph is used twice, or does not exist");
    }
    msl_graph *subgraph = step->subgraphs[i] = &d->model->graphs[indices[i]];
    subgraph->is_subgraph = true;
    if (subgraph->nesting >= d->graph->nesting) d->graph->nesting = subgraph->nesting + 1;
  }
  return d->graph->nesting > MSL_MAX_NESTING ? damaged(d, "its graphs nest too deeply") : MSL_OK;
}

static msl_status decode_operands(const decoder *d, fb_table table, msl_step *step) {
  const msl_operator *op = step->op;
  fb_vector inputs = fb_list(d->head, table, FB_NODE_INPUTS, 4);
  fb_vector outputs = fb_list(d->head, table, FB_NODE_OUTPUTS, 4);
  bool is_variadic = op->most_inputs < 0;
  if (inputs.count < op->required_inputs || (!is_variadic && inputs.count > op->most_inputs) ||
      (op->output_count >= 0 && outputs.count != op->output_count)) {
    return damaged(d, "a node has the wrong number of inputs or outputs");
  }
  int32_t *padded;
  const int32_t *given = fb_items(d->head, inputs);
  step->input_count = is_variadic ? inputs.count : op->most_inputs;
  if (!MSL_TAKE(&d->model->heap, padded, step->input_count)) return msl_out_of_memory(d->error);
  for (int32_t i = 0; i < step->input_count; i++) {
    padded[i] = i < inputs.count ? given[i] : MSL_NONE;
    if (padded[i] != MSL_NONE || is_variadic || i < op->required_inputs) MSL_TRY(use(d, padded[i]));
  }
  step->inputs = padded;
  step->outputs = fb_items(d->head, outputs);
  step->output_count = outputs.count;
  for (int32_t i = 0; i < outputs.count; i++) {
    MSL_TRY(define(d, step->outputs[i], (int32_t)(step - d->graph->steps)));
  }
  return MSL_OK;
}

static msl_status decode_step(const decoder *d, fb_table table, msl_step *step) {
  uint64_t opcode = fb_scalar(d->head, table, FB_NODE_OPCODE, 4, 0);
  step->source = fb_string(d->head, table, FB_NODE_SOURCE);
  for (step->op = msl_operators; step->op->name && step->op->opcode != opcode;) step->op++;
  if (!step->op->name) {
    return msl_fail(d->error, MSL_UNSUPPORTED,
                    "layer '%s' has the unknown opcode %d\nTo fix: upgrade mslite", step->source,
                    (int64_t)opcode);
  }
  MSL_TRY(decode_operands(d, table, step));
  fb_vector attributes = fb_list(d->head, table, FB_NODE_ATTRIBUTES, 4);
  if (!step->op->attributes && MSL_IS_CROPPED) attributes.count = 0; /* No kernel will read them. */
  if (attributes.count > step->op->attribute_count) return damaged(d, "an attribute is unknown");
  if (!MSL_TAKE(&d->model->heap, step->attributes, step->op->attribute_count)) {
    return msl_out_of_memory(d->error);
  }
  for (int32_t i = 0; i < attributes.count; i++) {
    MSL_TRY(decode_attribute(d, fb_table_at(d->head, attributes, i), step));
  }
  MSL_TRY(adopt_subgraphs(d, fb_list(d->head, table, FB_NODE_SUBGRAPHS, 4), step));
  return check_progress(d);
}

msl_status msl_decode_graph(msl_model *model, int32_t index, fb_table table, msl_error *error) {
  msl_graph *graph = &model->graphs[index];
  const decoder d = {model, &model->head, graph, error};
  fb_vector values = fb_list(d.head, table, FB_GRAPH_VALUES, 4);
  fb_vector nodes = fb_list(d.head, table, FB_GRAPH_NODES, 4);
  graph->name = fb_string(d.head, table, FB_GRAPH_NAME);
  if (!MSL_TAKE(&model->heap, graph->values, values.count) ||
      !MSL_TAKE(&model->heap, graph->steps, nodes.count)) {
    return msl_out_of_memory(error);
  }
  graph->value_count = values.count;
  graph->step_count = nodes.count;
  for (int32_t i = 0; i < values.count; i++) {
    MSL_TRY(decode_value(&d, fb_table_at(d.head, values, i), &graph->values[i]));
  }
  MSL_TRY(decode_ports(&d, fb_list(d.head, table, FB_GRAPH_INPUTS, 4), &graph->inputs));
  for (int32_t i = 0; i < nodes.count; i++) {
    MSL_TRY(decode_step(&d, fb_table_at(d.head, nodes, i), &graph->steps[i]));
  }
  int32_t states = graph->state_count =
      (int32_t)fb_scalar(d.head, table, FB_GRAPH_STATE_COUNT, 4, 0);
  MSL_TRY(decode_ports(&d, fb_list(d.head, table, FB_GRAPH_OUTPUTS, 4), &graph->outputs));
  bool has_ports = states >= 0 && states <= graph->inputs.count && states <= graph->outputs.count;
  return has_ports ? MSL_OK : damaged(&d, "a state lacks its input or its output");
}
