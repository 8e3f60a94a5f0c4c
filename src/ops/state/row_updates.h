// Steps of an optimiser that change only some rows of a variable.
#pragma once

#include "graph/node.h"

namespace tenon::core {

/// If this attribute of an optimiser's op is true, the step leaves alone each row whose gradient is
/// all zeros, and that row of each slot. TensorFlow ignores it.
inline constexpr const char* kLazyUpdate = "_lazy";

/// If the node is an optimiser's step that changes no row whose gradient is zeros, the position of
/// the gradient among its inputs. Otherwise -1.
int gradient_of_row_update(const Node& node);

/// The same step for a gradient that is zeros outside the distinct rows `indices`, which hold
/// `values`.
Node update_of_rows(const Node& node, Output indices, Output values);

}  // namespace tenon::core
