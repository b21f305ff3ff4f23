/* Functions of whole rows of WIDTH floats. LANES threads share a row, and keep HELD elements each
 * in registers; the rest of a longer row is read again for each pass. */
#define EACH(statement)                                       \
  UNROLL for (int n = 0; n < HELD; n++) {                     \
    int k = lane + n * LANES;                                 \
    float x = held[n];                                        \
    if (k < WIDTH) statement;                                 \
  }                                                           \
  for (int k = lane + HELD * LANES; k < LONG_WIDTH; k += LANES) { \
    float x = p->x[start + k];                                \
    statement;                                                \
  }

#define LONG_WIDTH (IS_LONG ? WIDTH : 0)
#if HAS_SCALE
#define SCALE_AT(k) p->scale[k]
#else
#define SCALE_AT(k) 1.0f
#endif
#if HAS_BIAS
#define BIAS_AT(k) p->bias[k]
#else
#define BIAS_AT(k) 0.0f
#endif

FUNCTION float larger(float a, float b) { return a > b || a != a ? a : b; }

/* The sum, or else the maximum, over a row's threads. */
FUNCTION float across(float x, bool adds, LOCAL float4 *room) {
  LOCAL const float4 *row = room + THREAD / LANES * (LANES / 4);
  ((LOCAL float *)room)[THREAD] = x;
  BARRIER();
  float result = adds ? 0.0f : -INFINITY;
  UNROLL
  for (int i = 0; i < LANES / 4; i++) {
    float4 y = row[i];
    result = adds ? result + ((y.x + y.y) + (y.z + y.w))
                  : larger(result, larger(larger(y.x, y.y), larger(y.z, y.w)));
  }
  return result;
}

KERNEL {
  START;
  SHARED float4 first_room[THREADS / 4], second_room[THREADS / 4];
  int lane = THREAD % LANES, row = GROUP * (THREADS / LANES) + THREAD / LANES;
  int start = min(row, ROWS - 1) * WIDTH;
  float held[HELD], scales[HELD], biases[HELD];
  AWAIT_INPUTS();
  ADMIT_NEXT();
  UNROLL
  for (int n = 0; n < HELD; n++) {
    int k = min(lane + n * LANES, WIDTH - 1);
    held[n] = p->x[start + k], scales[n] = SCALE_AT(k), biases[n] = BIAS_AT(k);
  }

#if FUNCTION_OF_ROWS == SOFTMAX
  float most = -INFINITY, total = 0.0f;
  EACH(most = larger(most, x));
  most = across(most, false, first_room);
  EACH(total += exp(x - most));
  total = across(total, true, second_room);
#define RESULT(x, scale, bias) (exp(x - most) / total)

#elif FUNCTION_OF_ROWS == LAYER_NORM
  /* Measured from the first element, a large mean costs no digits. */
  float origin = p->x[start], mean = 0.0f, spread = 0.0f;
  EACH(mean += x - origin);
  mean = across(mean, true, first_room) / (float)WIDTH;
  EACH(spread += (x - origin - mean) * (x - origin - mean));
  float gain = 1.0f / sqrt(across(spread, true, second_room) / (float)WIDTH + EPSILON);
#define RESULT(x, scale, bias) ((x - origin - mean) * gain * scale + bias)

#else /* ROUND_ROWS */
  float below = 0.0f, above = 0.0f;
  EACH((below = larger(below, -x), above = larger(above, x)));
  below = across(below, false, first_room);
  float span = larger(across(above, false, second_room) + below, LEAST_SPAN), gain = 255.0f / span;
#define RESULT(x, scale, bias) \
  (-larger(-rint(x * gain), rint(below * gain) - 255.0f) * (span / 255.0f))
#endif

  if (row >= ROWS) return;
  UNROLL
  for (int n = 0; n < HELD; n++) {
    int k = lane + n * LANES;
    if (k < WIDTH) p->y[start + k] = RESULT(held[n], scales[n], biases[n]);
  }
  for (int k = lane + HELD * LANES; k < LONG_WIDTH; k += LANES) {
    p->y[start + k] = RESULT(p->x[start + k], SCALE_AT(k), BIAS_AT(k));
  }
}
