// From quantized values to floats, and rounding floats as quantization would.
//
// A value near a step's edge falls to one side or the other with the slightest difference in
// rounding, so the arithmetic here keeps the order and the precision that TensorFlow's has.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "kernels/channels.h"
#include "kernels/convert.h"
#include "ops/backward.h"
#include "ops/emit/graph_builder.h"
#include "ops/family.h"
#include "tensor/quantized.h"

namespace tenon::core {
namespace {

using kernels::for_each_in_channel;

/// The integers that stand for a range of real values.
struct Levels {
  int64_t lowest;
  int64_t highest;
};

Levels levels_of(int64_t bits, bool is_signed, bool is_narrow) {
  const int64_t count = int64_t{1} << bits;
  const int64_t lowest = is_signed ? -count / 2 : 0;
  return {lowest + (is_narrow ? 1 : 0), lowest + count - 1};
}

/// Input 0 has a range for each index along `axis`, or a single range if there is no axis.
AxisSplit split_by_range(const Run& op, std::optional<int64_t> axis) {
  return axis ? split_at(op.shape(0), *axis) : AxisSplit{1, 1, op.input(0).size()};
}

std::optional<int64_t> range_axis(const OpContext& op) {
  const auto axis = op.attr<int64_t>("axis");
  require(axis >= -1, "the axis must be -1 or more, but is {}", axis);
  return axis == -1 ? std::nullopt : std::optional(axis);
}

/// Checks that inputs 1 and 2 hold the ranges' ends.
void check_ranges(const Infer& op, std::optional<int64_t> axis) {
  const int64_t count = axis ? op.shape(0)[*axis] : 1;
  for (const int input : {1, 2}) {
    merge_dims(count, op.shape(input).element_count(), "the numbers of ranges needed and given");
  }
}

struct Dequantization {
  float shift;  // Added before scaling,
  float scale;
  float offset;  // and after.
};

Dequantization dequantization(const Run& op, bool is_signed, float min, float max) {
  const auto& mode = op.attr<std::string>("mode");
  const auto bits = static_cast<int64_t>(8 * element_size(op.dtype(0)));
  const Levels levels =
      levels_of(bits, is_signed, mode == "SCALED" && op.attr<bool>("narrow_range"));
  const auto lowest = static_cast<float>(levels.lowest);
  const auto highest = static_cast<float>(levels.highest);
  if (mode == "SCALED")
    return {0, is_signed ? std::max(min / lowest, max / highest) : max / highest, 0};
  const float scale = (max - min) / (highest - lowest);
  if (mode == "MIN_COMBINED") return {-lowest, scale, min};
  return {0, scale, (max == min ? min : std::round(min / scale) * scale) - lowest * scale};
}

void run_dequantize(Run& op) {
  const DType integer = without_quantization(op.dtype(0));
  const AxisSplit split = split_by_range(op, range_axis(op));
  std::vector<Dequantization> rules(split.length);
  for (int64_t c = 0; c < split.length; ++c) {
    rules[c] = dequantization(op, kSigned.contains(integer), op.input(1).data<float>()[c],
                              op.input(2).data<float>()[c]);
  }
  convert_elements(reinterpret(op.input(0), integer, op.shape(0)), op.output(0));
  auto* values = op.output(0).data<float>();
  for_each_in_channel(split, 2, op.threads(), [&](int64_t i, int64_t c) {
    values[i] = (values[i] + rules[c].shift) * rules[c].scale + rules[c].offset;
  });
}

constexpr OpDef kDequantize{
    .schema =
        "Dequantize(input: T, min_range: float32, max_range: float32) -> (output: dtype) where "
        "T: quantized, mode: 'MIN_COMBINED' | 'MIN_FIRST' | 'SCALED' = 'MIN_COMBINED', "
        "narrow_range: bool = false, axis: int = -1, dtype: bfloat16 | float32 = float32",
    .infer =
        [](Infer& op) {
          check_ranges(op, range_axis(op));
          infer_same_shape(op);
        },
    .run = run_dequantize,
};

/// A range that is stretched at one end, so that zero and its other end fall on levels.
template <class T>
struct SymmetricGrid {
  T min, max, scale = 0, step = 0;

  void fit(Levels levels) {
    const auto lowest = static_cast<T>(levels.lowest);
    const auto highest = static_cast<T>(levels.highest);
    const T from_min = lowest * min > 0 ? lowest / min : std::numeric_limits<T>::max();
    const T from_max = highest * max > 0 ? highest / max : std::numeric_limits<T>::max();
    if (from_min < from_max) {
      scale = from_min;
      step = min / lowest;
      max = highest * step;
    } else {
      scale = from_max;
      step = max / highest;
      min = lowest * step;
    }
  }
};

void infer_quantize_and_dequantize(Infer& op) {
  const auto bits = op.attr<int64_t>("num_bits");
  const int most = op.attr<bool>("signed_input") ? 61 : 62;
  require(bits >= 1 && bits <= most, "num_bits must be from 1 to {}, but is {}", most, bits);
  const std::optional<int64_t> axis = range_axis(op);
  if (op.attr<bool>("range_given")) check_ranges(op, axis);
  if (axis && op.shape(0).has_rank()) normalize_axis(*axis, op.shape(0).rank());
  infer_same_shape(op);
}

template <class T>
void quantize_and_dequantize(Run& op) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const AxisSplit split = split_by_range(op, range_axis(op));
  const bool is_given = op.attr<bool>("range_given");
  const T* x = op.input(0).data<T>();
  std::vector<SymmetricGrid<T>> grids(split.length, {kInfinity, -kInfinity});
  if (is_given) {
    for (int64_t c = 0; c < split.length; ++c) {
      grids[c] = {op.input(1).data<T>()[c], op.input(2).data<T>()[c]};
      require(grids[c].min <= grids[c].max, "the range's minimum {} is above its maximum {}",
              grids[c].min, grids[c].max);
    }
  } else {
    for_each_in_channel(split, 2, Threads(1), [&](int64_t i, int64_t c) {
      grids[c].min = std::min(grids[c].min, x[i]);
      grids[c].max = std::max(grids[c].max, x[i]);
    });
  }
  const bool is_signed = op.attr<bool>("signed_input");
  const Levels levels = levels_of(op.attr<int64_t>("num_bits"), is_signed,
                                  is_signed && op.attr<bool>("narrow_range"));
  for (SymmetricGrid<T>& grid : grids) grid.fit(levels);

  const bool half_up = op.attr<std::string>("round_mode") == "HALF_UP";
  T* y = op.output(0).data<T>();
  for_each_in_channel(split, 6, op.threads(), [&](int64_t i, int64_t c) {
    const SymmetricGrid<T>& grid = grids[c];
    const T level = (is_given ? std::max(std::min(x[i], grid.max), grid.min) : x[i]) * grid.scale;
    y[i] = (half_up ? std::floor(level + T{0.5}) : std::rint(level)) * grid.step;
  });
}

void run_quantize_and_dequantize(Run& op) {
  visit_floating(op.dtype(0), [&]<class T>() { quantize_and_dequantize<T>(op); });
}

// Rounding counts as the identity, here and for fake quantization, so that training can see through
// it. The newer op also stops the gradient of what lies outside the range.
template <bool kClips>
void vjp_quantize_and_dequantize(Vjp& op) {
  op.set_zero_gradient(1);
  op.set_zero_gradient(2);
  op.set_gradient(0, [&] {
    if (!kClips) return op.cotangent(0);
    const Value& x = op.input(0);
    const auto axis = static_cast<int>(op.attr<int64_t>("axis"));
    const auto end = [&](int i) {
      return axis < 0 ? op.input(i) : aligned_with(op.input(i), x, axis);
    };
    return where(logical_and(x >= end(1), x <= end(2)), op.cotangent(0), 0);
  });
}

/// A range that is shifted, so that zero falls on a level.
class NudgedGrid {
 public:
  NudgedGrid(const Run& op, float min, float max) {
    const Levels levels =
        levels_of(op.attr<int64_t>("num_bits"), false, op.attr<bool>("narrow_range"));
    const auto lowest = static_cast<float>(levels.lowest);
    const auto highest = static_cast<float>(levels.highest);
    step_ = (max - min) / (highest - lowest);
    scale_ = (highest - lowest) / (max - min);
    const float zero_level = std::round(std::clamp(lowest - min / step_, lowest, highest));
    min_ = (lowest - zero_level) * step_;
    max_ = (highest - zero_level) * step_;
    steps_to_zero_ = std::floor(-min_ * scale_ + 0.5F);
    is_unset_ = min == 0 && max == 0;
  }

  float snap_by_multiplying(float x) const { return snap(above_min(x) * scale_); }
  float snap_by_dividing(float x) const { return is_unset_ ? 0 : snap(above_min(x) / step_); }
  kernels::Grid for_dividing() const { return {min_, max_, step_, steps_to_zero_, is_unset_}; }

 private:
  float above_min(float x) const { return std::max(std::min(x, max_), min_) - min_; }
  float snap(float steps) const { return std::floor(steps - steps_to_zero_ + 0.5F) * step_; }

  float min_, max_, step_, scale_, steps_to_zero_;
  bool is_unset_;
};

void infer_fake_quant(Infer& op) {
  const auto bits = op.attr<int64_t>("num_bits");
  require(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, but is {}", bits);
  infer_same_shape(op);
}

void infer_fake_quant_args(Infer& op) {
  const float min = op.attr<float>("min");
  const float max = op.attr<float>("max");
  require(min < max, "min {} must be below max {}", min, max);
  infer_fake_quant(op);
}

void run_fake_quant_args(Run& op) {
  const NudgedGrid grid(op, op.attr<float>("min"), op.attr<float>("max"));
  const auto* x = op.input(0).data<float>();
  auto* y = op.output(0).data<float>();
  for_each_in_channel(split_by_range(op, std::nullopt), 6, op.threads(),
                      [=](int64_t i, int64_t) { y[i] = grid.snap_by_multiplying(x[i]); });
}

void fake_quant_vars(Run& op, std::optional<int64_t> axis) {
  const AxisSplit split = split_by_range(op, axis);
  std::vector<NudgedGrid> grids;
  grids.reserve(split.length);
  for (int64_t c = 0; c < split.length; ++c) {
    grids.emplace_back(op, op.input(1).data<float>()[c], op.input(2).data<float>()[c]);
  }
  const auto* x = op.input(0).data<float>();
  auto* y = op.output(0).data<float>();
  if (grids.size() == 1) {
    return op.threads().for_ranges(op.input(0).size(), 1, [&](int64_t begin, int64_t end) {
      kernels::snap_to_grid(grids[0].for_dividing(), x + begin, y + begin, end - begin);
    });
  }
  for_each_in_channel(split, 8, op.threads(),
                      [&](int64_t i, int64_t c) { y[i] = grids[c].snap_by_dividing(x[i]); });
}

// Each element's gradient goes to itself, or to the end of the `NudgedGrid` that it was clipped to.
void vjp_fake_quant(Vjp& op) {
  const Value& x = op.input(0);
  const bool has_vars = op.input_count() > 1;
  const auto end = [&](int input, std::string_view name) {
    return has_vars ? op.input(input)
                    : to_value(GraphBuilder::of(x), op.attr<float>(name), x.dtype());
  };
  const Levels levels =
      levels_of(op.attr<int64_t>("num_bits"), false, op.attr<bool>("narrow_range"));
  const Value min = end(1, "min");
  const Value step = (end(2, "max") - min) / (levels.highest - levels.lowest);
  const Value zero_level =
      floor(clip(levels.lowest - min / step, levels.lowest, levels.highest) + 0.5);
  const Value is_set = not_equal(step, 0);
  const Value is_below = logical_and(is_set, x < (levels.lowest - zero_level) * step);
  const Value is_above = logical_and(is_set, x > (levels.highest - zero_level) * step);
  const Value dy = op.cotangent(0);
  op.set_gradient(0, [&] { return where(logical_or(is_below, is_above), 0, dy); });
  if (!has_vars) return;
  op.set_gradient(1, [&] { return unbroadcast(where(is_below, dy, 0), op.input(1)); });
  op.set_gradient(2, [&] { return unbroadcast(where(is_above, dy, 0), op.input(2)); });
}

template <bool kPerChannel>
constexpr std::optional<int64_t> kFakeQuantAxis =
    kPerChannel ? std::optional<int64_t>(-1) : std::nullopt;

template <bool kPerChannel>
constexpr OpDef fake_quant_with_vars(std::string_view schema) {
  return {.schema = schema,
          .infer =
              [](Infer& op) {
                check_ranges(op, kFakeQuantAxis<kPerChannel>);
                infer_fake_quant(op);
              },
          .run = [](Run& op) { fake_quant_vars(op, kFakeQuantAxis<kPerChannel>); },
          .may_overwrite = {0},
          .vjp = vjp_fake_quant};
}

/// Gives the bias of a fused product that takes over a FakeQuantWithMinMaxVars: see `Product`.
constexpr OpDef kAppendGrid{
    .schema =
        "_AppendGrid(bias: float32, min: float32, max: float32) -> (output: float32) where "
        "num_bits: int, narrow_range: bool",
    .infer =
        [](Infer& op) {
          check_ranges(op, std::nullopt);
          const int64_t channels = op.shape(0).element_count();
          constexpr int64_t kGridFloats = sizeof(kernels::Grid) / sizeof(float);
          op.set_output(0, Shape{channels == kUnknown ? kUnknown : channels + kGridFloats});
        },
    .run =
        [](Run& op) {
          const NudgedGrid grid(op, *op.input(1).data<float>(), *op.input(2).data<float>());
          float* const end =
              std::ranges::copy(op.input(0).values<float>(), op.output(0).data<float>()).out;
          std::construct_at(reinterpret_cast<kernels::Grid*>(end), grid.for_dividing());
        },
};

}  // namespace

#define ROUND_TRIP                                                                          \
  "(input: T, input_min: T, input_max: T) -> (output: T) where signed_input: bool = true, " \
  "num_bits: int = 8, range_given: bool = false, T: floating, narrow_range: bool = false, " \
  "round_mode: 'HALF_TO_EVEN' | 'HALF_UP' = 'HALF_TO_EVEN', axis: int = -1"
#define WITH_VARS                                                              \
  "(inputs: float32, min: float32, max: float32) -> (outputs: float32) where " \
  "num_bits: int = 8, narrow_range: bool = false"

void register_quantization_ops(OpRegistry& registry) {
  registry.add({
      kDequantize,
      kAppendGrid,
      {.schema = "QuantizeAndDequantizeV2" ROUND_TRIP,
       .infer = infer_quantize_and_dequantize,
       .run = run_quantize_and_dequantize,
       .vjp = vjp_quantize_and_dequantize<false>},
      {.schema = "QuantizeAndDequantizeV4" ROUND_TRIP,
       .infer = infer_quantize_and_dequantize,
       .run = run_quantize_and_dequantize,
       .vjp = vjp_quantize_and_dequantize<true>},
      {.schema = "FakeQuantWithMinMaxArgs(inputs: float32) -> (outputs: float32) where "
                 "min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = false",
       .infer = infer_fake_quant_args,
       .run = run_fake_quant_args,
       .may_overwrite = {0},
       .vjp = vjp_fake_quant},
      fake_quant_with_vars<false>("FakeQuantWithMinMaxVars" WITH_VARS),
      fake_quant_with_vars<true>("FakeQuantWithMinMaxVarsPerChannel" WITH_VARS),
  });
}

}  // namespace tenon::core
