/* The pool for systems without threads: the caller does every task. */
#include "pool.h"

struct msl_pool {
  char unused;
};

msl_pool *msl_pool_open(int32_t threads) {
  static msl_pool only;
  (void)threads;
  return &only;
}

void msl_pool_close(msl_pool *pool) { (void)pool; }

void msl_pool_run(msl_pool *pool, msl_task run, void *context, int64_t tasks) {
  (void)pool;
  for (int64_t task = 0; task < tasks; task++) run(context, task, 0);
}
