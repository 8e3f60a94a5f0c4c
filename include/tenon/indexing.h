// Selecting, replacing and rearranging elements. Negative axes and indices count from the end.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "tenon/value.h"

namespace tenon {

/// Python's `start:stop:step`, so `Slice{}` is a whole axis. Bounds beyond the axis are clipped.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

/// Python's `...` and `None`.
inline constexpr struct Ellipsis {
} kEllipsis;
inline constexpr struct NewAxis {
} kNewAxis;

/// An entry of a subscript. An integer selects one position, and removes the axis.
using Index = std::variant<std::int64_t, Slice, Ellipsis, NewAxis>;

/// Python's `x[1, 2:]` is `slice(x, {1, Slice{2}})`.
Value slice(const Value& x, const std::vector<Index>& subscript);
/// A copy of `x` in which that slice is `update`, broadcast and cast to suit.
Value slice_update(const Value& x, const std::vector<Index>& subscript, const Operand& update);

/// The slices at these integer positions, whose shape takes the place of the axis.
Value take(const Value& x, const Operand& indices, std::int64_t axis = 0);
Value take(const Value& x, std::initializer_list<std::int64_t> indices, std::int64_t axis = 0);

/// For each element of `indices`, the element of `x` at that position along the axis, and at its
/// own position along the others. Both have one rank, and their other axes broadcast.
Value take_along_axis(const Value& x, const Operand& indices, std::int64_t axis);

/// Python's `x.at[i, j].set(updates)` is `scatter(x, {i, j}, updates)`. The indices are integers
/// for the first axes, and broadcast together. The updates are broadcast and cast to suit. Of two
/// for one place, the later counts.
Value scatter(const Value& x, const std::vector<Operand>& indices, const Operand& updates);
/// The same, but all the updates are added to what is there.
Value scatter_add(const Value& x, const std::vector<Operand>& indices, const Operand& updates);

/// `count` parts of equal length.
std::vector<Value> split(const Value& x, std::int64_t count, std::int64_t axis = 0);
/// Parts of these lengths. One may be -1, to take what is left.
std::vector<Value> split_sizes(const Value& x, const std::vector<std::int64_t>& sizes,
                               std::int64_t axis = 0);
/// The inverse of `stack`. The axis's length must be known.
std::vector<Value> unstack(const Value& x, std::int64_t axis = 0);

/// Reverses these axes, or all if none is given.
Value flip(const Value& x, const std::vector<std::int64_t>& axes = {});
/// Repeats the whole of `x`. The shorter of its shape and `counts` gains leading ones. An unknown
/// rank is taken to be the number of counts.
Value tile(const Value& x, const std::vector<std::int64_t>& counts);
/// Repeats each slice along an axis. The rank must be known.
Value repeat(const Value& x, std::int64_t count, std::int64_t axis);

enum class PadMode : std::uint8_t {
  kConstant,
  /// Mirrors the elements, without the one at the edge.
  kReflect,
  /// Mirrors them all.
  kSymmetric,
};

struct PadOptions {
  PadMode mode = PadMode::kConstant;
  /// The scalar for `kConstant`.
  Operand value = 0;
};

/// `widths` says how many elements to add before and after, for each axis or once for all. An
/// unknown rank is taken to be the number of pairs.
Value pad(const Value& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths,
          const PadOptions& options = {});

}  // namespace tenon
