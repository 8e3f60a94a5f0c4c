// Reading and making sparse tensors: a matrix of indices, a vector of values and a dense shape.
#pragma once

#include <span>

#include "graph/op_context.h"

namespace tenon::core {

/// Which of an op's inputs make a sparse tensor.
struct SparseInput {
  int indices = 0;
  int values = indices + 1;
  int dense_shape = indices + 2;
};

/// Checks that the three parts agree, and returns the tensor's rank.
int64_t sparse_rank(const OpContext& op, SparseInput input);

/// The positions of a sparse tensor's entries.
class Entries {
 public:
  /// `sparse_rank` must have accepted the inputs.
  Entries(const Run& op, SparseInput input);

  int64_t count() const { return count_; }
  const Shape& shape() const { return shape_; }
  std::span<const int64_t> operator[](int64_t entry) const {
    return indices_.subspan(entry * shape_.rank(), shape_.rank());
  }

  /// Where each entry falls in `dense`, whose dimensions are the sparse tensor's or 1.
  Ints offsets_in(const Shape& dense) const;

 private:
  std::span<const int64_t> indices_;
  int64_t count_;
  Shape shape_;
};

/// Where a position lies in a tensor whose size does not overflow. The position may have further
/// axes, which do not count. Throws if it is outside.
int64_t position_offset(std::span<const int64_t> position, const Shape& shape);

/// Throws unless each row of a matrix of indices comes after the one before.
void require_rising(const Tensor& indices);

/// The union of two ordered lists of entries, and the place in it of each entry of either.
struct MergedEntries {
  Ints indices;
  int64_t count = 0;
  Ints from_a;
  Ints from_b;
};
MergedEntries merge_entries(const Entries& a, const Entries& b);

/// States that the op's three outputs are a sparse tensor with `count` entries.
void infer_sparse_result(Infer& op, int64_t count, int64_t rank);
void set_sparse_result(Run& op, const Ints& indices, Tensor values, const Shape& shape);

}  // namespace tenon::core
