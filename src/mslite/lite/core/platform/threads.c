/* Each thread starts on its own range of tasks, so it meets the same part of a tensor in layer
 * after layer, and then helps the others. The caller waits for tasks, never for threads: one that
 * is asleep, descheduled or lost in a fork costs only its share. */
#define _GNU_SOURCE
#include "pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#ifdef _WIN32
#include "windows_threads.h"
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>
#endif

#include "big_cores.h"
#include "platform.h"

/* Longer than the gaps between layers, and than waking a thread takes. */
#define SPIN_NANOSECONDS 500000
#define SPINS_PER_YIELD 256

typedef struct {
  _Alignas(64) _Atomic uint64_t range; /* the end in the high half, the next task in the low */
  msl_pool *pool;
  pthread_t thread;
} worker;

struct msl_pool {
  _Alignas(64) _Atomic uint32_t round;
  _Atomic bool is_closing;
  msl_task run;
  void *context;
  _Alignas(64) _Atomic int64_t unfinished;
  _Alignas(64) _Atomic int32_t sleepers;
  int32_t threads, started;
  uint64_t cores; /* for the workers. The caller's thread is the application's to place. */
  pid_t owner;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  worker workers[];
};

static void relax(uint32_t spins) {
  if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void work(msl_pool *pool, int32_t thread) {
  for (int32_t turn = 0; turn < pool->threads; turn++) {
    _Atomic uint64_t *range = &pool->workers[(thread + turn) % pool->threads].range;
    uint64_t seen = atomic_load(range);
    while ((uint32_t)seen < seen >> 32) {
      /* Others take from the end, which leaves the owner its neighbouring tasks. */
      uint64_t rest = turn ? seen - ((uint64_t)1 << 32) : seen + 1;
      if (!atomic_compare_exchange_weak(range, &seen, rest)) continue;
      pool->run(pool->context, turn ? (int64_t)(rest >> 32) : (uint32_t)seen, thread);
      atomic_fetch_sub(&pool->unfinished, 1);
      seen = atomic_load(range);
    }
  }
}

static void await_round(msl_pool *pool, uint32_t seen) {
  int64_t deadline = msl_nanoseconds() + SPIN_NANOSECONDS;
  for (uint32_t spins = 1; atomic_load(&pool->round) == seen; spins++) {
    relax(spins);
    if (spins % SPINS_PER_YIELD || msl_nanoseconds() < deadline) continue;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->round) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
  }
}

static void *serve(void *argument) {
  worker *self = argument;
  msl_pool *pool = self->pool;
  keep_to_cores(pool->cores);
  for (;;) {
    uint32_t round = atomic_load(&pool->round);
    if (atomic_load(&pool->is_closing)) return NULL;
    work(pool, (int32_t)(self - pool->workers));
    await_round(pool, round);
  }
}

static void start_round(msl_pool *pool) {
  atomic_fetch_add(&pool->round, 1);
  if (!atomic_load(&pool->sleepers) || getpid() != pool->owner) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}

void msl_pool_run(msl_pool *pool, msl_task run, void *context, int64_t tasks) {
  if (pool->threads == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; task++) run(context, task, 0);
    return;
  }
  pool->run = run;
  pool->context = context;
  atomic_store(&pool->unfinished, tasks);
  for (int32_t thread = 0; thread < pool->threads; thread++) {
    uint64_t first = (uint64_t)((tasks * thread + pool->threads - 1) / pool->threads);
    uint64_t end = (uint64_t)((tasks * (thread + 1) + pool->threads - 1) / pool->threads);
    atomic_store(&pool->workers[thread].range, end << 32 | first);
  }
  start_round(pool);
  work(pool, 0);
  for (uint32_t spins = 1; atomic_load(&pool->unfinished); spins++) relax(spins);
}

msl_pool *msl_pool_open(int32_t threads) {
  size_t bytes = sizeof(msl_pool) + (size_t)threads * sizeof(worker);
  msl_pool *pool = msl_allocate(bytes);
  if (!pool) return NULL;
  memset(pool, 0, bytes);
  pool->threads = threads;
  pool->cores = big_cores(threads);
  pool->owner = getpid();
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);
  /* Signals belong to the application's own threads. */
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (pool->started = 1; pool->started < threads; pool->started++) {
    worker *next = &pool->workers[pool->started];
    next->pool = pool;
    if (pthread_create(&next->thread, NULL, serve, next)) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (pool->started == threads) return pool;
  msl_pool_close(pool);
  return NULL;
}

void msl_pool_close(msl_pool *pool) {
  if (!pool) return;
  if (getpid() == pool->owner) {
    atomic_store(&pool->is_closing, true);
    start_round(pool);
    for (int32_t i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
  }
  msl_release(pool);
}
