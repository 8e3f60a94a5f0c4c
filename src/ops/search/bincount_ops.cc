// Histograms of integers. Each op's last two inputs are the number of bins and the weights.
#include <algorithm>

#include "ops/array/indices.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

// States that the output is a histogram for each element of `batch`.
void infer_histograms(Infer& op, int values_input, const Shape& batch) {
  const int size_input = op.input_count() - 2;
  const Shape& weights = op.shape(size_input + 1);
  if (weights.element_count() > 0) {
    merge(op.shape(values_input), weights, "the shapes of the values and the weights");
  }
  with_rank(op.shape(size_input), 0, "the number of bins");
  op.set_output(0, concat(batch, op.as_shape(size_input)));
}

/// Neighbouring values that are counted in one histogram.
struct Stretch {
  int64_t row;
  int64_t end;
};

// `stretch_from` is asked about the position of each stretch's first value.
void count_bins(Run& op, int values_input, FunctionRef<Stretch(int64_t)> stretch_from) {
  const Indices values(op.input(values_input));
  const Tensor& weights = op.input(op.input_count() - 1);
  const AttrValue* binary_output = op.node().find_attr("binary_output");
  const bool is_binary = binary_output != nullptr && binary_output->get<bool>();
  Tensor& output = op.output(0);
  const int64_t size = output.shape()[-1];
  fill_zeros(output);
  visit_types<float, double, int32_t, int64_t>(output.dtype(), [&]<class T>() {
    T* const bins = output.data<T>();
    const T* const weight = weights.size() > 0 ? weights.data<T>() : nullptr;
    for (int64_t i = 0; i < values.size();) {
      const auto [row, end] = stretch_from(i);
      for (T* const histogram = bins + row * size; i < end; ++i) {
        const int64_t value = values[i];
        if (value < 0) fail("the values must not be negative, but one is {}", int64_t{value});
        if (value >= size) continue;
        histogram[value] = is_binary ? 1 : histogram[value] + (weight != nullptr ? weight[i] : 1);
      }
    }
  });
}

constexpr OpDef kBincount{
    .schema =
        "Bincount(arr: int32, size: int32, weights: T) -> (bins: T) "
        "where T: index | float32 | float64",
    .infer = [](Infer& op) { infer_histograms(op, 0, {}); },
    .run =
        [](Run& op) { count_bins(op, 0, [&](int64_t) { return Stretch{0, op.input(0).size()}; }); },
};

void infer_dense_bincount(Infer& op) {
  const Shape& input = op.shape(0);
  require(input.rank() <= 2, "the input must have rank 2 at most, but has the shape {}", input);
  infer_histograms(op, 0, subshape(input, 0, -1));
}

void run_dense_bincount(Run& op) {
  const int64_t length = op.input(0).rank() == 0 ? 1 : op.shape(0)[-1];
  count_bins(op, 0, [&](int64_t i) { return Stretch{i / length, i + length}; });
}

constexpr OpDef kDenseBincount{
    .schema =
        "DenseBincount(input: Tidx, size: Tidx, weights: T) -> (output: T) "
        "where Tidx: index, T: index | float32 | float64, binary_output: bool = false",
    .infer = infer_dense_bincount,
    .run = run_dense_bincount,
};

void run_ragged_bincount(Run& op) {
  const Ints splits = checked_splits(op.input(0), op.input(1).size());
  count_bins(op, 1, [&](int64_t i) {
    const auto end = std::ranges::upper_bound(splits, i);
    return Stretch{end - splits.begin() - 1, *end};
  });
}

constexpr OpDef kRaggedBincount{
    .schema =
        "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T) "
        "where Tidx: index, T: index | float32 | float64, binary_output: bool = false",
    .infer = [](Infer& op) { infer_histograms(op, 1, {row_count(op.shape(0))}); },
    .run = run_ragged_bincount,
};

void infer_sparse_bincount(Infer& op) {
  const Shape dense = op.as_shape(2);
  require(dense.rank() != 0, "the dense shape must not be empty");
  merge(op.shape(0), {with_rank(op.shape(1), 1, "the values")[0], dense.rank()},
        "the indices' shape and the one that the values and the dense shape imply");
  infer_histograms(op, 1, dense.rank() == 1 ? Shape() : subshape(dense, 0, 1));
}

void run_sparse_bincount(Run& op) {
  const int64_t* indices = op.input(0).data<int64_t>();
  const int64_t rank = op.shape(0)[1];
  const int64_t* dense_shape = op.input(2).data<int64_t>();
  for (int64_t i = 0; i < op.input(0).size(); ++i) check_row(indices[i], dense_shape[i % rank]);
  count_bins(op, 1, [&](int64_t i) { return Stretch{rank == 1 ? 0 : indices[i * rank], i + 1}; });
}

constexpr OpDef kSparseBincount{
    .schema =
        "SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, "
        "weights: T) -> (output: T) "
        "where Tidx: index, T: index | float32 | float64, binary_output: bool = false",
    .infer = infer_sparse_bincount,
    .run = run_sparse_bincount,
};

}  // namespace

void register_bincount_ops(OpRegistry& registry) {
  registry.add({kBincount, kDenseBincount, kRaggedBincount, kSparseBincount});
}

}  // namespace tenon::core
