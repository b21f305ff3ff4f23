/* The headers in this folder declare what the core uses, so that a compiler needs no C library. */
#pragma once
#include <stddef.h>

#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset

void *memchr(const void *bytes, int wanted, size_t size);
int memcmp(const void *a, const void *b, size_t size);
char *strchr(const char *text, int wanted);
int strcmp(const char *a, const char *b);
size_t strlen(const char *text);
