/* The platform for Windows. */
#include <io.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "windows_paths.h"

/* A view starts at a multiple of this, in its file and in memory. */
#define VIEW_ALIGNMENT 65536

void *msl_allocate(size_t bytes) { return _aligned_malloc(bytes ? bytes : 1, 64); }

void msl_release(void *block) { _aligned_free(block); }

static const char *measure(HANDLE file, int64_t *size) {
  LARGE_INTEGER bytes;
  if (GetFileType(file) != FILE_TYPE_DISK) return "it is not a regular file";
  if (!GetFileSizeEx(file, &bytes)) return last_reason();
  *size = bytes.QuadPart;
  return *size ? NULL : "the file is empty";
}

/* Of a file, or of fresh memory for INVALID_HANDLE_VALUE. The view keeps either alive. */
static uint8_t *view(HANDLE file, uint64_t start, uint64_t size) {
  int is_fresh = file == INVALID_HANDLE_VALUE;
  DWORD rights = is_fresh ? PAGE_READWRITE : PAGE_READONLY;
  uint64_t end = start + size;
  HANDLE mapping = CreateFileMappingW(file, NULL, rights, (DWORD)(end >> 32), (DWORD)end, NULL);
  if (!mapping) return NULL;
  DWORD access = is_fresh ? FILE_MAP_WRITE : FILE_MAP_READ;
  uint8_t *bytes = MapViewOfFile(mapping, access, (DWORD)(start >> 32), (DWORD)start, size);
  CloseHandle(mapping);
  return bytes;
}

static const char *map(HANDLE file, int64_t offset, int64_t size, const uint8_t **bytes) {
  int64_t whole = 0;
  const char *reason = measure(file, &whole);
  if (reason) return reason;
  if (offset < 0 || size <= 0 || offset > whole - size) return "the part is not inside the file";
  int64_t lead = offset % VIEW_ALIGNMENT;
  uint8_t *start = view(file, (uint64_t)(offset - lead), (uint64_t)(lead + size));
  if (!start) return last_reason();
  *bytes = start + lead;
  if (lead % 8 == 0) return NULL;
  uint8_t *copy = view(INVALID_HANDLE_VALUE, 0, (uint64_t)size);
  if (copy) *bytes = memcpy(copy, start + lead, (size_t)size);
  UnmapViewOfFile(start);
  return copy ? NULL : "out of memory";
}

const char *msl_map_part(int file, int64_t offset, int64_t size, const uint8_t **bytes) {
  /* The C library ends the process over a descriptor that is not open. -1 is the usual one. */
  if (file < 0) return "the file is not open";
  return map((HANDLE)_get_osfhandle(file), offset, size, bytes);
}

const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size) {
  wchar_t *wide = wide_path(path);
  if (!wide) return last_reason();
  DWORD sharing = FILE_SHARE_READ | FILE_SHARE_DELETE;
  HANDLE file = CreateFileW(wide, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
  const char *reason = file == INVALID_HANDLE_VALUE ? last_reason() : NULL;
  msl_release(wide);
  if (reason) return reason;
  int64_t whole = 0;
  if (!(reason = measure(file, &whole))) reason = map(file, 0, whole, bytes);
  *size = (size_t)whole;
  CloseHandle(file);
  return reason;
}

/* Unlocking pages that are not locked takes them out of the working set. */
void msl_evict(const uint8_t *bytes, size_t size) { VirtualUnlock((void *)bytes, size); }

void msl_unmap_file(const uint8_t *bytes, size_t size) {
  (void)size;
  UnmapViewOfFile(bytes - (uintptr_t)bytes % VIEW_ALIGNMENT);
}

uint64_t msl_physical_bytes(void) {
  MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
  return GlobalMemoryStatusEx(&memory) ? memory.ullTotalPhys : UINT64_MAX;
}

const char *msl_setting(const char *name) { return getenv(name); }

int64_t msl_nanoseconds(void) {
  LARGE_INTEGER now, second;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&second);
  int64_t seconds = now.QuadPart / second.QuadPart, rest = now.QuadPart % second.QuadPart;
  return seconds * 1000000000 + rest * 1000000000 / second.QuadPart;
}
