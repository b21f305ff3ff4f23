/* Runs a model on a replay set, and judges it as replay/checking.py does. */
#include "replay.h"

#include <string.h>

#include "message.h"
#include "platform.h"

#define DEFAULT_ERROR 1e-3

static const char *const tag_names[] = {"typical", "boundary", "past-failure", "high-risk"};

typedef struct {
  int64_t index;
  msl_span name;
  msl_difference difference;
} outcome;

typedef struct {
  double error, changed; /* the tolerances */
  outcome first_beyond, first_changed;
} tally;

static msl_status damaged(msl_error *error) {
  return msl_fail(error, MSL_BAD_FILE,
                  "the replay set is truncated or damaged\nTo fix: copy or record it again");
}

static msl_status open_interpreter(msl_replay *r, const msl_options *options) {
  msl_options chosen = options ? *options : (msl_options){0};
  msl_span recorded = msl_note(r->head, "graph").content;
  msl_excerpt name = msl_excerpt_of(recorded);
  if (!chosen.graph && recorded.size) chosen.graph = name.text;
  MSL_TRY(msl_interpreter_open(r->model, &chosen, &r->interpreter, r->error));
  const msl_graph *graph = r->interpreter->main->graph;
  r->input_count = graph->inputs.count - graph->state_count;
  r->output_count = graph->outputs.count - graph->state_count;
  if (!MSL_TAKE(&r->heap, r->inputs, r->input_count) ||
      !MSL_TAKE(&r->heap, r->converted, r->input_count) ||
      !MSL_TAKE(&r->heap, r->found, r->output_count) ||
      !MSL_TAKE(&r->heap, r->golden, r->output_count) ||
      !MSL_TAKE(&r->heap, r->scales, r->output_count) ||
      !MSL_TAKE(&r->heap, r->roles, r->output_count)) {
    return msl_out_of_memory(r->error);
  }
  fb_buffer head = r->model->head;
  fb_vector graphs = fb_list(&head, fb_root(&head, 4), FB_MODEL_GRAPHS, 4);
  fb_table table = fb_table_at(&head, graphs, (int32_t)(graph - r->interpreter->model->graphs));
  fb_vector ports = fb_list(&head, table, FB_GRAPH_OUTPUTS, 4);
  for (int32_t i = 0; i < r->output_count; i++) {
    r->roles[i] = (uint8_t)fb_scalar(&head, fb_table_at(&head, ports, i), FB_PORT_ROLE, 1, 0);
  }
  return MSL_OK;
}

static msl_status run_sample(msl_replay *r, msl_span sample, msl_difference *difference) {
  for (size_t i = 0; msl_state(r->interpreter, i); i++) {
    msl_set_state(r->interpreter, i, NULL, NULL);
  }
  MSL_TRY(msl_feed(r, sample));
  MSL_TRY(msl_run(r->interpreter, r->inputs, (size_t)r->input_count, r->found,
                  (size_t)r->output_count, r->error));
  return msl_judge(r, sample, difference);
}

static msl_status try_sample(msl_replay *r, msl_span sample, outcome *now) {
  msl_error cause, *error = r->error;
  r->error = &cause;
  msl_status status = run_sample(r, sample, &now->difference);
  r->error = error;
  for (int32_t i = 0; i < r->input_count; i++) {
    msl_release((void *)r->converted[i]);
    r->converted[i] = NULL;
  }
  if (status == MSL_OK) return MSL_OK;
  return msl_fail(error, status, "sample '%s': %s", msl_excerpt_of(now->name).text, cause.message);
}

static void count(msl_replay_counts *counts, const msl_difference *difference, bool is_beyond) {
  counts->samples++;
  counts->beyond += is_beyond;
  counts->changed += difference->changed;
  counts->max_error = msl_larger(counts->max_error, difference->error);
}

static void append_class(const msl_replay *r, const char *lead, int64_t number) {
  const char *label = msl_label(r->model, number);
  if (number < 0 || (label && *label)) {
    msl_append(r->error, " %s '%s'", lead, label ? label : "none");
  } else {
    msl_append(r->error, " %s '%d'", lead, number);
  }
}

static msl_status explain(const msl_replay *r, int tag, const tally *t, const outcome *failed,
                          const msl_replay_counts *counts) {
  const msl_difference *d = &failed->difference;
  bool is_beyond = failed == &t->first_beyond;
  msl_fail(r->error, MSL_CHECK_FAILED, "%d of %d %s samples %s. The first is '%s'",
           is_beyond ? counts->beyond : counts->changed, counts->samples, tag_names[tag],
           is_beyond ? "differ by more than their tolerance" : "changed their decision",
           msl_excerpt_of(failed->name).text);
  if (is_beyond && d->output == MSL_NONE) {
    msl_append(r->error, ": it has an output that the model lacks");
  } else if (is_beyond) {
    msl_append(r->error, ": output '%s' %s", msl_output(r->interpreter, (size_t)d->output)->name,
               d->cause ? d->cause : "is off by ");
    if (!d->cause) msl_append_roughly(r->error, d->error);
    if (!d->cause) msl_append(r->error, " of its largest value");
  } else if (d->has_classes && d->expected != d->found) {
    append_class(r, "and went from", d->expected);
    append_class(r, "to", d->found);
  }
  return MSL_CHECK_FAILED;
}

static msl_status conclude(const msl_replay *r, const tally *tallies, msl_replay_result *result) {
  msl_status status = MSL_OK;
  for (int tag = 0; tag < MSL_TAG_COUNT; tag++) {
    const tally *t = &tallies[tag];
    const msl_replay_counts *counts = &result->tags[tag];
    const outcome *failed = counts->beyond ? &t->first_beyond : NULL;
    if ((double)counts->changed > t->changed * (double)counts->samples) {
      if (!failed || t->first_changed.index < failed->index) failed = &t->first_changed;
    }
    if (!failed || (status && result->first_failed < failed->index)) continue;
    result->first_failed = failed->index;
    status = explain(r, tag, t, failed, counts);
  }
  /* A changed setting is the likely cause of the rest, so its message wins. */
  MSL_TRY(msl_find_changes(r));
  return status;
}

/* The set's tolerances, or else a lossy model's, or else those of floats. */
static tally start_tally(const msl_replay *r, const msl_tensor *limits, int tag) {
  double chosen[2] = {DEFAULT_ERROR, tag == MSL_BOUNDARY};
  msl_span lossy = msl_attached(r->model, "tolerances");
  msl_span checksum = {r->model->weights + r->model->weights_bytes, MSL_CHECKSUM_BYTES};
  bool is_own_set = msl_spans_equal(checksum, msl_note(r->head, "model").content);
  if (lossy.size == sizeof chosen * MSL_TAG_COUNT && !is_own_set) {
    memcpy(chosen, lossy.bytes + sizeof chosen * (size_t)tag, sizeof chosen);
  } else if (r->model->is_in_float16) { /* Those of --quant fp16. */
    chosen[0] = 0.02;
    if (tag == MSL_TYPICAL) chosen[1] = 0.01;
  }
  for (int i = 0; i < 2; i++) {
    if (msl_number_at(limits, 2 * tag + i) >= 0) chosen[i] = msl_number_at(limits, 2 * tag + i);
  }
  return (tally){.error = chosen[0], .changed = tag == MSL_HIGH_RISK ? 0 : chosen[1]};
}

static msl_status check(msl_replay *r, const msl_options *options, msl_span rest,
                        msl_replay_result *result) {
  MSL_TRY(msl_open_records(&rest, "MSLREPLY", "replay set", r->error));
  if (!msl_next_record(&rest, &r->head)) return damaged(r->error);
  msl_span tags = msl_note(r->head, "tags").content;
  msl_tensor limits = msl_note(r->head, "tolerances").tensor;
  if (!tags.size || msl_size_of(&limits) != 2 * MSL_TAG_COUNT) return damaged(r->error);
  tally tallies[MSL_TAG_COUNT];
  for (int tag = 0; tag < MSL_TAG_COUNT; tag++) tallies[tag] = start_tally(r, &limits, tag);
  MSL_TRY(open_interpreter(r, options));
  for (size_t index = 0; index < tags.size; index++) {
    msl_span sample;
    uint8_t tag = tags.bytes[index];
    if (tag >= MSL_TAG_COUNT || !msl_next_record(&rest, &sample)) return damaged(r->error);
    outcome now = {.index = (int64_t)index, .name = msl_note(sample, "name").content};
    MSL_TRY(try_sample(r, sample, &now));
    bool is_beyond = now.difference.error > tallies[tag].error;
    if (!result->tags[tag].beyond) tallies[tag].first_beyond = now;
    if (!result->tags[tag].changed) tallies[tag].first_changed = now;
    count(&result->tags[tag], &now.difference, is_beyond);
    count(&result->all, &now.difference, is_beyond);
  }
  return rest.size ? damaged(r->error) : conclude(r, tallies, result);
}

static void clear(msl_replay_result *result) {
  if (result) *result = (msl_replay_result){.first_failed = MSL_NONE};
}

msl_status msl_replay_memory(const msl_model *model, const msl_options *options, const void *bytes,
                             size_t size, msl_replay_result *result, msl_error *error) {
  msl_replay_result unwanted;
  if (!result) result = &unwanted;
  clear(result);
  msl_replay r = {.model = model, .processing = msl_attached(model, "processing"), .error = error};
  msl_status status = check(&r, options, (msl_span){bytes, size}, result);
  msl_interpreter_close(r.interpreter);
  msl_heap_release(&r.heap);
  return status;
}

msl_status msl_replay_embedded(const msl_model *model, const msl_options *options,
                               msl_replay_result *result, msl_error *error) {
  msl_span set = msl_attached(model, "replay");
  if (set.bytes) return msl_replay_memory(model, options, set.bytes, set.size, result, error);
  clear(result);
  return msl_fail(error, MSL_NO_CHECK,
                  "the model holds no replay set\nTo fix: convert it with --embed-replay");
}

msl_status msl_replay_file(const msl_model *model, const msl_options *options, const char *path,
                           msl_replay_result *result, msl_error *error) {
  msl_span set;
  clear(result);
  const char *reason = msl_map_file(path, &set.bytes, &set.size);
  if (reason) return msl_fail(error, MSL_BAD_FILE, "cannot read '%s': %s", path, reason);
  msl_status status = msl_replay_memory(model, options, set.bytes, set.size, result, error);
  msl_unmap_file(set.bytes, set.size);
  return status;
}
