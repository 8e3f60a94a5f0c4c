// What the ops that move elements share.
#pragma once

#include <string_view>

#include "kernels/strided_copy.h"
#include "ops/family.h"

namespace tenon::core {

using kernels::Layout;
using kernels::StridedCopy;

/// Sets an output to the elements of `source` that `copy` selects: as a view, if they lie in a row.
void select_into(Run& op, int output, const Tensor& source, const StridedCopy& copy);

/// A `run` for an op whose output is the elements of input 0 that `Select` lays out.
template <Layout (*Select)(const OpContext&)>
void run_selection(Run& op) {
  select_into(op, 0, op.input(0), op.prepared([&] { return StridedCopy(Select(op)); }));
}

/// Output 0, holding the elements of input 0. It is that input's own buffer where the op
/// `may_overwrite` it.
Tensor& output_from_input(Run& op);

/// A tensor of the known shape `shape`, broadcast to `target`, whose rank is no lower.
Layout broadcast_layout(const Shape& shape, const Shape& target);

/// `shape` with a new axis of the given size in front of `axis`.
Shape with_axis(const Shape& shape, int axis, int64_t size);

/// Checks that an input can hold exactly one element. `what` names it, as in "the fill value".
void expect_single(const OpContext& op, int input, std::string_view what);

/// The length of a vector input, which may be `kUnknown`.
int64_t vector_length(const OpContext& op, int input, std::string_view what);

}  // namespace tenon::core
