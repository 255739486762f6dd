/* The part of execute.c that an RPC server calls. Its files lie beside the library.
 *
 * TVM's Python server stops listening for good when a session's process dies, and serves nobody
 * while one hangs. So a fault is caught and reported, and a call ends itself at its deadline.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { BY_SIGNAL = 128 };

static const int FAULTS[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
static char folder[MAX_PATH], signal_stack[1 << 17];
static sigjmp_buf after_fault;
static pthread_t caller;
static volatile sig_atomic_t is_calling;

static void on_signal(int number) {
  if (number == SIGALRM || !is_calling) _exit(0);
  if (!pthread_equal(pthread_self(), caller)) {
    pthread_kill(caller, number);
    for (;;) pause();
  }
  is_calling = 0;
  siglongjmp(after_fault, number);
}

static const char *beside(const char *name, char *path) {
  Dl_info self;
  if (!folder[0] && dladdr(folder, &self)) {
    snprintf(path, MAX_PATH, "%s", self.dli_fname);
    snprintf(folder, sizeof folder, "%s", dirname(path));
  }
  snprintf(path, 2 * MAX_PATH, "%s/%s", folder, name);
  return path;
}

/* execute(seconds) -> status */
int __tvm_ffi_execute(void *self, const TVMFFIAny *arguments, int32_t count, TVMFFIAny *result) {
  static char request_path[2 * MAX_PATH], reply_path[2 * MAX_PATH];
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  for (size_t n = 0; n < sizeof FAULTS / sizeof *FAULTS; n++) sigaction(FAULTS[n], &action, NULL);
  sigaction(SIGALRM, &action, NULL);
  beside("request", request_path);
  beside("reply", reply_path);
  caller = pthread_self();
  alarm(arguments[0].v_int64);
  int fault = sigsetjmp(after_fault, 1);
  is_calling = !fault;
  *result = INT(fault ? BY_SIGNAL + fault : execute(folder, request_path, reply_path));
  is_calling = 0;
  /* After a fault the alarm stays set, in case the session can no longer end by itself. */
  if (!fault) alarm(0);
  return 0;
}

/* probe() -> status: runs the script `request` in a shell, and writes what it prints to `reply`. */
int __tvm_ffi_probe(void *self, const TVMFFIAny *arguments, int32_t count, TVMFFIAny *result) {
  static char path[2 * MAX_PATH], script[1 << 14];
  FILE *source = fopen(beside("request", path), "rb"), *target = fopen(beside("reply", path), "wb");
  if (source) script[fread(script, 1, sizeof script - 1, source)] = '\0';
  FILE *printed = source && target ? popen(script, "r") : NULL;
  for (int byte; printed && (byte = fgetc(printed)) != EOF;) fputc(byte, target);
  *result = INT(printed && !pclose(printed) ? SUCCEEDED : BROKEN);
  if (source) fclose(source);
  if (target) fclose(target);
  return 0;
}
