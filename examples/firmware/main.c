/* Runs net.msl on a Cortex-M4, and says what that took. docs/microcontrollers.md builds it. */
#include "board.h"
#include "mslite.h"
#include "net_model.h"

#ifdef SELF_CHECK
static uint64_t arena[NET_MODEL_CHECK_ARENA_BYTES / 8];
#else
static uint64_t arena[NET_MODEL_ARENA_BYTES / 8];
#endif
static uint64_t zeros[NET_MODEL_INPUT_BYTES / 8 + 1]; /* in place of a sensor's readings */
static msl_error error;

static int fail(void) {
  board_print(error.message);
  board_print("\n");
  return 1;
}

static void report(const char *name, int32_t number) {
  board_print(name);
  board_print(": ");
  board_print_number(number);
  board_print("\n");
}

static msl_tensor input_at(const msl_interpreter *interpreter, int index) {
  static const int32_t shapes[][MSL_MAX_RANK] = NET_MODEL_INPUT_SHAPES;
  const msl_port *port = msl_input(interpreter, index);
  msl_tensor x = {zeros, port->dtype, port->rank, {0}};
  for (int axis = 0; axis < x.rank; axis++) x.shape[axis] = shapes[index][axis];
  return x;
}

int main(void) {
  msl_model *model;
  msl_interpreter *interpreter;
  msl_set_arena(arena, sizeof arena);
  if (msl_model_from_memory(net_model, sizeof net_model, &model, &error)) return fail();
#ifdef SELF_CHECK
  if (msl_self_check(model, 0, &error)) return fail();
  board_print("The self-check passed.\n");
#endif
  if (msl_interpreter_open(model, 0, &interpreter, &error)) return fail();

  msl_tensor x[NET_MODEL_INPUTS], y[NET_MODEL_OUTPUTS];
  for (int i = 0; i < NET_MODEL_INPUTS; i++) x[i] = input_at(interpreter, i);
  if (msl_prepare(interpreter, x, NET_MODEL_INPUTS, &error)) return fail();

  board_instructions();
  if (msl_run(interpreter, x, NET_MODEL_INPUTS, y, NET_MODEL_OUTPUTS, &error)) return fail();
  report("instructions", board_instructions());
  report("stack bytes", board_stack_bytes());
  return 0;
}
