/* Scores the weights on samples, and decides whether they may replace the model's own. */
#include <math.h>

#include "trainer.h"

#define MOST_AT_ONCE 64
/* With as many samples right as before, the cross-entropy may rise this much by chance. */
#define LOSS_MARGIN 0.1

msl_status msl_trainer_evaluate(msl_trainer *self, size_t first, size_t count, msl_score *score,
                                msl_error *error) {
  double loss = 0, correct = 0;
  size_t classified = 0;
  MSL_TRY(msl_check_range(self, first, count, error));
  for (size_t done = 0, taken; done < count; done += taken) {
    size_t numbers[MOST_AT_ONCE];
    taken = count - done < MOST_AT_ONCE ? count - done : MOST_AT_ONCE;
    for (size_t i = 0; i < taken; i++) numbers[i] = first + done + i;
    MSL_TRY(msl_run_stack(self, MSL_LOSS, numbers, &taken, error));
    loss += msl_scalar_output(self, MSL_LOSS_SUM);
    if (!self->samples[numbers[0]]->is_class) continue;
    correct += msl_scalar_output(self, MSL_CORRECT);
    classified += taken;
  }
  *score = (msl_score){loss / (double)count, classified ? correct / (double)classified : -1};
  return MSL_OK;
}

static msl_status evaluate_stored(msl_trainer *self, size_t first, size_t count, msl_score *score,
                                  msl_error *error) {
  for (size_t i = 0; i < self->weight_count; i++)
    *msl_weight_input(self, i) = self->weights[i].stored;
  msl_status status = msl_trainer_evaluate(self, first, count, score, error);
  for (size_t i = 0; i < self->weight_count; i++)
    msl_trainer_weight(self, i, msl_weight_input(self, i));
  return status;
}

static bool is_worse(const msl_score *before, const msl_score *after) {
  if (!isfinite(after->loss)) return true;
  if (after->accuracy != before->accuracy) return after->accuracy < before->accuracy;
  return after->loss > before->loss + (after->accuracy < 0 ? 0 : LOSS_MARGIN);
}

/* Learning moves every score, so a classifier answers for its decisions alone. A replay finds no
 * decision in a single score, which leaves only its tolerance. */
static msl_status check_high_risk(msl_trainer *self, const void *set, size_t size, bool classifies,
                                  msl_error *error) {
  bool decides = classifies && self->facts->targets != 1;
  msl_model *tuned;
  msl_replay_result result;
  MSL_TRY(msl_trainer_model(self, &tuned, NULL, NULL, error));
  msl_status status = msl_replay_memory(tuned, &self->options, set, size, &result, error);
  msl_model_close(tuned);
  if (status != MSL_OK && status != MSL_CHECK_FAILED) return status;
  const msl_replay_counts *risky = &result.tags[MSL_HIGH_RISK];
  int64_t failed = risky->changed || decides ? risky->changed : risky->beyond;
  if (!failed) return MSL_OK;
  return msl_fail(error, MSL_CHECK_FAILED, "the tuned model fails %d of %d high-risk samples%s",
                  failed, risky->samples, risky->changed ? "" : ", by their tolerance");
}

msl_status msl_trainer_accept(msl_trainer *self, size_t first, size_t count, const void *replay,
                              size_t replay_size, msl_score *before, msl_score *after,
                              msl_error *error) {
  msl_score unwanted[2];
  if (!before) before = &unwanted[0];
  if (!after) after = &unwanted[1];
  if (!replay) replay = msl_attachment(self->model, "replay", &replay_size);
  if (replay && !count) { /* No label tells whether the model is a classifier. */
    *before = *after = (msl_score){NAN, -1};
    return check_high_risk(self, replay, replay_size, true, error);
  }
  MSL_TRY(evaluate_stored(self, first, count, before, error));
  MSL_TRY(msl_trainer_evaluate(self, first, count, after, error));
  if (is_worse(before, after)) {
    return msl_fail(error, MSL_CHECK_FAILED, "the tuned model is worse on the %d held-out samples",
                    (int64_t)count);
  }
  return replay ? check_high_risk(self, replay, replay_size, after->accuracy >= 0, error) : MSL_OK;
}
