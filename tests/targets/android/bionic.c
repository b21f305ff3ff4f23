/* Android's libc.so and libm.so, imitated over glibc, with none of the builder's declarations.
 * Every import has the version LIBC, which glibc lacks, so a function that is not here fails to
 * load. Sizes and constants are those of bionic's headers. */
#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#define EXPORT(name) __asm__(".symver bionic_" #name ", " #name "@LIBC");
#define OWN(type, name, ...) EXPORT(name) type BASE_ABI bionic_##name(__VA_ARGS__)

#if defined(__x86_64__)
#define JUMP(name) "jmp " #name "@PLT"
#else
#define JUMP(name) "b " #name
#endif
#define SAME(name)                                                                           \
  __asm__(".text\n.globl bionic_" #name "\n.type bionic_" #name ", %function\nbionic_" #name \
          ": " JUMP(name));                                                                  \
  EXPORT(name)

#if defined(__arm__)
#define BASE_ABI __attribute__((pcs("aapcs"))) /* Floats go in integer registers. */
#define SYS_FSTAT SYS_fstat64
#define SYS_FSTATAT SYS_fstatat64
enum { MUTEX_BYTES = 4, CONDITION_BYTES = 4, SIGNALS_BYTES = 4 };
#else
#define BASE_ABI
#define SYS_FSTAT SYS_fstat
#define SYS_FSTATAT SYS_newfstatat
enum { MUTEX_BYTES = 40, CONDITION_BYTES = 48, SIGNALS_BYTES = 8 };
#endif

#define UNARY(name) \
  OWN(double, name, double x) { return name(x); }

/* clang-format off */
SAME(clock_gettime) SAME(close) SAME(fchmod) SAME(free) SAME(fsync) SAME(getauxval) SAME(getenv)
SAME(getpid) SAME(madvise) SAME(memchr) SAME(memcmp) SAME(memcpy) SAME(memmove) SAME(memset)
SAME(mkstemp) SAME(mmap64) SAME(munmap) SAME(open) SAME(posix_memalign) SAME(pthread_create)
SAME(pthread_join) SAME(read) SAME(rename) SAME(sched_getaffinity) SAME(sched_setaffinity)
SAME(sched_yield) SAME(strchr) SAME(strcmp) SAME(strerror) SAME(strlen) SAME(strncmp) SAME(strrchr)
SAME(unlink) SAME(write)
UNARY(acos) UNARY(asin) UNARY(atan) UNARY(ceil) UNARY(cos) UNARY(erf) UNARY(exp) UNARY(expm1)
UNARY(fabs) UNARY(floor) UNARY(log) UNARY(log1p) UNARY(rint) UNARY(sin) UNARY(sqrt) UNARY(tanh)
OWN(double, fmod, double x, double y) { return fmod(x, y); }
OWN(double, pow, double x, double y) { return pow(x, y); }
OWN(void, sincos, double x, double *sine, double *cosine) { sincos(x, sine, cosine); }
/* clang-format on */

OWN(int *, __errno, void) { return &errno; }

OWN(long, sysconf, int name) {
  if (name != 0x27 && name != 0x62) abort();
  return sysconf(name == 0x27 ? _SC_PAGESIZE : _SC_PHYS_PAGES);
}

/* Bionic hands these the kernel's struct. */
OWN(int, fstat, int file, void *facts) { return (int)syscall(SYS_FSTAT, file, facts); }
OWN(int, stat, const char *path, void *facts) {
  return (int)syscall(SYS_FSTATAT, -100, path, facts, 0);
}

OWN(int, sigfillset, void *set) { return !memset(set, 0xFF, SIGNALS_BYTES); }
OWN(int, pthread_sigmask, int how, const void *set, void *previous) {
  uint64_t wanted = 0, old;
  memcpy(&wanted, set, SIGNALS_BYTES);
  if (syscall(SYS_rt_sigprocmask, how, &wanted, &old, sizeof old)) abort();
  if (previous) memcpy(previous, &old, SIGNALS_BYTES);
  return 0;
}

/* A lock is filled to bionic's size, and starts with the address of one of glibc's. */
static int create(void *place, size_t bytes, size_t own_bytes) {
  void *own = calloc(1, own_bytes);
  memset(place, 0xA5, bytes);
  return !memcpy(place, &own, sizeof own);
}

static void *own(const unsigned char *place, size_t bytes) {
  void *found;
  if (bytes > sizeof found && place[bytes - 1] != 0xA5) abort();
  memcpy(&found, place, sizeof found);
  return found;
}

#define MUTEX(place) own(place, MUTEX_BYTES)
#define CONDITION(place) own(place, CONDITION_BYTES)
OWN(int, pthread_mutex_init, void *x) { return create(x, MUTEX_BYTES, sizeof(pthread_mutex_t)); }
OWN(int, pthread_mutex_lock, void *x) { return pthread_mutex_lock(MUTEX(x)); }
OWN(int, pthread_mutex_unlock, void *x) { return pthread_mutex_unlock(MUTEX(x)); }
OWN(int, pthread_mutex_destroy, void *x) { return free(MUTEX(x)), 0; }
OWN(int, pthread_cond_init, void *x) { return create(x, CONDITION_BYTES, sizeof(pthread_cond_t)); }
OWN(int, pthread_cond_broadcast, void *x) { return pthread_cond_broadcast(CONDITION(x)); }
OWN(int, pthread_cond_wait, void *x, void *y) { return pthread_cond_wait(CONDITION(x), MUTEX(y)); }
OWN(int, pthread_cond_destroy, void *x) { return free(CONDITION(x)), 0; }
