/* Adds up the PARTS of a product, and ends it. */
FUNCTION void element(const Args *p, int i) {
  Channel channel = channel_at(p, (OVER_STACK_STEP(i) - OVER_ROW_STEP(i)) * ROW_STEP + i);
  float residual = RESIDUAL_AT(i);
  Sum sum = 0;
  IN_BATCHES(Sum, 8, part, 0, PARTS, 1, p->parts[part * COUNT + i], sum += loaded);
  p->y[i] = ended(p, sum, channel, residual);
}
