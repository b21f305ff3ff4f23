/* One side of a product, as lines of DEPTH floats, which are zero past that. Where this file is
 * used, "side" stands for "left" or "right". A line is a row of the result, or a column. */
typedef struct {
  int start;
  float zero;
#if SIDE_FORM == PATCHES || SIDE_FORM == PATCH_COLUMNS
  Point point;
#endif
} side_Line;

FUNCTION side_Line side_line(const Args *p, int start, int line, int channel) {
  side_Line found;
#if SIDE_FORM == PATCHES
  found.start = start, found.point = position_of(p, line);
#elif SIDE_FORM == PATCH_COLUMNS
  int tap = OVER_GROUP_CHANNELS(line);
  found.start = start + line - tap * GROUP_CHANNELS, found.point = cell_of(p, tap);
#else
  found.start = start + line * SIDE_LINE_STEP;
#endif
#if HAS_SIDE_ZERO
  found.zero = (float)p->side_zero[channel * SIDE_ZERO_STEP];
#else
  found.zero = 0.0f;
#endif
  return found;
}

#if SIDE_FORM == COMPRESSED
/* Unpacking waits for the load, so it comes after the work that hides the wait. */
typedef struct {
  u32 first, second;
  float zero, scale;
} side_Fetched;

FUNCTION side_Fetched side_fetch(const Args *p, side_Line line, int k) {
  side_Fetched raw = {0, 0, 0.0f, 0.0f};
  if (k < DEPTH) {
    GLOBAL const u32 *words = p->words + line.start * ROW_WORDS + k / (32 / BITS);
    if (BITS == 16 && SIDE_ALIGNED) {
      uint2 both = *(GLOBAL const uint2 *)words;
      raw.first = both.x, raw.second = both.y;
    } else {
      raw.first = words[0], raw.second = BITS == 16 && k + 2 < DEPTH ? words[1] : 0;
    }
    raw.zero = zero_of(p, line.start, k), raw.scale = scale_of(p, line.start, k);
  }
  return raw;
}

FUNCTION float4 side_unpack(const Args *p, side_Fetched raw, int k) {
  u32 first = BITS == 4 ? raw.first >> (k & 4) * 4 : raw.first;
  u32 second = BITS == 16 ? raw.second : first >> 2 * BITS % 32;
  float4 x = QUAD(field_of(first, 0), field_of(first, 1), field_of(second, 0), field_of(second, 1));
  if (HAS_ZEROS) x = minus(x, raw.zero);
  if (HAS_SCALES) x = times(x, raw.scale);
  if (SIDE_ALIGNED) return x;
  return QUAD(x.x, k + 1 < DEPTH ? x.y : 0.0f, k + 2 < DEPTH ? x.z : 0.0f,
              k + 3 < DEPTH ? x.w : 0.0f);
}

#define side_address(p, start, k) (p->words + (start) * ROW_WORDS + (k) / (32 / BITS))

#else
typedef float4 side_Fetched;

/* Where an element lies, or a negative number for a zero. */
FUNCTION int side_place(const Args *p, side_Line line, int k) {
#if SIDE_FORM == PATCHES
  int tap = OVER_GROUP_CHANNELS(k), pixel = pixel_at(p, line.point, cell_of(p, tap));
  int at = pixel < 0 ? -1 : line.start + pixel * CHANNELS + (k - tap * GROUP_CHANNELS);
#elif SIDE_FORM == PATCH_COLUMNS
  int pixel = pixel_at(p, position_of(p, k), line.point);
  int at = pixel < 0 ? -1 : line.start + pixel * CHANNELS;
#else
  int at = line.start + k * (SIDE_ALIGNED ? 1 : SIDE_DEPTH_STEP);
#endif
  return k < DEPTH ? at : -1;
}

FUNCTION float side_one(const Args *p, side_Line line, int k) {
  int at = side_place(p, line, k);
  return at < 0 ? 0.0f : HAS_SIDE_ZERO ? (float)p->side[at] - line.zero : (float)p->side[at];
}

FUNCTION float4 side_fetch(const Args *p, side_Line line, int k) {
#if SIDE_ALIGNED
  int at = side_place(p, line, k);
  if (at < 0) return ZEROS;
  return HAS_SIDE_ZERO ? minus(SIDE_FOUR(p->side + at), line.zero) : SIDE_FOUR(p->side + at);
#else
  return QUAD(side_one(p, line, k), side_one(p, line, k + 1), side_one(p, line, k + 2),
              side_one(p, line, k + 3));
#endif
}

FUNCTION float4 side_unpack(const Args *p, float4 raw, int k) { return raw; }

#define side_address(p, start, k) (p->side + (start) + (k))
#endif
