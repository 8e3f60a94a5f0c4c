// Lets the products of a model that was saved in low precision fuse as those of float32 do.
//
// A graph in float16 or bfloat16 is planned in float32, with a cast on either side of each op. Once
// a value has been through a product, its last bit depends on the order of the sums, so nothing can
// rely on how it is rounded. From there on the casts are left out.
#include <algorithm>
#include <array>

#include "runtime/fusion/fused_product.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

// Marks a cast to a half type whose readers may take its input instead.
constexpr const char* kIsOptional = "_is_optional";

bool is_cast(const Node& node, DTypeSet from, DTypeSet to) {
  return node.op == "Cast" && !node.fault && from.contains(node.attr<DType>("SrcT")) &&
         to.contains(node.attr<DType>("DstT")) && !node.attr<bool>("Truncate");
}

bool is_half_product(const BodyEditor& editor, const Node& node) {
  constexpr std::array<std::string_view, 9> kProducts{
      "MatMul", "BatchMatMul", "BatchMatMulV2",         "BatchMatMulV3",      "Einsum",
      "Conv2D", "Conv3D",      "DepthwiseConv2dNative", "Conv2DBackpropInput"};
  return std::ranges::find(kProducts, node.op) != kProducts.end() && node.inputs.size() >= 2 &&
         is_cast(editor.node(node.inputs[1].node), kHalves, f32);
}

Body mark_optional_casts(Body body) {
  BodyEditor editor(std::move(body));
  std::vector<bool> follows_product(editor.size());
  for (NodeId id = 0; id < editor.size(); ++id) {
    const Node& node = editor.node(id);
    if (node.fault || editor.is_weight({id, 0})) continue;
    follows_product[id] =
        is_half_product(editor, node) || std::ranges::any_of(node.inputs, [&](Output input) {
          return follows_product[input.node] && kFloating.contains(editor.fact(input).dtype);
        });
    const auto mark = [&](const char* name) {
      Node marked = node;
      marked.attrs.set(name, true);
      editor.replace(id, std::move(marked));
    };
    const auto is_bfloat16 = [&](Output input) {
      return is_cast(editor.node(input.node), DType::kBFloat16, f32);
    };
    if (follows_product[id] && is_cast(node, f32, kHalves)) mark(kIsOptional);
    if (is_half_product(editor, node) && std::ranges::all_of(node.inputs, is_bfloat16)) {
      mark(kFitsBFloat16);
    }
  }
  return std::move(editor).finish();
}

/// The float32 value behind an optional cast.
std::optional<Output> uncast(const Rewrite& rewrite, Output output) {
  const Node& cast = rewrite.producer(output);
  if (cast.op != "Cast" || cast.attrs.find(kIsOptional) == nullptr) return std::nullopt;
  rewrite.wait_as(cast);
  return cast.inputs[0];
}

std::optional<Output> skip_round_trip(Rewrite& rewrite, const Node& node) {
  return is_cast(node, kHalves, f32) ? uncast(rewrite, node.inputs[0]) : std::nullopt;
}

/// An op that only moves elements moves the float32 ones, and the cast comes after it.
std::optional<Output> move_before_cast(Rewrite& rewrite, const Node& node) {
  const DType dtype = rewrite.fact(node.inputs[0]).dtype;
  if (!kHalves.contains(dtype)) return std::nullopt;
  std::vector<Output> inputs = node.inputs;
  for (Output& input : inputs) {
    if (rewrite.fact(input).dtype != dtype) continue;
    const std::optional<Output> wide = uncast(rewrite, input);
    if (!wide) return std::nullopt;
    input = *wide;
  }
  Attrs attrs = node.attrs;
  attrs.set("T", f32);
  const Output moved = rewrite.add(node.op, std::move(inputs), std::move(attrs));
  if (node.op == "Shape") return moved;
  rewrite.guard(moved);
  return rewrite.add("Cast", {moved}, {{"DstT", dtype}, {kIsOptional, true}});
}

/// A product of int8 whose int32 sums are read only as float32, with `most_moves` reshapes or
/// transposes between, is a product of floats. bfloat16 holds every int8 exactly.
std::optional<Output> product_as_floats(Rewrite& rewrite, Output sums, int most_moves) {
  const Node& node = rewrite.producer(sums);
  if (rewrite.absorbable(sums, node.op) == nullptr) return std::nullopt;
  const auto add = [&](std::string_view op, std::vector<Output> inputs, Attrs attrs) {
    const Output added = rewrite.add(op, std::move(inputs), std::move(attrs));
    if (!rewrite.is_weight(added)) rewrite.guard(added);
    return added;
  };
  if ((is_reshape(node) || node.op == "Transpose") && most_moves > 0) {
    const std::optional<Output> floats = product_as_floats(rewrite, node.inputs[0], most_moves - 1);
    if (!floats) return floats;
    std::vector<Output> inputs = node.inputs;
    inputs[0] = *floats;
    Attrs attrs = node.attrs;
    attrs.set("T", f32);
    return add(node.op, std::move(inputs), std::move(attrs));
  }
  if (node.op != "BatchMatMulV3" || node.attr<DType>("Ta") != DType::kInt8 ||
      node.attr<DType>("Tb") != DType::kInt8 || rewrite.fact(node.inputs[1]).shape.rank() != 2) {
    return std::nullopt;
  }
  // Deeper sums could wrap around in int32.
  const int64_t depth = rewrite.fact(node.inputs[1]).shape[node.attr<bool>("adj_y") ? 1 : 0];
  if (depth == kUnknown || depth > INT32_MAX / (128 * 128)) return std::nullopt;
  const auto widened = [&](int input) {
    return add("Cast", {node.inputs[input]}, {{"DstT", f32}});
  };
  return add("BatchMatMulV2", {widened(0), widened(1)},
             {{"adj_x", node.attr<bool>("adj_x")},
              {"adj_y", node.attr<bool>("adj_y")},
              {kFitsBFloat16, true}});
}

std::optional<Output> multiply_int8_as_floats(Rewrite& rewrite, const Node& node) {
  constexpr int kMostMoves = 3;
  if (!is_cast(node, DType::kInt32, f32)) return std::nullopt;
  return product_as_floats(rewrite, node.inputs[0], kMostMoves);
}

constexpr Rule kInt8Rules[] = {{"Cast", multiply_int8_as_floats}};

constexpr Rule kCastRules[] = {
    {"Cast", skip_round_trip},          {"Identity", move_before_cast},
    {"Shape", move_before_cast},        {"Reshape", move_before_cast},
    {"Squeeze", move_before_cast},      {"ExpandDims", move_before_cast},
    {"Transpose", move_before_cast},    {"Pad", move_before_cast},
    {"ConcatV2", move_before_cast},     {"Slice", move_before_cast},
    {"StridedSlice", move_before_cast}, {"Tile", move_before_cast},
};

}  // namespace

Body drop_casts(Body body) {
  if (std::ranges::find(body.nodes, "BatchMatMulV3", &Node::op) != body.nodes.end()) {
    body = apply_rules(std::move(body), kInt8Rules);
  }
  const auto widens = [](const Node& node) { return is_cast(node, kHalves, f32); };
  if (std::ranges::none_of(body.nodes, widens)) return body;
  return apply_rules(mark_optional_casts(std::move(body)), kCastRules);
}

}  // namespace tenon::core
