#pragma once

#include <optional>
#include <string_view>

#include "kernels/epilogue.h"
#include "transforms/rewrite.h"

namespace tenon::core {

bool is_fused_product(const Node& node);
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
  bool is_clamped() const { return clamp_.has_effect(); }
  bool is_reshaped() const { return reshape_ != nullptr; }
  bool has_channels_first() const;
  /// The rank that the product is sure to have at least.
  int least_rank() const;
  bool is_image() const { return node_.attrs.find("data_format") != nullptr; }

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
  FusedProduct(Rewrite& rewrite, Node node) : rewrite_(&rewrite), node_(std::move(node)) {}

  /// Starts with no stages. `source` is the plain op, which `op` is to replace.
  static std::optional<FusedProduct> start(Rewrite& rewrite, const Node& source, int filter_rank,
                                           std::string_view op);
  void start_scales_and_bias();
  int64_t channels() const;
  bool spans_channels(const Shape& factor) const;
  bool spans_reshaped_channels(const Shape& factor) const;
  void absorb_padding();

  Rewrite* rewrite_;
  Node node_;  // The fused op's name and attributes.
  Output input_;
  Output filter_;
  Attrs filter_attrs_;
  Output scales_;
  Output bias_;
  std::optional<Output> residual_;
  kernels::Clamp clamp_;
  const Node* reshape_ = nullptr;
  Shape reshaped_;
};

}  // namespace tenon::core
