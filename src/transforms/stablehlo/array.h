// StableHLO's tensors, and the ops that only move their elements.
//
// StableHLO spells out each broadcast, while TensorFlow's ops broadcast by themselves and Tenon's
// fusion expects that. So broadcasts, transposes and axes of length one add no node here. They
// change how an `Array` reads its data, and are carried out only for an op that needs them.
#pragma once

#include <optional>
#include <vector>

#include "transforms/stablehlo/scope.h"

namespace tenon::core::hlo {

/// In a layout, an axis of length one that stands for none of the array's.
inline constexpr int64_t kSpare = -1;

struct Array {
  /// An array with the axes of `data`. Sizes that are not known are measured in the run.
  static Array of(const Value& data);
  /// The same, where the sizes are at hand.
  static Array of(const Value& data, const Sizes& sizes);
  static Array of(const Size& size);
  static Array scalar(double number, DType dtype);

  int64_t rank() const { return std::ssize(sizes); }
  DType dtype() const { return data.dtype(); }

  Value data;
  /// The array's axis for each of the data's. The elements repeat along any that is not listed. An
  /// axis that is known to have length one is never listed.
  Ints layout = {};
  Sizes sizes = {};
  /// The elements, if it is a small array of integers that was put together from sizes.
  Sizes elements = {};
};

using Arrays = std::vector<Array>;

/// 0, 1, ..., `rank` - 1.
Ints all_axes(int64_t rank);
/// The axes below `rank` that are not among `axes`. Throws if those repeat or are out of range.
Ints other_axes(int64_t rank, const Ints& axes);
bool has_axis(const Ints& axes, int64_t axis);

template <class T>
std::vector<T> chain(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class T>
std::vector<T> pick(const std::vector<T>& items, const Ints& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(items.at(position));
  return picked;
}

/// The data with its axes as in `layout`, of length one where the elements repeat.
Value arranged(const Array& x, const Ints& layout);
/// The array as an ordinary tensor.
Value dense(const Array& x);
Values dense(const Arrays& xs);

/// The number that every element is known to be.
std::optional<double> uniform_number(const Array& x);
/// The elements of a small array of integers.
Sizes elements_of(const Array& x);

/// Axis `i` of `x` becomes axis `axes[i]` of the result.
Array broadcast(const Array& x, const Sizes& sizes, const Ints& axes = {});
/// Axis `i` of the result is axis `order[i]` of `x`.
Array transpose(const Array& x, const Ints& order);
/// Undoes `transpose`.
Array untranspose(const Array& x, const Ints& order);
Array reshape(const Array& x, const Sizes& sizes);
Array reverse(const Array& x, const Ints& axes);
Array concatenate(const Arrays& xs, int64_t axis);
Array slice(const Array& x, const Sizes& starts, const Sizes& limits, const Sizes& strides);
Array slice_axis(const Array& x, int64_t axis, const Size& start, const Size& limit,
                 const Size& stride = 1);
/// Each element is its own position along `axis`.
Array iota(const Sizes& sizes, int64_t axis, DType dtype);

/// How many elements go before, after and between those of each axis. The first two may be
/// negative, and `between` may be empty.
struct Padding {
  Sizes low;
  Sizes high;
  Sizes between = {};
};
Array pad(const Array& x, const Array& filler, const Padding& padding);

using ArrayBlock = std::function<Arrays(const Arrays&)>;

/// A loop whose state keeps its sizes.
Arrays loop(const Arrays& initial, const ArrayBlock& condition, const ArrayBlock& body);
/// Applies `body` to the state `count` times, and tells it how often it has done so before.
Arrays repeat(const Size& count, const Arrays& initial,
              const std::function<Arrays(const Size&, const Arrays&)>& body);

}  // namespace tenon::core::hlo
