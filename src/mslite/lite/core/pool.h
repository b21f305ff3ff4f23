/* Threads that share a kernel's tasks with the caller, and sleep when there are none. */
#pragma once
#include <stdint.h>

#define MSL_MAX_THREADS 256

typedef struct msl_pool msl_pool;
typedef void (*msl_task)(void *context, int64_t task, int32_t thread);

/* `threads` counts the caller, which is thread 0. NULL on failure. */
msl_pool *msl_pool_open(int32_t threads);
void msl_pool_close(msl_pool *pool);
/* Returns when all of fewer than 2^32 tasks are done. */
void msl_pool_run(msl_pool *pool, msl_task run, void *context, int64_t tasks);
