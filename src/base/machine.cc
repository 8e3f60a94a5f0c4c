#include "base/machine.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>
#include <thread>

#include "base/function_ref.h"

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

/// Zero if the text starts with no number, as "max" does.
int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Removes the text up to the first `separator`, and that too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// The least positive result of `limit_in` over the folders of the process's control group and of
/// its ancestors. `controller` is one of cgroup v1, or empty for v2. A container mounts its own
/// group at the top, so the folders below may be missing.
int64_t least_limit(const std::string& root, const std::string& controller,
                    FunctionRef<int64_t(const std::string&)> limit_in) {
  int64_t least = INT64_MAX;
  const std::string groups = read_start(root + "/proc/self/cgroup");
  for (std::string_view lines = groups; !lines.empty();) {
    std::string_view group = take_until(lines, '\n');  // As in "4:cpu,cpuacct:/docker/1".
    take_until(group, ':');
    const std::string controllers(take_until(group, ':'));
    if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    for (const std::string& mount : {controllers, controller}) {
      for (std::string_view path = group;; path = path.substr(0, path.rfind('/'))) {
        const int64_t limit = limit_in((root + "/sys/fs/cgroup/").append(mount).append(path));
        if (limit > 0) least = std::min(least, limit);
        if (!path.starts_with('/')) break;
      }
      if (controllers == controller) break;
    }
  }
  return least;
}

int64_t whole_cores(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

int allowed_cores() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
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
  const auto limit = [&](const char* controller, const char* file) {
    return least_limit(root, controller, [&](const std::string& folder) {
      return leading_number(read_start(folder + file));
    });
  };
  return std::min({int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
                   limit("", "/memory.max"), limit("memory", "/memory.limit_in_bytes")});
}

int64_t cpu_quota(const std::string& root) {
  const int64_t v2 = least_limit(root, "", [](const std::string& folder) {
    const std::string text = read_start(folder + "/cpu.max");
    std::string_view period = text;
    const std::string_view quota = take_until(period, ' ');
    return whole_cores(leading_number(quota), leading_number(period));
  });
  const int64_t v1 = least_limit(root, "cpu", [](const std::string& folder) {
    return whole_cores(leading_number(read_start(folder + "/cpu.cfs_quota_us")),
                       leading_number(read_start(folder + "/cpu.cfs_period_us")));
  });
  return std::min(v1, v2);
}

int available_cores() {
  static const int64_t quota = cpu_quota();
  return static_cast<int>(std::min<int64_t>(allowed_cores(), quota));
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
