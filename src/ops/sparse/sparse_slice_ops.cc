// Slicing, splitting and joining sparse tensors.
#include <algorithm>
#include <numeric>

#include "ops/family.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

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

SparseInput concat_operand(const OpContext& op, int part) {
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
    const SparseInput operand = concat_operand(op, part);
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

void infer_sparse_split(Infer& op) {
  const int parts = op.output_count() / 3;
  require(parts > 0, "num_split must be at least 1");
  with_rank(op.shape(0), 0, "the axis");
  const int64_t rank = sparse_rank(op, {1});
  for (int part = 0; part < parts; ++part) {
    op.set_output(part, {kUnknown, rank});
    op.set_output(parts + part, {kUnknown});
    op.set_output(2 * parts + part, {rank});
  }
}

/// Where the axis does not divide evenly, the first parts are longer by one.
void run_sparse_split(Run& op) {
  const Entries entries(op, {1});
  const int parts = op.output_count() / 3;
  Shape shape = entries.shape();
  const int axis = normalize_axis(op.input(0).item<int64_t>(), shape.rank());
  const int64_t length = shape[axis];
  require(parts <= length, "an axis of length {} cannot be split in {}", length, parts);
  Ints starts(parts + 1);
  for (int64_t part = 0; part <= parts; ++part) {
    starts[part] = part * (length / parts) + std::min(part, length % parts);
  }
  std::vector<Ints> kept(parts);
  for (int64_t i = 0; i < entries.count(); ++i) {
    check_row(entries[i][axis], length);
    kept[std::ranges::upper_bound(starts, entries[i][axis]) - starts.begin() - 1].push_back(i);
  }
  for (int part = 0; part < parts; ++part) {
    Tensor indices = take_rows(op.input(1), kept[part]);
    for (int64_t i = axis; i < indices.size(); i += shape.rank()) {
      indices.data<int64_t>()[i] -= starts[part];
    }
    shape.set(axis, starts[part + 1] - starts[part]);
    op.set_output(part, std::move(indices));
    op.set_output(parts + part, take_rows(op.input(2), kept[part]));
    op.set_output(2 * parts + part, from_ints(shape.dims(), DType::kInt64));
  }
}

constexpr OpDef kSparseSplit{
    .schema =
        "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) -> "
        "(output_indices: num_split * int64, output_values: num_split * T, "
        "output_shape: num_split * int64) where num_split: int, T: type",
    .infer = infer_sparse_split,
    .run = run_sparse_split,
};

}  // namespace

void register_sparse_slice_ops(OpRegistry& registry) {
  registry.add({kSparseSlice, kSparseConcat, kSparseSplit});
}

}  // namespace tenon::core
