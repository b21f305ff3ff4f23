/* A product with few rows, which is bound by reading its weights. Each column has TEAMS threads. */
KERNEL {
  START;
  SHARED Sum sums[TEAMS * TILE_ROWS * (TILE_COLUMNS + 1)];
  Share share = share_of(p);
  prefetch_weights(p, share);
  AWAIT_INPUTS();
  int team = THREAD % TEAMS, column = THREAD / TEAMS;
  right_Line right = column_of(p, share, column);
  left_Line left[TILE_ROWS];
  Sum sum[TILE_ROWS];
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) left[row] = row_of(p, share, row), sum[row] = 0;
#pragma unroll 4
  for (int k = share.start + 4 * team; k < share.stop; k += 4 * TEAMS) {
    float4 weights = right_unpack(p, right_fetch(p, right, k), k);
    UNROLL
    for (int row = 0; row < TILE_ROWS; row++) {
      sum[row] += SUM_OF(add_dot(0.0f, left_fetch(p, left[row], k), weights));
    }
  }
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) {
    sums[(team * TILE_ROWS + row) * (TILE_COLUMNS + 1) + column] = sum[row];
  }
  BARRIER();
  deliver(p, share, sums, TILE_COLUMNS + 1);
}
