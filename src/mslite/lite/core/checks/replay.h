/* The parts of a replay check. They follow the Python package's rules, and give its verdicts. */
#pragma once
#include "elements.h"
#include "interpreter.h"
#include "records.h"

typedef enum { MSL_BY_TYPE, MSL_RANKING, MSL_DETECTIONS } msl_role;

typedef struct {
  const msl_model *model;
  msl_interpreter *interpreter;
  msl_span head, processing;
  msl_heap heap;
  int32_t input_count, output_count;
  msl_tensor *inputs;
  const void **converted; /* for each input: memory to release, or NULL */
  msl_tensor *found;
  msl_tensor *golden; /* parallel to `found`; the type is 0 where the sample has none */
  double *scales;
  uint8_t *roles;
  msl_error *error;
} msl_replay;

typedef struct {
  double error;
  int32_t output;    /* the one that has the error, or MSL_NONE if the model lacks it */
  const char *cause; /* why the error is infinite */
  bool changed;
  bool has_classes;
  int64_t expected, found;
} msl_difference;

/* feeding.c: sets the inputs from a sample's fields. */
msl_status msl_feed(msl_replay *replay, msl_span sample);
/* comparison.c: compares what was found with the sample's answer. */
msl_status msl_judge(msl_replay *replay, msl_span sample, msl_difference *difference);

/* settings.c: MSL_CHECK_FAILED if the labels or the processing are not those of the set. */
msl_status msl_find_changes(const msl_replay *replay);
/* The JSON of an object's member, or a span without bytes. */
msl_span msl_member(msl_span object, const char *key);
/* The class that a label names, or the number of labels if it names none. */
msl_status msl_find_label(const msl_replay *replay, msl_span name, int64_t *number);
