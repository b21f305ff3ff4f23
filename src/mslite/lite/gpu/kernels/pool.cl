/* Pooling and its gradients, an element a thread. */
FUNCTION bool is_within(Point seen, int z, int y, int x, int stop_z, int stop_y, int stop_x) {
  return seen.z >= z && seen.y >= y && seen.x >= x && seen.z < stop_z && seen.y < stop_y &&
         seen.x < stop_x;
}

/* How many cells an average divides by. */
FUNCTION float counted(const Args *p, Point window) {
  int count = 0;
  for (int tap = 0; tap < TAPS; tap++) {
    Point seen = forward(p, window, cell_of(p, tap));
    count += is_within(seen, FIRST_Z, FIRST_Y, FIRST_X, STOP_Z, STOP_Y, STOP_X);
  }
  return (float)count;
}

#if TRANSPOSED
FUNCTION Point window_of(const Args *p, int index) {
  int row = OVER_SIZE_X(index), plane = OVER_SIZE_Y(row), image = OVER_SIZE_Z(plane);
  Point window = {image, plane - image * SIZE_Z, row - plane * SIZE_Y, index - row * SIZE_X};
  return window;
}
#endif

#if HAS_POOLED
/* The element of the input that is a window's first maximum, or else its first NaN. */
FUNCTION int winner(const Args *p, Point window, int channel) {
  int best = -1;
  float most = 0.0f;
  for (int tap = 0; tap < TAPS; tap++) {
    Point seen = forward(p, window, cell_of(p, tap));
    if (!is_within(seen, 0, 0, 0, STOP_Z, STOP_Y, STOP_X)) continue;
    int pixel = ((seen.image * STOP_Z + seen.z) * STOP_Y + seen.y) * STOP_X + seen.x;
    float x = p->pooled[pixel * CHANNELS + channel];
    if (best < 0 || (most == most && !(x <= most))) best = pixel * CHANNELS + channel, most = x;
  }
  return best;
}
#endif

FUNCTION void element(const Args *p, int i) {
  int index = OVER_CHANNELS(i), channel = i - index * CHANNELS;
  Point position = position_of(p, index);
#if HAS_POOLED && !TRANSPOSED
  int best = winner(p, position, channel);
  p->y[i] = best < 0 ? 0.0f : p->x[best];
  return;
#endif
  float result = MAXIMUM && !TRANSPOSED ? LEAST : 0.0f;
  UNROLL_TAPS
  for (int tap = 0; tap < TAPS; tap++) {
    int pixel = pixel_at(p, position, cell_of(p, tap));
    float x = pixel >= 0 ? (float)p->x[pixel * CHANNELS + channel] : MAXIMUM ? LEAST : 0.0f;
#if TRANSPOSED && MAXIMUM
    if (pixel >= 0 && winner(p, window_of(p, pixel), channel) == i) result += x;
#elif TRANSPOSED
    if (pixel >= 0) result += x / counted(p, window_of(p, pixel));
#else
    result = !MAXIMUM ? result + x : x > result || x != x ? x : result;
#endif
  }
  p->y[i] = MAXIMUM || TRANSPOSED ? result : result / counted(p, position);
}
