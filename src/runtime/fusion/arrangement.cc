// The rules for products whose operands or result have their axes in another order. A
// `_Contraction` is a batched matrix product that reads and writes its tensors through
// permutations.
#include <algorithm>
#include <numeric>

#include "ops/linalg/einsum_equation.h"
#include "runtime/fusion/fused_product.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

using Replacement = std::optional<Output>;
using Labels = EinsumEquation::Labels;
using Role = EinsumEquation::Role;

bool is_float(const Rewrite& rewrite, Output output) {
  return rewrite.fact(output).dtype == DType::kFloat32;
}

Ints in_order(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The order of a Transpose, if it is known and sound.
std::optional<Ints> order_of(const Rewrite& rewrite, const Node& transpose) {
  const Tensor& value = rewrite.fact(transpose.inputs[1]).value;
  const int rank = rewrite.fact(transpose.inputs[0]).shape.rank();
  if (!rewrite.is_weight(transpose.inputs[1]) || !value.is_valid() || rank < 0 ||
      value.shape() != Shape{rank}) {
    return std::nullopt;
  }
  Ints order = to_ints(value);
  if (!std::ranges::is_permutation(order, in_order(rank))) return std::nullopt;
  return order;
}

/// A tensor seen as a batch of matrices: axis `i` of those is its own axis `axes[i]`.
struct Matrices {
  Output tensor;
  Ints axes;

  /// Kernels need the rows or the columns to be contiguous.
  bool is_readable() const {
    return std::max(axes.end()[-1], axes.end()[-2]) == std::ssize(axes) - 1;
  }
  void transpose() { std::swap(axes.end()[-1], axes.end()[-2]); }
};

Matrices through_transpose(const Rewrite& rewrite, const Matrices& operand) {
  const Node* transpose = rewrite.absorbable(operand.tensor, "Transpose");
  const std::optional<Ints> order =
      transpose != nullptr ? order_of(rewrite, *transpose) : std::nullopt;
  if (!order) return operand;
  Matrices source{transpose->inputs[0], operand.axes};
  for (int64_t& axis : source.axes) axis = (*order)[axis];
  return source.is_readable() ? source : operand;
}

struct Contraction {
  Matrices left;
  Matrices right;
  Ints result_axes;

  static Contraction of(const Node& node) {
    return {{node.inputs[0], node.attr<Ints>("left_axes")},
            {node.inputs[1], node.attr<Ints>("right_axes")},
            node.attr<Ints>("result_axes")};
  }

  /// The transposed product is that of the transposed operands in the other order.
  void transpose() {
    std::swap(left, right);
    left.transpose();
    right.transpose();
    std::swap(result_axes.end()[-1], result_axes.end()[-2]);
  }

  Replacement emit(Rewrite& rewrite) {
    const int64_t last = std::ssize(result_axes) - 1;
    if (result_axes.back() != last) transpose();
    if (result_axes.back() != last || !left.is_readable() || !right.is_readable())
      return std::nullopt;
    return rewrite.add(
        "_Contraction", {left.tensor, right.tensor},
        {{"left_axes", left.axes}, {"right_axes", right.axes}, {"result_axes", result_axes}});
  }
};

/// A batch of one matrix of weights, which broadcasts, is that matrix.
Replacement squeeze_weights(Rewrite& rewrite, const Node& node) {
  const Shape& shape = rewrite.fact(node.inputs[1]).shape;
  if (!rewrite.is_weight(node.inputs[1]) || !shape.is_known() || shape.rank() < 3 ||
      subshape(shape, 0, -2).element_count() != 1 ||
      rewrite.fact(node.inputs[0]).shape.rank() < shape.rank()) {
    return std::nullopt;
  }
  const Output sizes = rewrite.constant(from_ints(shape.dims().last(2), DType::kInt64));
  return rewrite.add(node.op, {node.inputs[0], rewrite.add("Reshape", {node.inputs[1], sizes})},
                     node.attrs);
}

Replacement contract_batches(Rewrite& rewrite, const Node& node) {
  const int rank = rewrite.fact(node.inputs[0]).shape.rank();
  const AttrValue* result_dtype = node.attrs.find("Tout");
  if (rank < 3 || rewrite.fact(node.inputs[1]).shape.rank() != rank ||
      !is_float(rewrite, node.inputs[0]) || !is_float(rewrite, node.inputs[1]) ||
      (result_dtype != nullptr && result_dtype->get<DType>() != DType::kFloat32)) {
    return std::nullopt;
  }
  const auto operand = [&](int input, std::string_view adjoint) {
    Matrices matrices{node.inputs[input], in_order(rank)};
    if (node.attr<bool>(adjoint)) matrices.transpose();
    // A key is often transposed twice: once for the heads, and once for the product.
    return through_transpose(rewrite, through_transpose(rewrite, matrices));
  };
  return Contraction{operand(0, "adj_x"), operand(1, "adj_y"), in_order(rank)}.emit(rewrite);
}

Replacement absorb_transpose(Rewrite& rewrite, const Node& node) {
  const std::optional<Ints> order = order_of(rewrite, node);
  if (!order) return std::nullopt;
  if (*order == in_order(std::ssize(*order))) return node.inputs[0];
  const Node* product = rewrite.absorbable(node.inputs[0], "_Contraction");
  if (product == nullptr) return std::nullopt;
  Contraction contraction = Contraction::of(*product);
  for (int64_t& axis : contraction.result_axes)
    axis = std::ranges::find(*order, axis) - order->begin();
  return contraction.emit(rewrite);
}

/// An Einsum of two float32 tensors, as far as it is a plain product.
struct EinsumProduct {
  EinsumEquation equation;
  Labels batch;
  Labels depth;
  std::array<Labels, 2> free;
};

std::optional<EinsumProduct> as_product(const Rewrite& rewrite, const Node& node) {
  if (node.inputs.size() != 2 || !is_float(rewrite, node.inputs[0])) return std::nullopt;
  const std::array shapes{rewrite.fact(node.inputs[0]).shape, rewrite.fact(node.inputs[1]).shape};
  if (!shapes[0].has_rank() || !shapes[1].has_rank()) return std::nullopt;
  std::optional<EinsumEquation> equation;
  try {
    equation = EinsumEquation::parse(node.attr<std::string>("equation"), shapes);
  } catch (const Error&) {
    return std::nullopt;  // The op raises it, if it ever runs.
  }
  if (!equation) return std::nullopt;
  EinsumProduct product{*equation,
                        equation->with_role(equation->output, Role::kBatch),
                        equation->with_role(equation->operands[0], Role::kContracted),
                        {equation->with_role(equation->operands[0], Role::kFree),
                         equation->with_role(equation->operands[1], Role::kFree)}};
  const size_t shared = product.batch.size() + product.depth.size();
  const bool has_each_label_once =
      equation->operands[0].size() == shared + product.free[0].size() &&
      equation->operands[1].size() == shared + product.free[1].size() &&
      equation->output.size() ==
          product.batch.size() + product.free[0].size() + product.free[1].size();
  return has_each_label_once ? std::optional(product) : std::nullopt;
}

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Ints positions(const Labels& wanted, const Labels& labels) {
  Ints axes;
  for (const int label : wanted) axes.push_back(std::ranges::find(labels, label) - labels.begin());
  return axes;
}

Replacement contract_einsum(Rewrite& rewrite, const Node& node) {
  const std::optional<EinsumProduct> product = as_product(rewrite, node);
  if (!product || product->batch.empty() || product->depth.size() != 1 ||
      product->free[0].size() != 1 || product->free[1].size() != 1) {
    return std::nullopt;
  }
  const auto axes = [&](const Labels& rows, const Labels& columns, const Labels& labels) {
    return positions(joined(joined(product->batch, rows), columns), labels);
  };
  const auto& [equation, batch, depth, free] = *product;
  return Contraction{{node.inputs[0], axes(free[0], depth, equation.operands[0])},
                     {node.inputs[1], axes(depth, free[1], equation.operands[1])},
                     axes(free[0], free[1], equation.output)}
      .emit(rewrite);
}

// An Einsum that contracts its input's last axes with weights is a product with a matrix.
Replacement flatten_einsum(Rewrite& rewrite, const Node& node) {
  const std::optional<EinsumProduct> product = as_product(rewrite, node);
  if (!product || !rewrite.is_weight(node.inputs[1])) return std::nullopt;
  const auto& [equation, batch, depth, free] = *product;
  const Output input = node.inputs[0];
  const Shape summed = subshape(rewrite.fact(input).shape, std::ssize(free[0]));
  const Shape made = equation.shape_of(free[1]);
  if (!batch.empty() || free[0].empty() || equation.operands[0] != joined(free[0], depth) ||
      equation.output != joined(free[0], free[1]) || summed.element_count() < 1 ||
      made.element_count() < 1) {
    return std::nullopt;
  }
  const auto constant = [&](std::span<const int64_t> values) {
    return rewrite.constant(from_ints(values, DType::kInt64));
  };
  const auto regrouped = [&](Output tensor, const Shape& last_axes) {
    return rewrite.add("_Regroup", {tensor},
                       {{"kept", std::ssize(product->free[0])}, {"shape", last_axes}});
  };
  Output weights = node.inputs[1];
  if (const Ints order = positions(joined(depth, free[1]), equation.operands[1]);
      !std::ranges::is_sorted(order)) {
    weights = rewrite.add("Transpose", {weights, constant(order)});
  }
  weights = rewrite.add("Reshape",
                        {weights, constant(Ints{summed.element_count(), made.element_count()})});
  const Output rows = summed.rank() == 1 ? input : regrouped(input, {summed.element_count()});
  const Output result = rewrite.add("BatchMatMulV2", {rows, weights});
  rewrite.guard(result);
  return made.rank() == 1 ? result : regrouped(result, made);
}

/// Whether `sizes` is computed as all but the last of the sizes of `tensor`, and then `last`.
bool keeps_leading_sizes(const Rewrite& rewrite, Output sizes, Output tensor, int64_t last) {
  const auto is_known_as = [&](Output output, const Ints& wanted) {
    const Tensor& value = rewrite.fact(output).value;
    return rewrite.is_weight(output) && value.is_valid() && to_ints(value) == wanted;
  };
  const Node& join = rewrite.producer(sizes);
  if (join.op != "ConcatV2" || join.fault || join.inputs.size() != 3 ||
      !is_known_as(join.inputs[1], {last})) {
    return false;
  }
  const Node& gather = rewrite.producer(join.inputs[0]);
  if (gather.op != "GatherV2" || gather.fault ||
      !is_known_as(gather.inputs[1], in_order(rewrite.fact(tensor).shape.rank() - 1))) {
    return false;
  }
  const Node& shape = rewrite.producer(gather.inputs[0]);
  for (const Node* step : {&join, &gather, &shape}) rewrite.wait_as(*step);
  return shape.op == "Shape" && !shape.fault && shape.inputs[0] == tensor;
}

// A tensordot with a matrix flattens the leading axes and restores them, by a dozen ops on sizes.
Replacement unflatten_product(Rewrite& rewrite, const Node& node) {
  const Node* product = rewrite.absorbable(node.inputs[0], "MatMul");
  const Node* flat =
      product != nullptr ? rewrite.absorbable(product->inputs[0], "Reshape") : nullptr;
  if (flat == nullptr || product->attr<bool>("transpose_a") || product->attr<bool>("transpose_b")) {
    return std::nullopt;
  }
  const Output input = flat->inputs[0];
  const Output weights = product->inputs[1];
  const Shape& matrix = rewrite.fact(weights).shape;
  if (!is_float(rewrite, input) || !rewrite.is_weight(weights) || matrix.rank() != 2 ||
      matrix.element_count() < 1 || rewrite.fact(input).shape.rank() < 2 ||
      rewrite.fact(input).shape[-1] != matrix[0] ||
      !keeps_leading_sizes(rewrite, node.inputs[1], input, matrix[1])) {
    return std::nullopt;
  }
  Attrs attrs;
  if (const AttrValue* fits = product->attrs.find(kFitsBFloat16)) attrs.set(kFitsBFloat16, *fits);
  return rewrite.add("BatchMatMulV2", {input, weights}, std::move(attrs));
}

/// What stands between the first product of an attention and its softmax.
struct Scores {
  Contraction product;
  float scale = 1;
  std::vector<Output> masks = {};
};

std::optional<Scores> as_scores(const Rewrite& rewrite, Output output, int most_steps) {
  if (const Node* product = rewrite.absorbable(output, "_Contraction")) {
    const Contraction contraction = Contraction::of(*product);
    if (!std::ranges::is_sorted(contraction.result_axes)) return std::nullopt;
    return Scores{contraction};
  }
  const std::string& op = rewrite.producer(output).op;
  const bool adds = op == "Add" || op == "AddV2";
  const Node* node =
      adds || op == "Mul" || op == "RealDiv" ? rewrite.absorbable(output, op) : nullptr;
  if (node == nullptr || most_steps == 0) return std::nullopt;
  return in_either_order(*node, [&](Output earlier, Output operand) -> std::optional<Scores> {
    std::optional<Scores> scores = as_scores(rewrite, earlier, most_steps - 1);
    if (!scores) return scores;
    const Fact& fact = rewrite.fact(operand);
    if (adds) {
      if (!fact.shape.has_rank() || fact.shape.rank() > std::ssize(scores->product.result_axes)) {
        return std::nullopt;
      }
      scores->masks.push_back(operand);
      return scores;
    }
    const std::optional<float> factor = known_scalar(fact);
    if (!factor || !rewrite.is_weight(operand) || !scores->masks.empty() ||
        (op == "RealDiv" && earlier != node->inputs[0])) {
      return std::nullopt;
    }
    scores->scale = op == "Mul" ? scores->scale * *factor : scores->scale / *factor;
    return scores;
  });
}

Replacement fuse_attention(Rewrite& rewrite, const Node& node) {
  constexpr int kMostSteps = 4;
  const Contraction second = Contraction::of(node);
  const Node* softmax = rewrite.absorbable(second.left.tensor, "Softmax");
  if (softmax == nullptr || !std::ranges::is_sorted(second.left.axes)) return std::nullopt;
  const std::optional<Scores> scores = as_scores(rewrite, softmax->inputs[0], kMostSteps);
  if (!scores) return std::nullopt;
  const Contraction& first = scores->product;
  if (first.left.axes.back() != std::ssize(first.left.axes) - 1) return std::nullopt;
  std::vector<Output> inputs{first.left.tensor, first.right.tensor, second.right.tensor};
  inputs.insert(inputs.end(), scores->masks.begin(), scores->masks.end());
  return rewrite.add("_Attention", std::move(inputs),
                     {{"N", std::ssize(scores->masks)},
                      {"left_axes", first.left.axes},
                      {"right_axes", first.right.axes},
                      {"value_axes", second.right.axes},
                      {"result_axes", second.result_axes},
                      {"scale", scores->scale}});
}

constexpr Rule kArrangingRules[] = {
    {"Einsum", flatten_einsum},          {"Einsum", contract_einsum},
    {"BatchMatMulV2", squeeze_weights},  {"BatchMatMulV3", squeeze_weights},
    {"BatchMatMulV2", contract_batches}, {"BatchMatMulV3", contract_batches},
    {"Transpose", absorb_transpose},     {"Reshape", unflatten_product},
    {"StridedSlice", slice_before_join}, {"StridedSlice", slice_before_product},
};

constexpr Rule kAttentionRules[] = {{"_Contraction", fuse_attention}};

}  // namespace

Body arrange_products(Body body) {
  return apply_rules(apply_rules(std::move(body), kArrangingRules), kAttentionRules);
}

}  // namespace tenon::core
