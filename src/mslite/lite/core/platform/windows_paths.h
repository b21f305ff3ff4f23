/* Paths are UTF-8 everywhere in mslite, and UTF-16 in Windows. */
#pragma once
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "platform.h"

/* For msl_release. NULL on failure, with the reason in GetLastError. */
static inline wchar_t *wide_path(const char *path) {
  int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
  wchar_t *wide = length ? msl_allocate((size_t)length * sizeof *wide) : NULL;
  if (wide) MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
  if (length && !wide) SetLastError(ERROR_NOT_ENOUGH_MEMORY);
  return wide;
}

static inline const char *last_reason(void) {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return "there is no such file or folder";
    case ERROR_ACCESS_DENIED:
      return "access is denied, or it is a folder";
    case ERROR_USER_MAPPED_FILE:
    case ERROR_SHARING_VIOLATION:
      return "the file is in use";
    case ERROR_NO_UNICODE_TRANSLATION:
      return "the path is not UTF-8";
    case ERROR_INVALID_NAME:
    case ERROR_FILENAME_EXCED_RANGE:
      return "the path is not valid, or too long";
    case ERROR_COMMITMENT_LIMIT:
    case ERROR_NOT_ENOUGH_MEMORY:
      return "out of memory";
    case ERROR_DISK_FULL:
      return "the disk is full";
    default:
      return "Windows refused";
  }
}
