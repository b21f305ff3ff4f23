/* The platform for POSIX systems. */
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include "platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

void *msl_allocate(size_t bytes) {
  void *block;
  int is_huge = bytes >= HUGE_PAGE_BYTES;
  if (posix_memalign(&block, is_huge ? HUGE_PAGE_BYTES : 64, bytes ? bytes : 1)) return NULL;
#ifdef MADV_HUGEPAGE
  /* Huge pages spare TLB misses, and spread a tensor evenly over the cache's sets. */
  if (is_huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void msl_release(void *block) { free(block); }

static const char *measure(int file, int64_t *size) {
  struct stat facts;
  if (fstat(file, &facts)) return strerror(errno);
  if (!S_ISREG(facts.st_mode)) return "it is not a regular file";
  *size = facts.st_size;
  return *size ? NULL : "the file is empty";
}

const char *msl_map_part(int file, int64_t offset, int64_t size, const uint8_t **bytes) {
  int64_t whole = 0;
  const char *reason = measure(file, &whole);
  if (reason) return reason;
  if (offset < 0 || size <= 0 || offset > whole - size) return "the part is not inside the file";
  if ((uint64_t)size > SIZE_MAX / 2) return "it is too large for this machine's addresses";
  size_t lead = (size_t)(offset % sysconf(_SC_PAGESIZE)), mapped = lead + (size_t)size;
  uint8_t *start = mmap(NULL, mapped, PROT_READ, MAP_PRIVATE, file, (off_t)offset - (off_t)lead);
  if (start == MAP_FAILED) return strerror(errno);
  *bytes = start + lead;
  if (lead % 8 == 0) return NULL;
  /* An archive may align its entries to 4 bytes, or not at all. Shared pages survive eviction. */
  void *copy = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
  if (copy == MAP_FAILED) {
    reason = strerror(errno);
  } else {
    *bytes = memcpy(copy, start + lead, (size_t)size);
  }
  munmap(start, mapped);
  return reason;
}

const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return strerror(errno);
  int64_t whole = 0;
  const char *reason = measure(file, &whole);
  if (!reason) reason = msl_map_part(file, 0, whole, bytes);
  *size = (size_t)whole;
  close(file);
  return reason;
}

void msl_unmap_file(const uint8_t *bytes, size_t size) {
  size_t lead = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
  munmap((void *)(bytes - lead), lead + size);
}

void msl_evict(const uint8_t *bytes, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = (uintptr_t)bytes % page;
  madvise((void *)(bytes - lead), (lead + size) / page * page, MADV_DONTNEED);
}

uint64_t msl_physical_bytes(void) {
  long pages = sysconf(_SC_PHYS_PAGES);
  return pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : UINT64_MAX;
}

const char *msl_setting(const char *name) { return getenv(name); }

int64_t msl_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
