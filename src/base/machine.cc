#include "base/machine.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace tenon {
namespace {

/// The start of one of the kernel's files, which do not state their size. Empty if there is none.
std::string read_start(const std::string& path) {
  std::string text(4096, '\0');
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t count = ::read(file, text.data(), text.size());
  ::close(file);
  text.resize(std::max<ssize_t>(count, 0));
  return text;
}

/// The least number in `file` of the group and of its ancestors. A container mounts its own group
/// at the top, so those below may be missing.
int64_t least_limit(const std::string& mount, std::string_view group, const char* file) {
  int64_t least = INT64_MAX;
  while (true) {
    const std::string text = read_start(mount + std::string(group) + file);
    int64_t bytes = 0;
    std::from_chars(text.data(), text.data() + text.size(), bytes);
    if (bytes > 0) least = std::min(least, bytes);
    const size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return least;
    group = group.substr(0, slash);
  }
}

struct Stack {
  std::uintptr_t bottom = 0;
  size_t size = 0;
};

Stack stack_of_thread() {
  Stack stack;
#if defined(__linux__)
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return stack;
  void* bottom = nullptr;
  pthread_attr_getstack(&attributes, &bottom, &stack.size);
  pthread_attr_destroy(&attributes);
  stack.bottom = reinterpret_cast<std::uintptr_t>(bottom);
#elif defined(__APPLE__)
  stack.size = pthread_get_stacksize_np(pthread_self());
  stack.bottom =
      reinterpret_cast<std::uintptr_t>(pthread_get_stackaddr_np(pthread_self())) - stack.size;
#endif
  return stack;
}

}  // namespace

int64_t machine_memory(const std::string& root) {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const std::string groups = read_start(root + "/proc/self/cgroup");
  const auto consult = [&](std::string_view mark, const char* mount, const char* file) {
    const size_t found = groups.find(mark);
    if (found == std::string::npos) return;
    const std::string_view rest = std::string_view(groups).substr(found + mark.size());
    bytes = std::min(bytes, least_limit(root + mount, rest.substr(0, rest.find('\n')), file));
  };
  consult("0::", "/sys/fs/cgroup", "/memory.max");
  consult(":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes");
  return bytes;
}

int64_t stack_left() {
  // A stack that the system does not know, such as a fiber's, is taken to go on this far from
  // where it is first met.
  constexpr size_t kAssumedSize = 192 << 10;
  thread_local const Stack own = stack_of_thread();
  thread_local std::uintptr_t assumed_bottom = 0;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (here - own.bottom < own.size) return static_cast<int64_t>(here - own.bottom);
  if (here - assumed_bottom > kAssumedSize) assumed_bottom = here - kAssumedSize;
  return static_cast<int64_t>(here - assumed_bottom);
}

}  // namespace tenon
