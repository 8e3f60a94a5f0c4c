#pragma once

#include <optional>
#include <string_view>

#include "ops/nn/product.h"
#include "transforms/rewrite.h"

namespace tenon::core {

/// The attribute of a float32 product whose operands both are, or may be rounded to, bfloat16.
inline constexpr const char* kFitsBFloat16 = "_fits_bfloat16";

/// Whether the node gives the elements of its first input under another shape.
bool is_reshape(const Node& node);

/// A product with weights and the ops folded into it so far, which together compute
///
///   reshape(clamp(product(input, filter) * scales + bias + residual))
///
/// A rule absorbs one, adds a stage, and emits it again. A stage cannot go before one that is there
/// already, but all go before the reshape. The arithmetic on `scales` and `bias` is among weights,
/// so plans do it only once.
class FusedProduct {
 public:
  /// For a convolution or matrix product of float32, if its second operand is a suitable weight.
  static std::optional<FusedProduct> from_convolution(Rewrite& rewrite, const Node& node);
  static std::optional<FusedProduct> from_matmul(Rewrite& rewrite, const Node& node);
  /// The fused product that gives `output`, if nothing else reads it.
  static std::optional<FusedProduct> absorb(Rewrite& rewrite, Output output);

  /// Whether nothing follows the bias yet.
  bool is_linear() const { return !residual_ && !is_clamped(); }
  bool is_clamped() const { return product_.clamp.has_effect(); }
  bool is_reshaped() const { return reshape_ != nullptr; }
  bool has_channels_first() const;
  /// The rank that the product is sure to have at least.
  int least_rank() const;
  bool is_image() const { return product_.type != Product::Kind::kMatrix; }

  /// Whether `operand` is a weight with one element for each channel, and no other axis.
  bool is_channel_vector(Output operand) const;
  /// A weight that broadcasts along the channels alone, if at all, as a vector. Otherwise nothing.
  std::optional<Output> as_channel_factor(Output operand);

  /// Applies Add, Sub, Mul or RealDiv, with a channel factor on the right, to a linear product.
  void fold(std::string_view op, Output factor);
  void add_residual(Output residual) { residual_ = residual; }
  /// Adds a clamp after any other.
  void clamp(kernels::Clamp bounds);

  Output emit();

 private:
  FusedProduct(Rewrite& rewrite, Product product)
      : rewrite_(&rewrite), product_(std::move(product)) {}

  /// Starts with no stages. `source` is the plain op that is to be replaced.
  static std::optional<FusedProduct> start(Rewrite& rewrite, const Node& source, int filter_rank,
                                           Product::Kind kind);
  void find_source_of_filter();
  Output fill_channels(float value);
  bool spans_channels(const Shape& factor) const;
  bool spans_reshaped_channels(const Shape& factor) const;
  void absorb_padding();

  Rewrite* rewrite_;
  Product product_;
  Attrs window_;  // A convolution's attributes.
  Output input_;
  /// A `Weight`, or a computed tensor, and the shape that it must have.
  Output filter_;
  Shape filter_shape_;
  std::optional<Output> scales_;
  Output bias_;
  std::optional<Output> residual_;
  const Node* reshape_ = nullptr;
  Shape reshaped_;
};

}  // namespace tenon::core
