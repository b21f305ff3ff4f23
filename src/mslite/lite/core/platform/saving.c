/* Saves a tuned model on a POSIX system. */
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"
#include "platform.h"

static const char suffix[] = ".part-XXXXXX";

static bool write_all(int file, const uint8_t *bytes, size_t size) {
  while (size) {
    ssize_t written = write(file, bytes, size);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes += written;
    size -= (size_t)written;
  }
  return true;
}

/* Makes the new name survive a power cut. Where that fails, the old model would, which is whole. */
static void flush_folder(char *path) {
  char *slash = strrchr(path, '/');
  if (slash) slash[1] = 0;
  int folder = open(slash ? path : ".", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

/* Returns NULL, or the reason for failing. */
static const char *replace(const char *path, char *part, const uint8_t *bytes, size_t size) {
  struct stat old;
  bool exists = !stat(path, &old);
  if (exists && !S_ISREG(old.st_mode)) return "it is not a regular file";
  int file = mkstemp(part);
  if (file < 0) return strerror(errno);
  fchmod(file, exists ? old.st_mode & 0777 : 0644); /* Some file systems have no modes. */
  int cause = write_all(file, bytes, size) && !fsync(file) ? 0 : errno;
  if (close(file) && !cause) cause = errno;
  if (!cause && rename(part, path)) cause = errno;
  if (cause) {
    unlink(part);
    return strerror(cause);
  }
  flush_folder(part);
  return NULL;
}

msl_status msl_trainer_save(msl_trainer *trainer, const char *path, msl_error *error) {
  msl_model *model;
  const void *bytes;
  size_t size, length = strlen(path);
  MSL_TRY(msl_trainer_model(trainer, &model, &bytes, &size, error));
  char *part = msl_allocate(length + sizeof suffix);
  const char *reason = "out of memory";
  if (part) {
    memcpy(part, path, length);
    memcpy(part + length, suffix, sizeof suffix);
    reason = replace(path, part, bytes, size);
  }
  msl_release(part);
  msl_model_close(model);
  return reason ? msl_fail(error, MSL_BAD_FILE, "cannot write '%s': %s", path, reason) : MSL_OK;
}
