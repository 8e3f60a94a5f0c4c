// The arithmetic of eight-bit graphs, in which a tensor of integers travels with two floats: the
// real values that its lowest and highest integers stand for.
//
// A value near the edge of a step falls to one side or the other with the slightest difference in
// rounding. TensorFlow converts whole tensors in float32 and single values in float64, and so do
// these.
#pragma once

#include "graph/op_context.h"

namespace tenon::core {

/// The integers of a quantized dtype, spread evenly from `min` to `max`.
class QuantizedRange {
 public:
  QuantizedRange(DType dtype, float min, float max);
  /// The range of input `values`, whose ends are two scalar inputs.
  static QuantizedRange of(const Run& op, int values, int min, int max);
  /// The range of the products of two quantized values whose zero points have been subtracted.
  static QuantizedRange of_product(const QuantizedRange& a, const QuantizedRange& b, DType dtype);

  float min() const { return min_; }
  float max() const { return max_; }
  double lowest() const { return lowest_; }
  double highest() const { return highest_; }

  /// The integer that stands for `value`, which may lie beyond those of the dtype.
  double unclamped_level(float value) const;
  double level(float value) const;
  float value(double level) const;

  /// From a quantized tensor to a new one of float32, and back.
  Tensor dequantize(const Tensor& levels) const;
  Tensor quantize(const Tensor& values) const;

  /// Gives the ends as the op's last two outputs.
  void set_outputs(Run& op) const;

 private:
  DType dtype_;
  float min_;
  float max_;
  double lowest_;
  double highest_;
};

/// A new tensor of `dtype` with the integers of a quantized one.
Tensor levels_as(const Tensor& quantized, DType dtype);
/// A tensor of the quantized `dtype`, from whole numbers of any dtype that lie within its range.
Tensor from_levels(const Tensor& levels, DType dtype);

/// Checks that the inputs from `first` on are single numbers. States that output 0 has `shape`, and
/// that the ends of its range are scalars.
void infer_ranged(Infer& op, int first, const Shape& shape);

}  // namespace tenon::core
