/* Reduces [outer, LENGTH, INNER] to [outer, PARTS, INNER]. LANES threads share a line.
 * Neighbouring threads read neighbours: along the line if it is DENSE, and else across lines. */
#define LINES (THREADS / LANES)
#define NEIGHBOUR (DENSE ? 1 : LINES)

#if FINDS_PLACE
typedef struct {
  Total x;
  int place;
} Item;

FUNCTION Item item_of(Total x, int place) {
  Item item = {x, place};
  return item;
}

FUNCTION Item combined(const Args *p, Item a, Item b) {
  if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
  bool a_is_nan = a.x != a.x, b_is_nan = b.x != b.x;
  if (a.x == b.x || (a_is_nan && b_is_nan)) return (a.place < b.place) != LAST_OF_TIES ? a : b;
  return a_is_nan || (!b_is_nan && (a.x < b.x) == SMALLEST) ? a : b;
}
#define NOTHING item_of(0, -1)
#define FINISHED(item) (item).place

#else
typedef Total Item;
#define item_of(x, place) ((Total)(x) - (Total)ZERO)
FUNCTION Item combined(const Args *p, Item a, Item b) { return COMBINE(a, b); }
#define NOTHING FIRST
#define FINISHED(item) (AVERAGES ? (item) / (Total)DIVISOR : (item))
#endif

KERNEL {
  START;
  SHARED Item room[THREADS];
  int lane = DENSE ? THREAD % LANES : THREAD / LINES;
  int own = GROUP * LINES + (DENSE ? THREAD / LANES : THREAD % LINES), line = min(own, COUNT - 1);
  int sheet = OVER_INNER(line), outer = OVER_PARTS(sheet), part = sheet - outer * PARTS;
  int start = outer * LENGTH * INNER + line - sheet * INNER;
  int stop = min((part + 1) * PART_LENGTH, LENGTH);
  Item item = NOTHING;
  AWAIT_INPUTS();
  ADMIT_NEXT();
  IN_BATCHES(Total, 8, k, part * PART_LENGTH + lane, stop, LANES, p->x[start + k * INNER],
             item = combined(p, item, item_of(loaded, k)));
  room[THREAD] = item;
  for (int rest = LANES / 2; rest; rest /= 2) {
    BARRIER();
    if (lane < rest) room[THREAD] = item = combined(p, item, room[THREAD + rest * NEIGHBOUR]);
  }
  if (lane == 0 && own < COUNT) p->y[own] = FINISHED(item);
}
