/* The words that differ between OpenCL C 1.2 and CUDA. Every kernel is written in these. */
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char i8;
typedef long i64;
typedef ulong u64;
#define ENTRY __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
#define AWAIT_INPUTS()
#define ADMIT_NEXT()
#define PREFETCH(address)
/* OpenCL cannot point into the middle of a buffer from the host. */
#define BUFFER(type, name) __global char *name##_buffer, u64 name##_offset
#define POINTER(type, name) (__global type *)(name##_buffer + name##_offset)
#define QUAD(a, b, c, d) ((float4)(a, b, c, d))
#define HIGH_PRODUCT(a, b) mul_hi(a, b)
#define FLOAT_OF_BITS(bits) as_float(bits)
FUNCTION float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }
FUNCTION ushort to_half(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half *)&bits);
  return bits;
}

#else
typedef signed char i8;
typedef long long i64;
typedef unsigned long long u64;
#define ENTRY extern "C" __global__ __launch_bounds__(THREADS, 1) void
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define BARRIER() __syncthreads()
#define UNROLL _Pragma("unroll")
#if __CUDA_ARCH__ >= 900
/* A kernel starts once the one before it admits it, and touches only weights until that has ended. */
#define AWAIT_INPUTS() asm volatile("griddepcontrol.wait;" ::: "memory")
#define ADMIT_NEXT() asm volatile("griddepcontrol.launch_dependents;")
#else
#define AWAIT_INPUTS()
#define ADMIT_NEXT()
#endif
#define PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#define BUFFER(type, name) type *name##_buffer
#define POINTER(type, name) name##_buffer
#define QUAD(a, b, c, d) make_float4(a, b, c, d)
#define HIGH_PRODUCT(a, b) __umulhi(a, b)
#define FLOAT_OF_BITS(bits) __uint_as_float(bits)
#define INFINITY FLOAT_OF_BITS(0x7f800000u)
FUNCTION float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef float f32;

#define ZEROS QUAD(0.0f, 0.0f, 0.0f, 0.0f)
/* Four neighbours, whose address is aligned to their size. */
#define FOUR_f32(address) (*(GLOBAL const float4 *)(address))
#define FOUR_i8(address) four_signed(*(GLOBAL const u32 *)(address))
#define FOUR_u8(address) four_unsigned(*(GLOBAL const u32 *)(address))

FUNCTION float4 four_signed(u32 word) {
  return QUAD((float)(i8)word, (float)(i8)(word >> 8), (float)(i8)(word >> 16),
              (float)(i8)(word >> 24));
}
FUNCTION float4 four_unsigned(u32 word) {
  return QUAD((float)(u8)word, (float)(u8)(word >> 8), (float)(u8)(word >> 16),
              (float)(u8)(word >> 24));
}
FUNCTION float4 minus(float4 a, float b) { return QUAD(a.x - b, a.y - b, a.z - b, a.w - b); }
FUNCTION float4 times(float4 a, float b) { return QUAD(a.x * b, a.y * b, a.z * b, a.w * b); }
FUNCTION float4 add_scaled(float4 sum, float4 a, float b) {
  return QUAD(fma(a.x, b, sum.x), fma(a.y, b, sum.y), fma(a.z, b, sum.z), fma(a.w, b, sum.w));
}
FUNCTION float add_dot(float sum, float4 a, float4 b) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

/* Division by a size of the launch, as a multiplication (Granlund and Montgomery, 1994). */
FUNCTION int quotient(int x, u32 factor, u32 shift) {
  return (int)((HIGH_PRODUCT((u32)x, factor) + (u32)x) >> shift);
}

/* A loop that starts `count` loads before it waits for the first. */
#define IN_BATCHES(Type, count, k, start, stop, step, load, use)            \
  _Pragma("unroll 1") for (int first = start; first < stop; first += count * (step)) { \
    Type batch[count];                                                      \
    UNROLL for (int n = 0; n < count; n++) {                                \
      int k = first + n * (step) < stop ? first + n * (step) : first;       \
      batch[n] = load;                                                      \
    }                                                                       \
    UNROLL for (int n = 0; n < count; n++) {                                \
      int k = first + n * (step);                                           \
      Type loaded = batch[n];                                               \
      if (k < stop) use;                                                    \
    }                                                                       \
  }
