#include "ops/sparse/entries.h"

#include <algorithm>

#include "base/text.h"

namespace tenon::core {

int64_t sparse_rank(const OpContext& op, SparseInput input) {
  const Shape indices = with_rank(op.shape(input.indices), 2, "the indices");
  merge(op.shape(input.values), {indices[0]}, "the values' shape and the expected one");
  return merge(op.shape(input.dense_shape), {indices[1]},
               "the dense shape's shape and the expected one")[0];
}

Entries::Entries(const Run& op, SparseInput input)
    : indices_(op.input(input.indices).values<int64_t>()),
      count_(op.input(input.values).size()),
      shape_(shape_of_sizes(op.input(input.dense_shape).values<int64_t>())) {}

Ints Entries::offsets_in(const Shape& dense) const {
  Ints offsets(count_);
  for (int64_t entry = 0; entry < count_; ++entry) {
    const std::span<const int64_t> position = (*this)[entry];
    for (int axis = 0; axis < dense.rank(); ++axis) {
      if (dense[axis] == 1) continue;
      if (position[axis] < 0 || position[axis] >= dense[axis]) {
        fail("the index {} is outside the shape {}", bracketed(position), shape_);
      }
      offsets[entry] = offsets[entry] * dense[axis] + position[axis];
    }
  }
  return offsets;
}

int64_t position_offset(std::span<const int64_t> position, const Shape& shape) {
  int64_t offset = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (position[axis] < 0 || position[axis] >= shape[axis]) {
      fail("the index {} is outside the shape {}", bracketed(position), shape);
    }
    offset = offset * shape[axis] + position[axis];
  }
  return offset;
}

void require_rising(const Tensor& indices) {
  const int64_t rank = indices.shape()[1];
  for (int64_t first = rank; first < indices.size(); first += rank) {
    const std::span before = indices.values<int64_t>().subspan(first - rank, rank);
    const std::span position = indices.values<int64_t>().subspan(first, rank);
    if (!std::ranges::lexicographical_compare(before, position)) {
      fail("the index {} is {}", bracketed(position),
           std::ranges::equal(before, position) ? "repeated" : "out of order");
    }
  }
}

MergedEntries merge_entries(const Entries& a, const Entries& b) {
  merge(a.shape(), b.shape(), "the dense shapes");
  constexpr auto kPrecedes = std::ranges::lexicographical_compare;
  MergedEntries merged;
  for (int64_t i = 0, j = 0; i < a.count() || j < b.count(); ++merged.count) {
    const bool takes_a = i < a.count() && (j == b.count() || !kPrecedes(b[j], a[i]));
    const bool takes_b = j < b.count() && (i == a.count() || !kPrecedes(a[i], b[j]));
    const std::span<const int64_t> position = takes_a ? a[i] : b[j];
    merged.indices.insert(merged.indices.end(), position.begin(), position.end());
    if (takes_a) merged.from_a.push_back(merged.count);
    if (takes_b) merged.from_b.push_back(merged.count);
    i = std::ssize(merged.from_a);
    j = std::ssize(merged.from_b);
  }
  return merged;
}

void infer_sparse_result(Infer& op, int64_t count, int64_t rank) {
  op.set_output(0, {count, rank});
  op.set_output(1, {count});
  op.set_output(2, {rank});
}

void set_sparse_result(Run& op, const Ints& indices, Tensor values, const Shape& shape) {
  op.set_output(0, Tensor::of({values.size(), shape.rank()}, indices));
  op.set_output(1, std::move(values));
  op.set_output(2, from_ints(shape.dims(), DType::kInt64));
}

}  // namespace tenon::core
