/* A slab's product on NVIDIA's tensor cores: the one piece that OpenCL cannot compile.
 *
 * With HALVES, the operands are rounded to float16. Otherwise each is split into two TF32 numbers,
 * and three products come close to float32's precision. A warp holds WARP_ROWS by WARP_COLUMNS sums. */
#define WORDS (HALVES ? SLAB / 2 : SLAB)
#define PITCH (WORDS + 4)
#define SUM_PITCH (TILE_COLUMNS + 8)
#define SUMS (WARP_ROWS * WARP_COLUMNS / 32)
#define CORRECTS (!HALVES)
#define ACROSS (WARP_COLUMNS / 8) /* blocks of 16 by 8 sums, four in each thread */
#define LANE (THREAD % 32)
#define TEAM (THREAD / (TILE / SUMS))
#define FIRST_ROW (THREAD % (TILE / SUMS) / 32 / (TILE_COLUMNS / WARP_COLUMNS) * WARP_ROWS)
#define FIRST_COLUMN (THREAD / 32 % (TILE_COLUMNS / WARP_COLUMNS) * WARP_COLUMNS)

FUNCTION u32 two_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 both;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
#else
  return to_half(low) | (u32)to_half(high) << 16;
#endif
}

FUNCTION void stage(float *line, int quad, float4 x) {
#if HALVES
  ((uint2 *)line)[quad] = make_uint2(two_halves(x.x, x.y), two_halves(x.z, x.w));
#else
  ((float4 *)line)[quad] = x;
#endif
}

/* Four blocks of 8 lines by 4 words. Each lane names one line, and gets one word of each block. */
FUNCTION void load_blocks(u32 *words, const float *line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"((u32)__cvta_generic_to_shared(line))
               : "memory");
}

#define MMA(shape, type) "mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "
#define FOUR_SUMS(c) "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])

FUNCTION void add_product(float *c, const u32 *a, const u32 *b) {
#if __CUDA_ARCH__ < 800
  UNROLL
  for (int i = 0; i < 2; i++) {
    asm(MMA("m16n8k8", "f16") "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : FOUR_SUMS(c)
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }
#else
#if HALVES
#define INSTRUCTION MMA("m16n8k16", "f16")
#else
#define INSTRUCTION MMA("m16n8k8", "tf32")
#endif
  asm(INSTRUCTION "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : FOUR_SUMS(c)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

/* Cuts `words` to TF32's 11 bits, since rounding could overflow. The rest goes to `rests`. */
template <int count>
FUNCTION void split(u32 (&words)[count], u32 (&rests)[count]) {
  UNROLL
  for (int i = 0; i < count; i++) {
    float x = __uint_as_float(words[i]);
    words[i] = words[i] & 0xffffe000u;
    rests[i] = __float_as_uint(x - __uint_as_float(words[i]));
  }
}

FUNCTION void multiply(const float *rows, const float *columns, float *sums, float *corrections) {
  rows += (FIRST_ROW + LANE % 16) * PITCH + LANE / 16 * 4 + TEAM * (WORDS / TEAMS);
  columns += (FIRST_COLUMN + LANE % 8 + LANE / 16 * 8) * PITCH + LANE / 8 % 2 * 4;
  columns += TEAM * (WORDS / TEAMS);
  UNROLL
  for (int word = 0; word < WORDS / TEAMS; word += 8) {
    u32 a[WARP_ROWS / 4], b[WARP_COLUMNS / 4], a_rest[WARP_ROWS / 4], b_rest[WARP_COLUMNS / 4];
    UNROLL
    for (int i = 0; i < WARP_ROWS; i += 16) load_blocks(a + i / 4, rows + i * PITCH + word);
    UNROLL
    for (int i = 0; i < WARP_COLUMNS; i += 16) load_blocks(b + i / 4, columns + i * PITCH + word);
    if (!HALVES) split(a, a_rest), split(b, b_rest);
    UNROLL
    for (int block = 0; block < SUMS / 4; block++) {
      int i = block / ACROSS * 4, j = block % ACROSS * 2;
      if (HALVES) {
        add_product(sums + 4 * block, a + i, b + j);
        continue;
      }
      /* Tensor cores round toward zero, which would add up over a long sum. */
      float product[4] = {0.0f, 0.0f, 0.0f, 0.0f};
      add_product(product, a + i, b + j);
      add_product(corrections + 4 * block, a_rest + i, b + j);
      add_product(corrections + 4 * block, a + i, b_rest + j);
      UNROLL
      for (int n = 0; n < 4; n++) sums[4 * block + n] += product[n];
    }
  }
}

FUNCTION int place_of_sum(int i) {
  int row = FIRST_ROW + i / 4 / ACROSS * 16 + i / 2 % 2 * 8 + LANE / 4;
  int column = FIRST_COLUMN + i / 4 % ACROSS * 8 + LANE % 4 * 2 + i % 2;
  return (TEAM * TILE_ROWS + row) * SUM_PITCH + column;
}
