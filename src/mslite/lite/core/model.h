/* A loaded model: everything that is the same for every interpreter and every shape. */
#pragma once
#include <stdbool.h>

#include "flatbuffer.h"
#include "heap.h"
#include "tables.h"

#define MSL_MAX_NESTING 16
#define MSL_MAX_ELEMENTS ((int64_t)1 << 40)
#define MSL_NONE (-1)

typedef struct msl_graph msl_graph;
typedef struct msl_graph_part msl_graph_part;

typedef struct {
  /* -1 for dynamic sizes; only a constant has data. On bare metal it ends with its last axis. */
  msl_value *declared;
  bool is_defined;
  bool decides_shapes; /* a plan depends on its elements */
  bool in_arena;       /* else it is a constant, an input, a view, or has a buffer of its own */
  bool is_hidden;      /* it stays inside a back end, so it has a shape but no bytes */
  int32_t producer;    /* a step, or MSL_NONE */
  int32_t readers;     /* in the file: operands and outputs that name it */
  int32_t root;        /* the value that holds its bytes: itself, unless it is a view */
  int32_t last_use;    /* of a root: the last step that reads it or a view of it */
} msl_value_info;

typedef struct {
  const msl_operator *op;
  const msl_kernel *kernel; /* NULL for If and Loop */
  const char *source;
  const int32_t *inputs, *outputs;
  int32_t input_count, output_count;
  msl_attribute *attributes;
  msl_graph *subgraphs[2];
  uint8_t *packed;      /* NULL if there is nothing to pack, or if it changes from run to run */
  bool is_early;        /* it only computes shapes, so it runs while they are planned */
  bool is_taken;        /* a back end runs it, and its kernel only plans its shapes */
  msl_graph_part *part; /* on the last of the steps that a back end runs together */
} msl_step;

/* Steps whose shapes are all known before the first of them runs. */
typedef struct {
  int32_t first, stop;
  int32_t *watched; /* the values from outside that its plan depends on */
  int32_t watched_count;
} msl_segment;

typedef struct {
  int32_t count;
  int32_t *values;
  msl_port *ports;
  int32_t *growing_axes;
} msl_ports;

struct msl_graph {
  const char *name;
  int32_t value_count, step_count, segment_count, nesting;
  msl_value_info *values;
  msl_step *steps;
  msl_segment *segments;
  msl_ports inputs, outputs;
  int32_t state_count; /* the last inputs, which the last outputs feed */
  bool is_subgraph;
};

struct msl_model {
  fb_buffer head;
  const uint8_t *weights;
  uint64_t weights_bytes;
  size_t mapped_bytes; /* to unmap at closing */
  bool is_mapped;      /* so weights that are packed, or not yet needed, can leave memory */
  const msl_isa *isa;
  msl_heap heap;
  msl_graph *graphs;
  int32_t graph_count;
  bool is_in_float16;
  uint8_t *packed;
  uint8_t *own_bytes; /* its file, if a trainer made that */
};

/* `size` is a multiple of MSL_ALIGNMENT. */
void msl_checksum(const uint8_t *bytes, size_t size, bool evicts, uint64_t found[2]);

/* The stages of loading, in order. Subgraphs are decoded before the graph that holds them. */
msl_status msl_decode_graph(msl_model *model, int32_t index, fb_table table, msl_error *error);
msl_status msl_absorb_steps(msl_model *model, msl_graph *graph, msl_error *error);
msl_status msl_choose_kernels(msl_model *model, msl_error *error);
msl_status msl_schedule(msl_heap *heap, msl_graph *graph, msl_error *error);

/* Pieces of those stages, for the graphs that a back end has a share in. */
msl_status msl_choose_kernel(const msl_isa *isa, msl_step *step, msl_node *node, msl_error *error);
void msl_find_early_steps(msl_graph *graph);
bool msl_reads_only_constants(const msl_graph *graph, const msl_step *step);

/* Points a node at a step's attributes and at values, whose addresses lie `stride` bytes apart. */
bool msl_connect(msl_heap *heap, msl_node *node, const msl_step *step, void *values, size_t stride);
/* Sets value->size. False if a size is negative or the tensor is too large. */
bool msl_count_elements(msl_value *value);

static inline uint64_t msl_bytes_of(const msl_value *value) {
  return (uint64_t)(value->size * value->element_bytes);
}

/* The part of a value that is in use. */
static inline size_t msl_used_bytes(int64_t rank) {
  return offsetof(msl_value, shape) + sizeof(int64_t) * (size_t)rank;
}

static inline uint64_t msl_aligned(uint64_t bytes) {
  return (bytes + MSL_ALIGNMENT - 1) & ~(uint64_t)(MSL_ALIGNMENT - 1);
}

static inline bool msl_is_view(const msl_step *step) {
  return step->kernel && !step->kernel->run && !step->is_taken;
}

static inline bool msl_is_shape_operand(const msl_step *step, int32_t input) {
  return input < 32 && step->op->shape_operands >> input & 1;
}
