#include "runtime/flops.h"

#include <utility>

#include "ops/linalg/einsum_equation.h"
#include "ops/nn/fused_layers.h"

namespace tenon::core {
namespace {

using Shapes = std::span<const Shape>;

/// For a result whose elements are each a sum of `terms` products.
double flops(const Shape& result, int64_t terms) {
  return 2 * static_cast<double>(result.element_count()) * static_cast<double>(terms);
}

/// How many of a filter's or matrix's weights make one element of the result.
int64_t terms_of(const Shape& filter, std::string_view op) {
  const bool is_depthwise = op.find("Depthwise") != std::string_view::npos;
  return subshape(filter, 0, is_depthwise ? -2 : -1).element_count();
}

double product(const Node& node, Shapes inputs, const Shape& output) {
  const bool is_transposed = node.attr<bool>(node.op == "MatMul" ? "transpose_a" : "adj_x");
  return flops(output, inputs[0][is_transposed ? -2 : -1]);
}

double einsum(const Node& node, Shapes inputs, const Shape& output) {
  const auto equation = EinsumEquation::parse(node.attr<std::string>("equation"), inputs);
  if (!equation || inputs.size() < 2) return 0;
  const auto contracted =
      equation->with_role(equation->operands[0], EinsumEquation::Role::kContracted);
  return flops(output, equation->shape_of(contracted).element_count());
}

double convolution(const Node& node, Shapes inputs, const Shape& output) {
  return flops(output, terms_of(inputs[1], node.op));
}

// A convolution's gradients each take as much as it does. Their third input has its result's shape.

double input_gradient(const Node& node, Shapes inputs, const Shape& /*output*/) {
  return flops(inputs[2], terms_of(inputs[1], node.op));
}

double filter_gradient(const Node& node, Shapes inputs, const Shape& output) {
  return flops(inputs[2], terms_of(output, node.op));
}

double layers(std::span<const Node> nodes, Shape shape) {
  double total = 0;
  for (const Node& node : nodes) {
    shape = Layer(node, shape).output_shape;
    total += flops(shape, product_of(node)->depth());
  }
  return total;
}

double fused_layer(const Node& node, Shapes inputs, const Shape& /*output*/) {
  return layers({&node, 1}, inputs[kFusedInput]);
}

double chain(const Node& node, Shapes inputs, const Shape& /*output*/) {
  return layers(object_of<Chain>(node.attr<Tensor>("chain")).layers, inputs[kFusedInput]);
}

struct MatrixSize {
  int64_t rows;
  int64_t columns;
};

MatrixSize matrix_size(const Node& node, const Shape& batch, std::string_view axes_name) {
  const auto& axes = node.attr<Ints>(axes_name);
  return {batch[axes.end()[-2]], batch[axes.end()[-1]]};
}

double contraction(const Node& node, Shapes inputs, const Shape& output) {
  return flops(output, matrix_size(node, inputs[0], "left_axes").columns);
}

double attention(const Node& node, Shapes inputs, const Shape& output) {
  const auto [depth, positions] = matrix_size(node, inputs[1], "right_axes");
  return flops(subshape(output, 0, -1), positions * (depth + output[-1]));
}

constexpr std::pair<std::string_view, FlopCounter> kCounters[] = {
    {"MatMul", product},
    {"BatchMatMul", product},
    {"BatchMatMulV2", product},
    {"BatchMatMulV3", product},
    {"Einsum", einsum},
    {"Conv2D", convolution},
    {"Conv3D", convolution},
    {"DepthwiseConv2dNative", convolution},
    {"Conv2DBackpropInput", input_gradient},
    {"Conv3DBackpropInputV2", input_gradient},
    {"DepthwiseConv2dNativeBackpropInput", input_gradient},
    {"Conv2DBackpropFilter", filter_gradient},
    {"Conv3DBackpropFilterV2", filter_gradient},
    {"DepthwiseConv2dNativeBackpropFilter", filter_gradient},
    {"_Chain", chain},
    {"_Contraction", contraction},
    {"_Attention", attention},
};

}  // namespace

FlopCounter flop_counter(const Node& node) {
  if (product_of(node) != nullptr) return fused_layer;
  for (const auto& [name, counter] : kCounters) {
    if (name == node.op) return counter;
  }
  return nullptr;
}

}  // namespace tenon::core
