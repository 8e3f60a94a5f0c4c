// Arithmetic and reductions on the entries of sparse tensors.
#include <algorithm>
#include <cmath>

#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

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

/// A vector of `count` elements, which is zero where no offset names it.
Tensor accumulated(const Tensor& values, const Ints& offsets, int64_t count) {
  Tensor sums(values.dtype(), {count});
  accumulate(values, offsets, sums);
  return sums;
}

/// The entries that fall on the same place when some axes are left out.
struct EntryGroups {
  /// `dense` has the sparse tensor's dimensions, and 1 for those that are left out.
  EntryGroups(const Entries& entries, const Shape& dense) {
    dense.element_count();  // Throws if offsets could overflow.
    numbers = entries.offsets_in(dense);
    offsets = numbers;
    std::ranges::sort(offsets);
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
    for (int64_t& number : numbers) {
      number = std::ranges::lower_bound(offsets, number) - offsets.begin();
    }
  }

  /// The reduction of each group's values by an op such as UnsortedSegmentSum.
  Tensor reduce(const Run& op, std::string_view reduction, const Tensor& values) const {
    return delegate(
        op, reduction,
        {values, from_ints(numbers, DType::kInt64), Tensor::scalar(std::ssize(offsets))});
  }

  /// Where the groups fall in `dense`, in rising order.
  Ints offsets;
  /// The group of each entry.
  Ints numbers;
};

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

void infer_reduce_to_dense(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, reduced_shape(op, op.attr<bool>("keep_dims")));
}

void run_reduce_sum(Run& op) {
  fill_zeros(op.output(0));
  accumulate(op.input(1), Entries(op, {}).offsets_in(reduced_shape(op, true)), op.output(0));
}

/// Only the entries count, so a maximum may be negative. It is zero where there are none.
void run_reduce_max(Run& op) {
  const EntryGroups groups(Entries(op, {}), reduced_shape(op, true));
  fill_zeros(op.output(0));
  accumulate(groups.reduce(op, "UnsortedSegmentMax", op.input(1)), groups.offsets, op.output(0));
}

void infer_reduce_to_sparse(Infer& op) {
  sparse_rank(op, {});
  infer_sparse_result(op, kUnknown, reduced_shape(op, op.attr<bool>("keep_dims")).rank());
}

void reduce_to_sparse(Run& op, std::string_view reduction) {
  const EntryGroups groups(Entries(op, {}), reduced_shape(op, true));
  const Shape shape = reduced_shape(op, op.attr<bool>("keep_dims"));
  Ints indices(groups.offsets.size() * shape.rank());
  for (size_t i = 0; i < groups.offsets.size(); ++i) {
    unravel(groups.offsets[i], shape.dims(), indices.data() + i * shape.rank());
  }
  set_sparse_result(op, indices, groups.reduce(op, reduction, op.input(1)), shape);
}

void infer_new_values(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, {op.shape(0)[0]});
}

void run_sparse_softmax(Run& op) {
  require(op.shape(0)[1] >= 2, "the sparse tensor must have rank 2 or more");
  // As in TensorFlow, the results are in the order of the sorted indices.
  const std::vector<Tensor> sorted =
      delegate_all(op, "SparseReorder", {op.input(0), op.input(1), op.input(2)});
  const Entries entries(op, {});
  EntryGroups rows(entries, concat(subshape(entries.shape(), 0, -1), {1}));
  std::ranges::sort(rows.numbers);
  const auto over_rows = [&](std::string_view reduction, const Tensor& values) {
    return take_rows(rows.reduce(op, reduction, values), rows.numbers);
  };
  const Tensor shifted =
      delegate(op, "Sub", {sorted[1], over_rows("UnsortedSegmentMax", sorted[1])});
  const Tensor weights = delegate(op, "Exp", {shifted});
  op.set_output(0, delegate(op, "RealDiv", {weights, over_rows("UnsortedSegmentSum", weights)}));
}

int64_t shared_rank(const Infer& op) {
  return merge_dims(sparse_rank(op, {0}), sparse_rank(op, {3}), "the inputs' ranks");
}

void infer_add(Infer& op) {
  with_rank(op.shape(6), 0, "the threshold");
  infer_sparse_result(op, kUnknown, shared_rank(op));
}

void run_add(Run& op) {
  const Entries a(op, {0});
  const MergedEntries merged = merge_entries(a, Entries(op, {3}));
  Tensor sums = accumulated(op.input(1), merged.from_a, merged.count);
  accumulate(op.input(4), merged.from_b, sums);

  // A sum of two entries is dropped if it is below the threshold.
  std::vector<int> terms(merged.count);
  for (const int64_t place : merged.from_a) ++terms[place];
  for (const int64_t place : merged.from_b) ++terms[place];
  const Tensor wide = cast(sums, DType::kComplex128);
  const double threshold = cast(op.input(6), DType::kFloat64).item<double>();
  const int rank = a.shape().rank();
  Ints kept;
  Ints indices;
  for (int64_t i = 0; i < merged.count; ++i) {
    if (terms[i] == 1 || std::abs(wide.data<complex128>()[i]) >= threshold) {
      kept.push_back(i);
      const auto position = merged.indices.begin() + i * rank;
      indices.insert(indices.end(), position, position + rank);
    }
  }
  set_sparse_result(op, indices, take_rows(sums, kept), a.shape());
}

void infer_union(Infer& op) {
  op.set_output(0, {kUnknown, shared_rank(op)});
  op.set_output(1, {kUnknown});
}

/// Applies an elementwise op wherever either tensor has an entry.
void combine_sparse(Run& op, std::string_view function) {
  const MergedEntries merged = merge_entries(Entries(op, {0}), Entries(op, {3}));
  op.set_output(0, Tensor::of({merged.count, op.shape(0)[1]}, merged.indices));
  op.set_output(1, delegate(op, function,
                            {accumulated(op.input(1), merged.from_a, merged.count),
                             accumulated(op.input(4), merged.from_b, merged.count)}));
}

/// Applies an elementwise op to each entry and the element of a dense tensor at its place.
void combine_with_dense(Run& op, std::string_view function) {
  const Entries entries(op, {});
  const Tensor& dense = op.input(3);
  require(broadcast(entries.shape(), dense.shape()) == entries.shape(),
          "the dense operand {} must broadcast to the sparse one {}", dense.shape(),
          entries.shape());
  const Shape padded = concat(Shape(Ints(entries.shape().rank() - dense.rank(), 1)), dense.shape());
  const Tensor picked = take_rows(dense.reshaped({dense.size()}), entries.offsets_in(padded));
  op.set_output(0, delegate(op, function, {op.input(1), picked}));
}

/// `kDivides` is false for the product.
template <bool kDivides>
void vjp_scale_by_dense(Vjp& op) {
  // The dense operand gets the sparse one's rank, and each entry the position that it reads there.
  const Value& dense = op.input(3);
  const Value own_sizes = sizes_of(dense, DType::kInt64);
  const Value missing = shape_of(op.input(2)) - shape_of(own_sizes);
  const Value sizes = concatenate({emit("Fill", {missing, Tensor::scalar(int64_t{1})}), own_sizes});
  const Value places = minimum(op.input(0), sizes - 1);
  const Value picked = emit("GatherNd", {reshape(dense, sizes), places});
  const Value dy = op.cotangent(0);
  op.set_gradient(1, [&] { return kDivides ? dy / picked : dy * picked; });
  op.set_gradient(3, [&] {
    const Value each = kDivides ? -dy * op.output(0) / picked : dy * op.input(1);
    return reshape_like(emit("ScatterNd", {places, each, sizes}), dense);
  });
}

void vjp_add_to_dense(Vjp& op) {
  op.set_gradient(1, [&] { return emit("GatherNd", {op.cotangent(0), op.input(0)}); });
  op.set_gradient(3, op.cotangent(0));
}

void infer_add_to_dense(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, merge(op.as_shape(2), op.shape(3), "the sparse and the dense operand's shapes"));
}

void run_add_to_dense(Run& op) {
  const Ints indices = to_ints(op.input(0));
  const int rank = op.shape(3).rank();
  Ints offsets(op.input(1).size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] = position_offset(std::span(indices).subspan(i * rank, rank), op.shape(3));
  }
  copy_elements(op.input(3), 0, op.output(0), 0, op.input(3).size());
  accumulate(op.input(1), offsets, op.output(0));
}

}  // namespace

#define TENON_REDUCED \
  "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32) -> "
#define TENON_TO_DENSE TENON_REDUCED "(output: T) where keep_dims: bool = false, "
#define TENON_TO_SPARSE                                             \
  TENON_REDUCED                                                     \
  "(output_indices: int64, output_values: T, output_shape: int64) " \
  "where keep_dims: bool = false, "
#define TENON_TWO_SPARSE                                                            \
  "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, " \
  "b_shape: int64"
#define TENON_UNION TENON_TWO_SPARSE ") -> (output_indices: int64, output_values: T) where T: real"
#define TENON_WITH_DENSE \
  "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> (output: T) where T: numeric"

void register_sparse_algebra_ops(OpRegistry& registry) {
  registry.add({
      {"SparseReduceSum" TENON_TO_DENSE "T: numeric", infer_reduce_to_dense, run_reduce_sum},
      {"SparseReduceMax" TENON_TO_DENSE "T: real", infer_reduce_to_dense, run_reduce_max},
      {"SparseReduceSumSparse" TENON_TO_SPARSE "T: numeric", infer_reduce_to_sparse,
       [](Run& op) { reduce_to_sparse(op, "UnsortedSegmentSum"); }},
      {"SparseReduceMaxSparse" TENON_TO_SPARSE "T: real", infer_reduce_to_sparse,
       [](Run& op) { reduce_to_sparse(op, "UnsortedSegmentMax"); }},
      {"SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T) "
       "where T: floating",
       infer_new_values, run_sparse_softmax},
      {"SparseAdd" TENON_TWO_SPARSE ", thresh: Treal) -> "
       "(sum_indices: int64, sum_values: T, sum_shape: int64) where T: numeric, Treal: real",
       infer_add, run_add},
      {"SparseSparseMaximum" TENON_UNION, infer_union,
       [](Run& op) { combine_sparse(op, "Maximum"); }},
      {"SparseSparseMinimum" TENON_UNION, infer_union,
       [](Run& op) { combine_sparse(op, "Minimum"); }},
      {"SparseDenseCwiseAdd" TENON_WITH_DENSE, infer_new_values,
       [](Run& op) { combine_with_dense(op, "AddV2"); }},
      {.schema = "SparseDenseCwiseMul" TENON_WITH_DENSE,
       .infer = infer_new_values,
       .run = [](Run& op) { combine_with_dense(op, "Mul"); },
       .vjp = vjp_scale_by_dense<false>},
      {.schema = "SparseDenseCwiseDiv" TENON_WITH_DENSE,
       .infer = infer_new_values,
       .run = [](Run& op) { combine_with_dense(op, "Div"); },
       .vjp = vjp_scale_by_dense<true>},
      {.schema = "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) "
                 "-> (output: T) where T: numeric, Tindices: index",
       .infer = infer_add_to_dense,
       .run = run_add_to_dense,
       .vjp = vjp_add_to_dense},
  });
}

}  // namespace tenon::core
