#pragma once

#include "graph/op_context.h"
#include "kernels/strided_copy.h"

namespace tenon::core {

/// The copy that assigns input 4 to a slice of a tensor of the shape `whole`. The op's inputs 1 to
/// 3 and its masks give the slice, as in StridedSlice.
kernels::StridedCopy slice_assignment(const OpContext& op, const Shape& whole);

}  // namespace tenon::core
