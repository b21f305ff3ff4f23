/* A tiled product. A SLAB of both operands waits in registers while the one before it is multiplied
 * in local memory. scalar_cores.cl or tensor_cores.cu does that. */
#define QUADS (SLAB / 4)
#define PASS (THREADS / QUADS) /* the lines that all threads fetch at once */
#define STAGED ((TILE_ROWS + TILE_COLUMNS) * PITCH)
#define SUMMED (TEAMS * TILE_ROWS * SUM_PITCH)

KERNEL {
  START;
  SHARED float4 room[(STAGED > SUMMED ? STAGED : SUMMED) / 4];
  LOCAL float *rows = (LOCAL float *)room, *columns = rows + TILE_ROWS * PITCH;
  Share share = share_of(p);
  prefetch_weights(p, share);
  int line = THREAD / QUADS, quad = THREAD % QUADS, k = share.start + 4 * quad;
  left_Line left[TILE_ROWS / PASS];
  right_Line right[TILE_COLUMNS / PASS];
  float4 next_rows[TILE_ROWS / PASS];
  right_Fetched next_columns[TILE_COLUMNS / PASS];
  float sums[SUMS], corrections[SUMS];
  Sum totals[SUMS];
  UNROLL
  for (int i = 0; i < SUMS; i++) sums[i] = corrections[i] = 0.0f, totals[i] = 0;

  if (INTEGER) AWAIT_INPUTS(); /* A line may read its zero point. */
  UNROLL
  for (int i = 0; i < TILE_ROWS / PASS; i++) left[i] = row_of(p, share, line + i * PASS);
  UNROLL
  for (int i = 0; i < TILE_COLUMNS / PASS; i++) right[i] = column_of(p, share, line + i * PASS);
  if (!INTEGER) AWAIT_INPUTS();
#define FETCH()                                                                                   \
  UNROLL for (int i = 0; i < TILE_ROWS / PASS; i++) next_rows[i] = left_fetch(p, left[i], k);     \
  UNROLL for (int i = 0; i < TILE_COLUMNS / PASS; i++) next_columns[i] = right_fetch(p, right[i], k)
  FETCH();
  Channel channel = own_channel(p, share);

  for (int slab = share.start; slab < share.stop; slab += SLAB) {
    UNROLL
    for (int i = 0; i < TILE_ROWS / PASS; i++) {
      stage(rows + (line + i * PASS) * PITCH, quad, next_rows[i]);
    }
    UNROLL
    for (int i = 0; i < TILE_COLUMNS / PASS; i++) {
      stage(columns + (line + i * PASS) * PITCH, quad, right_unpack(p, next_columns[i], k));
    }
    BARRIER();
    k += SLAB;
    if (slab + SLAB < share.stop) {
      FETCH();
    }
    multiply(rows, columns, sums, corrections);
    if (INTEGER) { /* One slab's sums of products of bytes are exact in floats. */
      UNROLL
      for (int i = 0; i < SUMS; i++) totals[i] += SUM_OF(sums[i]), sums[i] = 0.0f;
    }
    BARRIER();
  }

  ADMIT_NEXT();
  LOCAL Sum *summed = (LOCAL Sum *)room;
  UNROLL
  for (int i = 0; i < SUMS; i++) {
    /* An infinite factor makes its correction NaN. */
    float sum = CORRECTS && !isinf(sums[i]) ? sums[i] + corrections[i] : sums[i];
    summed[place_of_sum(i)] = INTEGER ? totals[i] : (Sum)sum;
  }
  deliver(p, share, channel, summed, SUM_PITCH);
}
