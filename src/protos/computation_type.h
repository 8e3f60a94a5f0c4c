// What the library does with types beyond their public interface.
#pragma once

#include <vector>

#include "base/fail.h"
#include "tenon/type.h"

namespace tenon::core {

/// It bounds every walk over a type, and keeps messages within protobuf's limit of 100 levels.
inline constexpr int kDeepestType = 32;

/// Throws if `depth` passes `kDeepestType`.
void check_type_depth(int depth);

/// The parts of a type that are not structs, depth first.
std::vector<Type> leaves_of(const Type& type);

}  // namespace tenon::core

template <>
struct fmt::formatter<tenon::Type> : tenon::ToStringFormatter {};
