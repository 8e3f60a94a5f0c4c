// Making ragged tensors, taking their rows, and carrying them in variants.
#include <cmath>
#include <limits>
#include <numeric>

#include "base/counted.h"
#include "base/limits.h"
#include "base/polling.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/sparse/ragged.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// Scalars are repeated for each row.
int64_t range_count(const OpContext& op) {
  int64_t count = kUnknown;
  bool all_scalars = true;
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.shape(i).rank() == 0) continue;
    all_scalars = false;
    count = merge_dims(count, with_rank(op.shape(i), 1, "each of starts, limits and deltas")[0],
                       "the lengths of starts, limits and deltas");
  }
  return all_scalars ? 1 : count;
}

void infer_range(Infer& op) {
  op.set_output(0, {add_dims(range_count(op), 1)});
  op.set_output(1, {kUnknown});
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "delta must not be 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  constexpr int64_t kMaxLength = std::numeric_limits<int64_t>::max() / 2;
  const auto checked = [&](auto length) {
    require(length <= decltype(length){kMaxLength + 1}, "the range from {} to {} by {} is too long",
            start, limit, delta);
    return static_cast<int64_t>(length);
  };
  if constexpr (std::is_integral_v<T>) {
    const uint64_t sign = delta > 0 ? 1 : -1;
    const uint64_t distance = sign * (int64_t{limit} - start);
    return checked((distance - 1) / (sign * delta) + 1);
  } else {
    return checked(std::ceil((limit - start) / delta));
  }
}

void run_range(Run& op) {
  const int64_t rows = range_count(op);
  Ints splits = {0};
  visit_types<int32_t, int64_t, float, double>(op.dtype(0), [&]<class T>() {
    const auto at = [&](int input, int64_t row) {
      return op.input(input).data<T>()[op.input(input).rank() == 0 ? 0 : row];
    };
    for (int64_t row = 0; row < rows; ++row) {
      splits.push_back(add_dims(splits.back(), range_length(at(0, row), at(1, row), at(2, row))));
    }
    op.set_output(0, from_ints(splits, op.output_dtype(0)));
    T* values = op.allocate_output(1, {splits.back()}).data<T>();
    for (int64_t row = 0; row < rows; ++row) {
      T value = at(0, row);
      const T delta = at(2, row);
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i, value += delta) values[i] = value;
    }
  });
}

constexpr OpDef kRaggedRange{
    .schema =
        "RaggedRange(starts: T, limits: T, deltas: T) -> "
        "(rt_nested_splits: Tsplits, rt_dense_values: T) "
        "where T: bfloat16 | float32 | float64 | index = int32, Tsplits: index = int64",
    .infer = infer_range,
    .run = run_range,
};

void infer_gather(Infer& op) {
  const int ragged_rank = op.input_count() - 2;
  require(ragged_rank > 0, "the ragged rank must be positive");
  infer_ragged_outputs(op, check_ragged_inputs(op, ragged_rank));
}

void run_gather(Run& op) {
  const Ragged params = read_ragged_inputs(op, op.input_count() - 2);
  const Tensor& indices = op.input(op.input_count() - 1);
  // A scalar index gives the row's contents, with one level fewer.
  Ragged result = take_ragged_rows(params, 0, checked_rows(indices, params.rows_at(0)));
  if (indices.rank() == 0) result.splits.erase(result.splits.begin());
  const std::vector<Ints> outer = uniform_splits(indices.shape());
  result.splits.insert(result.splits.begin(), outer.begin(), outer.end());
  set_ragged_outputs(op, result);
}

constexpr OpDef kRaggedGather{
    .schema =
        "RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, "
        "params_dense_values: Tvalues, indices: Tindices) -> "
        "(output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues) "
        "where Tvalues: type, Tindices: index, Tsplits: index = int64, "
        "PARAMS_RAGGED_RANK: int, OUTPUT_RAGGED_RANK: int",
    .infer = infer_gather,
    .run = run_gather,
    .vjp = [](Vjp& op) { pull_back_copies(op, op.output_count() - 1, {op.input_count() - 2}); },
};

void infer_to_variant(Infer& op) {
  const int ragged_rank = op.input_count() - 1;
  const Shape& values = check_ragged_inputs(op, ragged_rank);
  require(!kObjects.contains(op.dtype(ragged_rank)), "a variant cannot hold ragged {} values",
          op.dtype(ragged_rank));
  if (!op.attr<bool>("batched_input")) return op.set_output(0, {});
  op.set_output(0, {ragged_rank > 0 ? row_count(op.shape(0))
                                    : with_rank_at_least(values, 1, "batched values")[0]});
}

Ragged row_of(const Ragged& batch, int64_t row) {
  if (batch.ragged_rank() == 0) {
    Ragged dense = take_ragged_rows(batch, 0, {row});
    dense.values = dense.values.reshaped(subshape(dense.values.shape(), 1));
    return dense;
  }
  const Ints& splits = batch.splits[0];
  check_allocation(splits[row + 1] - splits[row], sizeof(int64_t), "a list of rows");
  Ints children(splits[row + 1] - splits[row]);
  std::iota(children.begin(), children.end(), splits[row]);
  return take_ragged_rows(batch, 1, std::move(children));
}

void run_to_variant(Run& op) {
  const Ragged ragged = read_ragged_inputs(op, op.input_count() - 1);
  Tensor& output = op.output(0);
  for (int64_t row = 0; row < output.size(); ++row) {
    poll_interruption(ragged.ragged_rank() + 1);
    Ragged part = output.rank() == 0 ? ragged : row_of(ragged, row);
    // The splits are in no tensor, so they count as the variants' own.
    for (const Ints& splits : part.splits) {
      TensorStorage::buffer(output)->use(sizeof(Ints) + std::span(splits).size_bytes());
    }
    storage<ObjectPtr>(output)[row] =
        std::allocate_shared<Ragged>(CountedAllocator<Ragged>(), std::move(part));
  }
}

constexpr OpDef kRaggedTensorToVariant{
    .schema =
        "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK * Tsplits, "
        "rt_dense_values: Tvalues) -> (encoded_ragged: variant) "
        "where RAGGED_RANK: int, Tvalues: type, Tsplits: index = int64, batched_input: bool",
    .infer = infer_to_variant,
    .run = run_to_variant,
};

void infer_from_variant(Infer& op) { infer_ragged_outputs(op, Shape::unknown()); }

// The values of `parts`, one after another. Each must have rows of one shape.
Tensor concatenate_values(std::span<const Ragged* const> parts, DType dtype) {
  Shape row_shape = parts.empty() ? Shape::scalar() : Shape::unknown();
  int64_t rows = 0;
  for (const Ragged* part : parts) {
    const Shape& shape = with_rank_at_least(part->values.shape(), 1, "each element's values");
    row_shape = merge(row_shape, subshape(shape, 1), "the elements' inner dimensions");
    rows = add_dims(rows, shape[0]);
  }
  Tensor values = uninitialized(dtype, concat({rows}, row_shape));
  TextMeter meter(values);
  int64_t offset = 0;
  for (const Ragged* part : parts) {
    meter.copy(part->values, 0, values, offset, part->values.size());
    offset += part->values.size();
  }
  return values;
}

Ragged stack_ragged(std::span<const Ragged* const> parts, const Shape& batch, int part_rank,
                    DType dtype) {
  Ragged stacked;
  stacked.values = concatenate_values(parts, dtype);
  stacked.splits = uniform_splits(batch);
  Ints& lengths = stacked.splits.emplace_back(1, 0);
  for (const Ragged* part : parts) lengths.push_back(lengths.back() + part->rows_at(0));
  int64_t total = 0;
  for (int level = 0; level < part_rank; ++level) {
    for (const Ragged* part : parts) total = add_dims(total, part->rows_at(level));
    check_allocation(total, sizeof(int64_t), "a list of rows");
    Ints& splits = stacked.splits.emplace_back(1, 0);
    for (const Ragged* part : parts) {
      const int64_t base = splits.back();
      for (const int64_t end : std::span(part->splits[level]).subspan(1))
        splits.push_back(base + end);
    }
  }
  return stacked;
}

Tensor stack_dense(std::span<const Ragged* const> parts, const Shape& batch, DType dtype) {
  const Shape shape = parts.empty() ? Shape::scalar() : parts[0]->values.shape();
  Tensor stacked = uninitialized(dtype, concat(batch, shape));
  TextMeter meter(stacked);
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    const Tensor& values = parts[i]->values;
    merge(shape, values.shape(), "the elements' shapes");
    meter.copy(values, 0, stacked, i * values.size(), values.size());
  }
  return stacked;
}

void run_from_variant(Run& op) {
  const Tensor& encoded = op.input(0);
  const int ragged_rank = op.output_count() - 1;
  const DType dtype = op.output_dtype(ragged_rank);
  const int part_rank = ragged_rank == 0 ? 0 : ragged_rank - encoded.rank();
  const int64_t declared = op.attr<int64_t>("input_ragged_rank");
  require(part_rank >= 0 && (declared == -1 || declared == part_rank),
          "variants of the shape {} and ragged rank {} cannot give ragged rank {}", encoded.shape(),
          declared, ragged_rank);

  std::vector<const Ragged*> parts;
  for (int64_t i = 0; i < encoded.size(); ++i) {
    const Ragged& part = object_of<Ragged>(view(encoded, i, {}));
    require(part.ragged_rank() == part_rank && part.values.dtype() == dtype,
            "expected {} values of ragged rank {}, but element {} has {} values of ragged rank {}",
            dtype, part_rank, i, part.values.dtype(), part.ragged_rank());
    parts.push_back(&part);
  }
  if (encoded.rank() == 0) return set_ragged_outputs(op, *parts[0]);
  if (ragged_rank == 0) return op.set_output(0, stack_dense(parts, encoded.shape(), dtype));
  set_ragged_outputs(op, stack_ragged(parts, encoded.shape(), part_rank, dtype));
}

constexpr OpDef kRaggedTensorFromVariant{
    .schema =
        "RaggedTensorFromVariant(encoded_ragged: variant) -> "
        "(output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues) "
        "where input_ragged_rank: int, output_ragged_rank: int, Tvalues: type, "
        "Tsplits: index = int64",
    .infer = infer_from_variant,
    .run = run_from_variant,
};

}  // namespace

void register_ragged_ops(OpRegistry& registry) {
  registry.add({kRaggedRange, kRaggedGather, kRaggedTensorToVariant, kRaggedTensorFromVariant});
}

}  // namespace tenon::core
