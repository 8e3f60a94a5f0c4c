// Ops that deal a tensor's rows out among several, and put them together again.
#include <algorithm>

#include "ops/array/indices.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

/// The shape of the part of `data` that each element of `indices` stands for.
Shape row_shape(const Shape& data, const Shape& indices) {
  if (!data.has_rank() || !indices.has_rank()) return Shape::unknown();
  require(compatible(subshape(data, 0, indices.rank()), indices),
          "the data's shape {} must start with that of its indices, {}", data, indices);
  return subshape(data, indices.rank());
}

void infer_partition(Infer& op) {
  require(op.output_count() > 0, "num_partitions must be at least 1");
  const Shape shape = concat({kUnknown}, row_shape(op.shape(0), op.shape(1)));
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, shape);
}

void run_partition(Run& op) {
  Indices(op.input(1)).expect_below(op.output_count(), "partitions");
  const std::span partitions = op.input(1).values<int32_t>();
  const Shape row = row_shape(op.shape(0), op.shape(1));
  const int64_t width = row.element_count();

  Ints counts(op.output_count(), 0);
  for (const int32_t partition : partitions) ++counts[partition];
  visit_storage(op.dtype(0), [&]<class T>() {
    std::vector<T*> ends(op.output_count());
    for (int i = 0; i < op.output_count(); ++i) {
      ends[i] = storage<T>(op.allocate_output(i, concat({counts[i]}, row)));
    }
    const T* next = storage<T>(op.input(0));
    for (const int32_t partition : partitions) {
      ends[partition] = std::copy_n(next, width, ends[partition]);
      next += width;
    }
  });
}

void vjp_partition(Vjp& op) {
  const std::vector<Value> rows =
      emit_all("DynamicPartition", {numbered(sizes_of(op.input(1))), op.input(1)}, settings(op));
  std::vector<Operand> inputs(rows.begin(), rows.end());
  for (int i = 0; i < op.output_count(); ++i) inputs.emplace_back(op.cotangent(i));
  op.set_gradient(0, reshape_like(emit("DynamicStitch", inputs), op.input(0)));
}

Shape stitched_row_shape(const OpContext& op) {
  const int count = op.input_count() / 2;
  require(count > 0, "there is nothing to stitch");
  Shape row = Shape::unknown();
  for (int i = 0; i < count; ++i) {
    row = merge(row, row_shape(op.shape(count + i), op.shape(i)), "the shapes of the data's rows");
  }
  return row;
}

void run_stitch(Run& op) {
  const int count = op.input_count() / 2;
  int64_t length = 0;
  for (int i = 0; i < count; ++i) {
    for (const int64_t index : op.input(i).values<int32_t>()) length = std::max(length, index + 1);
  }
  for (int i = 0; i < count; ++i) Indices(op.input(i)).expect_below(length, "indices");

  const Shape row = stitched_row_shape(op);
  const int64_t width = row.element_count();
  Tensor& merged = op.allocate_output(0, concat({length}, row));
  fill_zeros(merged);
  visit_storage(merged.dtype(), [&]<class T>() {
    T* rows = storage<T>(merged);
    for (int i = 0; i < count; ++i) {
      const T* next = storage<T>(op.input(count + i));
      for (const int32_t index : op.input(i).values<int32_t>()) {
        std::copy_n(next, width, rows + index * width);
        next += width;
      }
    }
  });
}

/// As in TensorFlow, a row that a later one replaces gets the gradient too.
void vjp_stitch(Vjp& op) {
  const int count = op.input_count() / 2;
  for (int i = 0; i < count; ++i) {
    op.set_gradient(count + i, [&] { return emit("GatherV2", {op.cotangent(0), op.input(i), 0}); });
  }
}

constexpr OpDef stitching(std::string_view schema) {
  return {
      .schema = schema,
      .infer = [](Infer& op) { op.set_output(0, concat({kUnknown}, stitched_row_shape(op))); },
      .run = run_stitch,
      .vjp = vjp_stitch,
  };
}

}  // namespace

void register_partition_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions * T) "
                 "where num_partitions: int, T: type",
       .infer = infer_partition,
       .run = run_partition,
       .vjp = vjp_partition},
      stitching(
          "DynamicStitch(indices: N * int32, data: N * T) -> (merged: T) where N: int, T: type"),
      stitching("ParallelDynamicStitch(indices: N * int32, data: N * T) -> (merged: T) "
                "where N: int, T: type"),
  });
}

}  // namespace tenon::core
