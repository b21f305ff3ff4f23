/* What compiled code calls, and only MinGW's libraries have. */
#include <math.h>

/* Touches each page of a frame of RAX bytes, in order, as Windows grows a stack one guard page at a
 * time. It keeps every register. */
__asm__(
    ".text\n"
    ".globl ___chkstk_ms\n"
    "___chkstk_ms:\n"
    "  push %rax\n"
    "  push %rcx\n"
    "  lea 24(%rsp), %rcx\n"
    "1:cmp $4096, %rax\n"
    "  jb 2f\n"
    "  sub $4096, %rcx\n"
    "  sub $4096, %rax\n"
    "  testb $0, (%rcx)\n"
    "  jmp 1b\n"
    "2:sub %rax, %rcx\n"
    "  testb $0, (%rcx)\n"
    "  pop %rcx\n"
    "  pop %rax\n"
    "  ret\n");

/* Its headers call these where they do not inline them. */
#define CLASSIFIERS(type, suffix)                                                          \
  int __fpclassify##suffix(type x) {                                                       \
    return __builtin_fpclassify(FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL, FP_ZERO, x); \
  }                                                                                        \
  int __isnan##suffix(type x) { return x != x; }                                           \
  int __signbit##suffix(type x) { return __builtin_signbit(x); }

CLASSIFIERS(double, )
CLASSIFIERS(float, f)

void sincos(double x, double *sine, double *cosine) {
  volatile double same = x; /* Or the compiler would make a sincos of these two. */
  *sine = sin(x);
  *cosine = cos(same);
}
