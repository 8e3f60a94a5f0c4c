#include "transforms/algebra.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tensor/tensors.h"
#include "transforms/rewrite.h"

namespace tenon::core {
namespace {

using Replacement = std::optional<Output>;
using Axes = std::vector<int64_t>;

/// Whether the value is known, and each element is bit for bit `number`.
bool is_filled_with(const Tensor& value, double number) {
  if (!value.is_valid() || !kReal.contains(value.dtype())) return false;
  const Tensor wanted = cast(Tensor::scalar(number), value.dtype());
  const std::span<const std::byte> element = wanted.bytes();
  for (auto rest = value.bytes(); !rest.empty(); rest = rest.subspan(element.size())) {
    if (!std::ranges::equal(rest.first(element.size()), element)) return false;
  }
  return true;
}

/// Whether broadcasting with a tensor of the shape `other` is sure to leave `shape` as it is.
bool absorbs(const Shape& shape, const Shape& other) {
  if (other.rank() > std::max(shape.rank(), 0)) return false;
  for (int axis = -other.rank(); axis < 0; ++axis) {
    if (other[axis] != 1 && other[axis] != shape[axis]) return false;
  }
  return true;
}

/// The elements of an integer vector, if they are known.
std::optional<Axes> known_vector(const Rewrite& rewrite, Output output) {
  const Tensor& value = rewrite.fact(output).value;
  if (!value.is_valid() || value.rank() != 1) return std::nullopt;
  const Ints ints = to_ints(value);
  return Axes(ints.begin(), ints.end());
}

Axes in_order(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<Axes> permutation_of(const Rewrite& rewrite, const Node& transpose) {
  std::optional<Axes> axes = known_vector(rewrite, transpose.inputs[1]);
  if (!axes) return std::nullopt;
  Axes sorted = *axes;
  std::ranges::sort(sorted);
  return sorted == in_order(sorted.size()) ? axes : std::nullopt;
}

/// Replaces a node by one of its two inputs.
Output keep_input(Rewrite& rewrite, const Node& node, int kept) {
  rewrite.discard(node.inputs[1 - kept]);
  return node.inputs[kept];
}

Replacement drop_neutral(Rewrite& rewrite, const Node& node, int position, double neutral) {
  const Tensor& value = rewrite.fact(node.inputs[position]).value;
  if (!is_filled_with(value, neutral) ||
      !absorbs(rewrite.fact(node.inputs[1 - position]).shape, value.shape())) {
    return std::nullopt;
  }
  return keep_input(rewrite, node, 1 - position);
}

template <int kPosition>
Replacement drop_one(Rewrite& rewrite, const Node& node) {
  return drop_neutral(rewrite, node, kPosition, 1);
}

// Adding 0 turns -0 into 0, so for floats the neutral element is -0.
template <int kPosition>
Replacement drop_added_zero(Rewrite& rewrite, const Node& node) {
  return drop_neutral(rewrite, node, kPosition, -0.0);
}

Replacement drop_subtracted_zero(Rewrite& rewrite, const Node& node) {
  return drop_neutral(rewrite, node, 1, 0);
}

Replacement cancel_pair(Rewrite& rewrite, const Node& node) {
  const Node* inner = rewrite.absorbable(node.inputs[0], node.op);
  return inner != nullptr ? Replacement(inner->inputs[0]) : std::nullopt;
}

Replacement drop_cast(Rewrite& /*rewrite*/, const Node& node) {
  const bool is_idle = node.attr<DType>("SrcT") == node.attr<DType>("DstT");
  return is_idle ? Replacement(node.inputs[0]) : std::nullopt;
}

Replacement drop_tile(Rewrite& rewrite, const Node& node) {
  if (!is_filled_with(rewrite.fact(node.inputs[1]).value, 1)) return std::nullopt;
  return keep_input(rewrite, node, 0);
}

Replacement drop_broadcast(Rewrite& rewrite, const Node& node) {
  const Shape& shape = rewrite.fact(node.inputs[0]).shape;
  const std::optional<Axes> sizes = known_vector(rewrite, node.inputs[1]);
  if (!sizes || !shape.is_known() || !std::ranges::equal(*sizes, shape)) return std::nullopt;
  return keep_input(rewrite, node, 0);
}

Replacement drop_reshape(Rewrite& rewrite, const Node& node) {
  const Shape& shape = rewrite.fact(node.inputs[0]).shape;
  const std::optional<Axes> sizes = known_vector(rewrite, node.inputs[1]);
  if (!sizes || shape.rank() != std::ssize(*sizes)) return std::nullopt;
  // A size of -1 comes out as the input's if all the others agree, and none is zero.
  const auto agrees = [](int64_t size, int64_t had) { return size == -1 || size == had; };
  const int64_t open = std::ranges::count(*sizes, -1);
  if (!std::ranges::equal(*sizes, shape, agrees) || open > 1 ||
      (open == 1 && std::ranges::count(*sizes, 0) > 0)) {
    return std::nullopt;
  }
  return keep_input(rewrite, node, 0);
}

Replacement join_reshapes(Rewrite& rewrite, const Node& node) {
  const Node* inner = rewrite.absorbable(node.inputs[0], "Reshape");
  if (inner == nullptr) return std::nullopt;
  return rewrite.add("Reshape", {keep_input(rewrite, *inner, 0), node.inputs[1]});
}

Replacement drop_transpose(Rewrite& rewrite, const Node& node) {
  const std::optional<Axes> axes = permutation_of(rewrite, node);
  if (!axes || *axes != in_order(axes->size())) return std::nullopt;
  return keep_input(rewrite, node, 0);
}

Replacement join_transposes(Rewrite& rewrite, const Node& node) {
  const Node* inner = rewrite.absorbable(node.inputs[0], "Transpose");
  if (inner == nullptr) return std::nullopt;
  const std::optional<Axes> first = permutation_of(rewrite, *inner);
  std::optional<Axes> axes = permutation_of(rewrite, node);
  if (!first || !axes || first->size() != axes->size()) return std::nullopt;
  for (int64_t& axis : *axes) axis = (*first)[axis];
  const Output x = keep_input(rewrite, *inner, 0);
  if (*axes != in_order(axes->size())) {
    return rewrite.add("Transpose",
                       {x, rewrite.constant(from_ints(*axes, DType::kInt32), node.inputs[1])});
  }
  rewrite.discard(node.inputs[1]);
  return x;
}

/// The Transpose that gives `operand`, if it swaps the last two axes and no others.
const Node* matrix_transpose(const Rewrite& rewrite, Output operand) {
  const Node* transpose = rewrite.absorbable(operand, "Transpose");
  if (transpose == nullptr) return nullptr;
  std::optional<Axes> axes = permutation_of(rewrite, *transpose);
  if (!axes || axes->size() < 2) return nullptr;
  std::iter_swap(axes->end() - 1, axes->end() - 2);
  return *axes == in_order(axes->size()) ? transpose : nullptr;
}

Replacement absorb_transposes(Rewrite& rewrite, const Node& node) {
  const bool is_batched = node.op != "MatMul";
  // A batched product can only take the adjoint, which also conjugates.
  if (is_batched && kComplex.contains(node.attr<DType>("T"))) return std::nullopt;
  const char* const flags[] = {is_batched ? "adj_x" : "transpose_a",
                               is_batched ? "adj_y" : "transpose_b"};
  std::vector<Output> inputs = node.inputs;
  Attrs attrs = node.attrs;
  for (int i = 0; i < 2; ++i) {
    if (const Node* transpose = matrix_transpose(rewrite, inputs[i])) {
      inputs[i] = keep_input(rewrite, *transpose, 0);
      attrs.set(flags[i], !node.attr<bool>(flags[i]));
    }
  }
  if (inputs == node.inputs) return std::nullopt;
  return rewrite.add(node.op, inputs, attrs);
}

/// A batch norm as `x * scale + shift`.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// `bias`, if there is one, is added before the batch norm. Nothing unless all is known and finite.
std::optional<Affine> as_affine(const Rewrite& rewrite, const Node& norm, const Node* bias,
                                int64_t channels) {
  std::vector<Output> sources(norm.inputs.begin() + 1, norm.inputs.end());
  if (bias != nullptr) sources.push_back(bias->inputs[1]);
  std::vector<const float*> vectors;
  for (const Output source : sources) {
    const Tensor& value = rewrite.fact(source).value;
    if (!rewrite.is_weight(source) || value.dtype() != f32 || value.shape() != Shape{channels}) {
      return std::nullopt;
    }
    vectors.push_back(value.data<float>());
  }
  const double epsilon = norm.attr<float>("epsilon");
  Affine affine;
  for (int64_t c = 0; c < channels; ++c) {
    const double gain = vectors[0][c];
    const double offset = vectors[1][c];
    const double mean = vectors[2][c] - (bias != nullptr ? double{vectors[4][c]} : 0);
    const double variance = vectors[3][c];
    const double scale = gain / std::sqrt(variance + epsilon);
    affine.scale.push_back(static_cast<float>(scale));
    affine.shift.push_back(static_cast<float>(offset - mean * scale));
    if (!std::isfinite(affine.scale[c]) || !std::isfinite(affine.shift[c])) return std::nullopt;
  }
  return affine;
}

Replacement fold_batch_norm(Rewrite& rewrite, const Node& node) {
  const Node* bias = rewrite.absorbable(node.inputs[0], "BiasAdd");
  const Output product = (bias != nullptr ? *bias : node).inputs[0];
  const bool is_depthwise = rewrite.producer(product).op == "DepthwiseConv2dNative";
  const Node* conv = rewrite.absorbable(product, is_depthwise ? "DepthwiseConv2dNative" : "Conv2D");
  if (conv == nullptr || node.attr<bool>("is_training")) return std::nullopt;

  const auto& format = node.attr<std::string>("data_format");
  const Tensor& filter = rewrite.fact(conv->inputs[1]).value;
  if (conv->attr<std::string>("data_format") != format ||
      (bias != nullptr && bias->attr<std::string>("data_format") != format) ||
      rewrite.absorbable(conv->inputs[1], "Const") == nullptr ||
      !rewrite.is_weight(conv->inputs[1]) || filter.dtype() != f32 || filter.rank() != 4) {
    return std::nullopt;
  }
  const int64_t channels = filter.shape()[3] * (is_depthwise ? filter.shape()[2] : 1);
  const std::optional<Affine> affine = as_affine(rewrite, node, bias, channels);
  if (!affine) return std::nullopt;

  Tensor scaled = filter.clone();
  const std::span<float> taps = scaled.values<float>();
  for (int64_t i = 0; i < scaled.size(); ++i) taps[i] *= affine->scale[i % channels];
  const Output unshifted =
      rewrite.add(conv->op, {conv->inputs[0], rewrite.constant(scaled)}, conv->attrs);
  return rewrite.add("BiasAdd",
                     {unshifted, rewrite.constant(Tensor::of({channels}, affine->shift))},
                     {{"data_format", format}});
}

// There is no rule for x * 0, 0 / x or x - x, which would lose NaN and infinity.
constexpr Rule kRules[] = {
    {"Mul", drop_one<1>},
    {"Mul", drop_one<0>},
    {"Div", drop_one<1>},
    {"RealDiv", drop_one<1>},
    {"Add", drop_added_zero<1>},
    {"Add", drop_added_zero<0>},
    {"AddV2", drop_added_zero<1>},
    {"AddV2", drop_added_zero<0>},
    {"Sub", drop_subtracted_zero},
    {"Neg", cancel_pair},
    {"LogicalNot", cancel_pair},
    {"Conj", cancel_pair},
    {"Cast", drop_cast},
    {"Tile", drop_tile},
    {"BroadcastTo", drop_broadcast},
    {"Reshape", drop_reshape},
    {"Reshape", join_reshapes},
    {"Transpose", drop_transpose},
    {"Transpose", join_transposes},
    {"MatMul", absorb_transposes},
    {"BatchMatMul", absorb_transposes},
    {"BatchMatMulV2", absorb_transposes},
    {"FusedBatchNorm", fold_batch_norm},
    {"FusedBatchNormV2", fold_batch_norm},
    {"FusedBatchNormV3", fold_batch_norm},
};

}  // namespace

Body apply_algebra(Body body) { return apply_rules(std::move(body), kRules); }

}  // namespace tenon::core
