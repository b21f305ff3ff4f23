/* What threads.c uses of POSIX, in Windows' own calls. */
#pragma once
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef struct {
  HANDLE handle;
  void *(*body)(void *);
  void *argument;
} windows_thread;

static DWORD WINAPI enter_thread(void *thread) {
  ((windows_thread *)thread)->body(((windows_thread *)thread)->argument);
  return 0;
}

static int start_thread(windows_thread *thread, void *(*body)(void *), void *argument) {
  *thread = (windows_thread){.body = body, .argument = argument};
  return !(thread->handle = CreateThread(NULL, 0, enter_thread, thread, 0, NULL));
}

#define pthread_t windows_thread
#define pthread_create(thread, attributes, body, argument) start_thread(thread, body, argument)
#define pthread_join(thread, result) \
  (WaitForSingleObject((thread).handle, INFINITE), CloseHandle((thread).handle))
#define sched_yield SwitchToThread

#define pthread_mutex_t SRWLOCK
#define pthread_mutex_init(lock, attributes) InitializeSRWLock(lock)
#define pthread_mutex_lock AcquireSRWLockExclusive
#define pthread_mutex_unlock ReleaseSRWLockExclusive
#define pthread_mutex_destroy (void)

#define pthread_cond_t CONDITION_VARIABLE
#define pthread_cond_init(condition, attributes) InitializeConditionVariable(condition)
#define pthread_cond_wait(condition, lock) SleepConditionVariableSRW(condition, lock, INFINITE, 0)
#define pthread_cond_broadcast WakeAllConditionVariable
#define pthread_cond_destroy (void)

/* There is no fork, and no signal goes to a thread. */
#define pid_t DWORD
#define getpid GetCurrentProcessId
#define sigset_t char
#define sigfillset (void)
#define pthread_sigmask(how, blocked, previous) (void)(previous)
