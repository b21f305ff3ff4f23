/* Serves one job, which qemu has loaded into the board's second memory. See test_cortex_m.py. */
#include <string.h>

#include "board.h"
#include "mslite.h"

enum { GUARD_BYTES = 64, POISON = 0xA5, MAX_PORTS = 4 };

typedef struct {
  const void *model, *replay;
  size_t model_bytes, replay_bytes, arena_bytes, check_arena_bytes, stride, runs, input_count;
  const msl_tensor *inputs; /* for each run */
} job;

static const job *const given = (const job *)0x21000000;
static _Alignas(8) uint8_t memory[2 << 20];
static msl_error error;

static void say(const char *name, int32_t number) {
  board_print(name);
  board_print(" ");
  board_print_number(number);
  board_print("\n");
}

static void print_tensor(const msl_tensor *y) {
  static const uint8_t widths[] = {0, 4, 2, 8, 1, 1, 2, 4, 8, 1, 2, 4, 8};
  size_t size = widths[y->dtype];
  for (int axis = 0; axis < y->rank; axis++) size *= (size_t)y->shape[axis];
  board_print("output ");
  for (const uint8_t *at = y->data; size--; at++) {
    board_print((char[]){"0123456789abcdef"[*at >> 4], "0123456789abcdef"[*at & 15], 0});
  }
  board_print("\n");
}

static msl_status use(int prints) {
  msl_model *model;
  msl_interpreter *interpreter = NULL;
  msl_status status = msl_model_from_memory(given->model, given->model_bytes, &model, &error);
  if (!status) status = msl_interpreter_open(model, NULL, &interpreter, &error);
  for (size_t run = 0; !status && run < given->runs; run++) {
    msl_tensor outputs[MAX_PORTS];
    size_t count = 0;
    while (msl_output(interpreter, count)) count++;
    status = msl_run(interpreter, given->inputs + run * given->input_count, given->input_count,
                     outputs, count, &error);
    for (size_t i = 0; prints && !status && i < count; i++) print_tensor(&outputs[i]);
  }
  msl_interpreter_close(interpreter);
  msl_model_close(model);
  return status;
}

/* A second use shows that closing gave everything back, after a failure too. */
static int behaves(size_t bytes, size_t skew, msl_status expected) {
  uint8_t *arena = memory + GUARD_BYTES + skew;
  memset(memory, POISON, 2 * GUARD_BYTES + skew + bytes);
  msl_set_arena(arena, bytes);
  int is_right = use(0) == expected;
  size_t peak = msl_arena_peak();
  is_right &= use(0) == expected && msl_arena_peak() == peak;
  for (int i = 0; i < GUARD_BYTES; i++) {
    is_right &= arena[-1 - i] == POISON && arena[bytes + i] == POISON;
  }
  if (!is_right) say("misbehaves", (int32_t)bytes);
  return is_right;
}

static void check(const char *name, size_t arena_bytes, int replays) {
  msl_model *model;
  msl_set_arena(memory, arena_bytes);
  msl_status status = msl_model_from_memory(given->model, given->model_bytes, &model, &error);
  if (!status && !replays) status = msl_self_check(model, NULL, &error);
  if (!status && replays) {
    status = msl_replay_memory(model, NULL, given->replay, given->replay_bytes, NULL, &error);
  }
  say(name, status);
}

int main(void) {
  size_t needed = given->arena_bytes;
  memset(memory, POISON, needed);
  msl_set_arena(memory, needed);
  if (use(1)) return board_print(error.message), 2;
  say("peak", (int32_t)msl_arena_peak());
  check("self-check", given->check_arena_bytes, 0);
  if (given->replay_bytes) check("replay", sizeof memory, 1);
  if (!given->stride) return 0;
  int is_right = behaves(needed - 1, 0, MSL_OUT_OF_MEMORY);
  is_right &= behaves(needed + 4, 3, MSL_OUT_OF_MEMORY) && behaves(needed + 5, 3, MSL_OK);
  for (size_t bytes = 0; bytes < needed; bytes += given->stride) {
    is_right &= behaves(bytes, 0, MSL_OUT_OF_MEMORY);
  }
  return !is_right;
}
