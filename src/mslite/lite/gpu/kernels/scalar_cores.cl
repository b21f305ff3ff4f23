/* A slab's product by plain multiply-adds. A thread holds 4 by 4 sums, spread over the tile so
 * that neighbours read different banks. */
#define PITCH (SLAB + 4)
#define SUM_PITCH TILE_COLUMNS
#define SUMS 16
#define CORRECTS 0
#define TEAM (THREAD / (TILE / SUMS))
#define OWN_ROW(i) (THREAD % (TILE / SUMS) / (TILE_COLUMNS / 4) + (i) * (TILE_ROWS / 4))
#define OWN_COLUMN(j) (THREAD % (TILE_COLUMNS / 4) + (j) * (TILE_COLUMNS / 4))

FUNCTION void stage(LOCAL float *line, int quad, float4 x) { ((LOCAL float4 *)line)[quad] = x; }

FUNCTION void multiply(LOCAL const float *rows, LOCAL const float *columns, float *sums,
                       float *corrections) {
#pragma unroll 4
  for (int turn = 0; turn < SLAB / TEAMS; turn += 4) {
    int k = TEAM * (SLAB / TEAMS) + turn;
    float4 left[4], right[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
      left[i] = *(LOCAL const float4 *)(rows + OWN_ROW(i) * PITCH + k);
      right[i] = *(LOCAL const float4 *)(columns + OWN_COLUMN(i) * PITCH + k);
    }
    UNROLL
    for (int i = 0; i < SUMS; i++) sums[i] = add_dot(sums[i], left[i / 4], right[i % 4]);
  }
}

FUNCTION int place_of_sum(int i) {
  return (TEAM * TILE_ROWS + OWN_ROW(i / 4)) * SUM_PITCH + OWN_COLUMN(i % 4);
}
