// Makes the library's allocations and file-system calls fail. The linker routes them through here.
#pragma once

#include <cstdint>

namespace tenon {

/// The exit status of a process that a fault has ended.
inline constexpr int kKilled = 100;

struct Fault {
  enum class Site { kFileCall, kAllocation };
  /// A failure is a full disk or a lack of memory. A lasting one hits all later calls too.
  enum class Effect { kKill, kFailure, kLastingFailure };

  Site site;
  Effect effect;
  /// How many calls of that site pass first.
  std::int64_t after = 0;
  /// Whether the file system has hard and symbolic links, which FAT lacks.
  bool has_links = true;
  /// Whether it can also exchange two names, which NFS cannot.
  bool has_exchange = true;
};

/// While it lives, the fault lies in wait. Only one thread may run.
class Injection {
 public:
  explicit Injection(const Fault& fault);
  ~Injection();
  Injection(const Injection&) = delete;
  Injection& operator=(const Injection&) = delete;

  /// Whether the last injection's fault came about.
  static bool has_struck();
};

}  // namespace tenon
