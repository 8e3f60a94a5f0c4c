// Building blocks for the derivatives of ops on images, segments and scattered elements.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "ops/vjp_tools.h"

namespace tenon::core {

/// The node's attributes that the op `other` has too, but for the dtypes.
Attrs attrs_shared_with(const Vjp& op, std::string_view other);
/// Emits a relative of the node's op, such as its gradient op, with the attributes that they share.
Value emit_relative(const Vjp& op, std::string_view relative, const std::vector<Operand>& inputs);

/// The size of `x` along one axis as int32, which is a constant if it is known.
Value size_along(const Value& x, int axis);

/// `part` with trailing axes of size 1, so that it broadcasts against `whole` from `axis` on.
Value aligned_with(const Value& part, const Value& whole, int axis = 0);

/// For an op whose `output` holds only zeros and copies of the elements of `inputs`. Running it on
/// the elements' numbers tells where each went.
void pull_back_copies(Vjp& op, int output, std::initializer_list<int> inputs);

}  // namespace tenon::core
