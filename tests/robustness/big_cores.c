/* big_cores THREADS ALLOWED: opens a pool on a made-up chip, and prints each worker's cores. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "pool.h"

static uint64_t allowed;

int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *cores) {
  *(uint64_t *)cores = allowed;
  return thread || bytes != sizeof allowed;
}

int sched_setaffinity(pid_t thread, size_t bytes, const cpu_set_t *cores) {
  printf("%" PRIx64 "\n", *(const uint64_t *)cores);
  return thread || bytes != sizeof allowed;
}

int main(int count, char **words) {
  allowed = strtoull(words[count - 1], NULL, 16);
  msl_pool_close(msl_pool_open(atoi(words[1])));
}
