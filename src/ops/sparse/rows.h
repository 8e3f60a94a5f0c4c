// Rows of varying length, which sparse, ragged and string ops describe by their splits: row `i`
// holds the values from `splits[i]` up to `splits[i + 1]`.
#pragma once

#include <span>

#include "tensor/tensors.h"

namespace tenon::core {

/// Throws unless `row` is in `[0, count)`.
void check_row(int64_t row, int64_t count);

/// The elements of a splits vector, checked to rise from 0, and to end at `value_count` if given.
Ints checked_splits(const Tensor& splits, int64_t value_count = kUnknown);

/// The elements of an integer tensor, checked to be in `[0, count)`.
Ints checked_rows(const Tensor& rows, int64_t count);

/// How many of a sparse tensor's indices, which have one column or more, lie in each of its rows.
Ints entries_per_row(const Tensor& indices, int64_t rows);

/// The number of rows that a splits vector of this shape describes.
int64_t row_count(const Shape& splits);

int64_t longest_row(std::span<const int64_t> splits);

/// `shape` with `count` as its first dimension.
Shape with_rows(Shape shape, int64_t count);

/// The slices of `tensor` at the given positions along its first axis, which must be in range.
Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows);

/// Sets all of `tensor` to `value`, whose shape must broadcast to it.
void fill_with(Tensor& tensor, const Tensor& value);

/// What makes a sparse tensor of a list of values.
struct SparseLayout {
  Tensor indices;
  Tensor dense_shape;
};
/// The layout with one row for each element of `batch`, filled from the left.
SparseLayout sparse_layout(const Shape& batch, std::span<const int64_t> splits);

/// Writes the position in `shape` of the element at `offset`.
void unravel(int64_t offset, std::span<const int64_t> shape, int64_t* position);

/// A vector of strings, which it takes over.
Tensor string_vector(std::vector<std::string> strings);

}  // namespace tenon::core
