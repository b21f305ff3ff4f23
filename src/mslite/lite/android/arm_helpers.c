/* What compilers call on 32-bit Arm in place of instructions that it lacks. The NDK links its own;
 * those in Android's libraries are private. Names and registers are those of Arm's run-time ABI. */
#include <stdint.h>
#include <string.h>

#define TWO_TO_32 4294967296.0

/* Comes back in r0 to r3: the quotient, and then the remainder. */
typedef uint64_t division __attribute__((vector_size(16)));

static uint64_t magnitude(int64_t x) { return x < 0 ? 0 - (uint64_t)x : (uint64_t)x; }
static uint64_t signed_if(int is_negative, uint64_t x) { return is_negative ? 0 - x : x; }

/* A double holds a quotient of two words closely enough for its whole part to be exact. */
uint32_t __aeabi_uidiv(uint32_t x, uint32_t y) { return y ? (uint32_t)((double)x / y) : 0; }
int32_t __aeabi_idiv(int32_t x, int32_t y) { return y ? (int32_t)((double)x / y) : 0; }

uint64_t __aeabi_uidivmod(uint32_t x, uint32_t y) {
  uint32_t quotient = __aeabi_uidiv(x, y);
  return (uint64_t)(x - quotient * y) << 32 | quotient;
}

uint64_t __aeabi_idivmod(int32_t x, int32_t y) {
  uint32_t quotient = (uint32_t)__aeabi_idiv(x, y);
  return (uint64_t)((uint32_t)x - quotient * (uint32_t)y) << 32 | quotient;
}

division __aeabi_uldivmod(uint64_t x, uint64_t y) {
  if (!y || x < y) return (division){0, x};
  uint64_t quotient = 0;
  if (!(x >> 32)) {
    quotient = __aeabi_uidiv((uint32_t)x, (uint32_t)y);
    return (division){quotient, x - quotient * y};
  }
  for (int bit = __builtin_clzll(y) - __builtin_clzll(x); bit >= 0; bit--) {
    if (x < y << bit) continue;
    x -= y << bit;
    quotient |= (uint64_t)1 << bit;
  }
  return (division){quotient, x};
}

division __aeabi_ldivmod(int64_t x, int64_t y) {
  division plain = __aeabi_uldivmod(magnitude(x), magnitude(y));
  return (division){signed_if((x < 0) != (y < 0), plain[0]), signed_if(x < 0, plain[1])};
}

/* Only the sum rounds. */
double __aeabi_ul2d(uint64_t x) { return (uint32_t)(x >> 32) * TWO_TO_32 + (uint32_t)x; }
double __aeabi_l2d(int64_t x) { return (int32_t)(x >> 32) * TWO_TO_32 + (uint32_t)x; }

/* The bits that a double would round away become one that it keeps, so that this rounds once. */
float __aeabi_ul2f(uint64_t x) {
  if (x >> 53 && x & 0x7FF) x = (x & ~(uint64_t)0x7FF) | 0x800;
  return (float)__aeabi_ul2d(x);
}

float __aeabi_l2f(int64_t x) { return x < 0 ? -__aeabi_ul2f(magnitude(x)) : __aeabi_ul2f(x); }

uint64_t __aeabi_d2ulz(double x) {
  uint32_t high = (uint32_t)(x / TWO_TO_32);
  return (uint64_t)high << 32 | (uint32_t)(x - high * TWO_TO_32);
}

int64_t __aeabi_d2lz(double x) { return (int64_t)signed_if(x < 0, __aeabi_d2ulz(x < 0 ? -x : x)); }
uint64_t __aeabi_f2ulz(float x) { return __aeabi_d2ulz(x); }
int64_t __aeabi_f2lz(float x) { return __aeabi_d2lz(x); }

/* Compiled with -fno-builtin, or these would call themselves. The number is an alignment. */
#define MEMORY_HELPERS(number)                                                                     \
  void __aeabi_memcpy##number(void *to, const void *from, size_t size) { memcpy(to, from, size); } \
  void __aeabi_memmove##number(void *to, const void *from, size_t size) {                          \
    memmove(to, from, size);                                                                       \
  }                                                                                                \
  void __aeabi_memset##number(void *to, size_t size, int byte) { memset(to, byte, size); }         \
  void __aeabi_memclr##number(void *to, size_t size) { memset(to, 0, size); }

MEMORY_HELPERS()
MEMORY_HELPERS(4)
MEMORY_HELPERS(8)
