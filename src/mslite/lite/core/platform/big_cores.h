/* On Arm chips that mix fast and slow cores, a thread on a slow one holds up every layer. */
#pragma once
#include <stdint.h>

#if defined(__linux__) && (defined(__arm__) || defined(__aarch64__)) && !defined(MSL_CPU_FOLDER)
#define MSL_CPU_FOLDER "/sys/devices/system/cpu"
#endif

#ifdef MSL_CPU_FOLDER
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define MAX_CORES 64 /* With more, sched_getaffinity fails, and the system chooses. */

/* 0 if the system does not say. */
static uint32_t read_figure(int core, const char *name) {
  char path[sizeof MSL_CPU_FOLDER + 32] = MSL_CPU_FOLDER "/cpu", digits[12] = {0};
  char *end = path + strlen(path);
  if (core >= 10) *end++ = (char)('0' + core / 10);
  *end++ = (char)('0' + core % 10);
  memcpy(end, name, strlen(name));
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  uint32_t figure = 0;
  if (read(file, digits, sizeof digits - 1) > 0) {
    for (const char *at = digits; *at >= '0' && *at <= '9'; at++) figure = figure * 10 + *at - '0';
  }
  close(file);
  return figure;
}

/* A bit for each of the fastest cores that the caller may use: enough of them for `threads`, and
 * all that are as fast as those. 0 leaves the choice to the system. */
static uint64_t big_cores(int32_t threads) {
  uint64_t allowed = 0, chosen = 0;
  uint32_t speeds[MAX_CORES] = {0};
  if (threads < 2 || sched_getaffinity(0, sizeof allowed, (void *)&allowed)) return 0;
  for (int core = 0; core < MAX_CORES; core++) {
    if (!(allowed >> core & 1)) continue;
    speeds[core] = read_figure(core, "/cpu_capacity");
    if (!speeds[core]) speeds[core] = read_figure(core, "/cpufreq/cpuinfo_max_freq");
    if (!speeds[core]) return 0;
  }
  for (int core = 0; core < MAX_CORES; core++) {
    int32_t faster = 0;
    for (int other = 0; other < MAX_CORES; other++) faster += speeds[other] > speeds[core];
    if (speeds[core] && faster < threads) chosen |= (uint64_t)1 << core;
  }
  return chosen == allowed ? 0 : chosen;
}

static void keep_to_cores(uint64_t cores) {
  if (cores) sched_setaffinity(0, sizeof cores, (void *)&cores);
}
#else
#define big_cores(threads) 0
#define keep_to_cores(cores) ((void)(cores))
#endif
