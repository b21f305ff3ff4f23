/* A window of CELLS over an image of SIZE, at POSITIONS, along the axes Z, Y and X.
 * If TRANSPOSED, the image is the gradient of a window's result, and the positions its input's. */
typedef struct {
  int image, z, y, x;
} Point;

FUNCTION Point position_of(const Args *p, int index) {
  int row = OVER_POSITIONS_X(index), plane = OVER_POSITIONS_Y(row), image = OVER_POSITIONS_Z(plane);
  Point position = {image, plane - image * POSITIONS_Z, row - plane * POSITIONS_Y,
                    index - row * POSITIONS_X};
  return position;
}

FUNCTION Point cell_of(const Args *p, int tap) {
  int row = OVER_CELLS_X(tap), plane = CELLS_Z == 1 ? 0 : OVER_CELLS_Y(row);
  Point cell = {0, plane * DILATION_Z, (row - plane * CELLS_Y) * DILATION_Y,
                (tap - row * CELLS_X) * DILATION_X};
  return cell;
}

FUNCTION Point forward(const Args *p, Point position, Point cell) {
  Point seen = {position.image, position.z * STRIDE_Z - PAD_Z + cell.z,
                position.y * STRIDE_Y - PAD_Y + cell.y, position.x * STRIDE_X - PAD_X + cell.x};
  return seen;
}

/* The pixel that a cell sees from a position, or -1 for padding. */
FUNCTION int pixel_at(const Args *p, Point position, Point cell) {
#if TRANSPOSED
  int z = position.z + PAD_Z - cell.z, y = position.y + PAD_Y - cell.y;
  int x = position.x + PAD_X - cell.x;
  Point seen = {position.image, OVER_STRIDE_Z(z), OVER_STRIDE_Y(y), OVER_STRIDE_X(x)};
  if ((z | y | x) < 0) return -1;
  if (seen.z * STRIDE_Z != z || seen.y * STRIDE_Y != y || seen.x * STRIDE_X != x) return -1;
#else
  Point seen = forward(p, position, cell);
#endif
  bool is_inside = ((u32)seen.z < (u32)SIZE_Z) & ((u32)seen.y < (u32)SIZE_Y) &
                   ((u32)seen.x < (u32)SIZE_X);
  return is_inside ? ((seen.image * SIZE_Z + seen.z) * SIZE_Y + seen.y) * SIZE_X + seen.x : -1;
}

#define TAPS (CELLS_Z * CELLS_Y * CELLS_X)
