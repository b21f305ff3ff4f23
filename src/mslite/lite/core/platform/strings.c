/* The string functions that a compiler has no built-in for, where there is no C library. */
#include <string.h>

void *memchr(const void *bytes, int wanted, size_t size) {
  for (const unsigned char *at = bytes; size; size--, at++) {
    if (*at == (unsigned char)wanted) return (void *)at;
  }
  return NULL;
}

int memcmp(const void *a, const void *b, size_t size) {
  for (const unsigned char *x = a, *y = b; size; size--, x++, y++) {
    if (*x != *y) return *x - *y;
  }
  return 0;
}

size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

char *strchr(const char *text, int wanted) { return memchr(text, wanted, strlen(text) + 1); }

int strcmp(const char *a, const char *b) { return memcmp(a, b, strlen(a) + 1); }
