// Bounds on what a model may take, for the whole process.
#pragma once

#include <cstdint>

namespace tenon {

/// Work that would pass a limit is refused with `Code::kResourceExhausted`. The environment
/// variable `TENON_LIMITS`, as in `memory_bytes=2G,call_depth=5000`, changes the defaults.
struct Limits {
  /// The elements of one tensor. The default is that of `memory_bytes`.
  std::int64_t tensor_bytes = 0;
  /// All live tensors together. The default is nine tenths of the memory of the machine, or of the
  /// process's control group if that has less.
  std::int64_t memory_bytes = 0;
  /// The nodes of a graph once its functions are inlined. The default is 8,000,000.
  std::int64_t graph_nodes = 0;
  /// Calls by which functions recurse. The default is 1,000.
  std::int64_t call_depth = 0;
  /// Text messages, tensor lists and differentiated control flow, each inside another of its
  /// kind. The default is 100.
  std::int64_t nesting = 0;
};

/// The limits in force. Throws if `TENON_LIMITS` is malformed, as does all work that needs a limit.
Limits limits();

/// Replaces all the limits, from any thread. A field that is zero takes its default, so
/// `set_limits({})` undoes every earlier call. Tensors and plans that exist already stay.
void set_limits(const Limits& limits);

}  // namespace tenon
