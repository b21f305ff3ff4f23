/* A libFuzzer target: seals any bytes with a right checksum, then opens and runs them.
 * Bytes that start as a replay set are checked against the models that FUZZ_MODELS names. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mslite.h"

enum { CHECKSUM_BYTES = 16, MAX_PORTS = 16, MAX_MODELS = 8, INPUT_BYTES = 1 << 16 };

static void seal(uint8_t *bytes, size_t body_bytes) {
  uint64_t sums[2] = {0, 0};
  for (size_t at = 0; at + 4 <= body_bytes; at += 4)
    sums[1] += sums[0] += *(uint32_t *)(bytes + at);
  memcpy(bytes + body_bytes, sums, sizeof sums);
}

/* After a magic and a version, each record has a length and a checksum. */
static void seal_records(uint8_t *bytes, size_t size) {
  for (uint64_t at = 16, length; at + 8 + CHECKSUM_BYTES <= size; at += length + CHECKSUM_BYTES) {
    memcpy(&length, bytes + at, 8);
    at += 8;
    if (length % 8 || length > size - at - CHECKSUM_BYTES) return;
    seal(bytes + at, length);
  }
}

/* A valid model may loop for ever. */
static int stop_at_once(void *context) { return !context; }

static void run(msl_interpreter *interpreter, int64_t dynamic_size) {
  msl_tensor inputs[MAX_PORTS] = {{0}}, outputs[MAX_PORTS];
  size_t input_count = 0, output_count = 0;
  for (const msl_port *port;
       input_count < MAX_PORTS && (port = msl_input(interpreter, input_count));) {
    msl_tensor *input = &inputs[input_count++];
    double bytes = 8;
    *input = (msl_tensor){.dtype = port->dtype, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
      input->shape[axis] = port->shape[axis] < 0 ? dynamic_size : port->shape[axis];
      bytes *= (double)input->shape[axis];
    }
    if (bytes > INPUT_BYTES) continue;
    uint8_t *data = calloc(1, (size_t)bytes + 1);
    for (size_t at = 0; at < (size_t)bytes; at += 8) data[at] = (uint8_t)(at / 8 % 3);
    input->data = data;
  }
  while (output_count < MAX_PORTS && msl_output(interpreter, output_count)) output_count++;
  msl_error error;
  msl_run(interpreter, inputs, input_count, outputs, output_count, &error);
  for (size_t i = 0; i < input_count; i++) free((void *)inputs[i].data);
}

static const msl_options options = {.memory_limit = 1 << 20, .should_stop = stop_at_once};

static void replay(const uint8_t *bytes, size_t size) {
  static msl_model *models[MAX_MODELS];
  for (int i = 0; i < MAX_MODELS; i++) {
    char path[4096];
    msl_error error;
    snprintf(path, sizeof path, "%s/%d.msl", getenv("FUZZ_MODELS"), i);
    if (!models[i] && msl_model_open(path, &models[i], NULL)) return;
    msl_replay_memory(models[i], &options, bytes, size, NULL, &error);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint8_t *bytes = malloc(size + 1);
  memcpy(bytes, data, size);
  for (size_t at = 0; at + 8 <= size; at += 64) {
    bool has_records = !memcmp(bytes + at, "MSLREPLY", 8) || !memcmp(bytes + at, "MSLCHECK", 8);
    if (has_records) seal_records(bytes + at, size - at);
  }
  if (size >= 8 && !memcmp(bytes, "MSLREPLY", 8)) replay(bytes, size);
  if (size >= CHECKSUM_BYTES) seal(bytes, size - CHECKSUM_BYTES);
  msl_model *model;
  msl_interpreter *interpreter = NULL;
  msl_error error;
  if (!msl_model_from_memory(bytes, size, &model, &error) &&
      !msl_interpreter_open(model, &options, &interpreter, &error)) {
    run(interpreter, 3);
    run(interpreter, 5);
    msl_label(model, 2);
    msl_self_check(model, &options, &error);
    msl_replay_embedded(model, &options, NULL, &error);
  }
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  free(bytes);
  return 0;
}
