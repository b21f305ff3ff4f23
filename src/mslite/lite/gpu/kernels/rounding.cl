/* The integer arithmetic of ir/operators/quantized.py. */
FUNCTION i64 rescaled(i64 x, i64 multiplier, int shift) {
  int bits = min(max(shift, 0), 62);
  i64 product = x * multiplier, whole = product >> bits, rest = product & (((i64)1 << bits) - 1);
  return whole + (2 * rest + (whole & 1) > (i64)1 << bits);
}

FUNCTION int clipped(i64 x, int low, int high) { return x < low ? low : x > high ? high : (int)x; }
