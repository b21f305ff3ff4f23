/* The processor's dot products of bytes, which not every compiler's built-in probe knows. */
#pragma once

typedef enum {
  MSL_CPU_AVX_VNNI,
  MSL_CPU_AVX512_VNNI,
  MSL_CPU_DOT_PRODUCT,
  MSL_CPU_I8MM,
} msl_cpu_feature;

#if defined(__x86_64__)
#include <cpuid.h>

static inline int msl_cpu_has(msl_cpu_feature feature) {
  unsigned a, b, c, d;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
  if (feature == MSL_CPU_AVX512_VNNI) return c >> 11 & 1;
  return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static inline int msl_cpu_has(msl_cpu_feature feature) {
  return (feature == MSL_CPU_I8MM ? getauxval(AT_HWCAP2) >> 13 : getauxval(AT_HWCAP) >> 20) & 1;
}
#elif defined(__aarch64__) && defined(__APPLE__)
#include <stddef.h>
int sysctlbyname(const char *, void *, size_t *, void *, size_t); /* Strict C hides its header. */

static inline int msl_cpu_has(msl_cpu_feature feature) {
  const char *name =
      feature == MSL_CPU_I8MM ? "hw.optional.arm.FEAT_I8MM" : "hw.optional.arm.FEAT_DotProd";
  int present = 0;
  size_t bytes = sizeof present;
  return sysctlbyname(name, &present, &bytes, NULL, 0) == 0 && present;
}
#else
#define msl_cpu_has(feature) 0
#endif
