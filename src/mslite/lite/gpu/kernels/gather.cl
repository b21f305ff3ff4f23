/* [outer, SIZE, INNER] at INDICES places along its middle. */
FUNCTION void element(const Args *p, int i) {
  int line = OVER_INNER(i), inner = i - line * INNER, outer = OVER_INDICES(line);
  i64 index = p->indices[line - outer * INDICES];
  if (index < 0) index += SIZE;
  if (index < 0 || index >= SIZE) {
    if (!*p->fault) *p->fault = FAULT;
    return;
  }
#if HAS_WORDS
  p->y[i] = widened(p, (int)index, inner);
#else
  p->y[i] = p->x[(outer * SIZE + (int)index) * INNER + inner];
#endif
}
