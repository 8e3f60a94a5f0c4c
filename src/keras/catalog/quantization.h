// Layers that Keras's `quantize` has changed. Tenon computes the same values in float32.
#pragma once

#include "keras/call.h"

namespace tenon::keras {

/// Whether Tenon runs this layer's class in this mode, such as "int8".
bool supports_quantization(const Layer& layer, std::string_view mode);

/// The role of the layer's kernel or table, which cannot be trained if it holds integers.
LayerWeight::Role kernel_role(const Call& call);

/// The operands of a layer's product, as quantisation leaves them.
struct ProductOperands {
  Value input;
  Value kernel;
  Value bias;
  /// What the product is divided by before the bias is added, if it is valid.
  Value divisor = {};
};

/// Asks for the scales, which Keras keeps after the kernel and the bias. `summed` lists the axes of
/// the input that the product sums over, and `divisor` is the shape of an int8 kernel's scales.
ProductOperands quantize_product(const Call& call, ProductOperands operands, const Ints& summed,
                                 const Shape& divisor);

/// `x` as an int8 layer rounds its input, with one scale for all that lies along `axes`.
Value round_to_int8(const Call& call, const Value& x, const Ints& axes);

}  // namespace tenon::keras
