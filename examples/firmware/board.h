/* What the example needs of its board, here qemu's mps2-an386. A vendor's kit has the like. */
#pragma once
#include <stdint.h>

void board_print(const char *text);
void board_print_number(int32_t number);
/* The most that has been in use since the reset. */
int32_t board_stack_bytes(void);
/* Since the last call, to the nearest 40. It counts only under `qemu -icount shift=0`. */
int32_t board_instructions(void);
