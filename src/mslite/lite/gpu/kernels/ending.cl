/* What follows a product's sum. A channel's part of it is loaded early, to hide the wait. */
#if INTEGER
typedef u32 Sum; /* It wraps. */
#define SUM_OF(x) ((u32)(i32)(x))
#else
typedef float Sum;
#define SUM_OF(x) (x)
#endif

typedef struct {
#if FLOAT_RESULT
  float bias, scale;
#else
  int bias, scale;
#endif
  int shift;
} Channel;

FUNCTION Channel channel_at(const Args *p, int index) {
  Channel channel = {0, 1, 0};
#if HAS_BIAS
  channel.bias = p->bias[index * BIAS_STEP];
#endif
#if HAS_SCALE
  channel.scale = p->scale[index * SCALE_STEP];
#endif
#if HAS_SHIFT
  channel.shift = p->shift[index * SHIFT_STEP];
#endif
  return channel;
}

#if HAS_RESIDUAL
#define RESIDUAL_AT(at) p->residual[at]
#else
#define RESIDUAL_AT(at) 0
#endif

#if FLOAT_RESULT
FUNCTION float ended(const Args *p, Sum sum, Channel channel, float residual) {
  float y = (INTEGER ? (float)(i32)sum : (float)sum) * channel.scale + channel.bias;
  if (HAS_RESIDUAL) y += residual;
  y = y < LOW ? LOW : y > HIGH ? HIGH : y;
  return ACTIVATION(y);
}

#else
FUNCTION int ended(const Args *p, Sum sum, Channel channel, int residual) {
  int biased = (i32)(sum + (u32)channel.bias);
#if REQUANTIZES
  i64 steps = rescaled(biased, channel.scale, channel.shift);
  if (HAS_RESIDUAL) {
    steps = (i64)clipped(steps, A_LOW, A_HIGH) * A_FACTOR + (i64)(residual - B_ZERO) * B_FACTOR;
    steps = rescaled(steps, 1, SUM_SHIFT);
  }
  return clipped(steps + ZERO, LOW, HIGH);
#else
  return biased;
#endif
}
#endif
