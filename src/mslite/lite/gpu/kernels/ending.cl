/* What follows a product's sum. `at` is the place in the result. */
#if INTEGER
typedef u32 Sum; /* It wraps. */
#define SUM_OF(x) ((u32)(i32)(x))
#else
typedef float Sum;
#define SUM_OF(x) (x)
#endif

#if FLOAT_RESULT
FUNCTION float ended(const Args *p, Sum sum, int at, int channel) {
  float y = INTEGER ? (float)(i32)sum : (float)sum;
#if HAS_SCALE
  y *= p->scale[channel * SCALE_STEP];
#endif
#if HAS_BIAS
  y += p->bias[channel * BIAS_STEP];
#endif
#if HAS_RESIDUAL
  y += p->residual[at];
#endif
  y = y < LOW ? LOW : y > HIGH ? HIGH : y;
  return ACTIVATION(y);
}

#else
FUNCTION int ended(const Args *p, Sum sum, int at, int channel) {
#if HAS_BIAS
  sum += (u32)p->bias[channel * BIAS_STEP];
#endif
#if REQUANTIZES
  int multiplier = 1, shift = 0;
#if HAS_MULTIPLIER
  multiplier = p->multiplier[channel * MULTIPLIER_STEP];
#endif
#if HAS_SHIFT
  shift = p->shift[channel * SHIFT_STEP];
#endif
  i64 steps = rescaled((i32)sum, multiplier, shift);
#if HAS_RESIDUAL
  steps = (i64)clipped(steps, A_LOW, A_HIGH) * A_FACTOR + ((i64)p->residual[at] - B_ZERO) * B_FACTOR;
  steps = rescaled(steps, 1, SUM_SHIFT);
#endif
  return clipped(steps + ZERO, LOW, HIGH);
#else
  return (i32)sum;
#endif
}
#endif
