/* stress MODE MODEL SET: leans on the runtime as a long-lived app does, and aborts if it yields.
 *
 * Link with --wrap for each function that has a __wrap_ here: they are counted, and can refuse. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "mslite.h"

enum { PORTS = 4, ELEMENTS = 1 << 14 };
static _Atomic long requests, blocks, mappings;
static long refused = -1;
static const char *model_path, *set_path;
static _Thread_local msl_error error;

int __real_posix_memalign(void **, size_t, size_t);
void __real_msl_release(void *);
void *__real_mmap64(void *, size_t, int, int, int, off_t);
int __real_munmap(void *, size_t);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes) {
  if (requests++ == refused) return ENOMEM;
  blocks++;
  return __real_posix_memalign(block, alignment, bytes);
}

void __wrap_msl_release(void *block) {
  blocks -= block != NULL;
  __real_msl_release(block);
}

void *__wrap_mmap64(void *at, size_t bytes, int access, int flags, int file, off_t offset) {
  if (requests++ == refused) return errno = ENOMEM, MAP_FAILED;
  mappings++;
  return __real_mmap64(at, bytes, access, flags, file, offset);
}

int __wrap_munmap(void *at, size_t bytes) {
  mappings--;
  assert(!__real_munmap(at, bytes));
  return 0;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
  if (requests++ == refused) return EAGAIN;
  return __real_pthread_create(thread, attributes, start, argument);
}

static int entries_in(const char *path) {
  DIR *folder = opendir(path);
  int count = 0;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/* Every dynamic axis gets `size`. Gives a hash of the first output, which holds floats. */
static msl_status run(msl_interpreter *interpreter, int64_t size, uint64_t *hash) {
  static _Thread_local union {
    float reals[ELEMENTS];
    int64_t integers[ELEMENTS];
  } data[PORTS];
  msl_tensor inputs[PORTS], outputs[PORTS];
  size_t count = 0, output_count = 0;
  for (const msl_port *port; (port = msl_input(interpreter, count)); count++) {
    msl_tensor *x = &inputs[count];
    *x = (msl_tensor){&data[count], port->dtype, port->rank, {0}};
    int64_t elements = 1;
    for (int i = 0; i < x->rank; i++) {
      elements *= x->shape[i] = port->shape[i] < 0 ? size : port->shape[i];
    }
    assert(elements <= ELEMENTS);
    for (int64_t i = 0; i < elements; i++) {
      if (x->dtype == MSL_FLOAT32) data[count].reals[i] = (float)(i % 7 - 3);
      if (x->dtype != MSL_FLOAT32) data[count].integers[i] = x->dtype == MSL_BOOL ? 1 : 2 + i % 5;
    }
  }
  while (msl_output(interpreter, output_count)) output_count++;
  msl_status status = msl_run(interpreter, inputs, count, outputs, output_count, &error);
  if (status != MSL_OK) return status;
  int64_t words = 1;
  for (int i = 0; i < outputs->rank; i++) words *= outputs->shape[i];
  for (*hash = 0; words--;) *hash = *hash * 31 + ((const uint32_t *)outputs->data)[words];
  return MSL_OK;
}

static uint64_t answer(msl_interpreter *interpreter, int64_t size) {
  uint64_t hash;
  for (size_t i = 0; msl_state(interpreter, i); i++) msl_set_state(interpreter, i, NULL, NULL);
  assert(run(interpreter, size, &hash) == MSL_OK);
  return hash;
}

static msl_interpreter *opened(const msl_model *model, int32_t threads) {
  msl_interpreter *interpreter;
  assert(!msl_interpreter_open(model, &(msl_options){.threads = threads}, &interpreter, &error));
  return interpreter;
}

static uint64_t expected[2];
static const int64_t sizes[] = {6, 14};

static void *compete(void *model) {
  for (int turn = 0; turn < 3; turn++) {
    msl_interpreter *interpreter = opened(model, 1 + turn);
    for (int i = 0; i < 20; i++) {
      assert(answer(interpreter, sizes[i % 2]) == expected[i % 2]);
      if (i == 10) usleep(2000); /* The workers fall asleep, and must be woken. */
    }
    assert(msl_self_check(model, &(msl_options){.threads = 2}, &error) == MSL_OK);
    msl_interpreter_close(interpreter);
  }
  return NULL;
}

static void threads(msl_model *model) {
  pthread_t users[4];
  for (int i = 0; i < 4; i++) assert(!pthread_create(&users[i], NULL, compete, model));
  for (int i = 0; i < 4; i++) pthread_join(users[i], NULL);
}

static void runs(msl_model *model) {
  msl_interpreter *interpreter = opened(model, 2);
  uint64_t first[2];
  for (int i = 0; i < 4; i++) first[i % 2] = answer(interpreter, 1 + i % 2);
  long held = blocks, asked = requests;
  for (int i = 0; i < 100000; i++) {
    int turn = i / 100 % 2;
    assert(answer(interpreter, 1 + turn) == first[turn]);
  }
  assert(blocks == held && requests == asked);
  msl_interpreter_close(interpreter);
}

static void cycles(msl_model *unused) {
  (void)unused;
  for (int i = 0; i < 1000; i++) {
    msl_model *model;
    assert(msl_model_open(model_path, &model, &error) == MSL_OK);
    msl_interpreter *interpreter = opened(model, 1 + (i % 8 == 0));
    assert(answer(interpreter, sizes[0]) == expected[0]);
    msl_interpreter_close(interpreter);
    msl_model_close(model);
  }
}

static msl_status whole_life(void) {
  msl_model *model;
  msl_interpreter *interpreter = NULL;
  msl_options options = {.threads = 2, .profile = 1};
  uint64_t hash;
  msl_status status = msl_model_open(model_path, &model, &error);
  if (!status) status = msl_interpreter_open(model, &options, &interpreter, &error);
  for (int i = 0; i < 3 && !status; i++) status = run(interpreter, sizes[0], &hash);
  if (!status && !msl_state(interpreter, 0)) status = run(interpreter, sizes[1], &hash);
  if (status && interpreter) { /* One that met a refusal goes on working. */
    assert(answer(interpreter, sizes[1]) == expected[1]);
  }
  if (!status) status = msl_self_check(model, &options, &error);
  if (!status && set_path) status = msl_replay_file(model, &options, set_path, NULL, &error);
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  return status;
}

static msl_status trainers_life(void) {
  static const float pixels[3 * 6 * 7] = {1, -2, 3, [50] = 4};
  char path[4096];
  snprintf(path, sizeof path, "%s.tuned", model_path);
  msl_model *model;
  msl_trainer *trainer = NULL;
  msl_training how = {.epochs = 2, .proximal = 0.1};
  msl_status status = msl_model_open(model_path, &model, &error);
  if (!status) status = msl_trainer_open(model, &(msl_options){.threads = 1}, &trainer, &error);
  for (int64_t i = 0, class = 3; i < 3 && !status; i++) {
    msl_tensor x = {pixels, MSL_FLOAT32, 4, {1, 3, 6, 6 + i / 2}};
    status = msl_trainer_add(trainer, &x, 1, &(msl_tensor){&class, MSL_INT64, 0, {0}}, &error);
  }
  if (!status) status = msl_trainer_fit(trainer, 0, 3, &how, NULL, &error);
  if (!status) status = msl_trainer_accept(trainer, 0, 3, NULL, 0, NULL, NULL, &error);
  if (!status) status = msl_trainer_save(trainer, path, &error);
  msl_trainer_close(trainer);
  msl_model_close(model);
  return status;
}

static void refusals(msl_model *model) {
  size_t size;
  msl_status (*life)(void) = msl_attachment(model, "training", &size) ? trainers_life : whole_life;
  long held = blocks, mapped = mappings, errors = 0;
  for (long turn = 0;; turn++) {
    requests = 0, refused = turn, *error.message = 0;
    msl_status status = life();
    assert(blocks == held && mappings == mapped);
    if (requests <= refused) break;
    if (status == MSL_OK) continue; /* It had asked for room to grow, and made do with less. */
    errors++;
    assert(status == MSL_OUT_OF_MEMORY || status == MSL_BAD_FILE);
    assert(strstr(error.message, "memory") || strstr(error.message, "thread"));
  }
  refused = -1;
  assert(errors > 15 && life() == MSL_OK);
}

/* The processor time of every thread but this one. */
static int64_t others_nanoseconds(void) {
  struct timespec all, own;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all), clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
  return (all.tv_sec - own.tv_sec) * 1000000000 + all.tv_nsec - own.tv_nsec;
}

/* However slow the machine, there comes a tenth of a second in which the workers do nothing. */
static void idle(msl_model *model) {
  msl_interpreter *interpreter = opened(model, 3);
  for (int turn = 0; turn < 2; turn++) {
    assert(answer(interpreter, sizes[1]) == expected[1]);
    for (int waits = 0;; waits++) {
      int64_t before = others_nanoseconds();
      usleep(100000);
      if (others_nanoseconds() - before < 20000) break;
      assert(waits < 100);
    }
  }
  msl_interpreter_close(interpreter);
}

/* Workers that spin, workers that sleep, and workers on their way there. */
static void forks(msl_model *model) {
  msl_interpreter *interpreter = opened(model, 3);
  for (int turn = 0; turn < 12; turn++) {
    assert(answer(interpreter, sizes[1]) == expected[1]);
    usleep((useconds_t)turn * 100);
    int status;
    if (fork() == 0) {
      alarm(60);
      assert(answer(interpreter, sizes[1]) == expected[1]);
      msl_interpreter_close(interpreter);
      _exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
  }
  msl_interpreter_close(interpreter);
}

int main(int count, char **words) {
  static const struct {
    const char *name;
    void (*run)(msl_model *);
  } modes[] = {{"threads", threads},   {"runs", runs}, {"cycles", cycles},
               {"refusals", refusals}, {"idle", idle}, {"forks", forks}};
  model_path = words[2], set_path = count > 3 ? words[3] : NULL;
  msl_model *model;
  assert(msl_model_open(model_path, &model, &error) == MSL_OK);
  msl_interpreter *first = opened(model, 2);
  for (int i = 0; i < 2; i++) expected[i] = answer(first, sizes[i]);
  msl_interpreter_close(first);
  int files = entries_in("/proc/self/fd"), tasks = entries_in("/proc/self/task");
  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
    if (!strcmp(modes[i].name, words[1])) modes[i].run(model), puts(modes[i].name);
  }
  msl_model_close(model);
  /* A joined thread takes a moment to leave the list. */
  for (int waits = 0; entries_in("/proc/self/task") > tasks; usleep(10000)) assert(waits++ < 1000);
  assert(!blocks && !mappings && entries_in("/proc/self/fd") == files);
}
