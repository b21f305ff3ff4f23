/* The tables that the builder generates from the operators' and the kernels' declarations. */
#pragma once
#include "generated.h"

typedef enum {
  MSL_ATTRIBUTE_INT,
  MSL_ATTRIBUTE_FLOAT,
  MSL_ATTRIBUTE_LIST,
  MSL_ATTRIBUTE_GRAPH,
} msl_attribute_kind;

typedef struct {
  char name[MSL_ATTRIBUTE_NAME_BYTES]; /* A pointer and its relocation would take twice as many. */
  uint8_t kind;                        /* an msl_attribute_kind */
} msl_attribute_info;

/* What a kernel finds at node->attributes, one for each declared attribute. */
typedef struct {
  int64_t count;
  union {
    int64_t integer;
    double real;
    const int64_t *list;
  };
} msl_attribute;

typedef struct {
  const char *name;
  const msl_attribute_info *attributes; /* left out if a cropped library has no kernel for it */
  uint16_t opcode, shape_operands;
  int8_t required_inputs;
  int8_t most_inputs;  /* -1 for any number */
  int8_t output_count; /* -1 where subgraphs decide */
  int8_t attribute_count;
} msl_operator;

/* kernels/language/kernel.py says what each function must do. */
typedef struct {
  const char *name;
  uint32_t opcode;
  uint32_t absorbs; /* an opcode, or 0 */
  int32_t state_bytes;
  int32_t packed_operand;
  int64_t (*accepts)(msl_node *node);
  int64_t (*plan)(msl_node *node);
  void (*run)(msl_node *node, int64_t task, uint8_t *scratch);
  int64_t (*packed_bytes)(msl_node *node);
  void (*pack)(msl_node *node);
} msl_kernel;

typedef struct {
  const char *name;
  int (*is_supported)(void);
  const msl_kernel *kernels; /* by falling priority */
} msl_isa;

typedef struct {
  const char *name;
  int32_t bytes;
} msl_dtype_info;

/* A row without a name ends a table. */
extern const msl_operator msl_operators[];
extern const msl_isa msl_isas[]; /* the best first */
extern const msl_dtype_info msl_dtypes[];
extern const char *const msl_fault_texts[];
