/* A convolution with one filter for each channel. The weights are [taps, CHANNELS]. */
FUNCTION float4 channels_at(GLOBAL const float *address) {
  return WIDTH == 4 ? FOUR_f32(address) : QUAD(*address, 0.0f, 0.0f, 0.0f);
}

/* A thread computes WIDTH channels of one pixel. */
FUNCTION void element(const Args *p, int i) {
  int at = i * WIDTH, index = OVER_CHANNELS(at), channel = at - index * CHANNELS;
  Point position = position_of(p, index);
  float4 sum = ZEROS;
  UNROLL_TAPS
  for (int tap = 0; tap < TAPS; tap++) {
    int pixel = pixel_at(p, position, cell_of(p, tap));
    float4 x = pixel < 0 ? ZEROS : channels_at(p->x + pixel * CHANNELS + channel);
    float4 w = channels_at(p->weights + tap * CHANNELS + channel);
    sum = QUAD(fma(x.x, w.x, sum.x), fma(x.y, w.y, sum.y), fma(x.z, w.z, sum.z),
               fma(x.w, w.w, sum.w));
  }
#if WIDTH == 4
  *(GLOBAL float4 *)(p->y + at) =
      QUAD(ended(p, sum.x, at, channel), ended(p, sum.y, at + 1, channel + 1),
           ended(p, sum.z, at + 2, channel + 2), ended(p, sum.w, at + 3, channel + 3));
#else
  p->y[at] = ended(p, sum.x, at, channel);
#endif
}
