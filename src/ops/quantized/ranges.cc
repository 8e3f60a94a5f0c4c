#include "ops/quantized/ranges.h"

#include <algorithm>
#include <cmath>

#include "ops/array/moves.h"
#include "tensor/quantized.h"

namespace tenon::core {

QuantizedRange::QuantizedRange(DType dtype, float min, float max)
    : dtype_(dtype), min_(min), max_(max) {
  const double count = std::ldexp(1, static_cast<int>(8 * element_size(dtype)));
  lowest_ = kSigned.contains(without_quantization(dtype)) ? -count / 2 : 0;
  highest_ = lowest_ + count - 1;
}

QuantizedRange QuantizedRange::of(const Run& op, int values, int min, int max) {
  return {op.dtype(values), op.input(min).item<float>(), op.input(max).item<float>()};
}

QuantizedRange QuantizedRange::of_product(const QuantizedRange& a, const QuantizedRange& b,
                                          DType dtype) {
  const auto step = [](const QuantizedRange& range) {
    return (range.max_ - range.min_) / static_cast<float>(range.highest_ - range.lowest_);
  };
  QuantizedRange product(dtype, 0, 0);
  product.min_ = step(a) * step(b) * static_cast<float>(product.lowest_);
  product.max_ = step(a) * step(b) * static_cast<float>(product.highest_);
  return product;
}

double QuantizedRange::unclamped_level(float value) const {
  if (min_ == max_) return lowest_;
  const double count = highest_ - lowest_ + 1;
  const double scale = count / ((max_ - min_) * (count / (count - 1)));
  return std::round(value * scale) - std::round(min_ * scale) + lowest_;
}

double QuantizedRange::level(float value) const {
  return std::clamp(unclamped_level(value), lowest_, highest_);
}

float QuantizedRange::value(double level) const {
  if (min_ == max_) return min_;
  const double count = highest_ - lowest_ + 1;
  const double step = (max_ - min_) * (count / (count - 1)) / count;
  const float start = std::round(min_ / static_cast<float>(step)) * static_cast<float>(step);
  return static_cast<float>(start + (level - lowest_) * step);
}

Tensor QuantizedRange::dequantize(const Tensor& levels) const {
  const auto step = static_cast<float>((max_ - min_) / (highest_ - lowest_));
  const float start = min_ == max_ ? min_ : std::round(min_ / step) * step;
  const float offset = start - static_cast<float>(lowest_) * step;
  Tensor values = levels_as(levels, DType::kFloat32);
  for (float& element : values.values<float>()) element = offset + element * step;
  return values;
}

Tensor QuantizedRange::quantize(const Tensor& values) const {
  const auto scale = static_cast<float>(min_ == max_ ? 0 : (highest_ - lowest_) / (max_ - min_));
  const auto lowest = static_cast<float>(lowest_);
  const float highest = std::min(static_cast<float>(highest_), 0x1.fffffep30F);
  const float offset = std::round(min_ * scale) - lowest;
  Tensor levels = values.clone();
  for (float& element : levels.values<float>()) {
    element = std::clamp(std::round(element * scale) - offset, lowest, highest);
  }
  return from_levels(levels, dtype_);
}

void QuantizedRange::set_outputs(Run& op) const {
  op.set_output(op.output_count() - 2, Tensor::scalar(min_));
  op.set_output(op.output_count() - 1, Tensor::scalar(max_));
}

Tensor levels_as(const Tensor& quantized, DType dtype) {
  Tensor levels = uninitialized(dtype, quantized.shape());
  convert_elements(
      reinterpret(quantized, without_quantization(quantized.dtype()), quantized.shape()), levels);
  return levels;
}

Tensor from_levels(const Tensor& levels, DType dtype) {
  return reinterpret(cast(levels, without_quantization(dtype)), dtype, levels.shape());
}

void infer_ranged(Infer& op, int first, const Shape& shape) {
  for (int i = first; i < op.input_count(); ++i) expect_single(op, i, "an end of a range");
  infer_scalars(op);
  op.set_output(0, shape);
}

}  // namespace tenon::core
