// A sparse tensor as three strings or variants, which hold its indices, values and dense shape.
#include <algorithm>
#include <array>

#include "base/limits.h"
#include "codecs/tensor_proto.h"
#include "ops/family.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// One of the three parts, in a variant.
struct SparsePart : Object {
  static constexpr std::string_view kKind = "part of a sparse tensor";
  explicit SparsePart(Tensor held) : tensor(std::move(held)) {}
  std::string_view kind() const override { return kKind; }

  Tensor tensor;
};

using SparseParts = std::array<Tensor, 3>;

void store_parts(const SparseParts& parts, Tensor& serialized, int64_t row, TextMeter& meter) {
  require(!kObjects.contains(parts[1].dtype()), "a sparse tensor of {} cannot be serialized",
          parts[1].dtype());
  for (int64_t i = 0; i < 3; ++i) {
    if (serialized.dtype() == DType::kVariant) {
      meter.add(0);
      storage<ObjectPtr>(serialized)[3 * row + i] = std::make_shared<SparsePart>(parts[i]);
    } else {
      meter.append(serialized.data<std::string>()[3 * row + i],
                   serialize_tensor(parts[i], StringLayout::kInContent));
    }
  }
}

SparseParts load_parts(const Tensor& serialized, int64_t row, DType dtype) {
  SparseParts parts;
  for (int64_t i = 0; i < 3; ++i) {
    const Tensor part = view(serialized, 3 * row + i, {});
    parts[i] = part.dtype() == DType::kVariant ? object_of<SparsePart>(part).tensor
                                               : decode_tensor_proto(part.item<std::string>());
  }
  const auto& [indices, values, dense_shape] = parts;
  require(indices.dtype() == DType::kInt64 && dense_shape.dtype() == DType::kInt64 &&
              values.dtype() == dtype && values.rank() == 1 && dense_shape.rank() == 1 &&
              indices.shape() == Shape{values.size(), dense_shape.size()},
          "{}, {} and {} are not the parts of a sparse tensor of {}", describe(indices),
          describe(values), describe(dense_shape), dtype);
  return parts;
}

void infer_serialize_sparse(Infer& op) {
  sparse_rank(op, {});
  op.set_output(0, {3});
}

void run_serialize_sparse(Run& op) {
  TextMeter meter(op.output(0));
  store_parts({op.input(0), op.input(1), op.input(2)}, op.output(0), 0, meter);
}

void infer_serialize_rows(Infer& op) {
  const int64_t rank = sparse_rank(op, {});
  require(rank == kUnknown || rank >= 2, "the sparse tensor must have rank 2 or more");
  op.set_output(0, {op.as_shape(2)[0], 3});
}

void run_serialize_rows(Run& op) {
  const Entries entries(op, {});
  const int64_t rank = entries.shape().rank() - 1;
  require_rising(op.input(0));
  const Ints counts = entries_per_row(op.input(0), entries.shape()[0]);
  const Tensor dense_shape = view(op.input(2), 1, {rank}).clone();
  TextMeter meter(op.output(0));
  for (int64_t row = 0, first = 0; row < std::ssize(counts); first += counts[row++]) {
    Tensor indices = uninitialized(DType::kInt64, {counts[row], rank});
    for (int64_t i = 0; i < counts[row]; ++i) {
      std::ranges::copy(entries[first + i].subspan(1), indices.data<int64_t>() + i * rank);
    }
    store_parts({indices, view(op.input(1), first, {counts[row]}).clone(), dense_shape},
                op.output(0), row, meter);
  }
}

void infer_deserialize(Infer& op) {
  const Shape shape = op.node().op == "DeserializeSparse"
                          ? with_rank_at_least(op.shape(0), 1, "the serialized tensors")
                          : with_rank(op.shape(0), 2, "the serialized tensors");
  merge_dims(shape[-1], 3, "the numbers of parts given and needed");
  require(shape.element_count() != 0, "there must be at least one serialized tensor");
  infer_sparse_result(op, kUnknown, kUnknown);
}

/// The tensors are stacked, in a dense shape that is large enough for each.
void run_deserialize(Run& op) {
  const Shape batch = subshape(op.shape(0), 0, -1);
  std::vector<Tensor> values;
  Ints indices;
  Ints sizes;
  int64_t total = 0;
  Ints place(batch.rank());
  for (int64_t row = 0; row < batch.element_count(); ++row) {
    const SparseParts parts = load_parts(op.input(0), row, op.output_dtype(1));
    const int64_t rank = parts[2].size();
    if (row == 0) sizes.resize(rank);
    merge_dims(std::ssize(sizes), rank, "the ranks of the sparse tensors");
    const Shape shape = shape_of_sizes(parts[2].values<int64_t>());
    for (int axis = 0; axis < rank; ++axis) sizes[axis] = std::max(sizes[axis], shape[axis]);
    total += parts[1].size();
    check_allocation(total, (batch.rank() + rank) * sizeof(int64_t), "a list of indices");
    unravel(row, batch.dims(), place.data());
    for (int64_t i = 0; i < parts[1].size(); ++i) {
      const std::span position = parts[0].values<int64_t>().subspan(i * rank, rank);
      indices.insert(indices.end(), place.begin(), place.end());
      indices.insert(indices.end(), position.begin(), position.end());
    }
    values.push_back(parts[1]);
  }
  Tensor joined = uninitialized(op.output_dtype(1), {total});
  TextMeter meter(joined);
  for (int64_t first = 0; const Tensor& part : values) {
    meter.copy(part, 0, joined, first, part.size());
    first += part.size();
  }
  set_sparse_result(op, indices, joined, concat(batch, Shape(sizes)));
}

}  // namespace

#define TENON_SERIALIZED                                                                   \
  "(sparse_indices: int64, sparse_values: T, sparse_shape: int64) -> (serialized_sparse: " \
  "out_type) where T: type, out_type: string | variant = string"
#define TENON_DESERIALIZED \
  " -> (sparse_indices: int64, sparse_values: dtype, sparse_shape: int64) where dtype: type"

void register_sparse_serial_ops(OpRegistry& registry) {
  registry.add({
      {"SerializeSparse" TENON_SERIALIZED, infer_serialize_sparse, run_serialize_sparse},
      {"SerializeManySparse" TENON_SERIALIZED, infer_serialize_rows, run_serialize_rows},
      {"DeserializeSparse(serialized_sparse: Tserialized)" TENON_DESERIALIZED
       ", Tserialized: string | variant = string",
       infer_deserialize, run_deserialize},
      {"DeserializeManySparse(serialized_sparse: string)" TENON_DESERIALIZED, infer_deserialize,
       run_deserialize},
  });
}

}  // namespace tenon::core
