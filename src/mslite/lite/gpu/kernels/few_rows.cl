/* A product with few rows, which is bound by reading its weights. Each column has TEAMS threads. */
typedef struct {
  right_Fetched weights;
  float4 rows[TILE_ROWS];
} Step;

FUNCTION Step step_at(const Args *p, const left_Line *left, right_Line right, int k) {
  Step fetched;
  fetched.weights = right_fetch(p, right, k);
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) fetched.rows[row] = left_fetch(p, left[row], k);
  return fetched;
}

FUNCTION void add_step(const Args *p, Sum *sum, Step fetched, int k) {
  float4 weights = right_unpack(p, fetched.weights, k);
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) {
    sum[row] += SUM_OF(add_dot(0.0f, fetched.rows[row], weights));
  }
}

KERNEL {
  START;
  SHARED Sum sums[TEAMS * TILE_ROWS * (TILE_COLUMNS + 1)];
  Share share = share_of(p);
  prefetch_weights(p, share);
  AWAIT_INPUTS();
  ADMIT_NEXT();
  int team = THREAD % TEAMS, column = THREAD / TEAMS;
  right_Line right = column_of(p, share, column);
  left_Line left[TILE_ROWS];
  Sum sum[TILE_ROWS];
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) left[row] = row_of(p, share, row), sum[row] = 0;
  Channel channel = own_channel(p, share);
  IN_BATCHES(Step, 4, k, share.start + 4 * team, share.stop, 4 * TEAMS, step_at(p, left, right, k),
             add_step(p, sum, loaded, k));
  UNROLL
  for (int row = 0; row < TILE_ROWS; row++) {
    sums[(team * TILE_ROWS + row) * (TILE_COLUMNS + 1) + column] = sum[row];
  }
  deliver(p, share, channel, sums, TILE_COLUMNS + 1);
}
