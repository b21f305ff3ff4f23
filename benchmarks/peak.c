/* Prints one core's peak rate of float32 operations, and the bytes a second that it reads. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

enum { CHAINS = 12, STEPS = 1 << 18, MEMORY_BYTES = 1 << 29, TRIALS = 1000 };
static volatile float one = 1, sink;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double multiply_adds(void) {
  vector zero = {0}, factor = zero + one / 2, term = zero + one, sums[CHAINS];
  for (int i = 0; i < CHAINS; i++) sums[i] = zero + one * (float)i;
  double start = now();
  for (int step = 0; step < STEPS; step++) {
    for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term;
  }
  for (int i = 0; i < CHAINS; i++) zero += sums[i];
  for (int i = 0; i < VECTOR_BYTES / 4; i++) sink = zero[i];
  return 2.0 * STEPS * CHAINS * (VECTOR_BYTES / 4) / (now() - start);
}

static double reads(const vector *memory) {
  vector sums[4] = {{0}};
  double start = now();
  for (int at = 0; at < MEMORY_BYTES / VECTOR_BYTES; at += 4) {
    for (int i = 0; i < 4; i++) sums[i] += memory[at + i];
  }
  for (int i = 0; i < VECTOR_BYTES / 4; i++) sink = (sums[0] + sums[1] + sums[2] + sums[3])[i];
  return MEMORY_BYTES / (now() - start);
}

int main(void) {
  vector *memory = aligned_alloc(VECTOR_BYTES, MEMORY_BYTES);
  if (!memory) return 1;
  memset(memory, 0x3c, MEMORY_BYTES);
  double flops = 0, bytes = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    double rate = multiply_adds(), bandwidth = trial % 100 ? 0 : reads(memory);
    flops = rate > flops ? rate : flops;
    bytes = bandwidth > bytes ? bandwidth : bytes;
  }
  printf("%g %g\n", flops, bytes);
}
