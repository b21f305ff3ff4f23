/* Runs one-node models with every buffer fenced. The core only loads and plans them.
 *
 * Numbers are int64, and a blob is its length and its bytes.
 * Request: the model (blob), the input count, and for each its dtype, rank, shape and data (blob).
 * Reply, for each trial: the set, the kernel and any fault (blobs). Without a fault, the task
 * count and the result's rank, shape and data (blob) follow. Stray accesses end the process. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "interpreter.h"

enum { MAX_BUFFERS = 32, GUARD_BYTES = 256 };

typedef struct {
  int32_t threads;
  bool at_end;    /* which end of each buffer touches a page that cannot be read */
  bool in_place;  /* the output takes an input's place, if the kernel allows it */
  bool backward;  /* exposes a task that spoils an earlier or a later one's results */
  uint8_t poison; /* 0xFF is NaN; another value shows an unwritten result that should be NaN */
} trial;

static const trial trials[] = {
    {.threads = 1, .at_end = true, .poison = 0xFF},
    {.threads = 3, .backward = true, .poison = 0x5A},
    {.threads = 3, .at_end = true, .in_place = true, .poison = 0xFF},
};

typedef struct {
  const char *role;
  uint8_t *pages, *data;
  size_t bytes, page_bytes;
} fenced;

static fenced buffers[MAX_BUFFERS];
static size_t buffer_count, page;

static void require(bool holds, const char *complaint, const char *subject) {
  if (holds) return;
  fprintf(stderr, "%s %s\n", complaint, subject);
  exit(1);
}

static fenced *fence(const trial *how, const char *role, size_t bytes, size_t alignment) {
  require(buffer_count < MAX_BUFFERS, "no room for", role);
  size_t inner = (bytes + GUARD_BYTES + page - 1) / page * page;
  uint8_t *pages = mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED && !mprotect(pages + page, inner, PROT_READ | PROT_WRITE),
          "cannot map", role);
  pages = memset(pages + page, how->poison, inner);
  size_t offset = how->at_end ? (inner - bytes) / alignment * alignment : 0;
  buffers[buffer_count] = (fenced){role, pages, pages + offset, bytes, inner};
  return &buffers[buffer_count++];
}

static void make_read_only(const fenced *buffer) {
  require(!mprotect(buffer->pages, buffer->page_bytes, PROT_READ), "cannot protect", buffer->role);
}

static bool is_filled(const uint8_t *start, const uint8_t *stop, uint8_t poison) {
  return start == stop || (*start == poison && !memcmp(start, start + 1, stop - start - 1));
}

static void check_guards(const trial *how, const fenced *buffer) {
  require(is_filled(buffer->pages, buffer->data, how->poison), "wrote before", buffer->role);
  require(is_filled(buffer->data + buffer->bytes, buffer->pages + buffer->page_bytes, how->poison),
          "wrote past", buffer->role);
}

static void put_number(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

static void put_blob(const void *bytes, size_t size) {
  put_number((int64_t)size);
  fwrite(bytes, 1, size, stdout);
}

static void put_text(const char *text) { put_blob(text, strlen(text)); }

static int64_t get_number(void) {
  int64_t number;
  if (fread(&number, sizeof number, 1, stdin) != 1) exit(0);
  return number;
}

static void *get_blob(size_t *size) {
  *size = (size_t)get_number();
  void *bytes = malloc(*size + 1);
  require(bytes && fread(bytes, 1, *size, stdin) == *size, "cannot read", "the request");
  return bytes;
}

static void fence_operands(const trial *how, msl_node *node) {
  msl_value *y = node->outputs[0].value;
  y->data = NULL;
  for (int64_t i = 0; i < node->input_count; i++) {
    msl_value *x = node->inputs[i].value;
    if (!x) continue;
    fenced *copy = fence(how, "an input", msl_bytes_of(x), x->element_bytes);
    if (copy->bytes) memcpy(copy->data, x->data, copy->bytes);
    x->data = copy->data;
    if (how->in_place && !y->data && node->overwrites >> i & 1 && copy->bytes == msl_bytes_of(y)) {
      y->data = x->data;
    } else {
      make_read_only(copy);
    }
  }
  if (!y->data) y->data = fence(how, "the output", msl_bytes_of(y), y->element_bytes)->data;
}

static void run_kernel(const trial *how, const msl_kernel *kernel, msl_node *node) {
  fence_operands(how, node);
  if (!kernel->run) {
    node->outputs[0].value->data = node->inputs[0].value->data;
    return;
  }
  fenced *state = fence(how, "the state", kernel->state_bytes, 8);
  node->state = memset(state->data, 0, state->bytes);
  int64_t tasks = node->tasks; /* The core drops them all if the result is empty. */
  require(!kernel->plan(node), "a second plan fails in", kernel->name);
  node->tasks = tasks;
  /* Tasks share it. Only Random, which is one task, keeps a counter there. */
  if (kernel->opcode != MSL_OP_RANDOM) make_read_only(state);
  if (kernel->pack) {
    fenced *packed = fence(how, "the packed weights", kernel->packed_bytes(node), 4);
    node->packed = packed->data;
    kernel->pack(node);
    make_read_only(packed);
  }
  fenced *scratch = fence(how, "the scratch", node->scratch_bytes, 8);
  node->shared = fence(how, "the shared scratch", node->shared_bytes, 4)->data;
  for (node->stage = 0; node->stage <= node->last_stage; node->stage++) {
    for (int64_t task = 0; task < tasks; task++) {
      memset(scratch->data, how->poison, scratch->bytes);
      kernel->run(node, how->backward ? tasks - 1 - task : task, scratch->data);
    }
  }
}

static void run_trial(const trial *how, const msl_model *model, const msl_tensor *inputs,
                      size_t input_count) {
  msl_error error;
  msl_interpreter *interpreter;
  msl_options options = {.threads = how->threads};
  require(!msl_interpreter_open(model, &options, &interpreter, &error),
          "no interpreter:", error.message);
  const msl_kernel *kernel = interpreter->main->graph->steps[0].kernel;
  msl_node *node = &interpreter->main->calls[0].node;
  put_text(msl_model_isa(model));
  put_text(kernel->name);
  if (msl_prepare(interpreter, inputs, input_count, &error)) {
    put_text(error.message);
  } else {
    run_kernel(how, kernel, node);
    for (size_t i = 0; i < buffer_count; i++) check_guards(how, &buffers[i]);
    put_text(msl_fault_texts[node->fault]);
    if (!node->fault) {
      const msl_value *y = node->outputs[0].value;
      put_number(node->tasks);
      put_number(y->rank);
      for (int64_t axis = 0; axis < y->rank; axis++) put_number(y->shape[axis]);
      put_blob(y->data, msl_bytes_of(y));
    }
  }
  while (buffer_count) {
    const fenced *buffer = &buffers[--buffer_count];
    munmap(buffer->pages - page, buffer->page_bytes + 2 * page);
  }
  msl_interpreter_close(interpreter);
}

static void serve_request(void) {
  size_t file_bytes, data_bytes;
  void *file = get_blob(&file_bytes);
  msl_tensor inputs[MAX_BUFFERS] = {0};
  size_t input_count = (size_t)get_number();
  require(input_count <= MAX_BUFFERS, "no room for", "the inputs");
  for (msl_tensor *x = inputs; x < inputs + input_count; x++) {
    x->dtype = (int32_t)get_number();
    x->rank = (int32_t)get_number();
    for (int32_t axis = 0; axis < x->rank; axis++) x->shape[axis] = get_number();
    x->data = get_blob(&data_bytes);
  }
  msl_error error;
  msl_model *model;
  require(!msl_model_from_memory(file, file_bytes, &model, &error), "no model:", error.message);
  require(!getenv("IN_FLOAT16") || !msl_model_use_float16(model, &error), "", error.message);
  for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
    run_trial(&trials[i], model, inputs, input_count);
  }
  fflush(stdout);
  msl_model_close(model);
  for (size_t i = 0; i < input_count; i++) free((void *)inputs[i].data);
  free(file);
}

int main(void) {
  page = (size_t)sysconf(_SC_PAGESIZE);
  for (;;) serve_request();
}
