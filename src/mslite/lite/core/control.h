/* If and Loop, the only operators that the core runs itself. */
#pragma once
#include "interpreter.h"

/* At load: whether the step's inputs and outputs match its subgraphs in number. */
bool msl_control_fits(const msl_step *step, const msl_node *node);
msl_status msl_run_control(msl_interpreter *self, msl_frame *frame, int32_t index);
