/* A running total along one line of [outer, LENGTH, INNER]. */
FUNCTION void element(const Args *p, int i) {
  int outer = OVER_INNER(i), start = i + outer * (LENGTH - 1) * INNER;
  Total total = FIRST;
  for (int k = 0; k < LENGTH; k++) {
    int at = start + (REVERSE ? LENGTH - 1 - k : k) * INNER;
    Total next = COMBINE(total, (Total)p->x[at]);
    p->y[at] = EXCLUSIVE ? total : next;
    total = next;
  }
}
