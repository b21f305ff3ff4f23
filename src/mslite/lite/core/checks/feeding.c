/* Makes a model's inputs of a sample, as samples/runner.py does. */
#include <string.h>

#include "message.h"
#include "platform.h"
#include "replay.h"

static msl_status own_room(msl_replay *r, int32_t index) {
  msl_status status = msl_make_room(r->interpreter, &r->inputs[index], r->error);
  r->converted[index] = r->inputs[index].data;
  return status;
}

static bool holds(const msl_tensor *x, int64_t at, const msl_tensor *given, int64_t from) {
  return msl_number_at(x, at) == msl_number_at(given, from) &&
         (x->dtype != MSL_BOOL || msl_integer_at(x, at) <= 1);
}

/* Adds the batch axis, fills a fixed batch, and converts the type where the meaning survives. */
static msl_status fit(msl_replay *r, int32_t index, msl_tensor given) {
  const msl_port *port = msl_input(r->interpreter, (size_t)index);
  msl_tensor *x = &r->inputs[index];
  *x = given;
  if (x->rank == port->rank - 1) {
    memcpy(x->shape + 1, given.shape, 8 * (size_t)x->rank++);
    x->shape[0] = 1;
  }
  bool repeats = x->rank == port->rank && x->rank > 1 && x->shape[0] == 1 && port->shape[0] > 1;
  if (repeats) x->shape[0] = port->shape[0];
  x->dtype = port->dtype;
  if (!repeats && given.dtype == port->dtype) return MSL_OK;
  int64_t size = msl_size_of(&given);
  if (size && msl_is_float(x) != msl_is_float(&given)) {
    return msl_fail(r->error, MSL_BAD_INPUT, "input '%s' has type %s, but the model expects %p",
                    port->name, msl_dtypes[given.dtype].name, port);
  }
  MSL_TRY(own_room(r, index));
  for (int64_t i = 0, count = msl_size_of(x); i < count; i++) {
    if (msl_is_float(x)) {
      msl_set_float(x, i, msl_number_at(&given, i % size));
      continue;
    }
    msl_set_integer(x, i, msl_integer_at(&given, i % size));
    if (holds(x, i, &given, i % size)) continue;
    return msl_fail(r->error, MSL_BAD_INPUT, "input '%s' has values that do not fit %p", port->name,
                    port);
  }
  return MSL_OK;
}

static msl_status feed_arrays(msl_replay *r, msl_span sample) {
  msl_field first, second;
  msl_span rest = sample;
  if (r->input_count == 1 && msl_next_field(&rest, MSL_PART_INPUT, &first) &&
      !msl_next_field(&rest, MSL_PART_INPUT, &second)) {
    return fit(r, 0, first.tensor);
  }
  for (int32_t i = 0; i < r->input_count; i++) {
    const char *name = msl_input(r->interpreter, (size_t)i)->name;
    msl_tensor given = msl_find_field(sample, MSL_PART_INPUT, msl_span_of(name)).tensor;
    if (!given.dtype) return msl_fail(r->error, MSL_BAD_INPUT, "input '%s' is missing", name);
    MSL_TRY(fit(r, i, given));
  }
  return MSL_OK;
}

static msl_status feed_prepared(msl_replay *r, msl_span sample, const char *what) {
  msl_field field;
  msl_span rest = sample;
  if (msl_next_field(&rest, MSL_PART_INPUT, &field)) return feed_arrays(r, sample);
  return msl_fail(r->error, MSL_UNSUPPORTED,
                  "it is %s, which only the Python tools can prepare\nTo fix: convert with "
                  "--replay and --embed-replay, or record the set again from the converted model",
                  what);
}

static msl_status feed_only_input(msl_replay *r, msl_tensor given) {
  if (r->input_count == 1) return fit(r, 0, given);
  return msl_fail(r->error, MSL_BAD_INPUT, "it is one input, but the model has %d",
                  (int64_t)r->input_count);
}

/* Takes over the memory of `given`. */
static msl_status feed_temporary(msl_replay *r, msl_tensor given) {
  msl_status status = feed_only_input(r, given);
  if (status || r->converted[0]) {
    msl_release((void *)given.data);
  } else {
    r->converted[0] = given.data;
  }
  return status;
}

static msl_status unprepared(const msl_replay *r, const char *what, const char *section) {
  return msl_fail(r->error, MSL_BAD_INPUT,
                  "it is %s, but the model takes arrays\nTo fix: convert the model with "
                  "--preprocess, and a file with an [%s] section",
                  what, section);
}

static msl_status feed_image(msl_replay *r, msl_span sample, msl_tensor rgb) {
  if (rgb.dtype != MSL_UINT8 || rgb.rank != 3 || rgb.shape[2] != 3) {
    return msl_fail(r->error, MSL_BAD_FILE, "its image is damaged");
  }
  msl_span source = msl_member(msl_member(r->processing, "image"), "source");
  if (!source.bytes && (r->input_count != 1 || msl_input(r->interpreter, 0)->dtype != MSL_UINT8)) {
    return unprepared(r, "an image", "image");
  }
  if (!source.bytes || msl_spans_equal(source, msl_span_of("\"rgb\""))) {
    return feed_only_input(r, rgb);
  }
  bool is_bgr = source.size > 4 && !memcmp(source.bytes, "\"bgr", 4);
  if (!is_bgr && !msl_spans_equal(source, msl_span_of("\"rgba\""))) {
    return feed_prepared(r, sample, "an image for a camera's format");
  }
  msl_tensor image = rgb;
  int64_t channels = image.shape[2] = source.bytes[4] == 'a' ? 4 : 3;
  MSL_TRY(msl_make_room(r->interpreter, &image, r->error));
  for (int64_t i = 0, size = msl_size_of(&image); i < size; i++) {
    int64_t channel = i % channels, from = i / channels * 3 + (is_bgr ? 2 - channel : channel);
    msl_set_integer(&image, i, channel == 3 ? 255 : msl_integer_at(&rgb, from));
  }
  return feed_temporary(r, image);
}

static msl_status feed_sound(msl_replay *r, msl_span sample, msl_tensor wave) {
  msl_span digits = msl_member(msl_member(r->processing, "audio"), "rate");
  msl_tensor rate = msl_note(sample, "rate").tensor;
  if (!digits.bytes) return unprepared(r, "a sound", "audio");
  double wanted = 0;
  for (size_t i = 0; i < digits.size; i++) wanted = 10 * wanted + digits.bytes[i] - '0';
  if (!rate.dtype || rate.rank || msl_number_at(&rate, 0) != wanted) {
    return feed_prepared(r, sample, "a sound at another rate");
  }
  msl_tensor clipped = wave;
  clipped.dtype = MSL_FLOAT32;
  MSL_TRY(msl_make_room(r->interpreter, &clipped, r->error));
  for (int64_t i = 0, size = msl_size_of(&wave); i < size; i++) {
    double x = msl_number_at(&wave, i);
    msl_set_float(&clipped, i, x > 1 ? 1 : x < -1 ? -1 : x);
  }
  return feed_temporary(r, clipped);
}

msl_status msl_feed(msl_replay *r, msl_span sample) {
  msl_tensor image = msl_note(sample, "image").tensor, wave = msl_note(sample, "audio").tensor;
  if (image.dtype) return feed_image(r, sample, image);
  if (wave.dtype) return feed_sound(r, sample, wave);
  if (!msl_note(sample, "text").tensor.dtype) return feed_arrays(r, sample);
  if (!msl_member(r->processing, "text").bytes) return unprepared(r, "text", "text");
  return feed_prepared(r, sample, "text");
}
