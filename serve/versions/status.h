// Outcomes as TensorFlow Serving reports them, and the server's log.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "tenon/error.h"

namespace tenon::serve {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::time_point after(Seconds wait, Clock::time_point start = Clock::now()) {
  return start + std::chrono::duration_cast<Clock::duration>(wait);
}

struct Status {
  Code code = Code::kOk;
  std::string message = {};

  bool is_ok() const { return code == Code::kOk; }
};

/// The exception in flight, with its message cut to a length that any client accepts. Call it in a
/// catch block.
Status current_status();

/// "NOT_FOUND".
std::string_view code_name(Code code);

/// Writes one line to standard error. Control characters are escaped, so that a name from a model
/// or a client can neither forge a line nor reach the terminal.
void log(std::string_view message);

}  // namespace tenon::serve
