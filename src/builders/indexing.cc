#include "tenon/indexing.h"

#include <algorithm>
#include <numeric>

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using core::emit;
using core::emit_all;

/// Adds one of the ops that take a subscript as begin, end, strides and five masks.
Value emit_strided(std::string_view op, const Value& x, const std::vector<Index>& subscript,
                   const std::vector<Operand>& more_inputs = {}) {
  constexpr size_t kMostEntries = 31;  // The bits of a mask.
  require(subscript.size() <= kMostEntries, "a subscript may have {} entries, but has {}",
          kMostEntries, subscript.size());
  Ints begins, ends, steps;
  int64_t open_begins = 0, open_ends = 0, ellipses = 0, new_axes = 0, shrunk = 0;
  for (const Index& index : subscript) {
    const int64_t bit = int64_t{1} << steps.size();
    Slice range;
    if (const auto* position = std::get_if<int64_t>(&index)) {
      range.start = *position;
      shrunk |= bit;
    } else if (const auto* given = std::get_if<Slice>(&index)) {
      range = *given;
      open_begins |= range.start ? 0 : bit;
      open_ends |= range.stop ? 0 : bit;
    } else {
      (std::holds_alternative<Ellipsis>(index) ? ellipses : new_axes) |= bit;
    }
    begins.push_back(range.start.value_or(0));
    ends.push_back(range.stop.value_or(0));
    steps.push_back(range.step);
  }
  std::vector<Operand> inputs{x, from_ints(begins, i64), from_ints(ends, i64),
                              from_ints(steps, i64)};
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  return emit(op, inputs,
              {{"begin_mask", open_begins},
               {"end_mask", open_ends},
               {"ellipsis_mask", ellipses},
               {"new_axis_mask", new_axes},
               {"shrink_axis_mask", shrunk}});
}

/// The indices, with the negative ones counted from the end, as the gather op needs them.
Value from_start(const Operand& indices, const Value& x, int64_t axis) {
  const OperandParts given(indices);
  require(kInteger.contains(given.dtype()), "indices must be integers, not {}", given.dtype());
  core::GraphBuilder& builder = core::GraphBuilder::of(x);
  const int64_t length = x.shape()[axis];
  if (given.tensor.is_valid() && length != kUnknown) {
    Ints positions = to_ints(given.tensor);
    for (int64_t& position : positions) {
      require(position >= -length && position < length,
              "index {} is out of range for axis {} of the shape {}", position, axis, x.shape());
      if (position < 0) position += length;
    }
    return builder.constant(from_ints(positions, i64).reshaped(given.shape()));
  }
  const Value positions = core::to_value(builder, indices, given.dtype() == i32 ? i32 : i64);
  const Value wrapped = positions + core::Extent(x, axis).operand();
  return core::with_shape(where(positions < 0, wrapped, positions), positions.shape());
}

/// `x` with its axes before the last broadcast against those of `other`.
Value broadcast_rows(const Value& x, const Value& other) {
  const Shape own = subshape(x.shape(), 0, -1);
  const Shape rows = broadcast(own, subshape(other.shape(), 0, -1));
  if (own.is_known() && rows == own) return x;
  const auto but_last = [](const Value& y) { return slice(shape_of(y), {Slice{.stop = -1}}); };
  const Value sizes = concatenate(
      {emit("BroadcastArgs", {but_last(x), but_last(other)}), slice(shape_of(x), {Slice{-1}})});
  return core::with_shape(broadcast_to(x, sizes), concat(rows, {x.shape()[-1]}));
}

Value broadcast_like(const Value& x, const Value& sizes, const Shape& shape) {
  if (shape.is_known()) return x.shape() == shape ? x : broadcast_to(x, shape);
  return core::with_shape(broadcast_to(x, sizes), shape);
}

Value emit_scatter(std::string_view op, const Value& x, const std::vector<Operand>& indices,
                   const Operand& updates) {
  const int64_t depth = std::ssize(indices);
  require(depth > 0 && (!x.shape().has_rank() || depth <= x.shape().rank()),
          "{} arrays of indices cannot select from the shape {}", depth, x.shape());
  std::vector<Value> columns;
  Shape shape;
  Value sizes;
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Value& column = columns.emplace_back(cast(from_start(indices[axis], x, axis), i64));
    shape = broadcast(shape, column.shape());
    sizes = axis == 0 ? shape_of(column) : emit("BroadcastArgs", {sizes, shape_of(column)});
  }
  for (Value& column : columns) column = broadcast_like(column, sizes, shape);
  const Value slices = broadcast_like(core::to_value(core::GraphBuilder::of(x), updates, x.dtype()),
                                      concatenate({sizes, slice(shape_of(x), {Slice{depth}})}),
                                      concat(shape, subshape(x.shape(), depth)));
  // TensorFlow's op wants a list of places, even if there is only one.
  const Value places = stack(columns, -1);
  if (shape.rank() != 0) return emit(op, {x, places, slices});
  return emit(op, {x, expand_dims(places, 0), expand_dims(slices, 0)});
}

/// Whether it is a scalar that suits `dtype` and has no bit set, which negative zero has.
bool is_plain_zero(const Operand& operand, DType dtype) {
  const OperandParts parts(operand);
  return parts.tensor.is_valid() && parts.shape().rank() == 0 && kPlain.contains(dtype) &&
         (parts.is_untyped || parts.dtype() == dtype) &&
         std::ranges::all_of(parts.tensor.bytes(), [](std::byte b) { return b == std::byte{0}; });
}

}  // namespace

Value slice(const Value& x, const std::vector<Index>& subscript) {
  return subscript.empty() ? core::snapshot(x) : emit_strided("StridedSlice", x, subscript);
}

Value slice_update(const Value& x, const std::vector<Index>& subscript, const Operand& update) {
  const Value elements = core::to_value(core::GraphBuilder::of(x), update, x.dtype());
  return emit_strided("TensorStridedSliceUpdate", x,
                      subscript.empty() ? std::vector<Index>{kEllipsis} : subscript, {elements});
}

Value take(const Value& x, const Operand& indices, int64_t axis) {
  return emit("GatherV2", {x, from_start(indices, x, axis), axis});
}

Value take(const Value& x, std::initializer_list<int64_t> indices, int64_t axis) {
  return take(x, Operand(Ints(indices)), axis);
}

Value take_along_axis(const Value& x, const Operand& indices, int64_t axis) {
  constexpr std::string_view kUser = "take_along_axis";
  const int rank = core::known_rank(x, kUser);
  const Value positions = from_start(indices, x, normalize_axis(axis, rank));
  require(core::known_rank(positions, kUser) == rank,
          "indices of the shape {} must have as many axes as the shape {}", positions.shape(),
          x.shape());
  const Value rows = swap_with_last(x, axis, kUser);
  const Value places = swap_with_last(positions, axis, kUser);
  const Value taken =
      emit("GatherV2", {broadcast_rows(rows, places), broadcast_rows(places, rows), rank - 1},
           {{"batch_dims", rank - 1}});
  return swap_with_last(taken, axis, kUser);
}

Value scatter(const Value& x, const std::vector<Operand>& indices, const Operand& updates) {
  return emit_scatter("TensorScatterUpdate", x, indices, updates);
}

Value scatter_add(const Value& x, const std::vector<Operand>& indices, const Operand& updates) {
  return emit_scatter("TensorScatterAdd", x, indices, updates);
}

std::vector<Value> split(const Value& x, int64_t count, int64_t axis) {
  require(count > 0, "cannot split into {} parts", count);
  return emit_all("Split", {axis, x}, {{"num_split", count}});
}

std::vector<Value> split_sizes(const Value& x, const Ints& sizes, int64_t axis) {
  require(!sizes.empty(), "cannot split into 0 parts");
  return emit_all("SplitV", {x, sizes, axis}, {{"num_split", int64_t{std::ssize(sizes)}}});
}

std::vector<Value> unstack(const Value& x, int64_t axis) {
  const int64_t length = x.shape()[axis];
  if (length == kUnknown) {
    fail("cannot go through the slices of '{}': axis {} of its shape {} has no known length",
         x.name(), axis, x.shape());
  }
  if (length == 0) return {};
  return emit_all("Unpack", {x}, {{"num", length}, {"axis", axis}});
}

Value flip(const Value& x, const Ints& axes) {
  if (!axes.empty()) return emit("ReverseV2", {x, axes});
  if (!x.shape().has_rank()) return reshape(flip(reshape(x, Shape{-1}), {0}), shape_of(x));
  Ints all(x.shape().rank());
  std::iota(all.begin(), all.end(), 0);
  return emit("ReverseV2", {x, all});
}

Value tile(const Value& x, const Ints& counts) {
  Value block = x;
  while (block.shape().has_rank() && block.shape().rank() < std::ssize(counts)) {
    block = expand_dims(block, 0);
  }
  Ints multiples(std::max<int64_t>(block.shape().rank() - std::ssize(counts), 0), 1);
  multiples.insert(multiples.end(), counts.begin(), counts.end());
  return emit("Tile", {block, multiples});
}

Value repeat(const Value& x, int64_t count, int64_t axis) {
  require(count >= 0, "cannot repeat {} times", count);
  const int rank = core::known_rank(x, "repeat");
  const int chosen = normalize_axis(axis, rank);
  if (count == 1) return core::snapshot(x);
  core::Extents extents = core::extents_of(x, rank);
  extents[chosen] = extents[chosen] * count;
  Ints counts(rank + 1, 1);
  counts[chosen + 1] = count;
  return core::reshape_to(tile(expand_dims(x, chosen + 1), counts), extents);
}

Value pad(const Value& x, const std::vector<std::pair<int64_t, int64_t>>& widths,
          const PadOptions& options) {
  const bool is_for_all = widths.size() == 1 && x.shape().has_rank();
  const int64_t rank = is_for_all ? x.shape().rank() : std::ssize(widths);
  core::Extents margins;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto [before, after] = widths[is_for_all ? 0 : axis];
    margins.insert(margins.end(), {before, after});
  }
  if (options.mode != PadMode::kConstant) {
    return emit("MirrorPad", {x, to_pairs(margins)},
                {{"mode", options.mode == PadMode::kReflect ? "REFLECT" : "SYMMETRIC"}});
  }
  // Pad is the op that fusion takes into a convolution.
  if (is_plain_zero(options.value, x.dtype())) return emit("Pad", {x, to_pairs(margins)});
  const Value filler = core::to_value(core::GraphBuilder::of(x), options.value, x.dtype());
  return emit("PadV2", {x, to_pairs(margins), filler});
}

}  // namespace tenon
