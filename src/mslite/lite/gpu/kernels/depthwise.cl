/* A convolution with one filter for each channel. The weights are [taps, CHANNELS]. */
FUNCTION float4 channels_at(GLOBAL const float *address) {
  return WIDTH == 4 ? FOUR_f32(address) : QUAD(*address, 0.0f, 0.0f, 0.0f);
}

/* A thread computes WIDTH channels of one pixel. */
FUNCTION void element(const Args *p, int i) {
  int at = i * WIDTH, index = OVER_CHANNELS(at), first = at - index * CHANNELS;
  Point position = position_of(p, index);
  Channel channels[WIDTH];
  float residuals[WIDTH], y[4];
  UNROLL
  for (int n = 0; n < WIDTH; n++) {
    channels[n] = channel_at(p, first + n), residuals[n] = RESIDUAL_AT(at + n);
  }
  float4 sum = ZEROS;
  for (int start = 0; start < TAPS; start += TAPS_AT_ONCE) {
    float4 x[TAPS_AT_ONCE], w[TAPS_AT_ONCE];
    UNROLL
    for (int n = 0; n < TAPS_AT_ONCE; n++) {
      int pixel = pixel_at(p, position, cell_of(p, start + n));
      x[n] = pixel < 0 ? ZEROS : channels_at(p->x + pixel * CHANNELS + first);
      w[n] = channels_at(p->weights + (start + n) * CHANNELS + first);
    }
    UNROLL
    for (int n = 0; n < TAPS_AT_ONCE; n++) {
      sum = QUAD(fma(x[n].x, w[n].x, sum.x), fma(x[n].y, w[n].y, sum.y),
                 fma(x[n].z, w[n].z, sum.z), fma(x[n].w, w[n].w, sum.w));
    }
  }
  y[0] = sum.x, y[1] = sum.y, y[2] = sum.z, y[3] = sum.w;
  UNROLL
  for (int n = 0; n < WIDTH; n++) y[n] = ended(p, y[n], channels[n], residuals[n]);
#if WIDTH == 4
  *(GLOBAL float4 *)(p->y + at) = QUAD(y[0], y[1], y[2], y[3]);
#else
  p->y[at] = y[0];
#endif
}
