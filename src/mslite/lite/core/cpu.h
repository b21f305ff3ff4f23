/* The processor's features. Compilers' built-in probes lack some, and zig's finds none. */
#pragma once

typedef enum {
  MSL_CPU_AVX2,
  MSL_CPU_AVX512,
  MSL_CPU_AVX_VNNI,
  MSL_CPU_AVX512_VNNI,
  MSL_CPU_DOT_PRODUCT,
  MSL_CPU_I8MM,
  MSL_CPU_FLOAT16,
} msl_cpu_feature;

#if defined(__x86_64__)
#include <cpuid.h>

#define MSL_HAS_ALL(word, bits) (((word) & (bits)) == (bits))

static inline int msl_cpu_features(void) {
  unsigned a, b, c, d, saved, found = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !MSL_HAS_ALL(c, bit_FMA | bit_OSXSAVE | bit_AVX)) return 0;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* the registers that the system keeps */
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !MSL_HAS_ALL(saved, 0x6)) return 0;
  unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  found |= (unsigned)MSL_HAS_ALL(b, bit_AVX2 | bit_BMI2) << MSL_CPU_AVX2;
  found |= (unsigned)(MSL_HAS_ALL(b, avx512) && MSL_HAS_ALL(saved, 0xE0)) << MSL_CPU_AVX512;
  found |= (c >> 11 & 1) << MSL_CPU_AVX512_VNNI;
  if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d)) found |= (a >> 4 & 1) << MSL_CPU_AVX_VNNI;
  return (int)found;
}

/* Asked once: in a virtual machine, each cpuid takes microseconds. */
static inline int msl_cpu_has(msl_cpu_feature feature) {
  static _Atomic int features = -1;
  if (features < 0) features = msl_cpu_features();
  return features >> feature & 1;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static inline int msl_cpu_has(msl_cpu_feature feature) {
  if (feature == MSL_CPU_I8MM) return getauxval(AT_HWCAP2) >> 13 & 1;
  return getauxval(AT_HWCAP) >> (feature == MSL_CPU_FLOAT16 ? 10 : 20) & 1;
}
#elif defined(__aarch64__) && defined(__APPLE__)
#include <stddef.h>
int sysctlbyname(const char *, void *, size_t *, void *, size_t); /* Strict C hides its header. */

static inline int msl_cpu_has(msl_cpu_feature feature) {
  const char *name = feature == MSL_CPU_I8MM      ? "hw.optional.arm.FEAT_I8MM"
                     : feature == MSL_CPU_FLOAT16 ? "hw.optional.neon_fp16"
                                                  : "hw.optional.arm.FEAT_DotProd";
  int present = 0;
  size_t bytes = sizeof present;
  return sysctlbyname(name, &present, &bytes, NULL, 0) == 0 && present;
}
#else
#define msl_cpu_has(feature) 0
#endif
