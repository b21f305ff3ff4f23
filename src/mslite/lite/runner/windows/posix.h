/* Is put before mslite-run's sources: the POSIX that they use, with paths in UTF-8. */
#pragma once
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

FILE *open_file(const char *path, const char *mode);
int file_facts(const char *path, struct _stat64 *facts);
int replace_file(const char *draft, const char *path);
int remove_file(const char *path);
long core_count(void);
void read_clock(struct timespec *now);
int run_command(int argc, char **argv);

#undef stat
#define stat _stat64
#define _stat64(path, facts) file_facts(path, facts)
#define fopen open_file
#define rename replace_file
#define remove remove_file
#define sysconf(name) core_count()
#define clock_gettime(clock, now) read_clock(now)
#define main run_command
