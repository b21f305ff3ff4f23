/* The platform for POSIX systems. */
#define _DEFAULT_SOURCE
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

const char *msl_map_file(const char *path, const uint8_t **bytes, size_t *size) {
  struct stat facts;
  const char *reason = NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return strerror(errno);
  if (fstat(file, &facts)) {
    reason = strerror(errno);
  } else if (!S_ISREG(facts.st_mode)) {
    reason = "it is not a regular file";
  } else if (facts.st_size == 0) {
    reason = "the file is empty";
  } else {
    *size = (size_t)facts.st_size;
    *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    if (*bytes == MAP_FAILED) reason = strerror(errno);
  }
  close(file);
  return reason;
}

void msl_unmap_file(const uint8_t *bytes, size_t size) { munmap((void *)bytes, size); }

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
