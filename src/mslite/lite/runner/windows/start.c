/* Stands in for MinGW's start-up code, which zig takes minutes to build. Windows' own C library has
 * all else, and one function behind each family of printf. */
#include <corecrt_startup.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int wmain(int argc, wchar_t **words);

void start(void) {
  _configure_wide_argv(_crt_argv_unexpanded_arguments);
  exit(wmain(__argc, __wargv));
}

#define RETURN_WITH_ARGUMENTS(call) \
  va_list arguments;                \
  va_start(arguments, format);      \
  int count = call;                 \
  va_end(arguments);                \
  return count

int vfprintf(FILE *file, const char *format, va_list arguments) {
  return __stdio_common_vfprintf(0, file, format, NULL, arguments);
}

int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
  uint64_t as_in_c99 = _CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR;
  return __stdio_common_vsprintf(as_in_c99, text, size, format, NULL, arguments);
}

int printf(const char *format, ...) { RETURN_WITH_ARGUMENTS(vfprintf(stdout, format, arguments)); }

int fprintf(FILE *file, const char *format, ...) {
  RETURN_WITH_ARGUMENTS(vfprintf(file, format, arguments));
}

int sprintf(char *text, const char *format, ...) {
  RETURN_WITH_ARGUMENTS(vsnprintf(text, INT32_MAX, format, arguments));
}

int snprintf(char *text, size_t size, const char *format, ...) {
  RETURN_WITH_ARGUMENTS(vsnprintf(text, size, format, arguments));
}
