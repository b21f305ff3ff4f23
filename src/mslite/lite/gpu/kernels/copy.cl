/* Copies elements between any two strided places. */
FUNCTION void element(const Args *p, int i) {
  int at[2];
  walk(p, i, at);
  p->y[Y_START + at[1]] = p->x[X_START + at[0]];
}
