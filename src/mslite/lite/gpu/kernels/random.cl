/* SplitMix64, as ir/operators/random.py specifies it. */
FUNCTION u64 mixed(u64 x) {
  x = (x ^ x >> 30) * (u64)0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * (u64)0x94D049BB133111EB;
  return x ^ x >> 31;
}

FUNCTION u64 drawn(const Args *p, u64 place) {
  u64 start = mixed(mixed((u64)p->key[0]) + (u64)p->key[1]);
  return mixed(start + (place + 1) * (u64)0x9E3779B97F4A7C15);
}

FUNCTION void element(const Args *p, int i) {
#if NORMAL
  double radius = (double)(drawn(p, 2 * (u64)i) >> 11) * 0x1p-53;
  double turn = (double)(drawn(p, 2 * (u64)i + 1) >> 11) * 0x1p-53;
  p->y[i] = (float)(sqrt(-2.0 * log(1.0 - radius)) * cos(6.283185307179586 * turn));
#else
  p->y[i] = (float)(drawn(p, i) >> 40) * 0x1p-24f;
#endif
}
