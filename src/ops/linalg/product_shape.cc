#include "ops/linalg/product_shape.h"

namespace tenon::core {
namespace {

Shape as_matrices(const Shape& shape, Batches batches, std::string_view what) {
  return batches == Batches::kNone ? with_rank(shape, 2, what) : with_rank_at_least(shape, 2, what);
}

}  // namespace

Shape product_shape(const Shape& a, const Shape& b, kernels::Transposes transposes,
                    Batches batches) {
  const Shape left = as_matrices(a, batches, "the left operand");
  const Shape right = as_matrices(b, batches, "the right operand");
  merge_dims(left[transposes.a ? -2 : -1], right[transposes.b ? -1 : -2], "the inner dimensions");
  const Shape left_batch = subshape(left, 0, -2);
  const Shape right_batch = subshape(right, 0, -2);
  return concat(batches == Batches::kBroadcast
                    ? broadcast(left_batch, right_batch)
                    : merge(left_batch, right_batch, "the batch dimensions"),
                {left[transposes.a ? -1 : -2], right[transposes.b ? -2 : -1]});
}

}  // namespace tenon::core
