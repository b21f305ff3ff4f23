/* Reads weights of BITS bits, as ir/operators/compressed.py stores them. */
FUNCTION float field_of(u32 word, int place) {
  u32 top = word << (32 - BITS - place * BITS);
  return BITS == 16 ? from_half((u16)(top >> 16)) : (float)((i32)top >> (32 - BITS));
}

FUNCTION float zero_of(const Args *p, int row, int k) {
#if HAS_ZEROS
  return FLOAT_OF_ZEROS(p->zeros[row * WEIGHT_GROUPS + OVER_WEIGHT_GROUP(k)]);
#else
  return 0.0f;
#endif
}

FUNCTION float scale_of(const Args *p, int row, int k) {
#if HAS_SCALES
  return FLOAT_OF_SCALES(p->scales[row * WEIGHT_GROUPS + OVER_WEIGHT_GROUP(k)]);
#else
  return 1.0f;
#endif
}

FUNCTION float widened(const Args *p, int row, int k) {
  float field = field_of(p->words[row * ROW_WORDS + k / (32 / BITS)], k % (32 / BITS));
  return (field - zero_of(p, row, k)) * scale_of(p, row, k);
}
