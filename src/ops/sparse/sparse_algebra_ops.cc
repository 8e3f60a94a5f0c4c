// Slicing, joining, summing and multiplying sparse tensors.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

/// Which of an op's inputs make a sparse tensor.
struct Operand {
  int indices = 0;
  int values = indices + 1;
  int dense_shape = indices + 2;
};

/// Checks that the three parts agree, and returns the tensor's rank.
int64_t sparse_rank(const OpContext& op, Operand operand) {
  const Shape indices = with_rank(op.shape(operand.indices), 2, "the indices");
  merge(op.shape(operand.values), {indices[0]}, "the values' shape and the expected one");
  return merge(op.shape(operand.dense_shape), {indices[1]},
               "the dense shape's shape and the expected one")[0];
}

/// The positions of a sparse tensor's entries.
class Entries {
 public:
  Entries(const Run& op, Operand operand)
      : indices_(op.input(operand.indices).values<int64_t>()),
        count_(op.input(operand.values).size()),
        shape_(shape_of_sizes(op.input(operand.dense_shape).values<int64_t>())) {}

  int64_t count() const { return count_; }
  const Shape& shape() const { return shape_; }
  std::span<const int64_t> operator[](int64_t entry) const {
    return indices_.subspan(entry * shape_.rank(), shape_.rank());
  }

  /// Where an entry falls in `dense`, whose dimensions are the sparse tensor's or 1.
  int64_t offset_in(const Shape& dense, int64_t entry) const {
    const std::span<const int64_t> position = (*this)[entry];
    int64_t offset = 0;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      if (dense[axis] == 1) continue;
      if (position[axis] < 0 || position[axis] >= dense[axis]) {
        fail("the index {} is outside the shape {}", bracketed(position), shape_);
      }
      offset = offset * dense[axis] + position[axis];
    }
    return offset;
  }

 private:
  std::span<const int64_t> indices_;
  int64_t count_;
  Shape shape_;
};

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

void infer_slice(Infer& op) {
  const Shape bounds = merge(op.shape(3), op.shape(4), "the shapes of start and size");
  const Shape axes = merge(bounds, {sparse_rank(op, {})}, "the bounds' shape and the expected one");
  infer_sparse_result(op, kUnknown, axes[0]);
}

void run_slice(Run& op) {
  const Entries entries(op, {});
  const int64_t* start = op.input(3).data<int64_t>();
  const Shape size = shape_of_sizes(op.input(4).values<int64_t>());
  Ints ends(size.rank());
  Shape shape = size;
  for (int axis = 0; axis < size.rank(); ++axis) {
    const bool overflows = __builtin_add_overflow(start[axis], size[axis], &ends[axis]);
    if (overflows) ends[axis] = INT64_MAX;
    const int64_t length = entries.shape()[axis];
    if (ends[axis] >= length) shape.set(axis, length - std::min(start[axis], length));
  }
  Ints kept;
  Ints indices;
  for (int64_t i = 0; i < entries.count(); ++i) {
    const std::span<const int64_t> position = entries[i];
    int axis = 0;
    while (axis < size.rank() && position[axis] >= start[axis] && position[axis] < ends[axis]) {
      ++axis;
    }
    if (axis < size.rank()) continue;
    kept.push_back(i);
    for (axis = 0; axis < size.rank(); ++axis) indices.push_back(position[axis] - start[axis]);
  }
  set_sparse_result(op, indices, take_rows(op.input(1), kept), shape);
}

constexpr OpDef kSparseSlice{
    .schema =
        "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) -> "
        "(output_indices: int64, output_values: T, output_shape: int64) where T: type",
    .infer = infer_slice,
    .run = run_slice,
};

Operand concat_operand(const OpContext& op, int part) {
  const int parts = op.input_count() / 3;
  return {part, parts + part, 2 * parts + part};
}

void infer_concat(Infer& op) {
  require(op.input_count() > 0, "there must be something to concatenate");
  int64_t count = 0;
  int64_t rank = kUnknown;
  for (int part = 0; part < op.input_count() / 3; ++part) {
    rank = merge_dims(rank, sparse_rank(op, concat_operand(op, part)), "the inputs' ranks");
    count = add_dims(count, op.shape(part)[0]);
  }
  infer_sparse_result(op, count, rank);
}

void run_concat(Run& op) {
  Shape shape = Entries(op, concat_operand(op, 0)).shape();
  const int rank = shape.rank();
  const int axis = normalize_axis(op.attr<int64_t>("concat_dim"), rank);
  Tensor values = op.temporary(op.output_dtype(1), op.output_shape(1));
  Ints indices;
  int64_t length = 0;
  for (int part = 0; part < op.input_count() / 3; ++part) {
    const Operand operand = concat_operand(op, part);
    const Entries entries(op, operand);
    shape.set(axis, entries.shape()[axis]);
    require(shape == entries.shape(), "the dense shapes {} and {} must differ only along axis {}",
            op.as_shape(concat_operand(op, 0).dense_shape), entries.shape(), axis);
    copy_elements(op.input(operand.values), 0, values, std::ssize(indices) / rank, entries.count());
    for (int64_t i = 0; i < entries.count(); ++i) {
      indices.insert(indices.end(), entries[i].begin(), entries[i].end());
      int64_t& moved = indices[indices.size() - rank + axis];
      require(!__builtin_add_overflow(moved, length, &moved), "an index overflows");
    }
    length = add_dims(length, shape[axis]);
  }
  shape.set(axis, length);

  Ints order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto position = [&](int64_t entry) {
    return std::span(indices).subspan(entry * rank, rank);
  };
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, position);
  Ints sorted;
  for (const int64_t entry : order) std::ranges::copy(position(entry), std::back_inserter(sorted));
  set_sparse_result(op, sorted, take_rows(values, order), shape);
}

constexpr OpDef kSparseConcat{
    .schema =
        "SparseConcat(indices: N * int64, values: N * T, shapes: N * int64) -> "
        "(output_indices: int64, output_values: T, output_shape: int64) "
        "where concat_dim: int, N: int, T: type",
    .infer = infer_concat,
    .run = run_concat,
};

/// The type in which the arithmetic of `T` is done, so that integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// Adds each element of `values` to that of `sums` which its offset names.
void accumulate(const Tensor& values, const Ints& offsets, Tensor& sums) {
  visit_numeric(sums.dtype(), [&]<class T>() {
    const T* value = values.data<T>();
    for (const int64_t offset : offsets) {
      T& sum = sums.data<T>()[offset];
      sum = static_cast<T>(static_cast<Wrapping<T>>(sum) + static_cast<Wrapping<T>>(*value++));
    }
  });
}

Ints offsets_in(const Shape& dense, const Entries& entries) {
  Ints offsets(entries.count());
  for (int64_t i = 0; i < entries.count(); ++i) offsets[i] = entries.offset_in(dense, i);
  return offsets;
}

Shape reduced_shape(const OpContext& op, bool keep_dims) {
  const Shape dense = op.as_shape(2);
  const std::optional<Ints> axes = op.ints(3);
  if (!axes || !dense.has_rank()) return unknown_dims(keep_dims ? dense.rank() : kUnknown);
  std::vector<bool> is_reduced(dense.rank());
  for (const int64_t axis : *axes) is_reduced[normalize_axis(axis, dense.rank())] = true;
  Shape shape;
  for (int axis = 0; axis < dense.rank(); ++axis) {
    if (keep_dims || !is_reduced[axis]) shape.push_back(is_reduced[axis] ? 1 : dense[axis]);
  }
  return shape;
}

void infer_reduce_sum(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, reduced_shape(op, op.attr<bool>("keep_dims")));
}

void run_reduce_sum(Run& op) {
  fill_zeros(op.output(0));
  accumulate(op.input(1), offsets_in(reduced_shape(op, true), Entries(op, {})), op.output(0));
}

constexpr OpDef kSparseReduceSum{
    .schema =
        "SparseReduceSum(input_indices: int64, input_values: T, input_shape: int64, "
        "reduction_axes: int32) -> (output: T) where keep_dims: bool = false, T: numeric",
    .infer = infer_reduce_sum,
    .run = run_reduce_sum,
};

void infer_add(Infer& op) {
  with_rank(op.shape(6), 0, "the threshold");
  infer_sparse_result(op, kUnknown,
                      merge_dims(sparse_rank(op, {0}), sparse_rank(op, {3}), "the inputs' ranks"));
}

void run_add(Run& op) {
  const Entries a(op, {0});
  const Entries b(op, {3});
  merge(a.shape(), b.shape(), "the dense shapes");
  // Merges the two ordered lists, and notes where each of their entries goes.
  std::vector<std::span<const int64_t>> positions;
  std::vector<bool> is_in_both;
  Ints from_a;
  Ints from_b;
  constexpr auto kPrecedes = std::ranges::lexicographical_compare;
  for (int64_t i = 0, j = 0; i < a.count() || j < b.count();) {
    const bool takes_a = i < a.count() && (j == b.count() || !kPrecedes(b[j], a[i]));
    const bool takes_b = j < b.count() && (i == a.count() || !kPrecedes(a[i], b[j]));
    if (takes_a) from_a.push_back(std::ssize(positions));
    if (takes_b) from_b.push_back(std::ssize(positions));
    positions.push_back(takes_a ? a[i] : b[j]);
    is_in_both.push_back(takes_a && takes_b);
    i = std::ssize(from_a);
    j = std::ssize(from_b);
  }
  Tensor sums(op.dtype(1), {std::ssize(positions)});
  accumulate(op.input(1), from_a, sums);
  accumulate(op.input(4), from_b, sums);

  const Tensor wide = cast(sums, DType::kComplex128);
  const double threshold = cast(op.input(6), DType::kFloat64).item<double>();
  Ints kept;
  Ints indices;
  for (int64_t i = 0; i < sums.size(); ++i) {
    if (!is_in_both[i] || std::abs(wide.data<complex128>()[i]) >= threshold) {
      kept.push_back(i);
      indices.insert(indices.end(), positions[i].begin(), positions[i].end());
    }
  }
  set_sparse_result(op, indices, take_rows(sums, kept), a.shape());
}

constexpr OpDef kSparseAdd{
    .schema =
        "SparseAdd(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, "
        "b_shape: int64, thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64) "
        "where T: numeric, Treal: real",
    .infer = infer_add,
    .run = run_add,
};

void infer_multiply(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, {op.shape(0)[0]});
}

void run_multiply(Run& op) {
  const Entries entries(op, {});
  const Tensor& dense = op.input(3);
  require(broadcast(entries.shape(), dense.shape()) == entries.shape(),
          "the dense operand {} must broadcast to the sparse one {}", dense.shape(),
          entries.shape());
  const Shape padded = concat(Shape(Ints(entries.shape().rank() - dense.rank(), 1)), dense.shape());
  const Ints offsets = offsets_in(padded, entries);
  visit_numeric(dense.dtype(), [&]<class T>() {
    const T* value = op.input(1).data<T>();
    T* product = op.output(0).data<T>();
    for (const int64_t offset : offsets) {
      *product++ = static_cast<T>(static_cast<Wrapping<T>>(*value++) *
                                  static_cast<Wrapping<T>>(dense.data<T>()[offset]));
    }
  });
}

constexpr OpDef kSparseDenseCwiseMul{
    .schema =
        "SparseDenseCwiseMul(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> "
        "(output: T) where T: numeric",
    .infer = infer_multiply,
    .run = run_multiply,
};

}  // namespace

void register_sparse_algebra_ops(OpRegistry& registry) {
  registry.add({kSparseSlice, kSparseConcat, kSparseReduceSum, kSparseAdd, kSparseDenseCwiseMul});
}

}  // namespace tenon::core
