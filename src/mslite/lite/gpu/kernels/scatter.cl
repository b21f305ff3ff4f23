/* Updates rows in place. A thread owns one column of every SHARES-th row, so order is kept. */
FUNCTION void element(const Args *p, int i) {
  int share = OVER_WIDTH(i), column = i - share * WIDTH;
  for (int update = 0; update < UPDATES; update++) {
    i64 row = p->indices[update];
    if (row < 0) row += ROWS;
    if (row < 0 || row >= ROWS) {
      if (i == 0 && !*p->fault) *p->fault = FAULT;
    } else if (((int)row & (SHARES - 1)) == share) {
      int at = (int)row * WIDTH + column;
      p->y[at] = COMBINE(p->y[at], p->updates[update * WIDTH + column]);
    }
  }
}
