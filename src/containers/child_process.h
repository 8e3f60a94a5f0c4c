// Running code that may crash or loop where it can do no harm.
#pragma once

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

/// Runs `work` in a forked copy of this process, which prints nothing, and gives what it wrote.
/// That is cut short if it crashed or passed its bounds, so it should end with a mark.
std::string output_of_child(const ChildBounds& bounds, FunctionRef<void(ChildWriter)> work);

}  // namespace tenon
