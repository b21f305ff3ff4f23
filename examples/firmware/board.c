/* Starts a Cortex-M4, and talks to the debugger or the emulator by semihosting. */
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define TICK_CONTROL REGISTER(0xE000E010)
#define TICK_RELOAD REGISTER(0xE000E014)
#define TICK_VALUE REGISTER(0xE000E018)
#define TICK_MASK 0xFFFFFF
#define NANOSECONDS_PER_TICK 40
#define PAINT 0xC0DEC0DE

enum { WRITE_TEXT = 0x04, EXIT = 0x20, APPLICATION_ENDED = 0x20026, CRASHED = 99 };

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[]; /* board.ld */
int main(void);

static void ask_host(uint32_t operation, const void *argument) {
  register uint32_t r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void finish(uint32_t status) { ask_host(EXIT, (uint32_t[]){APPLICATION_ENDED, status}); }

static void crash(void) { finish(CRASHED); }

void reset(void) {
  COPROCESSOR_ACCESS |= 0xF << 20; /* The library needs the FPU on. */
  __asm__ volatile("dsb\n isb");
  volatile uint32_t *at = data_start, *stack;
  __asm__("mov %0, sp" : "=r"(stack));
  for (const uint32_t *from = data_image; at < data_end;) *at++ = *from++;
  while (at < bss_end) *at++ = 0;
  while (at < stack) *at++ = PAINT;
  TICK_RELOAD = TICK_MASK;
  TICK_CONTROL = 5; /* on, at the processor's clock */
  finish((uint32_t)main());
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, crash, crash}};

void board_print(const char *text) { ask_host(WRITE_TEXT, text); }

void board_print_number(int32_t number) {
  uint32_t size = number < 0 ? -(uint32_t)number : (uint32_t)number;
  if (number < 0) board_print("-");
  if (size > 9) board_print_number((int32_t)(size / 10));
  board_print((char[]){(char)('0' + size % 10), 0});
}

int32_t board_stack_bytes(void) {
  const uint32_t *at = bss_end;
  while (*at == PAINT) at++;
  return (int32_t)((uintptr_t)stack_top - (uintptr_t)at);
}

int32_t board_instructions(void) {
  static uint32_t last;
  uint32_t before = last;
  last = TICK_VALUE;
  return (int32_t)((before - last) & TICK_MASK) * NANOSECONDS_PER_TICK;
}
