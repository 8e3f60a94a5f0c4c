// Order statistics, histograms and running sums of logarithms.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

void infer_nth_element(Infer& op) {
  const Shape shape = with_rank_at_least(op.shape(0), 1, "the input");
  with_rank(op.shape(1), 0, "n");
  if (const std::optional<int64_t> n = op.integer(1)) {
    require(*n >= 0 && (shape[-1] == kUnknown || *n < shape[-1]),
            "n is {}, but the input has the shape {}", *n, shape);
  }
  op.set_output(0, subshape(shape, 0, -1));
}

void run_nth_element(Run& op) {
  const int64_t n = *op.integer(1);
  const int64_t k = op.attr<bool>("reverse") ? n + 1 : op.shape(0)[-1] - n;
  const Tensor largest = delegate(op, "TopKV2", {op.input(0), Tensor::scalar(k)});
  op.set_output(0, delegate(op, "GatherV2", {largest, Tensor::scalar(k - 1), Tensor::scalar(-1)}));
}

/// The elements that equal the result share its gradient.
void vjp_nth_element(Vjp& op) {
  const Value& x = op.input(0);
  const Value is_chosen = cast(equal(x, expand_dims(op.output(0), -1)), x.dtype());
  op.set_gradient(0, is_chosen * expand_dims(op.cotangent(0) / sum(is_chosen, {{-1}}), -1));
}

void infer_approx_top_k(Infer& op) {
  Shape shape = with_rank_at_least(op.shape(0), 1, "the input");
  const auto axis = op.attr<int64_t>("reduction_dimension");
  const auto k = op.attr<int64_t>("k");
  require(k >= 0 && (shape[axis] == kUnknown || k <= shape[axis]),
          "k is {}, but the axis has {} elements", k, shape[axis]);
  shape.set(axis, k);
  op.set_output(0, shape);
  op.set_output(1, shape);
}

/// The result is exact, which meets any recall, and has `k` elements, as on TensorFlow's CPU.
void run_approx_top_k(Run& op) {
  const int rank = op.shape(0).rank();
  const int axis = normalize_axis(op.attr<int64_t>("reduction_dimension"), rank);
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  const auto exchanged = [&](const Tensor& x) {
    return axis == rank - 1 ? x : delegate(op, "Transpose", {x, from_ints(order, DType::kInt32)});
  };
  const auto ranked = [&](const Tensor& x) {
    return op.attr<bool>("is_max_k") ? x : delegate(op, "Neg", {x});
  };
  const std::vector<Tensor> best = delegate_all(
      op, "TopKV2", {ranked(exchanged(op.input(0))), Tensor::scalar(op.output_shape(0)[axis])});
  op.set_output(0, exchanged(ranked(best[0])));
  op.set_output(1, exchanged(best[1]));
}

void infer_histogram(Infer& op) {
  merge(op.shape(1), {2}, "the range's shape and the expected one");
  with_rank(op.shape(2), 0, "nbins");
  const std::optional<int64_t> bins = op.integer(2);
  require(bins.value_or(1) > 0, "nbins must be positive, but is {}", bins.value_or(1));
  op.set_output(0, {bins.value_or(kUnknown)});
}

void run_histogram(Run& op) {
  const Tensor values = cast(op.input(0), DType::kFloat64);
  const Tensor range = cast(op.input(1), DType::kFloat64);
  const double low = range.data<double>()[0];
  const double high = range.data<double>()[1];
  require(low < high && std::isfinite(high - low),
          "the range must be finite and rise, but runs from {} to {}", low, high);
  Tensor counts(DType::kInt64, op.output_shape(0));
  const auto bins = static_cast<double>(counts.size());
  const double step = high / bins - low / bins;
  for (const double value : values.values<double>()) {
    require(!std::isnan(value), "the values must not be NaN");
    // A value on an edge falls by the rounding of the input's own dtype.
    double above = std::max(value, low) - low;
    if (op.dtype(0) == DType::kFloat32) above = static_cast<float>(above);
    ++counts.data<int64_t>()[static_cast<int64_t>(std::fmin(above / step, bins - 1))];
  }
  convert_elements(counts, op.output(0));
}

void infer_cumulative_logsumexp(Infer& op) {
  with_rank(op.shape(1), 0, "the axis");
  const Shape shape = with_rank_at_least(op.shape(0), 1, "the input");
  const std::optional<int64_t> axis = op.integer(1);
  if (axis && shape.has_rank()) normalize_axis(*axis, shape.rank());
  op.set_output(0, shape);
}

void run_cumulative_logsumexp(Run& op) {
  const AxisSplit split = split_at(op.shape(0), *op.integer(1));
  const bool is_exclusive = op.attr<bool>("exclusive");
  const bool is_reversed = op.attr<bool>("reverse");
  Tensor values = op.temporary(DType::kFloat64, op.shape(0));
  convert_elements(op.input(0), values);
  const auto scan_lines = [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      double* first = values.data<double>() + line / split.inner * split.length * split.inner +
                      line % split.inner;
      double total = -std::numeric_limits<double>::infinity();
      for (int64_t i = 0; i < split.length; ++i) {
        double& element = first[(is_reversed ? split.length - 1 - i : i) * split.inner];
        const double before = total;
        // Equal infinities have no difference.
        const double gap = total == element ? 0 : std::abs(total - element);
        total = std::max(total, element) + std::log1p(std::exp(-gap));
        element = is_exclusive ? before : total;
      }
    }
  };
  op.threads().for_ranges(split.outer * split.inner, 80.0 * static_cast<double>(split.length),
                          scan_lines);
  convert_elements(values, op.output(0));
}

}  // namespace

void register_statistics_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "NthElement(input: T, n: int32) -> (values: T) "
                 "where reverse: bool = false, T: real",
       .infer = infer_nth_element,
       .run = run_nth_element,
       .vjp = vjp_nth_element},
      {"ApproxTopK(input: T) -> (values: T, indices: int32) where k: int, "
       "reduction_dimension: int = -1, recall_target: float = 0.95, is_max_k: bool = true, "
       "reduction_input_size_override: int = -1, aggregate_to_topk: bool = true, T: floating",
       infer_approx_top_k, run_approx_top_k},
      {"HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype) "
       "where T: index | float32 | float64, dtype: index = int32",
       infer_histogram, run_histogram},
      {"CumulativeLogsumexp(x: T, axis: Tidx) -> (out: T) where exclusive: bool = false, "
       "reverse: bool = false, T: floating, Tidx: index = int32",
       infer_cumulative_logsumexp, run_cumulative_logsumexp},
  });
}

}  // namespace tenon::core
