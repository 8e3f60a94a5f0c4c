#include "runtime/fusion/fused_product.h"

#include <algorithm>

namespace tenon::core {
namespace {

/// Whether the scales go into a copy of the weights, and not into the kernel's epilogue. Scaling
/// loses bits, so the raw weights then stay too. That is worth it only where they are few, and the
/// sums short enough for one more multiplication to count.
bool scales_weights(const Product& product) {
  constexpr int64_t kMostElements = 16 * 1024;
  return product.type == Product::Kind::kDepthwise ||
         (product.filter.element_count() <= kMostElements && !product.fits_bfloat16);
}

/// What a Transpose does to elements that are then read as a matrix of `rows`.
enum class Reordering : uint8_t { kNone, kTransposesMatrix, kOther };

Reordering reordering_of(const Rewrite& rewrite, const Node& transpose, int64_t rows) {
  const Shape& shape = rewrite.fact(transpose.inputs[0]).shape;
  const Tensor& order = rewrite.fact(transpose.inputs[1]).value;
  if (!order.is_valid() || order.shape() != Shape{shape.rank()}) return Reordering::kOther;
  Ints axes = to_ints(order);
  if (std::ranges::any_of(axes, [&](int64_t axis) { return axis < 0 || axis >= shape.rank(); })) {
    return Reordering::kOther;
  }
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  const auto second_half = std::ranges::is_sorted_until(axes);
  if (second_half == axes.end()) return Reordering::kNone;
  int64_t leading = 1;
  for (auto axis = axes.begin(); axis != second_half; ++axis) leading *= shape[*axis];
  std::ranges::rotate(axes, second_half);
  return leading == rows && std::ranges::is_sorted(axes) ? Reordering::kTransposesMatrix
                                                         : Reordering::kOther;
}

}  // namespace

bool is_reshape(const Node& node) {
  return !node.fault && (node.op == "Reshape" || node.op == "Squeeze" || node.op == "ExpandDims" ||
                         node.op == "_Regroup" || (node.op == "Pack" && node.inputs.size() == 1));
}

std::optional<FusedProduct> FusedProduct::start(Rewrite& rewrite, const Node& source,
                                                int filter_rank, Product::Kind kind) {
  const Output input = source.inputs[0];
  const Output filter = source.inputs[1];
  const Fact& weights = rewrite.fact(filter);
  if (!rewrite.is_weight(filter) || weights.dtype != DType::kFloat32 ||
      rewrite.fact(input).dtype != DType::kFloat32 || weights.shape.rank() != filter_rank) {
    return std::nullopt;
  }
  // A shape is only a claim until the weights are read. None that could be real is turned away.
  constexpr double kMostElements = 0x1p40;
  constexpr int64_t kMostChannels = 1 << 24;
  double elements = 1;
  for (const int64_t size : weights.shape) {
    elements *= static_cast<double>(size);
    if (size <= 0 || size > kMostChannels || elements > kMostElements) return std::nullopt;
  }
  Product description;
  description.type = kind;
  description.filter = weights.shape;
  description.fits_bfloat16 = source.attrs.find(kFitsBFloat16) != nullptr;
  FusedProduct product(rewrite, std::move(description));
  product.input_ = input;
  product.filter_ = filter;
  product.filter_shape_ = weights.shape;
  return product;
}

// A filter is often a variable or constant that is reshaped or transposed on its way. Packing that
// weight itself leaves no other copy of it.
void FusedProduct::find_source_of_filter() {
  Product source = product_;
  Output stored = filter_;
  while (true) {
    const Node& node = rewrite_->producer(stored);
    if (node.op == "_ReadWeight") {
      if (stored != filter_) filter_shape_ = Shape::unknown();
      filter_ = node.inputs[0];
      product_ = std::move(source);
      return;
    }
    if ((!is_reshape(node) && node.op != "Transpose") || !rewrite_->fact(stored).shape.is_known() ||
        rewrite_->fact(node.inputs[0]).shape.element_count() != source.filter.element_count()) {
      return;
    }
    if (node.op == "Transpose") {
      const Reordering reordering = reordering_of(*rewrite_, node, source.packing().raw_rows());
      if (reordering == Reordering::kOther) return;
      source.is_transposed ^= reordering == Reordering::kTransposesMatrix;
    }
    stored = node.inputs[0];
  }
}

Output FusedProduct::fill_channels(float value) {
  return rewrite_->add("Fill", {rewrite_->constant(Tensor::of<int64_t>({1}, {product_.channels()})),
                                rewrite_->constant(Tensor::scalar(value))});
}

std::optional<FusedProduct> FusedProduct::from_convolution(Rewrite& rewrite, const Node& node) {
  const Product::Kind kind =
      node.op == "DepthwiseConv2dNative" ? Product::Kind::kDepthwise : Product::Kind::kConvolution;
  std::optional<FusedProduct> product = start(rewrite, node, node.op == "Conv3D" ? 5 : 4, kind);
  if (!product) return product;
  std::vector<Attr> window;
  for (const char* name : {"data_format", "dilations", "explicit_paddings", "padding", "strides"}) {
    if (const AttrValue* value = node.find_attr(name)) window.push_back({name, *value});
  }
  product->window_ = Attrs(std::move(window));
  product->find_source_of_filter();
  product->bias_ = product->fill_channels(0);
  product->absorb_padding();
  return product;
}

void FusedProduct::absorb_padding() {
  const Node* pad = rewrite_->absorbable(input_, "Pad");
  if (pad == nullptr || window_.find("padding")->get<std::string>() != "VALID") return;
  const AttrValue* given = window_.find("explicit_paddings");
  const Tensor& table = rewrite_->fact(pad->inputs[1]).value;
  if ((given != nullptr && !given->get<Ints>().empty()) || !table.is_valid() ||
      table.shape() != Shape{least_rank(), 2}) {
    return;
  }
  const Ints margins = to_ints(table);
  const auto is_padded = [&](int axis) {
    return margins[2 * axis] != 0 || margins[2 * axis + 1] != 0;
  };
  if (std::ranges::min(margins) < 0 || is_padded(0) ||
      is_padded(has_channels_first() ? 1 : least_rank() - 1)) {
    return;
  }
  input_ = pad->inputs[0];
  window_.set("padding", "EXPLICIT");
  window_.set("explicit_paddings", margins);
}

std::optional<FusedProduct> FusedProduct::from_matmul(Rewrite& rewrite, const Node& node) {
  const bool is_plain = node.op == "MatMul";
  const AttrValue* result_dtype = node.attrs.find("Tout");
  if (node.attr<bool>(is_plain ? "transpose_a" : "adj_x") ||
      (node.op == "BatchMatMulV3" && result_dtype->get<DType>() != DType::kFloat32)) {
    return std::nullopt;
  }
  std::optional<FusedProduct> product = start(rewrite, node, 2, Product::Kind::kMatrix);
  if (!product) return product;
  Product& description = product->product_;
  description.is_batched = !is_plain && node.op != "BatchMatMul";
  description.is_transposed = node.attr<bool>(is_plain ? "transpose_b" : "adj_y");
  if (description.is_transposed)
    description.filter = {description.filter[1], description.filter[0]};
  product->find_source_of_filter();
  product->bias_ = product->fill_channels(0);
  return product;
}

std::optional<FusedProduct> FusedProduct::absorb(Rewrite& rewrite, Output output) {
  const auto absorbed = [&](bool (*is_wanted)(const Node&)) {
    const Node& producer = rewrite.producer(output);
    return is_wanted(producer) ? rewrite.absorbable(output, producer.op) : nullptr;
  };
  const Shape& shape = rewrite.fact(output).shape;
  const Node* reshape = absorbed(is_reshape);
  if (reshape != nullptr) output = reshape->inputs[0];
  const Node* node = absorbed([](const Node& producer) { return product_of(producer) != nullptr; });
  if (node == nullptr) return std::nullopt;

  const Node& pack = rewrite.producer(node->inputs[kFusedWeights]);
  FusedProduct product(rewrite, *product_of(*node));
  product.window_ = node->attrs;
  product.input_ = node->inputs[kFusedInput];
  product.filter_ = pack.inputs[0];
  product.filter_shape_ = pack.attr<Shape>("shape");
  const Output scales =
      scales_weights(product.product_) ? pack.inputs[1] : node->inputs[kFusedScales];
  if (const Node& folded = rewrite.producer(scales); folded.op == "_FoldedScales") {
    product.scales_ = folded.inputs[0];
  }
  product.bias_ = node->inputs[kFusedBias];
  if (node->inputs.size() > kFusedResidual) product.residual_ = node->inputs[kFusedResidual];
  product.reshape_ = reshape;
  product.reshaped_ = shape;
  if (reshape != nullptr && (product.has_channels_first() || product.residual_))
    return std::nullopt;
  return product;
}

Output FusedProduct::emit() {
  const Output none = rewrite_->constant(Tensor::zeros({0}));
  const Output scales = scales_ ? rewrite_->add("_FoldedScales", {*scales_}) : none;
  const bool is_folded = scales_weights(product_);
  const Output weights =
      rewrite_->add("_PackWeights", {filter_, is_folded ? scales : none},
                    {{"packing", packing_attr(product_.packing())}, {"shape", filter_shape_}});
  std::vector<Output> inputs{input_, weights, is_folded ? none : scales, bias_};
  if (residual_) inputs.push_back(*residual_);
  Attrs attrs = window_;
  attrs.set("N", residual_ ? 1 : 0);
  attrs.set("product", object_tensor(DType::kVariant, std::make_shared<Product>(product_)));
  const Output product = rewrite_->add(product_.op(), std::move(inputs), std::move(attrs));
  if (!is_reshaped()) return product;
  rewrite_->guard(product);
  inputs = reshape_->inputs;
  inputs[0] = product;
  return rewrite_->add(reshape_->op, std::move(inputs), reshape_->attrs);
}

bool FusedProduct::has_channels_first() const {
  return is_image() && window_.find("data_format")->get<std::string>().starts_with("NC");
}

int FusedProduct::least_rank() const {
  if (is_reshaped()) return reshaped_.rank();
  const int filter_rank = product_.filter.rank();
  return is_image() ? filter_rank : std::max(filter_rank, rewrite_->fact(input_).shape.rank());
}

bool FusedProduct::is_channel_vector(Output operand) const {
  const Fact& fact = rewrite_->fact(operand);
  return rewrite_->is_weight(operand) && fact.dtype == DType::kFloat32 &&
         fact.shape == Shape{product_.channels()} &&
         (!is_reshaped() || (reshaped_.rank() >= 2 && reshaped_[-1] == product_.channels()));
}

bool FusedProduct::spans_channels(const Shape& factor) const {
  const int channel_axis = has_channels_first() ? 1 - least_rank() : -1;
  for (int axis = -factor.rank(); axis < 0; ++axis) {
    if (factor[axis] != 1 && (axis != channel_axis || factor[axis] != product_.channels()))
      return false;
  }
  return true;
}

// The channels may have become several axes, such as heads and their features.
bool FusedProduct::spans_reshaped_channels(const Shape& factor) const {
  if (factor.element_count() == 1) return true;
  int64_t covered = 1;
  for (int axis = -1; axis >= -factor.rank() && covered != product_.channels(); --axis) {
    if (factor[axis] != reshaped_[axis]) return false;
    covered *= factor[axis];
  }
  return factor.element_count() == product_.channels();
}

std::optional<Output> FusedProduct::as_channel_factor(Output operand) {
  const Shape& shape = rewrite_->fact(operand).shape;
  if (!rewrite_->is_weight(operand) || !shape.has_rank() || shape.rank() > least_rank()) {
    return std::nullopt;
  }
  if (is_reshaped() ? !spans_reshaped_channels(shape) : !spans_channels(shape)) return std::nullopt;
  if (shape.rank() <= 1) return operand;
  return rewrite_->add("Reshape", {operand, rewrite_->constant(Tensor::of<int32_t>({1}, {-1}))});
}

void FusedProduct::fold(std::string_view op, Output factor) {
  bias_ = rewrite_->add(op, {bias_, factor});
  if (op != "Mul" && op != "RealDiv") return;
  scales_ = rewrite_->add(op, {scales_ ? *scales_ : fill_channels(1), factor});
}

void FusedProduct::clamp(kernels::Clamp bounds) {
  product_.clamp = {std::clamp(product_.clamp.low, bounds.low, bounds.high),
                    std::clamp(product_.clamp.high, bounds.low, bounds.high)};
}

}  // namespace tenon::core
