/* mslite: runs a converted model. Link with libmslite, -lm and -pthread.
 *
 * A model never changes once it is open, and any number of threads can share it. An interpreter
 * belongs to one thread at a time. Structs only grow at their end: initialize them with {0}. */
#ifndef MSLITE_H
#define MSLITE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define MSL_API __attribute__((visibility("default")))
#else
#define MSL_API
#endif

#define MSL_MAX_RANK 8

typedef enum {
  MSL_OK = 0,
  MSL_BAD_FILE = 1,      /* missing, truncated, damaged, or no mslite model */
  MSL_UNSUPPORTED = 2,   /* needs a newer release, or a kernel that this library lacks */
  MSL_BAD_INPUT = 3,     /* a wrong argument, or inputs that do not fit the model */
  MSL_OUT_OF_MEMORY = 4, /* the system refused, or memory_limit was reached */
  MSL_CANCELLED = 5,     /* should_stop said so */
  MSL_CHECK_FAILED = 6,  /* the model does not give the answers that it should */
  MSL_NO_CHECK = 7,      /* the model holds no self-check, or no replay set */
  MSL_BACKEND_ERROR = 8, /* the back end could not compile or run a subgraph */
} msl_status;

typedef enum {
  MSL_FLOAT32 = 1,
  MSL_FLOAT16 = 2,
  MSL_FLOAT64 = 3,
  MSL_BOOL = 4,
  MSL_INT8 = 5,
  MSL_INT16 = 6,
  MSL_INT32 = 7,
  MSL_INT64 = 8,
  MSL_UINT8 = 9,
  MSL_UINT16 = 10,
  MSL_UINT32 = 11,
  MSL_UINT64 = 12,
} msl_dtype;

/* A call that fails explains why here. Every `error` argument may be NULL. */
typedef struct {
  char message[1024];
} msl_error;

/* Dense, row-major, and aligned to its element size. */
typedef struct {
  const void *data;
  int32_t dtype; /* an msl_dtype */
  int32_t rank;
  int64_t shape[MSL_MAX_RANK];
} msl_tensor;

/* An input or output. A size of -1 is dynamic, and may have a name (else ""). */
typedef struct {
  const char *name;
  int32_t dtype;
  int32_t rank;
  int64_t shape[MSL_MAX_RANK];
  const char *axis_names[MSL_MAX_RANK];
} msl_port;

typedef struct msl_backend msl_backend;

typedef struct {
  const char *graph;     /* which of the model's graphs to run; NULL for the first */
  uint64_t memory_limit; /* the most bytes of tensors that are not weights; 0 for all memory */
  int32_t threads;       /* the caller's included; 0 means 1 */
  int32_t profile;       /* nonzero to time every layer */
  /* If given, msl_run calls it on its own thread about ten times a second, between pieces of
   * work. Nonzero cancels the run. */
  int (*should_stop)(void *context);
  void *context;
  /* If given, it runs the nodes that it takes. Keep it until the interpreter is closed. */
  const msl_backend *backend;
} msl_options;

typedef struct {
  uint64_t arena_bytes; /* the block that holds intermediate tensors and scratch */
  uint64_t total_bytes; /* everything that counts against memory_limit */
  int32_t can_grow;     /* nonzero if some shapes depend on the inputs' values */
} msl_memory;

/* One node of the graph. The totals cover every run since the interpreter was made. */
typedef struct {
  const char *name; /* in the model that this one was converted from */
  const char *op;
  const char *kernel; /* or the back end's name; a subgraph's time goes to its last layer */
  double seconds;
  double flops;
} msl_layer;

typedef enum { MSL_TYPICAL, MSL_BOUNDARY, MSL_PAST_FAILURE, MSL_HIGH_RISK, MSL_TAG_COUNT } msl_tag;

typedef struct {
  int64_t samples;
  int64_t beyond;   /* how many are further from the golden outputs than their tag allows */
  int64_t changed;  /* how many changed their decision, which some may */
  double max_error; /* relative to the golden output's largest value; it can be infinite */
} msl_replay_counts;

typedef struct {
  msl_replay_counts tags[MSL_TAG_COUNT];
  msl_replay_counts all;
  int64_t first_failed; /* a sample's place in the set, or -1 */
} msl_replay_result;

typedef struct msl_model msl_model;
typedef struct msl_interpreter msl_interpreter;

/* Maps and verifies a file, and packs its weights for this processor. */
MSL_API msl_status msl_model_open(const char *path, msl_model **model, msl_error *error);
/* The same for bytes that are aligned to 8, and that the caller keeps until the model is closed. */
MSL_API msl_status msl_model_from_memory(const void *bytes, size_t size, msl_model **model,
                                         msl_error *error);
/* The same for a part of an open file, such as an APK's asset. The file can be closed at once. At
 * an offset that is no multiple of 8, the part is copied instead of mapped. */
MSL_API msl_status msl_model_from_descriptor(int file, int64_t offset, int64_t size,
                                             msl_model **model, msl_error *error);
/* Before its first interpreter: makes convolutions and dense layers multiply in float16, at twice
 * the lanes. MSL_UNSUPPORTED, on all but Armv8.2 and later, leaves the model as it is. After any
 * other failure, it can only be closed. */
MSL_API msl_status msl_model_use_float16(msl_model *model, msl_error *error);
/* Close a model's interpreters first. */
MSL_API void msl_model_close(msl_model *model);
/* The instruction set that the model's kernels use. The variable MSLITE_ISA can lower it. */
MSL_API const char *msl_model_isa(const msl_model *model);
/* A class's name in UTF-8, or NULL if it has none. Valid until the model is closed. */
MSL_API const char *msl_label(const msl_model *model, int64_t index);
/* Bytes that travel with the model, such as "tokenizer", or NULL if it has none of that name. */
MSL_API const void *msl_attachment(const msl_model *model, const char *name, size_t *size);

/* Checks give MSL_OK or MSL_CHECK_FAILED; any other status means that there is no verdict. They
 * use interpreters of their own, made with `options`, so yours and their states stay as they are.
 * `options` and `result` may be NULL.
 *
 * The self-check runs seeded inputs through every graph, or the one that `options` names, and
 * compares with what they gave where the model was converted. */
MSL_API msl_status msl_self_check(const msl_model *model, const msl_options *options,
                                  msl_error *error);
/* Each checks a replay set: a file, bytes that are aligned to 8, or the one that the model holds.
 */
MSL_API msl_status msl_replay_file(const msl_model *model, const msl_options *options,
                                   const char *path, msl_replay_result *result, msl_error *error);
MSL_API msl_status msl_replay_memory(const msl_model *model, const msl_options *options,
                                     const void *bytes, size_t size, msl_replay_result *result,
                                     msl_error *error);
MSL_API msl_status msl_replay_embedded(const msl_model *model, const msl_options *options,
                                       msl_replay_result *result, msl_error *error);

/* `options` may be NULL. */
MSL_API msl_status msl_interpreter_open(const msl_model *model, const msl_options *options,
                                        msl_interpreter **interpreter, msl_error *error);
MSL_API void msl_interpreter_close(msl_interpreter *interpreter);

/* Each gives NULL past the last. */
MSL_API const msl_port *msl_input(const msl_interpreter *interpreter, size_t index);
MSL_API const msl_port *msl_output(const msl_interpreter *interpreter, size_t index);

/* Runs the model on inputs in its own order, which are read in place. Shapes may change from call
 * to call. The outputs' data is valid until the next call, to which it may be passed as an input,
 * and for as long as the inputs are. */
MSL_API msl_status msl_run(msl_interpreter *interpreter, const msl_tensor *inputs,
                           size_t input_count, msl_tensor *outputs, size_t output_count,
                           msl_error *error);
/* Plans and allocates for these inputs, as msl_run does when it meets new shapes. */
MSL_API msl_status msl_prepare(msl_interpreter *interpreter, const msl_tensor *inputs,
                               size_t input_count, msl_error *error);

/* A state is an input that the interpreter feeds with an output of the last successful run. It
 * starts as zeros: empty along an axis that grows, as long as the given input's axis of the same
 * name along any other dynamic one, or else of size 1. msl_state gives NULL past the last. */
MSL_API const msl_port *msl_state(const msl_interpreter *interpreter, size_t index);
/* The data is valid until the next call that changes the state, and NULL before it has started. */
MSL_API void msl_get_state(const msl_interpreter *interpreter, size_t index, msl_tensor *state);
/* Copies `state`. NULL makes it start again. */
MSL_API msl_status msl_set_state(msl_interpreter *interpreter, size_t index,
                                 const msl_tensor *state, msl_error *error);

MSL_API void msl_memory_use(const msl_interpreter *interpreter, msl_memory *memory);
/* Returns 0 past the last layer. Times are 0 without the `profile` option. */
MSL_API int msl_profile(const msl_interpreter *interpreter, size_t index, msl_layer *layer);

/* Training, of a model that was converted with --trainable. A library that is cropped for other
 * models lacks these functions. A trainer belongs to one thread at a time. */

typedef struct msl_trainer msl_trainer;

typedef enum { MSL_ADAM, MSL_SGD } msl_optimizer;

/* How to learn. A zero stands for the default, and so does a NULL for the whole struct. */
typedef struct {
  double rate;       /* by default each tensor has its own, which suits Adam */
  double pace;       /* a factor on the rate */
  double momentum;   /* of SGD */
  double proximal;   /* FedProx's mu: a pull toward the weights at the first step since a reset */
  int32_t optimizer; /* an msl_optimizer */
  int32_t batch_size;
  int32_t epochs;
  uint32_t seed; /* of the samples' order */
  /* Differential privacy, in msl_trainer_step. Each sample's gradient is cut to this length,
   * add_noise changes their sum one tensor at a time, and that is divided by batch_size. A nonzero
   * result cancels the step. */
  double clip;
  int (*add_noise)(void *context, float *sum, size_t count);
  void (*on_epoch)(void *context, int32_t done, int32_t epochs, double loss);
  void *context;
} msl_training;

typedef struct {
  double loss;     /* the mean over the samples */
  double accuracy; /* in 0..1, or -1 if the labels are no classes */
} msl_score;

/* Close a trainer before its model. `options` may be NULL, and its `graph` is ignored. */
MSL_API msl_status msl_trainer_open(const msl_model *model, const msl_options *options,
                                    msl_trainer **trainer, msl_error *error);
MSL_API void msl_trainer_close(msl_trainer *trainer);

/* Runs the frozen layers on one sample, with inputs as for msl_run, and keeps their results. The
 * label is a class (any integer type), or else the floats that the model should give. Samples are
 * numbered from 0, as they are added. */
MSL_API msl_status msl_trainer_add(msl_trainer *trainer, const msl_tensor *inputs,
                                   size_t input_count, const msl_tensor *label, msl_error *error);
MSL_API size_t msl_trainer_samples(const msl_trainer *trainer);
/* Forgets all but the first `kept` samples. */
MSL_API void msl_trainer_forget(msl_trainer *trainer, size_t kept);

/* One step on the samples of these numbers. `loss`, which may be NULL, is their mean before it.
 * If that or a gradient is not finite, it gives MSL_CHECK_FAILED and changes no weight. */
MSL_API msl_status msl_trainer_step(msl_trainer *trainer, const size_t *samples, size_t count,
                                    const msl_training *how, double *loss, msl_error *error);
/* Shuffled epochs over `count` samples from `first`. The rate rises for a tenth of the steps, and
 * then falls to zero. `loss` is the last epoch's. */
MSL_API msl_status msl_trainer_fit(msl_trainer *trainer, size_t first, size_t count,
                                   const msl_training *how, double *loss, msl_error *error);
MSL_API msl_status msl_trainer_evaluate(msl_trainer *trainer, size_t first, size_t count,
                                        msl_score *score, msl_error *error);
/* MSL_CHECK_FAILED if the weights do worse than the model's own on these held-out samples, or
 * change the decision on a high-risk sample of the replay set. That is bytes aligned to 8, or with
 * NULL the set that the model holds, if any. With a set, `count` may be 0. `before` and `after` may
 * be NULL. */
MSL_API msl_status msl_trainer_accept(msl_trainer *trainer, size_t first, size_t count,
                                      const void *replay, size_t replay_size, msl_score *before,
                                      msl_score *after, msl_error *error);

/* A weight's name, or NULL past the last. Its data is float32, lives as long as the trainer, and
 * changes with each step. `weight` may be NULL. */
MSL_API const char *msl_trainer_weight(const msl_trainer *trainer, size_t index,
                                       msl_tensor *weight);
/* Copies `count` floats, which must be finite and fill the weight. NULL gives it the model's. */
MSL_API msl_status msl_trainer_set_weight(msl_trainer *trainer, size_t index, const float *data,
                                          size_t count, msl_error *error);
/* Starts the optimizer again. The weights and the samples stay. */
MSL_API void msl_trainer_reset(msl_trainer *trainer);

/* A model with the current weights, to run, to store or to train further. `bytes` and `size`, which
 * may be NULL, get its file, which is valid until it is closed. */
MSL_API msl_status msl_trainer_model(msl_trainer *trainer, msl_model **model, const void **bytes,
                                     size_t *size, msl_error *error);
/* Writes that file beside `path`, flushes it to the disk and renames it, so `path` holds a whole
 * model at every moment. It may be the model's own file. Only where there is a file system. */
MSL_API msl_status msl_trainer_save(msl_trainer *trainer, const char *path, msl_error *error);

/* Only in a library for bare metal, where all memory comes from the arena that was set last. Set it
 * while nothing is open. `mslite inspect --target` gives its size, if it is aligned to 8. */
MSL_API void msl_set_arena(void *arena, size_t bytes);
/* The least that this arena could have had, for all that has happened in it. */
MSL_API size_t msl_arena_peak(void);

/* Back ends: the rest of this file is for running parts of a model on hardware of your own. */

/* One number, or a list of them. Flags and choices are integers. */
typedef struct {
  const char *name;
  size_t count;
  const int64_t *integers; /* NULL if they are reals */
  const double *reals;     /* NULL if they are integers */
} msl_backend_attribute;

/* A node as the file has it. Only constants have data. Nodes that share a tensor point to the same
 * msl_tensor, and an omitted input is NULL. */
typedef struct {
  const char *op;
  const char *name; /* in the model that this one was converted from */
  const msl_tensor *const *inputs;
  const msl_tensor *const *outputs;
  const msl_backend_attribute *attributes; /* all that the operator has */
  size_t input_count, output_count, attribute_count;
} msl_backend_node;

/* Nodes in an order that they can run in, with every size known. They point into `tensors`, which
 * has the subgraph's inputs, then its outputs, then constants and the results that stay inside. */
typedef struct {
  const msl_backend_node *const *nodes;
  const msl_tensor *tensors;
  size_t node_count, tensor_count, input_count, output_count;
} msl_backend_graph;

/* The functions return NULL, or a reason, which is copied at once. They are called on the thread
 * that calls the library, and must not use the interpreter that calls them. */
struct msl_backend {
  void *context;
  const char *name;
  /* Asked once for each node, when an interpreter opens. A dynamic size is -1. `node` is valid
   * during the call. If it declines every node, opening fails with MSL_UNSUPPORTED. */
  const char *(*declines)(void *context, const msl_backend_node *node);
  /* Called for neighbouring nodes that it took, when they meet new shapes. It may set `*compiled`
   * to anything. `graph` and its constants are valid until that is released. */
  const char *(*compile)(void *context, const msl_backend_graph *graph, void **compiled);
  /* Fills the outputs, which overlap no input. The addresses can change from run to run. */
  const char *(*run)(void *context, void *compiled, const void *const *inputs,
                     void *const *outputs);
  /* Called once for each `compile` that succeeded, by msl_interpreter_close at the latest. It is
   * the only function that may be NULL. */
  void (*release)(void *context, void *compiled);
};

/* NULL if the node's operator has no attribute of that name. */
MSL_API const msl_backend_attribute *msl_find_attribute(const msl_backend_node *node,
                                                        const char *name);

#ifdef __cplusplus
}
#endif
#endif
