// Running code that may crash or loop where it can do no harm.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/integers.h"

namespace tenon {

struct ChildBounds {
  /// Of the processor's time, so a busy machine changes nothing.
  int64_t seconds;
  /// Beyond what the process has already.
  int64_t memory_bytes;
};

using ChildWriter = FunctionRef<void(std::string_view)>;

/// A forked copy of this process, which prints nothing. It is killed if it outlives this object.
class ChildProcess {
 public:
  /// The child runs `work`, and the caller goes on at once.
  ChildProcess(const ChildBounds& bounds, FunctionRef<void(ChildWriter)> work);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Waits for all that the child writes. That is cut short if it crashed or passed its bounds, so
  /// it should end with a mark.
  std::string read_all();

 private:
  bool has_ended(int options);

  pid_t id_;
  int pipe_;
};

}  // namespace tenon
