// Holding work to the limits of `tenon/limits.h`. A check costs a few nanoseconds.
#pragma once

#include <string_view>

#include "base/integers.h"

namespace tenon {

/// The fields of `Limits`.
enum class Limit : uint8_t { kTensorBytes, kMemoryBytes, kGraphNodes, kCallDepth, kNesting };

bool is_within(Limit limit, int64_t amount);

/// Throws `Code::kResourceExhausted`, naming the limit and how to change it. `cause` is a clause,
/// as in "the graph has too many nodes".
[[noreturn]] void refuse_over(Limit limit, std::string_view cause);

/// For each level of a recursion, counted from 1. Throws if `depth` passes the limit, or if the
/// thread's stack is nearly used up. `what` is a plural, as in "messages".
void check_depth(Limit limit, int64_t depth, std::string_view what);

/// For memory outside a tensor's buffer whose size a model chooses, such as a vector or a long
/// string. Throws unless `count` items fit in what the live tensors leave of `memory_bytes`. `what`
/// is as in "the list". Nothing is reserved, so check a total and not its parts.
void check_allocation(int64_t count, size_t item_bytes, std::string_view what);

/// Counts `bytes` against `memory_bytes` until they are given back. Throws if they do not fit.
void take_memory(int64_t bytes);
void give_back_memory(int64_t bytes) noexcept;

/// Throws if `TENON_LIMITS` is malformed. For the start of work that keeps its errors for later.
void check_limits_setting();

}  // namespace tenon
