#include "runtime/fusion/fused_product.h"

#include <algorithm>

namespace tenon::core {
namespace {

constexpr std::string_view kProduct = "_FusedProduct";
constexpr std::string_view kConvolution = "_FusedConvolution";
constexpr std::string_view kDepthwise = "_FusedDepthwise";

}  // namespace

bool is_fused_product(const Node& node) {
  return !node.fault && (node.op == kProduct || node.op == kConvolution || node.op == kDepthwise);
}

bool is_reshape(const Node& node) {
  return !node.fault && (node.op == "Reshape" || node.op == "Squeeze" || node.op == "ExpandDims" ||
                         node.op == "_Regroup");
}

std::optional<FusedProduct> FusedProduct::start(Rewrite& rewrite, const Node& source,
                                                int filter_rank, std::string_view op) {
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
  FusedProduct product(rewrite, {.op = std::string(op)});
  product.input_ = input;
  product.filter_ = filter;
  product.node_.attrs = product.filter_attrs_ = {{"filter_shape", weights.shape}};
  return product;
}

int64_t FusedProduct::channels() const {
  const auto& filter = node_.attr<Shape>("filter_shape");
  return node_.op == kDepthwise ? filter[-2] * filter[-1] : filter[-1];
}

void FusedProduct::start_scales_and_bias() {
  const Output shape = rewrite_->constant(Tensor::of<int64_t>({1}, {channels()}));
  scales_ = rewrite_->add("Fill", {shape, rewrite_->constant(Tensor::scalar(1.0F))});
  bias_ = rewrite_->add("Fill", {shape, rewrite_->constant(Tensor::scalar(0.0F))});
}

std::optional<FusedProduct> FusedProduct::from_convolution(Rewrite& rewrite, const Node& node) {
  const bool is_depthwise = node.op == "DepthwiseConv2dNative";
  std::optional<FusedProduct> product =
      start(rewrite, node, node.op == "Conv3D" ? 5 : 4, is_depthwise ? kDepthwise : kConvolution);
  if (!product) return product;
  for (const char* name : {"strides", "dilations", "padding", "explicit_paddings", "data_format"}) {
    if (const AttrValue* value = node.find_attr(name)) product->node_.attrs.set(name, *value);
  }
  product->start_scales_and_bias();
  product->absorb_padding();
  return product;
}

void FusedProduct::absorb_padding() {
  const Node* pad = rewrite_->absorbable(input_, "Pad");
  if (pad == nullptr || node_.attr<std::string>("padding") != "VALID") return;
  const AttrValue* given = node_.attrs.find("explicit_paddings");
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
  node_.attrs.set("padding", "EXPLICIT");
  node_.attrs.set("explicit_paddings", margins);
}

std::optional<FusedProduct> FusedProduct::from_matmul(Rewrite& rewrite, const Node& node) {
  const bool is_plain = node.op == "MatMul";
  const AttrValue* result_dtype = node.attrs.find("Tout");
  if (node.attr<bool>(is_plain ? "transpose_a" : "adj_x") ||
      (node.op == "BatchMatMulV3" && result_dtype->get<DType>() != DType::kFloat32)) {
    return std::nullopt;
  }
  std::optional<FusedProduct> product = start(rewrite, node, 2, kProduct);
  if (!product) return product;
  Shape matrix = rewrite.fact(product->filter_).shape;
  if (node.attr<bool>(is_plain ? "transpose_b" : "adj_y")) {
    matrix = {matrix[1], matrix[0]};
    product->filter_attrs_.set("transpose", true);
    product->node_.attrs.set("filter_shape", matrix);
  }
  product->node_.attrs.set("batched", !is_plain && node.op != "BatchMatMul");
  product->start_scales_and_bias();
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
  const Node* node = absorbed(is_fused_product);
  if (node == nullptr) return std::nullopt;

  const Node& weights = rewrite.producer(node->inputs[1]);
  FusedProduct product(rewrite, *node);
  product.input_ = node->inputs[0];
  product.filter_ = weights.inputs[0];
  product.filter_attrs_ = weights.attrs;
  product.scales_ = weights.inputs[1];
  product.bias_ = node->inputs[2];
  if (node->inputs.size() > 3) product.residual_ = node->inputs[3];
  product.clamp_ = {node->attr<float>("low"), node->attr<float>("high")};
  product.reshape_ = reshape;
  product.reshaped_ = shape;
  if (reshape != nullptr && (product.has_channels_first() || product.residual_))
    return std::nullopt;
  return product;
}

Output FusedProduct::emit() {
  const char* preparation = node_.op == kProduct       ? "_PackMatrix"
                            : node_.op == kConvolution ? "_PackFilter"
                                                       : "_ScaleFilter";
  const Output weights = rewrite_->add(preparation, {filter_, scales_}, filter_attrs_);
  std::vector<Output> inputs{input_, weights, bias_};
  if (residual_) inputs.push_back(*residual_);
  node_.attrs.set("N", residual_ ? 1 : 0);
  node_.attrs.set("low", clamp_.low);
  node_.attrs.set("high", clamp_.high);
  const Output product = rewrite_->add(node_.op, std::move(inputs), node_.attrs);
  if (!is_reshaped()) return product;
  rewrite_->guard(product);
  inputs = reshape_->inputs;
  inputs[0] = product;
  return rewrite_->add(reshape_->op, std::move(inputs), reshape_->attrs);
}

bool FusedProduct::has_channels_first() const {
  return is_image() && node_.attr<std::string>("data_format").starts_with("NC");
}

int FusedProduct::least_rank() const {
  if (is_reshaped()) return reshaped_.rank();
  const int filter_rank = node_.attr<Shape>("filter_shape").rank();
  return is_image() ? filter_rank : std::max(filter_rank, rewrite_->fact(input_).shape.rank());
}

bool FusedProduct::is_channel_vector(Output operand) const {
  const Fact& fact = rewrite_->fact(operand);
  return rewrite_->is_weight(operand) && fact.dtype == DType::kFloat32 &&
         fact.shape == Shape{channels()} &&
         (!is_reshaped() || (reshaped_.rank() >= 2 && reshaped_[-1] == channels()));
}

bool FusedProduct::spans_channels(const Shape& factor) const {
  const int channel_axis = has_channels_first() ? 1 - least_rank() : -1;
  for (int axis = -factor.rank(); axis < 0; ++axis) {
    if (factor[axis] != 1 && (axis != channel_axis || factor[axis] != channels())) return false;
  }
  return true;
}

// The channels may have become several axes, such as heads and their features.
bool FusedProduct::spans_reshaped_channels(const Shape& factor) const {
  if (factor.element_count() == 1) return true;
  int64_t covered = 1;
  for (int axis = -1; axis >= -factor.rank() && covered != channels(); --axis) {
    if (factor[axis] != reshaped_[axis]) return false;
    covered *= factor[axis];
  }
  return factor.element_count() == channels();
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
  if (op == "Mul" || op == "RealDiv") scales_ = rewrite_->add(op, {scales_, factor});
}

void FusedProduct::clamp(kernels::Clamp bounds) {
  clamp_ = {std::clamp(clamp_.low, bounds.low, bounds.high),
            std::clamp(clamp_.high, bounds.low, bounds.high)};
}

}  // namespace tenon::core
