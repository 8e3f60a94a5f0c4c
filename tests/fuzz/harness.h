// What the targets for parsers share. The only acceptable failure is an `Error`.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/integers.h"
#include "tenon/limits.h"

namespace tenon::fuzz {

/// The bytes of libFuzzer's input. Also sets limits so low that any large allocation is a finding.
inline std::string_view start(const uint8_t* data, size_t size) {
  set_limits({.tensor_bytes = 1 << 20, .memory_bytes = 16 << 20, .graph_nodes = 2000});
  return {reinterpret_cast<const char*>(data), size};
}

/// Makes a finding of a broken promise.
inline void expect(bool condition, const char* promise) {
  if (condition) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

/// Says whether `work` succeeded. An internal error is a check that was missed, and so a finding.
inline bool attempt(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    expect(error.code() != Code::kInternal, error.what());
    return false;
  }
}

/// For reading what Tenon itself has written, which only a limit may stop.
inline void must_succeed(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    expect(error.code() == Code::kResourceExhausted, error.what());
  }
}

}  // namespace tenon::fuzz
