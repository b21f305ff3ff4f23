/* A model's labels and settings, and how they differ from those that a set was recorded with. */
#include <string.h>

#include "message.h"
#include "replay.h"

static void skip(msl_span *text, size_t bytes) {
  *text = (msl_span){text->bytes + bytes, text->size - bytes};
}

/* Takes a key or a value from JSON, with the brace, colon or comma before it. */
static msl_span take_item(msl_span *rest) {
  if (!rest->size) return (msl_span){0};
  do skip(rest, 1);
  while (rest->size && *rest->bytes == ' ');
  size_t size = 0, depth = 0;
  for (bool in_string = false, is_escaped = false; size < rest->size; size++) {
    uint8_t c = rest->bytes[size];
    if (c == '"' && !is_escaped) in_string = !in_string;
    is_escaped = c == '\\' && !is_escaped;
    if (in_string) continue;
    if (!depth && strchr(",:]}", c)) break;
    if (c == '[' || c == '{') depth++;
    if (c == ']' || c == '}') depth--;
  }
  skip(rest, size);
  return (msl_span){rest->bytes - size, size};
}

static bool next_member(msl_span *rest, msl_span *key, msl_span *value) {
  msl_span quoted = take_item(rest);
  if (quoted.size < 2) return false;
  *key = (msl_span){quoted.bytes + 1, quoted.size - 2};
  *value = take_item(rest);
  return true;
}

static msl_span member_named(msl_span object, msl_span wanted) {
  for (msl_span key, value; next_member(&object, &key, &value);) {
    if (msl_spans_equal(key, wanted)) return value;
  }
  return (msl_span){0};
}

msl_span msl_member(msl_span object, const char *key) {
  return member_named(object, msl_span_of(key));
}

/* 1.0 is 1. */
static void skip_zero_fraction(msl_span *text) {
  if (text->size < 2 || memcmp(text->bytes, ".0", 2)) return;
  if (text->size == 2 || strchr(",]}", text->bytes[2])) skip(text, 2);
}

static bool is_same_value(msl_span a, msl_span b) {
  for (;; skip(&a, 1), skip(&b, 1)) {
    skip_zero_fraction(&a);
    skip_zero_fraction(&b);
    if (!a.size || !b.size) return a.size == b.size;
    if (*a.bytes != *b.bytes) return false;
  }
}

msl_status msl_find_changes(const msl_replay *replay) {
  msl_span labels = msl_note(replay->head, "labels").content;
  if (labels.bytes && !msl_spans_equal(labels, msl_attached(replay->model, "labels"))) {
    return msl_fail(replay->error, MSL_CHECK_FAILED, "the set was recorded with other labels");
  }
  msl_span sections = msl_note(replay->head, "processing").content;
  /* A set from a bare network says nothing of the processing that is baked in later. */
  for (msl_span own = replay->processing, name, section; next_member(&own, &name, &section);) {
    if (!sections.size || member_named(sections, name).bytes) continue;
    return msl_fail(replay->error, MSL_CHECK_FAILED,
                    "the model has [%s] processing, which the set was recorded without",
                    msl_excerpt_of(name).text);
  }
  for (msl_span name, recorded, key, was; next_member(&sections, &name, &recorded);) {
    msl_span section = member_named(replay->processing, name);
    if (!section.bytes) {
      return msl_fail(replay->error, MSL_CHECK_FAILED,
                      "the set was recorded with [%s] processing, which the model lacks",
                      msl_excerpt_of(name).text);
    }
    while (next_member(&recorded, &key, &was)) {
      /* Settings that only one of two releases knows are no change. */
      msl_span now = member_named(section, key);
      if (!now.bytes || is_same_value(was, now)) continue;
      return msl_fail(replay->error, MSL_CHECK_FAILED,
                      "the model has %s = %s under [%s], but the set was recorded with %s",
                      msl_excerpt_of(key).text, msl_excerpt_of(now).text, msl_excerpt_of(name).text,
                      msl_excerpt_of(was).text);
    }
  }
  return MSL_OK;
}

static bool is_gap(uint8_t c) { return c <= ' ' || c == '-' || c == '_'; }
static bool is_digit(uint8_t c) { return c >= '0' && c <= '9'; }
static uint8_t lower(uint8_t c) { return c >= 'A' && c <= 'Z' ? c | 32 : c; }

static msl_span take_word(msl_span *text) {
  while (text->size && is_gap(*text->bytes)) skip(text, 1);
  msl_span word = {text->bytes, 0};
  for (; text->size && !is_gap(*text->bytes); word.size++) skip(text, 1);
  return word;
}

static bool has_same_words(msl_span a, msl_span b) {
  while (a.size || b.size) {
    msl_span x = take_word(&a), y = take_word(&b);
    if (x.size != y.size) return false;
    for (size_t i = 0; i < x.size; i++) {
      if (lower(x.bytes[i]) != lower(y.bytes[i])) return false;
    }
  }
  return true;
}

/* ImageNet's lists have lines like "n01440764 tench", and either half names the class. */
static bool is_half_of(msl_span name, msl_span label) {
  enum { ID_BYTES = 9 };
  size_t at = label.size && label.bytes[0] == 'n';
  while (at && at < label.size && is_digit(label.bytes[at])) at++;
  if (at != ID_BYTES) return false;
  while (at < label.size && label.bytes[at] < 'A' && !is_digit(label.bytes[at])) at++;
  return at > ID_BYTES && (has_same_words(name, (msl_span){label.bytes, ID_BYTES}) ||
                           has_same_words(name, (msl_span){label.bytes + at, label.size - at}));
}

msl_status msl_find_label(const msl_replay *replay, msl_span name, int64_t *number) {
  msl_span rest = msl_attached(replay->model, "labels");
  int64_t alike = MSL_NONE;
  const uint8_t *end;
  for (*number = 0; rest.size && (end = memchr(rest.bytes, 0, rest.size)); ++*number) {
    msl_span label = {rest.bytes, (size_t)(end - rest.bytes)};
    if (msl_spans_equal(name, label)) return MSL_OK;
    if (alike < 0 && (has_same_words(name, label) || is_half_of(name, label))) alike = *number;
    skip(&rest, label.size + 1);
  }
  if (!*number) {
    return msl_fail(replay->error, MSL_BAD_INPUT,
                    "its answer is the label '%s'\nTo fix: convert the model with --labels",
                    msl_excerpt_of(name).text);
  }
  if (alike >= 0) *number = alike;
  for (size_t i = 0; alike < 0 && i < name.size; i++) {
    if (name.bytes[i] < 0x80) continue;
    /* Only Unicode's tables could tell whether it is another spelling of a label. */
    return msl_fail(replay->error, MSL_UNSUPPORTED,
                    "the model has no label '%s'\nTo fix: spell it as the model does",
                    msl_excerpt_of(name).text);
  }
  return MSL_OK;
}
