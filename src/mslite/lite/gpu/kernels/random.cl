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
  u64 radius = drawn(p, 2 * (u64)i) >> 11, turn = drawn(p, 2 * (u64)i + 1) >> 11, one = (u64)1 << 53;
  /* Either way of writing the logarithm loses digits at one end. */
  float logarithm = radius < one / 2 ? log1p(-(float)radius * 0x1p-53f)
                                     : log((float)(one - radius) * 0x1p-53f);
  p->y[i] = sqrt(-2.0f * logarithm) * cos(6.2831853f * ((float)turn * 0x1p-53f));
#else
  p->y[i] = (float)(drawn(p, i) >> 40) * 0x1p-24f;
#endif
}
