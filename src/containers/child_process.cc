#include "containers/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "base/fail.h"
#include "base/limits.h"
#include "base/polling.h"

namespace tenon {
namespace {

constexpr size_t kPipeChunk = 1 << 16;

[[noreturn]] void refuse_child(int error) {
  fail(Code::kUnavailable, "the process that reads it cannot be started: {}",
       std::generic_category().message(error));
}

void lower_limit(decltype(RLIMIT_AS) resource, int64_t amount) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, amount);
  ::setrlimit(resource, &limit);
}

/// Zero if the system does not say.
int64_t mapped_bytes() {
  char text[32] = {};
  const int file = ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  const bool is_read = file >= 0 && ::read(file, text, sizeof text - 1) > 0;
  return is_read ? std::strtoll(text, nullptr, 10) * ::sysconf(_SC_PAGESIZE) : 0;
}

/// Keeps the host's crash handlers from running, and a crash from leaving a core file or a message.
void confine_child(const ChildBounds& bounds) {
  static char stack[1 << 16];  // For when the crash is the stack's overflow.
  const stack_t alternate{.ss_sp = stack, .ss_flags = 0, .ss_size = sizeof stack};
  ::sigaltstack(&alternate, nullptr);
  struct sigaction leave = {};
  leave.sa_handler = [](int) { ::_exit(1); };
  leave.sa_flags = SA_ONSTACK;
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGXCPU, SIGPIPE}) {
    ::sigaction(signal, &leave, nullptr);
    sigdelset(&blocked, signal);
  }
  ::pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  ::dup2(nowhere, STDOUT_FILENO);
  ::dup2(nowhere, STDERR_FILENO);
  lower_limit(RLIMIT_CPU, bounds.seconds);
  if (const int64_t mapped = mapped_bytes()) lower_limit(RLIMIT_AS, mapped + bounds.memory_bytes);
}

[[noreturn]] void be_child(int pipe, const ChildBounds& bounds,
                           FunctionRef<void(ChildWriter)> work) noexcept {
  // In a host that has closed its standard streams, the pipe may have one of their numbers.
  pipe = ::fcntl(pipe, F_DUPFD, STDERR_FILENO + 1);
  confine_child(bounds);
  FILE* const stream = ::fdopen(pipe, "w");
  if (stream == nullptr) ::_exit(1);
  work([&](std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stream); });
  std::fflush(stream);
  ::_exit(0);
}

}  // namespace

ChildProcess::ChildProcess(const ChildBounds& bounds, FunctionRef<void(ChildWriter)> work) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) refuse_child(errno);
  ::fcntl(ends[1], F_SETFL, 0);
  // With more room the child seldom waits for a caller that is busy. The system may refuse it.
  ::fcntl(ends[1], F_SETPIPE_SZ, 1 << 20);
  id_ = ::fork();
  const int error = errno;
  if (id_ == 0) {
    ::close(ends[0]);
    be_child(ends[1], bounds, work);
  }
  ::close(ends[1]);
  pipe_ = ends[0];
  if (id_ < 0) {
    ::close(pipe_);
    refuse_child(error);
  }
}

ChildProcess::~ChildProcess() {
  ::close(pipe_);
  if (!has_ended(WNOHANG)) ::kill(id_, SIGKILL);
  has_ended(0);
}

std::string ChildProcess::read_all() {
  constexpr int kWaitMilliseconds = 20;
  std::string output;
  std::string chunk(kPipeChunk, '\0');
  // Another thread's fork may hold the pipe open, so the child's end counts as the pipe's.
  for (bool was_over = false;; poll_interruption(kPipeChunk)) {
    const ssize_t count = ::read(pipe_, chunk.data(), chunk.size());
    if (count == 0 || (count < 0 && was_over)) return output;
    if (count > 0) {
      check_allocation(std::ssize(output) + count, 1, "what was read");
      output.append(chunk, 0, count);
    } else if (pollfd wanted{pipe_, POLLIN, 0}; ::poll(&wanted, 1, kWaitMilliseconds) == 0) {
      was_over = has_ended(WNOHANG);
    }
  }
}

// A host may collect its children itself, in which case waiting fails.
bool ChildProcess::has_ended(int options) {
  while (id_ > 0) {
    const pid_t found = ::waitpid(id_, nullptr, options);
    if (found == 0) return false;
    if (found > 0 || errno != EINTR) id_ = 0;
  }
  return true;
}

}  // namespace tenon
