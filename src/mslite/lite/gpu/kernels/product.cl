/* What a group of threads computes of a product: a tile of one matrix, over a part of the depth.
 * Its TEAMS divide that part again. With SPLIT, sums.cl adds up the parts. */
typedef struct {
  int row, column, matrix, part, start, stop;
  int at[2]; /* where the matrix starts in each operand */
} Share;

FUNCTION Share share_of(const Args *p) {
  int strip = OVER_COLUMN_TILES(GROUP), sheet = OVER_ROW_TILES(strip);
  Share share;
  share.column = (GROUP - strip * COLUMN_TILES) * TILE_COLUMNS;
  share.row = (strip - sheet * ROW_TILES) * TILE_ROWS;
  share.part = OVER_MATRICES(sheet), share.matrix = sheet - share.part * MATRICES;
  share.start = share.part * PART_DEPTH, share.stop = min(share.start + PART_DEPTH, DEPTH);
  walk(p, share.matrix, share.at);
  return share;
}

/* Lines past the edge repeat the last one, and their sums are dropped. */
FUNCTION left_Line row_of(const Args *p, Share share, int row) {
  return left_line(p, share.at[0], min(share.row + row, ROWS - 1), 0);
}

FUNCTION right_Line column_of(const Args *p, Share share, int column) {
  int line = min(share.column + column, COLUMNS - 1);
  return right_line(p, share.at[1], line, share.matrix * MATRIX_CHANNELS + line);
}

/* Weights depend on no earlier kernel, so they can be on their way while that one ends. */
FUNCTION void prefetch_weights(const Args *p, Share share) {
#if PREFETCH_STEP
  if (share.row) return;
  int line = column_of(p, share, THREAD % TILE_COLUMNS).start;
  for (int k = share.start + THREAD / TILE_COLUMNS * PREFETCH_STEP; k < share.stop;
       k += THREADS / TILE_COLUMNS * PREFETCH_STEP) {
    PREFETCH(right_address(p, line, k));
  }
#endif
}

#define TILE (TILE_ROWS * TILE_COLUMNS)
#define OWNED ((TILE + THREADS - 1) / THREADS)
#define ROW_AT(i) (THREAD / TILE_COLUMNS + (i) * (THREADS / TILE_COLUMNS))

FUNCTION Channel own_channel(const Args *p, Share share) {
  int column = min(share.column + THREAD % TILE_COLUMNS, COLUMNS - 1);
  return channel_at(p, share.matrix * MATRIX_CHANNELS + column);
}

/* `sums` is [TEAMS, TILE_ROWS, pitch], and not yet complete. A thread ends part of one column. */
FUNCTION void deliver(const Args *p, Share share, Channel channel, LOCAL const Sum *sums,
                      int pitch) {
  int own_column = THREAD % TILE_COLUMNS, column = min(share.column + own_column, COLUMNS - 1);
  int start = share.part * PART_SIZE + share.matrix * MATRIX_STEP + column;
  float residuals[OWNED];
  UNROLL
  for (int i = 0; i < OWNED; i++) {
    residuals[i] = RESIDUAL_AT(start + min(share.row + ROW_AT(i), ROWS - 1) * ROW_STEP);
  }
  BARRIER();
  if (THREAD >= TILE || share.column + own_column >= COLUMNS) return;
  UNROLL
  for (int i = 0; i < OWNED; i++) {
    Sum sum = sums[ROW_AT(i) * pitch + own_column];
    for (int team = 1; team < TEAMS; team++) {
      sum += sums[(team * TILE_ROWS + ROW_AT(i)) * pitch + own_column];
    }
    Result result = SPLIT ? (Result)sum : ended(p, sum, channel, residuals[i]);
    if (share.row + ROW_AT(i) < ROWS) p->y[start + (share.row + ROW_AT(i)) * ROW_STEP] = result;
  }
}
