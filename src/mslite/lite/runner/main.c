/* mslite-run: runs, times and checks a model where there is no Python. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#endif

#include "arrays.h"

enum { DONE, CHECK_FAILED, BAD_INPUT };
enum { MOST_DEFAULT_THREADS = 8, SHOWN_ELEMENTS = 8, MOST_RUNS = 10000 };

static const char USAGE[] =
    "Usage: mslite-run MODEL.msl INPUT.npy... [-o OUT.npz]\n"
    "       mslite-run MODEL.msl --bench [INPUT.npy...] [--runs N]\n"
    "       mslite-run MODEL.msl --check [SET.replay]\n"
    "Options: --threads N, --graph NAME, --float16\n";

typedef struct {
  char **files; /* the model, then the inputs or the set */
  size_t file_count;
  const char *output;
  int checks, times, runs, in_float16;
  msl_options options;
} request;

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("Error: ", stderr), vfprintf(stderr, format, arguments), fputc('\n', stderr);
  va_end(arguments);
  exit(BAD_INPUT);
}

static void *zeros(size_t count, size_t size) {
  void *block = calloc(count ? count : 1, size);
  if (!block) fail("out of memory");
  return block;
}

static int count_in(const char *option, const char *text, long most) {
  char *end;
  long count = strtol(text, &end, 10);
  if (*end || count < 1 || count > most) fail("%s takes a number from 1 to %ld", option, most);
  return (int)count;
}

/* One for each core that this process may use, which `taskset` or a container can narrow. */
static int default_threads(void) {
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed)) cores = CPU_COUNT(&allowed);
#endif
  return cores < 1 ? 1 : cores > MOST_DEFAULT_THREADS ? MOST_DEFAULT_THREADS : (int)cores;
}

/* Windows gives every file the number 0, so there the names must be alike. */
static int is_same_file(const char *a, const char *b) {
  struct stat x, y;
  if (stat(a, &x) || stat(b, &y) || !x.st_ino) return !strcmp(a, b);
  return x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static request parse(int argc, char **argv) {
  request asked = {.files = argv, .options.threads = default_threads()};
  for (int i = 1; i < argc; i++) {
    char *word = argv[i];
    int has_value = i + 1 < argc;
    if (*word != '-') {
      asked.files[asked.file_count++] = word;
    } else if (!strcmp(word, "-h") || !strcmp(word, "--help")) {
      fputs(USAGE, stdout), exit(DONE);
    } else if (!strcmp(word, "--check")) {
      asked.checks = 1;
    } else if (!strcmp(word, "--bench")) {
      asked.times = 1;
    } else if (!strcmp(word, "--float16")) {
      asked.in_float16 = 1;
    } else if (has_value && !strcmp(word, "-o")) {
      asked.output = argv[++i];
    } else if (has_value && !strcmp(word, "--graph")) {
      asked.options.graph = argv[++i];
    } else if (has_value && !strcmp(word, "--threads")) {
      asked.options.threads = count_in(word, argv[++i], 256);
    } else if (has_value && !strcmp(word, "--runs")) {
      asked.runs = count_in(word, argv[++i], MOST_RUNS);
    } else {
      fail("'%s' is unknown, or lacks its value\n%s", word, USAGE);
    }
  }
  if (!asked.file_count) fail("no model is given\n%s", USAGE);
  if (asked.checks + asked.times + !!asked.output > 1 || (asked.runs && !asked.times) ||
      (asked.checks && asked.file_count > 2)) {
    fail("these arguments do not go together\n%s", USAGE);
  }
  for (size_t i = 0; asked.output && i < asked.file_count; i++) {
    const char *given = asked.files[i];
    if (is_same_file(asked.output, given)) fail("the output would replace '%s'", given);
  }
  return asked;
}

/* The self-check and the replay set. Either may be missing, but not both. */
static int check(const msl_model *model, const request *asked) {
  msl_error lack, error;
  msl_replay_result result = {0};
  msl_status own = msl_self_check(model, &asked->options, &lack), set;
  if (own == MSL_CHECK_FAILED) return fprintf(stderr, "Failed: %s\n", lack.message), CHECK_FAILED;
  if (own && own != MSL_NO_CHECK) fail("%s", lack.message);
  if (!own) printf("The self-check passed with the %s kernels.\n", msl_model_isa(model));
  if (asked->file_count > 1) {
    set = msl_replay_file(model, &asked->options, asked->files[1], &result, &error);
  } else if ((set = msl_replay_embedded(model, &asked->options, &result, &error)) == MSL_NO_CHECK) {
    if (own) fail("%s", lack.message);
    return DONE;
  }
  if (set && set != MSL_CHECK_FAILED) fail("%s", error.message);
  printf("Samples: %" PRId64 ", beyond their tolerance: %" PRId64 ", changed: %" PRId64
         ", largest error: %.1e\n",
         result.all.samples, result.all.beyond, result.all.changed, result.all.max_error);
  if (set) return fprintf(stderr, "Failed: %s\n", error.message), CHECK_FAILED;
  return puts("The replay check passed."), DONE;
}

/* Zeros, with a batch of 1. Other dynamic sizes would be a guess. */
static msl_tensor made_up(const msl_port *port) {
  msl_tensor tensor = {.dtype = port->dtype, .rank = port->rank};
  for (int axis = 0; axis < port->rank; axis++) {
    if (axis && port->shape[axis] < 0) {
      fail("input '%s' has dynamic sizes\nTo fix: give an .npy for each input", port->name);
    }
    tensor.shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
  }
  tensor.data = zeros(element_count(&tensor), element_bytes(tensor.dtype));
  return tensor;
}

static void load_inputs(const msl_interpreter *interpreter, const request *asked,
                        msl_tensor *inputs, size_t count) {
  size_t given = asked->file_count - 1;
  if (given != count && (given || !asked->times)) {
    fail("the model has %zu inputs, not %zu\nTo fix: give an .npy for each, in the model's order",
         count, given);
  }
  for (size_t i = 0; i < count; i++) {
    const char *reason = given ? read_npy(asked->files[i + 1], &inputs[i]) : NULL;
    if (reason) fail("cannot read '%s': %s", asked->files[i + 1], reason);
    if (!given) inputs[i] = made_up(msl_input(interpreter, i));
  }
}

static void print_output(const char *name, const msl_tensor *y) {
  printf("%s [", name);
  for (int axis = 0; axis < y->rank; axis++) {
    printf("%s%" PRId64, axis ? ", " : "", y->shape[axis]);
  }
  printf("]");
  size_t count = element_count(y);
  for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    switch (y->dtype) {
      case MSL_FLOAT32: printf(" %.4g", ((const float *)y->data)[i]); break;
      case MSL_INT8: printf(" %d", ((const int8_t *)y->data)[i]); break;
      case MSL_BOOL:
      case MSL_UINT8: printf(" %d", ((const uint8_t *)y->data)[i]); break;
      case MSL_INT32: printf(" %" PRId32, ((const int32_t *)y->data)[i]); break;
      case MSL_INT64: printf(" %" PRId64, ((const int64_t *)y->data)[i]); break;
      default: puts(" (-o saves its values)"); return;
    }
  }
  puts(count > SHOWN_ELEMENTS ? " ..." : "");
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void run(const msl_model *model, const request *asked) {
  msl_error error;
  msl_interpreter *interpreter;
  if (msl_interpreter_open(model, &asked->options, &interpreter, &error)) fail("%s", error.message);
  size_t given = 0, made = 0;
  while (msl_input(interpreter, given)) given++;
  while (msl_output(interpreter, made)) made++;
  msl_tensor *inputs = zeros(given + made, sizeof *inputs), *outputs = inputs + given;
  load_inputs(interpreter, asked, inputs, given);

  /* The first run is not timed. Without --runs, the others fill about two seconds. */
  static double times[1 + MOST_RUNS];
  int runs = 0, most = !asked->times ? 0 : asked->runs ? asked->runs : MOST_RUNS;
  for (double spent = 0; runs <= most && (asked->runs || runs <= 10 || spent < 2000); runs++) {
    for (size_t i = 0; msl_state(interpreter, i); i++) msl_set_state(interpreter, i, NULL, NULL);
    double start = milliseconds();
    if (msl_run(interpreter, inputs, given, outputs, made, &error)) fail("%s", error.message);
    spent += times[runs] = milliseconds() - start;
  }
  if (asked->times) {
    qsort(times + 1, (size_t)--runs, sizeof *times, ascending);
    printf("%d runs; threads: %d, instruction set: %s\n", runs, asked->options.threads,
           msl_model_isa(model));
    printf("min %.3f ms  p50 %.3f ms  p90 %.3f ms  max %.3f ms\n", times[1], times[1 + runs / 2],
           times[1 + runs * 9 / 10], times[runs]);
  } else {
    for (size_t i = 0; i < made; i++) print_output(msl_output(interpreter, i)->name, &outputs[i]);
    const char *path = asked->output;
    const char *reason = path ? write_npz(path, interpreter, outputs, made) : NULL;
    if (reason) fail("cannot write '%s': %s", path, reason);
  }
  msl_interpreter_close(interpreter);
  for (size_t i = 0; i < given; i++) free((void *)inputs[i].data);
  free(inputs);
}

int main(int argc, char **argv) {
  request asked = parse(argc, argv);
  msl_error error;
  msl_model *model;
  if (msl_model_open(asked.files[0], &model, &error)) fail("%s", error.message);
  if (asked.in_float16 && msl_model_use_float16(model, &error)) fail("%s", error.message);
  int status = asked.checks ? check(model, &asked) : (run(model, &asked), DONE);
  msl_model_close(model);
  return status;
}
