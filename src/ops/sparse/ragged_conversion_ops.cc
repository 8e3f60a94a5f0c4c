// Ragged tensors as dense and sparse ones.
#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/sparse/ragged.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

// The smallest dense shape that holds every row.
Shape bounding_shape(const Ragged& ragged) {
  Shape shape = {ragged.rows_at(0)};
  for (const Ints& splits : ragged.splits) shape.push_back(longest_row(splits));
  return concat(shape, subshape(ragged.values.shape(), 1));
}

// Calls `visit(position, first, count)` for each innermost row, which has the rows of the values
// from `first` on.
void for_each_innermost_row(const Ragged& ragged,
                            FunctionRef<void(const Ints&, int64_t, int64_t)> visit) {
  const int last = ragged.ragged_rank() - 1;
  Ints rows(last + 1);  // The row that is open at each level.
  Ints position(last + 1);
  for (; rows[last] < ragged.rows_at(last); ++rows[last]) {
    for (int level = last - 1; level >= 0; --level) {
      const Ints& splits = ragged.splits[level];
      while (splits[rows[level] + 1] <= rows[level + 1]) ++rows[level];
      position[level + 1] = rows[level + 1] - splits[rows[level]];
    }
    position[0] = rows[0];
    const int64_t first = ragged.splits[last][rows[last]];
    visit(position, first, ragged.splits[last][rows[last] + 1] - first);
  }
}

void infer_to_sparse(Infer& op) {
  const int ragged_rank = op.input_count() - 1;
  require(ragged_rank > 0, "the ragged rank must be positive");
  const Shape& values = check_ragged_inputs(op, ragged_rank);
  const int64_t rank = add_dims(values.rank(), ragged_rank);
  op.set_output(0, {values.element_count(), rank});
  op.set_output(1, {values.element_count()});
  op.set_output(2, {rank});
}

void run_to_sparse(Run& op) {
  const Ragged ragged = read_ragged_inputs(op, op.input_count() - 1);
  const Shape& values = ragged.values.shape();
  const int64_t width = subshape(values, 1).element_count();
  int64_t* index = op.output(0).data<int64_t>();
  for_each_innermost_row(ragged, [&](const Ints& position, int64_t /*first*/, int64_t count) {
    for (int64_t i = 0; i < count * width; ++i) {
      index = std::copy(position.begin(), position.end(), index);
      unravel(i, values.dims(), index);
      index += values.rank();
    }
  });
  op.set_output(1, ragged.values.reshaped({ragged.values.size()}));
  op.set_output(2, from_ints(bounding_shape(ragged).dims(), DType::kInt64));
}

constexpr OpDef kRaggedTensorToSparse{
    .schema =
        "RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T) -> "
        "(sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64) "
        "where RAGGED_RANK: int, T: type, Tsplits: index = int64",
    .infer = infer_to_sparse,
    .run = run_to_sparse,
    .vjp =
        [](Vjp& op) {
          op.set_gradient(op.input_count() - 1,
                          reshape_like(op.cotangent(1), op.input(op.input_count() - 1)));
        },
};

enum ToTensorInput : uint8_t { kShape, kValues, kDefault, kFirstPartition };

// A partition is row splits, or each value's row. In that case the number of rows must be known,
// so the list starts with it.
int partitioned_rank(const OpContext& op) {
  const auto& types = op.attr<std::vector<std::string>>("row_partition_types");
  require(std::ssize(types) == op.input_count() - kFirstPartition,
          "there are {} partitions, but {} types", op.input_count() - kFirstPartition,
          types.size());
  const int first = !types.empty() && types[0] == "FIRST_DIM_SIZE" ? 1 : 0;
  require(std::ssize(types) > first, "the ragged rank must be positive");
  for (int i = first; i < std::ssize(types); ++i) {
    require(types[i] == "ROW_SPLITS" || (types[i] == "VALUE_ROWIDS" && i > 0),
            "partition {} cannot be of the type '{}'", i, types[i]);
    with_rank(op.shape(kFirstPartition + i), 1, "a partition");
  }
  return std::ssize(types) - first;
}

Ints splits_of_row_ids(const Tensor& row_ids, int64_t rows) {
  const Ints ids = checked_rows(row_ids, rows);
  require(std::is_sorted(ids.begin(), ids.end()), "the row ids must be sorted");
  check_allocation(rows, sizeof(int64_t), "a list of rows");
  Ints splits(rows + 1);
  for (const int64_t id : ids) ++splits[id + 1];
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

Ragged read_partitions(const Run& op) {
  const auto& types = op.attr<std::vector<std::string>>("row_partition_types");
  Ragged ragged;
  ragged.values = op.input(kValues);
  int64_t rows = kUnknown;
  for (int i = 0; i < std::ssize(types); ++i) {
    const Tensor& partition = op.input(kFirstPartition + i);
    if (types[i] == "FIRST_DIM_SIZE") {
      rows = shape_of_sizes(to_ints(partition)).element_count();
      continue;
    }
    const Ints& splits = ragged.splits.emplace_back(
        types[i] == "ROW_SPLITS" ? checked_splits(partition) : splits_of_row_ids(partition, rows));
    merge_dims(rows, std::ssize(splits) - 1, "the numbers of rows in successive partitions");
    rows = splits.back();
  }
  merge_dims(rows, ragged.values.shape()[0], "the numbers of partitioned rows and of values");
  return ragged;
}

void infer_to_tensor(Infer& op) {
  const Shape row = subshape(with_rank_at_least(op.shape(kValues), 1, "the values"), 1);
  const Shape& fallback = op.shape(kDefault);
  require(!row.has_rank() || compatible(broadcast(fallback, row), row),
          "the default value's shape {} does not broadcast to the values' rows of {}", fallback,
          row);
  Shape shape = concat(unknown_dims(partitioned_rank(op) + 1), row);
  // A scalar asks for no particular shape, and a size of -1 for no particular size.
  const std::optional<Ints> sizes = op.ints(kShape);
  if (sizes && op.shape(kShape).rank() > 0) {
    shape = merge(shape, Shape(*sizes), "the ragged tensor's shape and the one asked for");
  }
  op.set_output(0, shape);
}

void run_to_tensor(Run& op) {
  const Ragged ragged = read_partitions(op);
  Shape shape = bounding_shape(ragged);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (const int64_t size = op.output_shape(0)[axis]; size != kUnknown) shape.set(axis, size);
  }
  Tensor& dense = op.allocate_output(0, shape);
  if (dense.size() == 0) return;

  fill_with(dense, op.input(kDefault));
  const int64_t width = subshape(ragged.values.shape(), 1).element_count();
  const int64_t length = shape[ragged.ragged_rank()];
  for_each_innermost_row(ragged, [&](const Ints& position, int64_t first, int64_t count) {
    int64_t offset = 0;
    for (int axis = 0; axis < std::ssize(position); ++axis) {
      if (position[axis] >= shape[axis]) return;
      offset = offset * shape[axis] + position[axis];
    }
    copy_elements(ragged.values, first * width, dense, offset * length * width,
                  std::min(count, length) * width);
  });
}

constexpr OpDef kRaggedTensorToTensor{
    .schema =
        "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, "
        "row_partition_tensors: num_row_partition_tensors * Tindex) -> (result: T) "
        "where T: type, Tindex: index, Tshape: index, num_row_partition_tensors: int, "
        "row_partition_types: list(string)",
    .infer = infer_to_tensor,
    .run = run_to_tensor,
    .vjp = [](Vjp& op) { pull_back_copies(op, 0, {1, 2}); },
};

}  // namespace

void register_ragged_conversion_ops(OpRegistry& registry) {
  registry.add({kRaggedTensorToSparse, kRaggedTensorToTensor});
}

}  // namespace tenon::core
