/* How far a sample's outputs are from its golden answer, by the rules of replay/comparison.py. */
#include <math.h>

#include "message.h"
#include "replay.h"

#define FLOAT16_ROUNDING 2e-3
#define TIED_SHARE 1e-3

static bool is_vector(const msl_tensor *y) {
  bool found = false;
  for (int axis = 0; axis < y->rank; axis++) found |= y->shape[axis] == msl_size_of(y);
  return found;
}

/* The first output of that role among `outputs`, or MSL_NONE. */
static int32_t first_of(const msl_replay *r, const msl_tensor *outputs, msl_role role) {
  for (int32_t i = 0; i < r->output_count; i++) {
    if (outputs[i].dtype && r->roles[i] == role) return i;
  }
  return MSL_NONE;
}

/* The first output that holds numbers, if those are class scores. */
static int32_t scores_of(const msl_replay *r, const msl_tensor *outputs) {
  for (int32_t i = 0; i < r->output_count; i++) {
    const msl_tensor *y = &outputs[i];
    if (!y->dtype || r->roles[i] != MSL_BY_TYPE || msl_is_discrete(y)) continue;
    return msl_size_of(y) > 1 && (is_vector(y) || y->rank == 2) ? i : MSL_NONE;
  }
  return MSL_NONE;
}

static int64_t class_count(const msl_tensor *y) {
  return is_vector(y) ? msl_size_of(y) : y->shape[1];
}

/* As in NumPy, the first NaN wins. */
static int64_t best_class(const msl_tensor *y, int64_t start, int64_t count) {
  int64_t best = start;
  for (int64_t i = start; i < start + count && !isnan(msl_number_at(y, best)); i++) {
    if (!(msl_number_at(y, i) <= msl_number_at(y, best))) best = i;
  }
  return best - start;
}

/* The class of the batch's first sample. False if there are no classes. */
static bool decide(const msl_replay *r, const msl_tensor *outputs, int64_t *decision) {
  int32_t at = first_of(r, outputs, MSL_RANKING), plain = first_of(r, outputs, MSL_BY_TYPE);
  if (at < 0 && plain >= 0 && msl_is_discrete(&outputs[plain])) {
    if (msl_size_of(&outputs[plain]) == 1) at = plain;
  }
  if (at >= 0) {
    if (!msl_size_of(&outputs[at]) || msl_is_float(&outputs[at])) return false;
    *decision = msl_integer_at(&outputs[at], 0);
  } else if ((at = scores_of(r, outputs)) >= 0) {
    *decision = best_class(&outputs[at], 0, class_count(&outputs[at]));
  }
  return at >= 0;
}

static bool differ(const msl_tensor *a, int64_t i, const msl_tensor *b, int64_t j) {
  if (msl_number_at(a, i) != msl_number_at(b, j)) return true;
  return !msl_is_float(a) && !msl_is_float(b) && msl_integer_at(a, i) != msl_integer_at(b, j);
}

static double distance(double a, double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isnan(a - b) ? INFINITY : msl_absolute(a - b);
}

static double scale_of(const msl_replay *r, const msl_field *golden) {
  msl_tensor usual = msl_find_field(r->head, MSL_PART_SCALE, golden->name).tensor;
  double scale = usual.dtype && !usual.rank ? msl_larger(msl_number_at(&usual, 0), 0) : 0;
  for (int64_t i = 0, size = msl_size_of(&golden->tensor); i < size; i++) {
    double x = msl_number_at(&golden->tensor, i);
    if (isfinite(x)) scale = msl_larger(scale, msl_absolute(x));
  }
  return scale ? scale : 1;
}

static void keep_worst(msl_difference *d, double error, int32_t output, const char *cause) {
  if (!(error > d->error)) return;
  d->error = error;
  d->output = output;
  d->cause = isinf(error) ? cause : NULL;
}

/* Axes of size 1 do not count. */
static bool has_same_shape(const msl_tensor *a, const msl_tensor *b) {
  for (int i = 0, j = 0;; i++, j++) {
    while (i < a->rank && a->shape[i] == 1) i++;
    while (j < b->rank && b->shape[j] == 1) j++;
    if (i == a->rank || j == b->rank) return i == a->rank && j == b->rank;
    if (a->shape[i] != b->shape[j]) return false;
  }
}

static void compare_output(const msl_replay *r, int32_t at, bool decides, msl_difference *d) {
  const msl_tensor *golden = &r->golden[at], *found = &r->found[at];
  int64_t size = msl_size_of(found), unequal = 0;
  if (!has_same_shape(golden, found)) {
    keep_worst(d, INFINITY, at, "has another shape");
    d->changed |= msl_is_discrete(found);
  } else if (r->roles[at] == MSL_RANKING) {
    int64_t row = found->rank ? found->shape[found->rank - 1] : 1;
    for (int64_t i = 0; i < size; i += row) d->changed |= differ(golden, i, found, i);
  } else if (msl_is_discrete(found)) {
    for (int64_t i = 0; i < size; i++) unequal += differ(golden, i, found, i);
    d->changed |= (double)unequal > TIED_SHARE * (double)size;
  } else {
    double error = 0;
    for (int64_t i = 0; i < size; i++) {
      error = msl_larger(error, distance(msl_number_at(golden, i), msl_number_at(found, i)));
    }
    error /= r->scales[at];
    if (golden->dtype == MSL_FLOAT16 || found->dtype == MSL_FLOAT16) error -= FLOAT16_ROUNDING;
    keep_worst(d, error, at, "is NaN or infinite");
    for (int64_t i = 0, row; decides && !isinf(error) && i < size; i += row) {
      row = class_count(found);
      d->changed |= best_class(golden, i, row) != best_class(found, i, row);
    }
  }
}

static bool is_table(const msl_replay *r, int32_t at) {
  return r->golden[at].dtype && r->roles[at] == MSL_DETECTIONS;
}

/* Between one golden detection and one that was found. Sets `differs` if their classes do. */
static double row_error(const msl_replay *r, int64_t golden_row, int64_t found_row,
                        int64_t found_rows, bool *differs) {
  double error = 0;
  for (int32_t at = 0; at < r->output_count; at++) {
    const msl_tensor *a = &r->golden[at], *b = &r->found[at];
    int64_t width = is_table(r, at) ? msl_size_of(b) / found_rows : 0;
    for (int64_t k = 0, i = golden_row * width, j = found_row * width; k < width; k++, i++, j++) {
      if (msl_is_discrete(b)) {
        *differs |= differ(a, i, b, j);
      } else {
        double apart = distance(msl_number_at(a, i), msl_number_at(b, j));
        error = msl_larger(error, apart / r->scales[at]);
      }
    }
  }
  return error;
}

/* Each row of the shorter table is compared with the nearest row of the other. */
static void compare_detections(const msl_replay *r, int32_t first, msl_difference *d) {
  int64_t golden = r->golden[first].rank ? r->golden[first].shape[0] : 1;
  int64_t found = r->found[first].rank ? r->found[first].shape[0] : 1;
  for (int32_t at = 0; golden && found && at < r->output_count; at++) {
    int64_t a = msl_size_of(&r->golden[at]), b = msl_size_of(&r->found[at]);
    if (!is_table(r, at) || (a % golden == 0 && b % found == 0 && a / golden == b / found))
      continue;
    keep_worst(d, INFINITY, at, "has rows of another size");
    return;
  }
  d->changed |= golden != found;
  if (!msl_size_of(&r->golden[first])) return;
  bool has_lost = golden > found;
  for (int64_t i = 0; i < (has_lost ? found : golden); i++) {
    double nearest = INFINITY;
    bool nearest_differs = false;
    for (int64_t j = 0; j < (has_lost ? golden : found); j++) {
      bool differs = false;
      double error = row_error(r, has_lost ? j : i, has_lost ? i : j, found, &differs);
      if (j && !(error + differs < nearest + nearest_differs)) continue;
      nearest = error;
      nearest_differs = differs;
    }
    keep_worst(d, nearest, first, "is NaN or infinite");
    d->changed |= nearest_differs;
  }
}

/* Puts each golden output beside the model's, and counts them. -1 if the model lacks one. */
static int32_t match_outputs(msl_replay *r, msl_span sample, int32_t *first_table) {
  int32_t count = 0;
  for (int32_t i = 0; i < r->output_count; i++) r->golden[i] = (msl_tensor){0};
  for (msl_field field; msl_next_field(&sample, MSL_PART_OUTPUT, &field); count++) {
    const msl_port *port;
    size_t at = 0;
    while ((port = msl_output(r->interpreter, at)) && field.name.size &&
           !msl_spans_equal(field.name, msl_span_of(port->name))) {
      at++;
    }
    if (!port) return -1;
    r->golden[at] = field.tensor;
    r->scales[at] = scale_of(r, &field);
    if (*first_table < 0 && r->roles[at] == MSL_DETECTIONS) *first_table = (int32_t)at;
  }
  return count;
}

msl_status msl_judge(msl_replay *r, msl_span sample, msl_difference *d) {
  *d = (msl_difference){.output = MSL_NONE};
  int32_t table = MSL_NONE, count = match_outputs(r, sample, &table);
  int32_t scores = scores_of(r, r->found);
  d->has_classes = decide(r, r->found, &d->found);

  msl_field stated = msl_note(sample, "decision");
  const msl_tensor *number = stated.tensor.dtype ? &stated.tensor : NULL;
  if (count == 1 && scores >= 0 && msl_is_discrete(&r->golden[scores])) {
    if (msl_size_of(&r->golden[scores]) == 1) number = &r->golden[scores];
  }
  if (stated.tensor.rank) {
    MSL_TRY(msl_find_label(r, stated.content, &d->expected));
  } else if (number) {
    if (msl_is_float(number)) return msl_fail(r->error, MSL_BAD_FILE, "its class is damaged");
    d->expected = msl_integer_at(number, 0);
  }
  if (number) {
    d->changed = d->expected != d->found;
    if (d->has_classes) return MSL_OK;
    return msl_fail(r->error, MSL_BAD_INPUT, "it has a class, but the model gives no classes");
  }

  d->has_classes &= decide(r, r->golden, &d->expected);
  if (count < 0) {
    d->error = INFINITY;
    return MSL_OK;
  }
  if (table >= 0) compare_detections(r, table, d);
  if (first_of(r, r->golden, MSL_RANKING) >= 0) scores = MSL_NONE;
  for (int32_t at = 0; at < r->output_count; at++) {
    if (r->golden[at].dtype && !is_table(r, at)) compare_output(r, at, at == scores, d);
  }
  return MSL_OK;
}
