/* Adds up the PARTS of a product, and ends it. */
FUNCTION void element(const Args *p, int i) {
  Sum sum = p->parts[i];
#pragma unroll 8
  for (int part = 1; part < PARTS; part++) sum += p->parts[part * COUNT + i];
  int row = OVER_ROW_STEP(i);
  p->y[i] = ended(p, sum, i, OVER_STACK_STEP(i) * ROW_STEP + i - row * ROW_STEP);
}
