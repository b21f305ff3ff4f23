/* Compares arm_helpers.c, under other names, with the compiler's own helpers. */
#include <stdio.h>

#include "helpers.c"

static uint64_t draw(void) {
  static uint64_t state;
  uint64_t bits = state = state * 6364136223846793005u + 1442695040888963407u;
  /* Every magnitude and sign, with runs of zeros that put a float just beside a tie. */
  uint64_t x = (bits >> (bits >> 20 & 63) << (bits >> 26 & 63)) + (bits >> 32) % 3;
  return (bits >> 40 & 1 ? 0 - x : x) >> (bits >> 41 & 1 ? 0 : bits >> 42 & 63);
}

#define SAME(found, expected) \
  if ((found) != (expected)) return printf(#found " of %llx, %llx\n", x, y), 1

int main(void) {
  for (int i = 0; i < 100000; i++) {
    uint64_t x = draw(), y = draw();
    int64_t a = (int64_t)x, b = (int64_t)y;
    SAME(own_ul2d(x), (double)x);
    SAME(own_l2d(a), (double)a);
    SAME(own_ul2f(x), (float)x);
    SAME(own_l2f(a), (float)a);
    SAME(own_d2ulz(x / 1.5), (uint64_t)(x / 1.5));
    SAME(own_d2lz(a / 1.5), (int64_t)(a / 1.5));
    if (!(uint32_t)y || (int32_t)y == -1) continue;
    SAME(own_uldivmod(x, y)[0], x / y);
    SAME(own_uldivmod(x, y)[1], x % y);
    SAME((int64_t)own_ldivmod(a, b)[0], a / b);
    SAME((int64_t)own_ldivmod(a, b)[1], a % b);
    uint32_t u = (uint32_t)x, v = (uint32_t)y;
    int32_t s = (int32_t)x, t = (int32_t)y;
    SAME(own_uidivmod(u, v), (uint64_t)(u % v) << 32 | u / v);
    SAME(own_idivmod(s, t), (uint64_t)(s % t) << 32 | (uint32_t)(s / t));
  }
  puts("same");
}
