// The layers of eight-bit graphs. Each hands its integers to the op of the same name for floats,
// in a dtype that holds the results exactly.
#include <algorithm>
#include <cmath>

#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/quantized/ranges.h"

namespace tenon::core {
namespace {

Fact as_floats(const OpContext& op, int input) { return {DType::kFloat32, op.shape(input)}; }

void forward_range(Run& op) {
  QuantizedRange::of(op, 0, op.input_count() - 2, op.input_count() - 1).set_outputs(op);
}

/// The op for floats that has the same result, and the attributes that it shares.
struct FloatTwin {
  std::string_view name;
  Attrs attrs = {};
};

FloatTwin twin_of_product(const Node& node) {
  if (node.op == "QuantizedMul") return {"Mul"};
  if (node.op == "QuantizedMatMul") {
    return {"MatMul", attrs_named(node, {"transpose_a", "transpose_b"})};
  }
  return {"Conv2D", attrs_named(node, {"strides", "padding", "dilations"})};
}

void infer_quantized_product(Infer& op) {
  FloatTwin twin = twin_of_product(op.node());
  infer_ranged(
      op, 2,
      delegate_shape(twin.name, {as_floats(op, 0), as_floats(op, 1)}, std::move(twin.attrs)));
}

void run_quantized_product(Run& op) {
  const std::array ranges{QuantizedRange::of(op, 0, 2, 3), QuantizedRange::of(op, 1, 4, 5)};
  std::vector<Tensor> operands;
  for (const int input : {0, 1}) {
    const QuantizedRange& range = ranges[input];
    require(op.node().op != "QuantizedMatMul" || range.min() < range.max(),
            "a range must rise, but runs from {} to {}", range.min(), range.max());
    const double zero = range.unclamped_level(0);
    Tensor& centred = operands.emplace_back(levels_as(op.input(input), DType::kFloat64));
    for (double& level : centred.values<double>()) level -= zero;
  }
  FloatTwin twin = twin_of_product(op.node());
  op.set_output(0, from_levels(delegate(op, twin.name, std::move(operands), std::move(twin.attrs)),
                               op.output_dtype(0)));
  QuantizedRange::of_product(ranges[0], ranges[1], op.output_dtype(0)).set_outputs(op);
}

/// A range about zero that is `headroom` times as wide as both operands need.
QuantizedRange range_of_sum(const Run& op, float headroom) {
  float largest = 0;
  for (int end = 2; end < 6; ++end) {
    largest = std::max(largest, std::abs(op.input(end).item<float>()));
  }
  return {op.output_dtype(0), -largest * headroom, largest * headroom};
}

void infer_quantized_bias_add(Infer& op) {
  infer_ranged(op, 2, delegate_shape("BiasAdd", {as_floats(op, 0), as_floats(op, 1)}));
}

void run_quantized_bias_add(Run& op) {
  const QuantizedRange range = range_of_sum(op, 1 << 17);
  const auto moved = [&](int input) {
    const QuantizedRange own = QuantizedRange::of(op, input, 2 + 2 * input, 3 + 2 * input);
    return levels_as(range.quantize(own.dequantize(op.input(input))), DType::kInt32);
  };
  const Tensor zero = cast(Tensor::scalar(range.level(0)), DType::kInt32);
  const Tensor bias = delegate(op, "AddV2", {moved(1), zero});
  op.set_output(0, from_levels(delegate(op, "AddV2", {moved(0), bias}), op.output_dtype(0)));
  range.set_outputs(op);
}

void run_quantized_add(Run& op) {
  const QuantizedRange range = range_of_sum(op, 1 << 14);
  // TensorFlow converts one single operand exactly, and else takes each level to be a whole number
  // of the result's levels.
  const int single = op.input(0).size() == 1 ? 0 : (op.input(1).size() == 1 ? 1 : -1);
  std::vector<Tensor> operands;
  for (const int input : {0, 1}) {
    const QuantizedRange own = QuantizedRange::of(op, input, 2 + 2 * input, 3 + 2 * input);
    const double start = range.unclamped_level(own.value(0));
    const double step = range.unclamped_level(own.value(1)) - start;
    Tensor& moved = operands.emplace_back(levels_as(op.input(input), DType::kFloat64));
    for (double& level : moved.values<double>()) {
      level = input == single ? range.level(own.value(level))
                              : std::clamp(start + level * step, range.lowest(), range.highest());
    }
  }
  op.set_output(0, from_levels(delegate(op, "AddV2", std::move(operands)), op.output_dtype(0)));
  range.set_outputs(op);
}

void infer_rectified(Infer& op) {
  require(op.dtype(0) == op.output_dtype(0), "the output must be {} as the input is, not {}",
          op.dtype(0), op.output_dtype(0));
  infer_ranged(op, 1, op.shape(0));
}

template <bool kStopsAtSix>
void run_rectified(Run& op) {
  const QuantizedRange range = QuantizedRange::of(op, 0, 1, 2);
  const auto as_integer = [](double level) {
    return cast(Tensor::scalar(level), DType::kInt32).item<int32_t>();
  };
  const int32_t zero = as_integer(range.level(0));
  const int32_t top = as_integer(kStopsAtSix ? range.level(6) : range.highest());
  Tensor levels = levels_as(op.input(0), DType::kInt32);
  for (int32_t& level : levels.values<int32_t>()) level = std::min(std::max(level, zero), top);
  op.set_output(0, from_levels(levels, op.dtype(0)));
  range.set_outputs(op);
}

FloatTwin twin_of_pool(const Node& node) {
  return {node.op == "QuantizedMaxPool" ? "MaxPool" : "AvgPool",
          attrs_named(node, {"ksize", "strides", "padding"})};
}

void infer_quantized_pool(Infer& op) {
  FloatTwin twin = twin_of_pool(op.node());
  infer_ranged(op, 1, delegate_shape(twin.name, {as_floats(op, 0)}, std::move(twin.attrs)));
}

void run_quantized_pool(Run& op) {
  FloatTwin twin = twin_of_pool(op.node());
  const bool is_mean = twin.name == "AvgPool";
  Tensor pooled =
      delegate(op, twin.name, {levels_as(op.input(0), is_mean ? DType::kFloat64 : DType::kFloat32)},
               std::move(twin.attrs));
  if (is_mean) {
    // Means are cut towards zero, so a whole one must not have been rounded to just below itself.
    for (double& mean : pooled.values<double>()) mean *= 1 + 1e-12;
  }
  op.set_output(0, from_levels(pooled, op.dtype(0)));
  forward_range(op);
}

int concatenated_count(const OpContext& op) { return (op.input_count() - 1) / 3; }

void infer_quantized_concat(Infer& op) {
  std::vector<Fact> inputs;
  for (int i = 1; i <= concatenated_count(op); ++i) inputs.push_back(as_floats(op, i));
  require(!inputs.empty(), "there must be something to concatenate");
  inputs.push_back(parameter_fact(op, 0));
  infer_ranged(op, 1 + concatenated_count(op), delegate_shape("ConcatV2", inputs));
}

void run_quantized_concat(Run& op) {
  const int count = concatenated_count(op);
  const auto range_of = [&](int i) { return QuantizedRange::of(op, i, count + i, 2 * count + i); };
  float min = 0;
  float max = range_of(1).max();
  for (int i = 1; i <= count; ++i) {
    min = std::min(min, range_of(i).min());
    max = std::max(max, range_of(i).max());
  }
  if (range_of(1).lowest() < 0) {
    max = std::max(std::abs(min), std::abs(max));
    min = -max;
  }
  const QuantizedRange range(op.output_dtype(0), min, max);
  std::vector<Tensor> inputs;
  for (int i = 1; i <= count; ++i) {
    const bool is_in_range = range_of(i).min() == min && range_of(i).max() == max;
    inputs.push_back(is_in_range ? op.input(i)
                                 : range.quantize(range_of(i).dequantize(op.input(i))));
  }
  inputs.push_back(op.input(0));
  op.set_output(0, delegate(op, "ConcatV2", std::move(inputs)));
  range.set_outputs(op);
}

void infer_quantized_reshape(Infer& op) {
  infer_ranged(op, 2, delegate_shape("Reshape", {as_floats(op, 0), parameter_fact(op, 1)}));
}

void run_quantized_reshape(Run& op) {
  op.set_output(0, op.input(0).reshaped(op.output_shape(0)));
  for (const int end : {1, 2}) op.set_output(end, op.input(end + 1).reshaped({}));
}

Attrs resize_attrs(const Node& node) {
  return attrs_named(node, {"align_corners", "half_pixel_centers"});
}

void infer_quantized_resize(Infer& op) {
  infer_ranged(op, 2,
               delegate_shape("ResizeBilinear", {as_floats(op, 0), parameter_fact(op, 1)},
                              resize_attrs(op.node())));
}

/// A weight of one, in the fixed point in which TensorFlow resizes eight bits.
constexpr int64_t kUnit = 1 << 7;

/// The two pixels that one position of a resized axis lies between, and the second one's weight.
struct Between {
  int64_t before;
  int64_t after;
  int64_t weight;
};

Between find_between(const Run& op, int axis, int64_t at) {
  const int64_t from = op.shape(0)[axis];
  const int64_t to = op.output_shape(0)[axis];
  const int64_t ends = op.attr<bool>("align_corners") && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float half = op.attr<bool>("half_pixel_centers") ? 0.5F : 0;
  const float place = (static_cast<float>(at) + half) * scale - half;
  const int64_t after = std::clamp<int64_t>(static_cast<int64_t>(std::ceil(place)), 0, from - 1);
  return {std::clamp<int64_t>(static_cast<int64_t>(std::floor(place)), 0, after), after,
          static_cast<int64_t>((place - std::floor(place)) * static_cast<float>(kUnit))};
}

Tensor resize_eight_bits(const Run& op) {
  const Tensor levels = levels_as(op.input(0), DType::kInt32);
  const Shape& shape = op.output_shape(0);
  const Ints strides = strides_of(levels.shape());
  Tensor resized = uninitialized(DType::kInt32, shape);
  int32_t* next = resized.data<int32_t>();
  std::vector<Between> columns(resized.size() > 0 ? shape[2] : 0);
  for (int64_t x = 0; x < std::ssize(columns); ++x) columns[x] = find_between(op, 2, x);
  for (int64_t row = 0; !columns.empty() && row < shape[0] * shape[1]; ++row) {
    const int32_t* image = levels.data<int32_t>() + row / shape[1] * strides[0];
    const Between y = find_between(op, 1, row % shape[1]);
    for (const Between& x : columns) {
      for (int64_t c = 0; c < shape[3]; ++c) {
        const auto along = [&](int64_t line) {
          const int64_t left = image[line * strides[1] + x.before * strides[2] + c];
          const int64_t right = image[line * strides[1] + x.after * strides[2] + c];
          return left * kUnit + (right - left) * x.weight;
        };
        const int64_t top = along(y.before);
        const int64_t level = top + (along(y.after) - top) / kUnit * y.weight;
        *next++ = static_cast<int32_t>((level + kUnit / 2) / kUnit);
      }
    }
  }
  return from_levels(resized, op.dtype(0));
}

Tensor resize_floats(const Run& op, const Tensor& images) {
  return delegate(op, "ResizeBilinear", {images, op.input(1)}, resize_attrs(op.node()));
}

void run_quantized_resize(Run& op) {
  if (op.dtype(0) == DType::kQInt32) {
    const QuantizedRange range = QuantizedRange::of(op, 0, 2, 3);
    Tensor values = levels_as(op.input(0), DType::kFloat64);
    for (double& element : values.values<double>()) element = range.value(element);
    Tensor levels = cast(resize_floats(op, cast(values, DType::kFloat32)), DType::kFloat64);
    for (double& element : levels.values<double>())
      element = range.level(static_cast<float>(element));
    op.set_output(0, from_levels(levels, DType::kQInt32));
  } else {
    op.set_output(
        0, op.dtype(0) == DType::kQUInt8 ? resize_eight_bits(op) : resize_floats(op, op.input(0)));
  }
  forward_range(op);
}

}  // namespace

#define TENON_TWO_RANGED                                                               \
  "(x: T1, y: T2, min_x: float32, max_x: float32, min_y: float32, max_y: float32) -> " \
  "(z: Toutput, min_z: float32, max_z: float32) where T1: quint8, T2: quint8, "        \
  "Toutput: qint32 = qint32"
#define TENON_RECTIFIED                                                          \
  "(features: Tinput, min_features: float32, max_features: float32) -> "         \
  "(activations: out_type, min_activations: float32, max_activations: float32) " \
  "where Tinput: quantized, out_type: quantized = quint8"
#define TENON_POOLED                                                                \
  "(input: T, min_input: float32, max_input: float32) -> "                          \
  "(output: T, min_output: float32, max_output: float32) where T: qint8 | quint8, " \
  "ksize: list(int), strides: list(int), padding: 'SAME' | 'VALID'"

void register_quantized_layer_ops(OpRegistry& registry) {
  registry.add({
      {"QuantizedConv2D(input: Tinput, filter: Tfilter, min_input: float32, max_input: float32, "
       "min_filter: float32, max_filter: float32) -> "
       "(output: out_type, min_output: float32, max_output: float32) where Tinput: quint8, "
       "Tfilter: quint8, out_type: qint32 = qint32, strides: list(int), "
       "padding: 'SAME' | 'VALID', dilations: list(int) = [1, 1, 1, 1]",
       infer_quantized_product, run_quantized_product},
      {"QuantizedMatMul(a: T1, b: T2, min_a: float32, max_a: float32, min_b: float32, "
       "max_b: float32) -> (out: Toutput, min_out: float32, max_out: float32) where T1: quint8, "
       "T2: quint8, Toutput: qint32 = qint32, transpose_a: bool = false, "
       "transpose_b: bool = false, Tactivation: quantized = quint8",
       infer_quantized_product, run_quantized_product},
      {"QuantizedMul" TENON_TWO_RANGED, infer_quantized_product, run_quantized_product},
      {"QuantizedAdd" TENON_TWO_RANGED,
       [](Infer& op) { infer_ranged(op, 2, broadcast(op.shape(0), op.shape(1))); },
       run_quantized_add},
      {"QuantizedBiasAdd(input: T1, bias: T2, min_input: float32, max_input: float32, "
       "min_bias: float32, max_bias: float32) -> "
       "(output: out_type, min_out: float32, max_out: float32) "
       "where T1: qint8 | quint8, T2: qint8 | quint8, out_type: qint32",
       infer_quantized_bias_add, run_quantized_bias_add},
      {"QuantizedRelu" TENON_RECTIFIED, infer_rectified, run_rectified<false>},
      {"QuantizedRelu6" TENON_RECTIFIED, infer_rectified, run_rectified<true>},
      {"QuantizedMaxPool" TENON_POOLED, infer_quantized_pool, run_quantized_pool},
      {"QuantizedAvgPool" TENON_POOLED, infer_quantized_pool, run_quantized_pool},
      {"QuantizedConcat(concat_dim: int32, values: N * T, input_mins: N * float32, "
       "input_maxes: N * float32) -> (output: T, output_min: float32, output_max: float32) "
       "where N: int, T: quantized",
       infer_quantized_concat, run_quantized_concat},
      {"QuantizedReshape(tensor: T, shape: Tshape, input_min: float32, input_max: float32) -> "
       "(output: T, output_min: float32, output_max: float32) "
       "where T: type, Tshape: index = int32",
       infer_quantized_reshape, run_quantized_reshape},
      {"QuantizedResizeBilinear(images: T, size: int32, min: float32, max: float32) -> "
       "(resized_images: T, out_min: float32, out_max: float32) where "
       "T: quint8 | qint32 | float32, align_corners: bool = false, "
       "half_pixel_centers: bool = false",
       infer_quantized_resize, run_quantized_resize},
  });
}

}  // namespace tenon::core
