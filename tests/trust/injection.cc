#include "injection.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <new>
#include <optional>

namespace tenon {
namespace {

std::optional<Fault> waiting;
bool struck = false;

/// Counts a call, and says whether it fails.
bool fails(Fault::Site site) {
  if (!waiting || waiting->site != site) return false;
  const std::int64_t left = waiting->after--;
  if (left > 0 || (left < 0 && waiting->effect != Fault::Effect::kLastingFailure)) return false;
  if (waiting->effect == Fault::Effect::kKill) _exit(kKilled);
  errno = site == Fault::Site::kFileCall ? ENOSPC : ENOMEM;
  return struck = true;
}

bool file_call_fails() { return fails(Fault::Site::kFileCall); }

bool link_fails() {
  if (!waiting || waiting->has_links) return file_call_fails();
  errno = ENOTSUP;
  return true;
}

bool exchange_fails() {
  if (!waiting || waiting->has_exchange) return link_fails();
  errno = EINVAL;
  return true;
}

}  // namespace

Injection::Injection(const Fault& fault) {
  waiting = fault;
  struck = false;
}

Injection::~Injection() { waiting.reset(); }

bool Injection::has_struck() { return struck; }

}  // namespace tenon

// NOLINTBEGIN: the linker chooses these names.
// CMakeLists.txt finds the functions to wrap by the lines that start with WRAP.
#define WRAP(name, parameters, arguments, Result, failure, fails) \
  extern "C" Result __real_##name parameters;                     \
  extern "C" Result __wrap_##name parameters {                    \
    return tenon::fails ? failure : __real_##name arguments;      \
  }

using Path = const char*;

WRAP(malloc, (size_t size), (size), void*, nullptr, fails(tenon::Fault::Site::kAllocation))
WRAP(open, (Path a, int flags, int mode), (a, flags, mode), int, -1, file_call_fails())
WRAP(pread, (int f, void* to, size_t n, off_t at), (f, to, n, at), ssize_t, -1, file_call_fails())
// Short writes, so that a fault also comes in the middle of a file.
WRAP(write, (int f, const void* from, size_t n), (f, from, n > 256 ? n / 2 : n), ssize_t, -1,
     file_call_fails())
WRAP(stat, (Path a, struct stat* status), (a, status), int, -1, file_call_fails())
WRAP(realpath, (Path a, char* resolved), (a, resolved), char*, nullptr, file_call_fails())
WRAP(opendir, (Path a), (a), DIR*, nullptr, file_call_fails())
WRAP(readdir, (DIR * folder), (folder), dirent*, nullptr, file_call_fails())
WRAP(mkdir, (Path a, mode_t mode), (a, mode), int, -1, file_call_fails())
WRAP(chmod, (Path a, mode_t mode), (a, mode), int, -1, file_call_fails())
WRAP(fchmod, (int f, mode_t mode), (f, mode), int, -1, file_call_fails())
WRAP(rename, (Path a, Path b), (a, b), int, -1, file_call_fails())
WRAP(unlink, (Path a), (a), int, -1, file_call_fails())
WRAP(remove, (Path a), (a), int, -1, file_call_fails())
WRAP(symlink, (Path a, Path b), (a, b), int, -1, link_fails())
WRAP(linkat, (int f, Path a, int g, Path b, int how), (f, a, g, b, how), int, -1, link_fails())
WRAP(renameat2, (int f, Path a, int g, Path b, int how), (f, a, g, b, how), int, -1,
     exchange_fails())

// No test cuts the power, so none needs to wait for the disk.
extern "C" int __wrap_fsync(int) { return tenon::file_call_fails() ? -1 : 0; }

void* operator new(size_t size) {
  if (void* memory = __wrap_malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
// NOLINTEND
