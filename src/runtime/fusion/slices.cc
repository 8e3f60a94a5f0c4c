// The rules for slices along one axis. A text generator joins each new key to its cache and then
// cuts the two apart again, and it takes just the last row of its first scores over the vocabulary.
#include <algorithm>
#include <array>

#include "runtime/fusion/fused_product.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

/// A StridedSlice that takes `begin:end` or one index along one axis, and all of the others.
struct AxisSlice {
  int axis = -1;
  std::optional<int64_t> begin = {};
  std::optional<int64_t> end = {};
  bool drops_axis = false;
};

std::optional<AxisSlice> as_axis_slice(const Rewrite& rewrite, const Node& node) {
  std::array<Ints, 3> lists;
  for (size_t i = 0; i < lists.size(); ++i) {
    const Tensor& value = rewrite.fact(node.inputs[i + 1]).value;
    if (!rewrite.is_weight(node.inputs[i + 1]) || !value.is_valid()) return std::nullopt;
    lists[i] = to_ints(value);
  }
  const auto& [begins, ends, steps] = lists;
  const int rank = rewrite.fact(node.inputs[0]).shape.rank();
  if (rank < 0 || node.attr<int64_t>("new_axis_mask") != 0 || begins.size() != steps.size() ||
      ends.size() != steps.size() || std::ssize(steps) > std::min(rank, 30) ||
      std::ranges::count(steps, 1) != std::ssize(steps)) {
    return std::nullopt;
  }
  AxisSlice slice;
  for (int entry = 0, skipped = 0; entry < std::ssize(steps); ++entry) {
    const auto has = [&](std::string_view mask) {
      return (node.attr<int64_t>(mask) >> entry & 1) != 0;
    };
    if (has("ellipsis_mask")) {
      if (node.attr<int64_t>("ellipsis_mask") != int64_t{1} << entry) return std::nullopt;
      skipped = rank - static_cast<int>(steps.size());
    } else if (has("shrink_axis_mask") || !has("begin_mask") || !has("end_mask")) {
      if (slice.axis >= 0) return std::nullopt;
      slice = {.axis = entry + skipped, .drops_axis = has("shrink_axis_mask")};
      if (!has("begin_mask")) slice.begin = begins[entry];
      if (!has("end_mask")) slice.end = ends[entry];
    }
  }
  return slice.axis >= 0 ? std::optional(slice) : std::nullopt;
}

struct Halves {
  Output taken;
  Output left;
};

/// If `joined` is two tensors side by side, and the slice is just one of them.
std::optional<Halves> as_half(const Rewrite& rewrite, Output joined, const AxisSlice& slice) {
  const Node& node = rewrite.producer(joined);
  const int rank = rewrite.fact(joined).shape.rank();
  if (node.op != "ConcatV2" || node.fault || node.inputs.size() != 3 || slice.drops_axis) {
    return std::nullopt;
  }
  const Output first = node.inputs[0];
  const Output second = node.inputs[1];
  // Nothing is known of a loop's variable.
  const auto fits = [&](Output half) {
    const Shape& shape = rewrite.fact(half).shape;
    return !shape.has_rank() || shape.rank() == rank;
  };
  const Tensor& axis = rewrite.fact(node.inputs[2]).value;
  if (!axis.is_valid() || axis.size() != 1 || !fits(first) || !fits(second) ||
      (to_ints(axis)[0] != slice.axis && to_ints(axis)[0] != slice.axis - rank)) {
    return std::nullopt;
  }
  const int64_t before = rewrite.fact(first).shape[slice.axis];
  const int64_t after = rewrite.fact(second).shape[slice.axis];
  const auto is_seam = [&](std::optional<int64_t> place) {
    return place && (*place < 0 ? after > 0 && *place == -after : *place == before);
  };
  rewrite.wait_as(node);
  if (slice.begin.value_or(0) == 0 && is_seam(slice.end)) return Halves{first, second};
  if (is_seam(slice.begin) && !slice.end) return Halves{second, first};
  return std::nullopt;
}

/// Stacks tensors along a new first axis. Those that were unstacked from one are that one.
Output stacked(Rewrite& rewrite, std::vector<Output> parts) {
  const Node& source = rewrite.producer(parts[0]);
  bool is_whole = source.op == "Unpack" && !source.fault && source.attr<int64_t>("axis") == 0 &&
                  source.attr<int64_t>("num") == std::ssize(parts);
  for (int i = 0; i < std::ssize(parts); ++i) is_whole &= parts[i] == Output{parts[0].node, i};
  if (!is_whole) return rewrite.add("Pack", std::move(parts));
  // It still runs, to check the number of parts. They are only views.
  rewrite.discard(parts[0]);
  return source.inputs[0];
}

}  // namespace

std::optional<Output> slice_before_join(Rewrite& rewrite, const Node& node) {
  const Node& pack = rewrite.producer(node.inputs[0]);
  const bool is_stacked = pack.op == "Pack" && !pack.fault && pack.attr<int64_t>("axis") == 0;
  if (!is_stacked && pack.op != "ConcatV2") return std::nullopt;
  std::optional<AxisSlice> slice = as_axis_slice(rewrite, node);
  if (!slice || (is_stacked && slice->axis-- == 0)) return std::nullopt;

  std::vector<Halves> halves;
  for (const Output joined : is_stacked ? pack.inputs : std::vector{node.inputs[0]}) {
    const std::optional<Halves> half = as_half(rewrite, joined, *slice);
    if (!half) return std::nullopt;
    halves.push_back(*half);
  }
  rewrite.wait_as(pack);
  std::vector<Output> parts;
  for (const Halves& half : halves) {
    rewrite.discard(half.left);
    parts.push_back(half.taken);
  }
  return is_stacked ? stacked(rewrite, std::move(parts)) : parts[0];
}

std::optional<Output> slice_before_product(Rewrite& rewrite, const Node& node) {
  Output at = node.inputs[0];
  const Shape& shape = rewrite.fact(at).shape;
  const auto take = [&](std::string_view op) {
    const Node* found = rewrite.absorbable(at, op);
    if (found != nullptr) at = found->inputs[0];
    return found;
  };
  const Node* bias = take("BiasAdd");
  const Node* reshape = take("Reshape");
  const Node* product = take(reshape != nullptr ? "MatMul" : "BatchMatMulV2");
  if (product == nullptr || !rewrite.is_weight(product->inputs[1]) || shape.rank() < 3 ||
      product->attr<bool>(reshape != nullptr ? "transpose_a" : "adj_x") ||
      (bias != nullptr && bias->attr<std::string>("data_format") != "NHWC")) {
    return std::nullopt;
  }
  const bool is_transposed = product->attr<bool>(reshape != nullptr ? "transpose_b" : "adj_y");
  const Fact& weights = rewrite.fact(product->inputs[1]);
  const std::optional<AxisSlice> slice = as_axis_slice(rewrite, node);
  if (weights.dtype != DType::kFloat32 || weights.shape.rank() != 2 ||
      weights.shape.element_count() < 1 || weights.shape[is_transposed ? 0 : 1] != shape[-1] ||
      !slice || slice->axis == shape.rank() - 1) {
    return std::nullopt;
  }
  const auto add = [&](std::string_view op, std::vector<Output> inputs, Attrs attrs = {}) {
    const Output added = rewrite.add(op, std::move(inputs), std::move(attrs));
    rewrite.guard(added);
    return added;
  };
  if (reshape != nullptr) {
    const DType dtype = rewrite.fact(reshape->inputs[1]).dtype;
    const auto list = [&](int64_t value) {
      return rewrite.constant(from_ints(Ints{value}, dtype));
    };
    const Output leading =
        rewrite.add("Slice", {reshape->inputs[1], list(0), list(shape.rank() - 1)});
    const Output sizes =
        rewrite.add("ConcatV2", {leading, list(weights.shape[is_transposed ? 1 : 0]),
                                 rewrite.constant(Tensor::scalar<int32_t>(0))});
    at = add("Reshape", {at, sizes});
  }
  at = add("StridedSlice", {at, node.inputs[1], node.inputs[2], node.inputs[3]}, node.attrs);
  Attrs attrs{{"adj_y", is_transposed}};
  if (const AttrValue* fits = product->attrs.find(kFitsBFloat16)) attrs.set(kFitsBFloat16, *fits);
  at = add("BatchMatMulV2", {at, product->inputs[1]}, std::move(attrs));
  return bias != nullptr ? add("BiasAdd", {at, bias->inputs[1]}) : at;
}

}  // namespace tenon::core
