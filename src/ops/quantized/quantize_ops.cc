// Quantizing floats, and moving quantized values from one range to another.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/channels.h"
#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/quantized/ranges.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

void infer_quantize(Infer& op) {
  const auto axis = op.attr<int64_t>("axis");
  const auto& mode = op.attr<std::string>("mode");
  require(axis >= -1, "the axis must be -1 or more, but is {}", axis);
  require(mode == "SCALED" || op.attr<std::string>("round_mode") != "HALF_TO_EVEN",
          "only the mode SCALED can round halves to even");
  if (axis == -1) return infer_ranged(op, 1, op.shape(0));
  if (mode == "MIN_FIRST") fail(Code::kUnimplemented, "the mode MIN_FIRST cannot have an axis");
  const Shape ends = merge(merge(op.shape(1), op.shape(2), "the shapes of the ranges' ends"),
                           {op.shape(0)[axis]}, "the ranges' shape and the one needed");
  op.set_output(0, op.shape(0));
  for (const int output : {1, 2}) op.set_output(output, ends);
}

/// How the modes SCALED and MIN_COMBINED treat the values of one range.
struct Quantizer {
  float min;
  float max;
  float scale = 0;
};

/// The range that was asked for, widened to hold zero and not to be too narrow.
Quantizer widened(const Run& op, int64_t index) {
  const float min = op.input(1).data<float>()[index];
  const float max = op.input(2).data<float>()[index];
  require(!(max < min), "the range's minimum {} is above its maximum {}", min, max);
  const float least_width =
      std::max({1.0F, std::abs(min), std::abs(max)}) * op.attr<float>("ensure_minimum_range");
  return {std::min(0.0F, min), std::max({0.0F, max, std::min(0.0F, min) + least_width})};
}

void run_quantize(Run& op) {
  const DType dtype = op.output_dtype(0);
  const auto& mode = op.attr<std::string>("mode");
  if (mode == "MIN_FIRST") {
    const Quantizer ends = widened(op, 0);
    const QuantizedRange range(dtype, ends.min, ends.max);
    op.set_output(0, range.quantize(op.input(0)));
    return range.set_outputs(op);
  }

  const auto axis = op.attr<int64_t>("axis");
  const AxisSplit split =
      axis == -1 ? AxisSplit{1, 1, op.input(0).size()} : split_at(op.shape(0), axis);
  const QuantizedRange levels(dtype, 0, 0);
  const bool is_scaled = mode == "SCALED";
  std::vector<Quantizer> quantizers(split.length);
  for (int64_t c = 0; c < split.length; ++c) {
    Quantizer& rule = quantizers[c] = widened(op, c);
    if (is_scaled) {
      // The range is stretched at one end, so that zero falls on the level zero.
      const auto lowest =
          static_cast<float>(levels.lowest() + (op.attr<bool>("narrow_range") ? 1 : 0));
      const auto highest = static_cast<float>(levels.highest());
      constexpr float kAny = std::numeric_limits<float>::max();
      rule.scale = std::min(lowest * rule.min > 0 ? lowest / rule.min : kAny,
                            highest * rule.max > 0 ? highest / rule.max : kAny);
      rule = {lowest / rule.scale, highest / rule.scale, rule.scale};
    } else {
      rule.scale = static_cast<float>((levels.highest() - levels.lowest()) / (rule.max - rule.min));
    }
    op.output(1).data<float>()[c] = rule.min;
    op.output(2).data<float>()[c] = rule.max;
  }

  const bool rounds_to_even = op.attr<std::string>("round_mode") == "HALF_TO_EVEN";
  const auto shift = static_cast<float>(levels.lowest());
  const float* x = op.input(0).data<float>();
  Tensor rounded = op.temporary(DType::kFloat64, op.shape(0));
  double* y = rounded.data<double>();
  kernels::for_each_in_channel(split, 8, op.threads(), [&](int64_t i, int64_t c) {
    const Quantizer& rule = quantizers[c];
    const float clipped = std::max(std::min(x[i], rule.max), rule.min);
    const float level =
        is_scaled ? clipped * rule.scale : (clipped - rule.min) * rule.scale + shift;
    y[i] =
        std::min<double>(rounds_to_even ? std::rint(level) : std::round(level), levels.highest());
  });
  op.set_output(0, from_levels(rounded, dtype));
}

/// The range that the values really use, and zero.
QuantizedRange used_range(const Run& op, DType dtype) {
  const QuantizedRange range = QuantizedRange::of(op, 0, 1, 2);
  const Tensor levels = levels_as(op.input(0), DType::kInt32);
  if (levels.size() == 0) return {dtype, 0, 0};
  const auto [least, most] = std::ranges::minmax(levels.values<int32_t>());
  return {dtype, std::min(0.0F, range.value(least)), range.value(most)};
}

/// From 32 bits to 8, in fixed point with 16 bits after the point.
void requantize(Run& op, const QuantizedRange& to) {
  const QuantizedRange from = QuantizedRange::of(op, 0, 1, 2);
  constexpr double kOne = 1 << 16;
  const auto whole = [](double number) {
    constexpr double kMost = 0x1p60;
    return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -kMost, kMost));
  };
  const float width = to.max() - to.min();
  const float middle = (from.min() + from.max()) / 2;
  int64_t scale = 0;
  int64_t offset = 1 << 15;
  if (width != 0) {
    scale = whole(255 * kOne * (from.max() - from.min()) / width);
    offset += whole(middle * static_cast<float>(255.0 / width) * kOne) -
              whole(std::round(kOne * (to.min() * 255.0) / width));
  }
  // The scale is split in two, so that neither product overflows.
  const int64_t high = scale >> 32;
  const int64_t low = scale & 0xFFFFFFFF;
  const auto* x = storage<int32_t>(op.input(0));
  auto* y = storage<uint8_t>(op.output(0));
  op.threads().for_ranges(op.input(0).size(), 3, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t level = (x[i] * high + (x[i] * low >> 32) + offset) >> 16;
      y[i] = static_cast<uint8_t>(std::clamp<int64_t>(level, 0, 255));
    }
  });
  to.set_outputs(op);
}

void run_requantize(Run& op) {
  const QuantizedRange to(op.output_dtype(0), op.input(3).item<float>(), op.input(4).item<float>());
  require(to.min() <= 0 && to.min() <= to.max(),
          "the range that is asked for must rise from zero or below, but runs from {} to {}",
          to.min(), to.max());
  requantize(op, to);
}

Attrs round_trip_attrs(const OpContext& op, int64_t bits) {
  Attrs attrs = attrs_named(op.node(), {"signed_input", "range_given", "narrow_range", "axis"});
  attrs.set("num_bits", bits);
  return attrs;
}

void infer_round_trip(Infer& op) {
  with_rank(op.shape(3), 0, "num_bits");
  const auto fact = [&](int input) { return Fact{op.dtype(input), op.shape(input)}; };
  op.set_output(0, delegate_shape("QuantizeAndDequantizeV2", {fact(0), fact(1), fact(2)},
                                  round_trip_attrs(op, op.integer(3).value_or(8))));
}

void run_round_trip(Run& op) {
  op.set_output(0, delegate(op, "QuantizeAndDequantizeV2", {op.input(0), op.input(1), op.input(2)},
                            round_trip_attrs(op, *op.integer(3))));
}

/// Rounding counts as the identity, so that training can see through it.
void vjp_round_trip(Vjp& op) {
  op.set_gradient(0, op.cotangent(0));
  op.set_zero_gradient(1);
  op.set_zero_gradient(2);
}

void infer_same_levels(Infer& op) { infer_ranged(op, 1, op.shape(0)); }

}  // namespace

#define TENON_WIDE "(input: Tinput, input_min: float32, input_max: float32"
#define TENON_NARROWED                                                 \
  ") -> (output: out_type, output_min: float32, output_max: float32) " \
  "where Tinput: qint32, out_type: quint8"

void register_quantize_ops(OpRegistry& registry) {
  registry.add({
      {"QuantizeV2(input: float32, min_range: float32, max_range: float32) -> "
       "(output: T, output_min: float32, output_max: float32) where T: quantized, "
       "mode: 'MIN_COMBINED' | 'MIN_FIRST' | 'SCALED' = 'MIN_COMBINED', "
       "round_mode: 'HALF_AWAY_FROM_ZERO' | 'HALF_TO_EVEN' = 'HALF_AWAY_FROM_ZERO', "
       "narrow_range: bool = false, axis: int = -1, ensure_minimum_range: float = 0.01",
       infer_quantize, run_quantize},
      {"RequantizationRange" TENON_WIDE ") -> (output_min: float32, output_max: float32) "
       "where Tinput: qint32",
       [](Infer& op) { infer_ranged(op, 1, {}); },
       [](Run& op) { used_range(op, DType::kQUInt8).set_outputs(op); }},
      {"Requantize" TENON_WIDE
       ", requested_output_min: float32, requested_output_max: float32" TENON_NARROWED,
       infer_same_levels, run_requantize},
      {"QuantizeDownAndShrinkRange" TENON_WIDE TENON_NARROWED, infer_same_levels,
       [](Run& op) { requantize(op, used_range(op, DType::kQUInt8)); }},
      {.schema = "QuantizeAndDequantizeV3(input: T, input_min: T, input_max: T, num_bits: int32) "
                 "-> (output: T) where signed_input: bool = true, range_given: bool = true, "
                 "T: floating, narrow_range: bool = false, axis: int = -1",
       .infer = infer_round_trip,
       .run = run_round_trip,
       .vjp = vjp_round_trip},
  });
}

}  // namespace tenon::core
