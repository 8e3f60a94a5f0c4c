// How fused products run, alone and in chains. ops/nn/product.h says what they compute.
#pragma once

#include <optional>
#include <vector>

#include "kernels/formula.h"
#include "kernels/low_precision/activations.h"
#include "ops/nn/convolution_plan.h"
#include "ops/nn/product.h"

namespace tenon::core {

/// The attribute of a `_Chain`: fused products, each of which reads the one before. The op takes
/// the first one's input, the weights, scales and bias of each, and the last one's residual if it
/// has one.
class Chain : public Object {
 public:
  static constexpr std::string_view kKind = "chain";

  std::string_view kind() const override { return kKind; }

  std::vector<Node> layers;
};

/// Views of a tensor of float32 or bfloat16.
kernels::low_precision::Input activations_of(const Tensor& tensor);
kernels::low_precision::Output activations_of(Tensor& tensor);

/// One fused product, for one shape of its input.
struct Layer {
  /// Checks the shape, which may be partly unknown.
  Layer(const Node& node, const Shape& input);

  /// A matrix product is the convolution of an image with a row for each of its own.
  ConvolutionPlan plan;
  Product::Kind kind;
  Precision precision;
  DType output_dtype;
  /// Before any residual broadcasts it.
  Shape output_shape;

  /// Whether `run` allows the residual to be `out` itself.
  bool may_overwrite_residual() const;
  /// The images have their channels last, and `weights` holds a `PackedMatrix`.
  void run(Run& op, const Tensor& input, const Tensor& weights, const kernels::Epilogue& epilogue,
           Tensor& out) const;
};

/// All that follows a layer's product.
class Finish {
 public:
  /// `residual` is null if there is none.
  Finish(const Node& node, const Shape& product, const Shape* residual);

  /// For a residual that is null or has the product's shape.
  kernels::Epilogue epilogue(const Tensor& scales, const Tensor& bias,
                             const Tensor* residual = nullptr) const;

  /// `multiply` writes the product with the epilogue that it is given.
  void run(Run& op, const Tensor& scales, const Tensor& bias, const Tensor* residual, Tensor& out,
           FunctionRef<void(const kernels::Epilogue&, Tensor&)> multiply) const;

 private:
  Shape product_;
  kernels::Clamp clamp_;
  int64_t grid_offset_;  // In the bias, or 0 if there is no grid.
  std::optional<kernels::FormulaPlan> activation_;
  std::optional<kernels::ElementwisePlan> broadcast_add_;  // If the residual has another shape.
};

}  // namespace tenon::core
