/* Saves a tuned model on Windows. */
#include <string.h>

#include "message.h"
#include "windows_paths.h"

#define MOST_BYTES_A_WRITE ((DWORD)1 << 30)

/* Each returns NULL, or the reason for failing. */
static const char *write_all(HANDLE file, const uint8_t *bytes, size_t size) {
  for (DWORD written; size; bytes += written, size -= written) {
    DWORD piece = size < MOST_BYTES_A_WRITE ? (DWORD)size : MOST_BYTES_A_WRITE;
    if (!WriteFile(file, bytes, piece, &written, NULL)) return last_reason();
  }
  return FlushFileBuffers(file) ? NULL : last_reason();
}

static const char *replace(const wchar_t *path, const wchar_t *part, const void *bytes,
                           size_t size) {
  HANDLE file = CreateFileW(part, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return last_reason();
  const char *reason = write_all(file, bytes, size);
  CloseHandle(file);
  if (!reason && !MoveFileExW(part, path, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
    reason = last_reason();
  }
  if (reason) DeleteFileW(part);
  return reason;
}

/* The thread's number keeps it apart from any other that is being written. */
static wchar_t *part_for(const char *path) {
  char suffix[] = ".part-00000000";
  size_t length = strlen(path);
  for (DWORD id = GetCurrentThreadId(), at = sizeof suffix - 2; id; id /= 16) {
    suffix[at--] = "0123456789abcdef"[id % 16];
  }
  char *part = msl_allocate(length + sizeof suffix);
  if (!part) return SetLastError(ERROR_NOT_ENOUGH_MEMORY), NULL;
  memcpy(part, path, length);
  memcpy(part + length, suffix, sizeof suffix);
  wchar_t *wide = wide_path(part);
  msl_release(part);
  return wide;
}

msl_status msl_trainer_save(msl_trainer *trainer, const char *path, msl_error *error) {
  msl_model *model;
  const void *bytes;
  size_t size;
  MSL_TRY(msl_trainer_model(trainer, &model, &bytes, &size, error));
  wchar_t *wide = wide_path(path), *part = wide ? part_for(path) : NULL;
  const char *reason = part ? replace(wide, part, bytes, size) : last_reason();
  msl_release(part);
  msl_release(wide);
  msl_model_close(model);
  return reason ? msl_fail(error, MSL_BAD_FILE, "cannot write '%s': %s", path, reason) : MSL_OK;
}
