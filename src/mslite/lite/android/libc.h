/* The part of Android's C library that the core uses, for building without the NDK. It stands in
 * for every system header. Each function here is in libc.so since API 21, and the linker accepts no
 * others: the builder makes its stub from the lines that declare them. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef int pid_t;
typedef long ssize_t;
typedef int64_t off_t; /* As under _FILE_OFFSET_BITS=64, which picks mmap64. */
typedef unsigned mode_t;

#define errno (*__errno())
#define EINTR 4
int *__errno(void);

void *memchr(const void *, int, size_t);
int memcmp(const void *, const void *, size_t);
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
char *strchr(const char *, int);
int strcmp(const char *, const char *);
char *strerror(int);
size_t strlen(const char *);
int strncmp(const char *, const char *, size_t);
char *strrchr(const char *, int);

int posix_memalign(void **, size_t, size_t);
void free(void *);
char *getenv(const char *);

/* Unlike the other constants, these are not Linux's, and differ from glibc's. */
#define _SC_PAGESIZE 0x27
#define _SC_PHYS_PAGES 0x62
long sysconf(int);

#define AT_HWCAP 16
#define AT_HWCAP2 26
unsigned long getauxval(unsigned long);

#define CLOCK_MONOTONIC 1
struct timespec {
  long tv_sec, tv_nsec;
};
int clock_gettime(int, struct timespec *);

#define O_RDONLY 0
#define O_NONBLOCK 04000
#define O_CLOEXEC 02000000
int open(const char *, int, ...);
int close(int);
ssize_t read(int, void *, size_t);
ssize_t write(int, const void *, size_t);
int fchmod(int, mode_t);
int fsync(int);
int mkstemp(char *);
int rename(const char *, const char *);
int unlink(const char *);

/* The kernel's own layout, which takes at most 144 bytes. Only two of its fields are read. */
#define S_ISREG(mode) (((mode) & 0170000) == 0100000)
struct stat {
#ifdef __x86_64__
  uint32_t before_mode[6], st_mode, before_size[5];
#else
  uint32_t before_mode[4], st_mode, before_size[7];
#endif
  int64_t st_size, rest[11];
};
int fstat(int, struct stat *);
int stat(const char *, struct stat *);

#define PROT_READ 1
#define PROT_WRITE 2
#define MAP_SHARED 1
#define MAP_PRIVATE 2
#define MAP_ANON 0x20
#define MAP_FAILED ((void *)-1)
#define MADV_DONTNEED 4
#define MADV_HUGEPAGE 14
#define mmap mmap64
void *mmap64(void *, size_t, int, int, int, off_t);
int munmap(void *, size_t);
int madvise(void *, size_t, int);

#define SIG_SETMASK 2
typedef unsigned long sigset_t;
int sigfillset(sigset_t *);
int pthread_sigmask(int, const sigset_t *, sigset_t *);

pid_t getpid(void);
int sched_yield(void);
int sched_getaffinity(pid_t, size_t, void *);
int sched_setaffinity(pid_t, size_t, const void *);

typedef long pthread_t;
typedef struct {
  int32_t opaque[sizeof(long) == 8 ? 10 : 1];
} pthread_mutex_t;
typedef struct {
  int32_t opaque[sizeof(long) == 8 ? 12 : 1];
} pthread_cond_t;
int pthread_create(pthread_t *, const void *, void *(*)(void *), void *);
int pthread_join(pthread_t, void **);
int pthread_mutex_init(pthread_mutex_t *, const void *);
int pthread_mutex_destroy(pthread_mutex_t *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_init(pthread_cond_t *, const void *);
int pthread_cond_destroy(pthread_cond_t *);
int pthread_cond_broadcast(pthread_cond_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
