#include "posix.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

#include "platform/windows_paths.h"

/* The program is short-lived, so these are never released. */
static wchar_t *wide(const char *text) {
  wchar_t *converted = wide_path(text);
  return converted ? converted : L"";
}

FILE *open_file(const char *path, const char *mode) { return _wfopen(wide(path), wide(mode)); }

int file_facts(const char *path, struct _stat64 *facts) { return _wstat64(wide(path), facts); }

int replace_file(const char *draft, const char *path) {
  if (MoveFileExW(wide(draft), wide(path), MOVEFILE_REPLACE_EXISTING)) return 0;
  return errno = EACCES, -1;
}

int remove_file(const char *path) { return _wremove(wide(path)); }

long core_count(void) { return (long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

void read_clock(struct timespec *now) {
  int64_t nanoseconds = msl_nanoseconds();
  *now = (struct timespec){nanoseconds / 1000000000, (long)(nanoseconds % 1000000000)};
}

int wmain(int argc, wchar_t **words) {
  setlocale(LC_CTYPE, ".UTF8"); /* So that a console shows what is printed. */
  char **argv = calloc((size_t)argc + 1, sizeof *argv);
  for (int i = 0; i < argc; i++) {
    int bytes = WideCharToMultiByte(CP_UTF8, 0, words[i], -1, NULL, 0, NULL, NULL);
    if (!argv || !(argv[i] = malloc((size_t)bytes))) return 2;
    WideCharToMultiByte(CP_UTF8, 0, words[i], -1, argv[i], bytes, NULL, NULL);
  }
  return run_command(argc, argv);
}
