// The description of a product with weights, from the pass that plans it to the op that runs it.
#pragma once

#include <string_view>

#include "graph/node.h"
#include "kernels/packing.h"
#include "tensor/dtypes.h"
#include "tensor/shapes.h"

namespace tenon::core {

/// What a fused node computes: `clamp(product(input, weights) * scales + bias + residual)`. The
/// node holds this as its attribute `product`. A convolution also has TensorFlow's attributes for
/// its window, and any fused node may have a `formula` to apply next.
struct Product final : Object {
  static constexpr std::string_view kKind = "product";
  enum class Kind : uint8_t { kMatrix, kConvolution, kDepthwise };

  std::string_view kind() const override { return kKind; }

  Kind type = Kind::kMatrix;
  /// Of the packed weights, and so of the multiplications.
  Precision precision = Precision::kFloat32;
  /// Whether bfloat16 is as exact as the model asks for.
  bool fits_bfloat16 = false;
  /// A matrix's is [depth, columns], however it is stored.
  Shape filter = {};
  /// Whether the weights are stored as the transpose of a matrix of `depth()` by `channels()`.
  bool is_transposed = false;
  /// Whether a matrix product's input may have more than two axes.
  bool is_batched = false;
  kernels::Clamp clamp = {};
  /// Whether the result is last snapped to a `kernels::Grid`, which follows the bias in its tensor.
  bool has_grid = false;

  /// The channels of the result, and the weights that make each of its elements.
  int64_t channels() const;
  int64_t depth() const { return filter.element_count() / channels(); }
  /// How its kernel wants the weights.
  kernels::Packing packing() const;
  /// The name of the op, which a profile shows.
  std::string_view op() const;
};

/// The inputs of a fused node. `scales` is empty if there are none, and `residual` may be missing.
enum FusedInput : uint8_t { kFusedInput, kFusedWeights, kFusedScales, kFusedBias, kFusedResidual };

/// The code of the error by which a plan's setup says that its products are not to be fused.
inline constexpr Code kCannotFold = Code::kAborted;

/// Null unless the node is a sound fused product.
const Product* product_of(const Node& node);

/// A packing as an attribute of `_PackWeights`, and back. Equal packings give equal attributes,
/// which is how plans come to share what they pack.
Ints packing_attr(const kernels::Packing& packing);
kernels::Packing packing_of(const Ints& attr);

}  // namespace tenon::core
