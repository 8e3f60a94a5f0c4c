// Sorts find the order of the positions along the last axis, and then gather each operand.
#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

/// Of equal keys, TopKV2 gives the earlier first.
Array positions_of_largest(const Array& key, const Size& count) {
  Sizes sizes = key.sizes;
  sizes.at(key.rank() - 1) = count;
  const Array wide = element_size(key.dtype()) < 4 ? cast_to(key, i32) : key;
  return Array::of(add_op("TopKV2", {dense(wide), count})[1], sizes);
}

Ints with_axis_last(int64_t rank, int64_t axis) { return chain(other_axes(rank, {axis}), {axis}); }

Arrays permute(Arrays xs, const Ints& order, const Array& positions) {
  for (Array& x : xs) x = untranspose(take_along_last(transpose(x, order), positions), order);
  return xs;
}

/// One layer of a bitonic sorting network, in the form whose comparators all point the same way.
/// That form sorts any length, since a partner past the end can be left out. Runs of length `block`
/// are being merged, and `distance` halves from layer to layer.
Array exchange(const Arrays& xs, const Array& positions, const Array& block, const Array& distance,
               const Combiner& precedes) {
  using enum Comparison;
  const int64_t last = positions.rank() - 1;
  const Array here = iota(positions.sizes, last, i32);
  const Array mask =
      select(compare(kEq, distance + distance, block), block - like(block, 1), distance);
  const Array mirrored = here ^ mask;
  const Array partner =
      select(compare(kLt, mirrored, Array::of(positions.sizes[last])), mirrored, here);
  const Array theirs = take_along_last(positions, partner);
  // Both partners ask the same question, so they agree even if the comparator is no strict order.
  const Array is_lower = compare(kLt, here, partner);
  const Array lower = select(is_lower, positions, theirs);
  const Array upper = select(is_lower, theirs, positions);
  Arrays in_order;
  Arrays swapped;
  for (const Array& x : xs) {
    const Array a = take_along_last(x, lower);
    const Array b = take_along_last(x, upper);
    in_order.insert(in_order.end(), {a, b});
    swapped.insert(swapped.end(), {b, a});
  }
  const Array is_wrong = precedes.apply(swapped).at(0);
  const Array is_tie = compare(kEq, is_wrong, precedes.apply(in_order).at(0));
  return select(select(is_tie, compare(kLt, upper, lower), is_wrong), theirs, positions);
}

}  // namespace

Arrays top_k(const Array& x, const Size& count) {
  const Array positions = positions_of_largest(total_order_key(x), count);
  return {take_along_last(x, positions), positions};
}

Arrays sort_by_key(const Arrays& xs, int64_t axis, const Array& key, bool is_descending) {
  const Ints order = with_axis_last(key.rank(), axis);
  const Array rows = transpose(is_descending ? key : ~key, order);
  return permute(xs, order, positions_of_largest(rows, key.sizes[axis]));
}

Arrays sort(const Arrays& xs, int64_t axis, const Combiner& precedes) {
  const Ints order = with_axis_last(xs.at(0).rank(), axis);
  Arrays rows;
  for (const Array& x : xs)
    rows.push_back(Array::of(dense(transpose(x, order)), pick(xs[0].sizes, order)));
  const Sizes& sizes = rows[0].sizes;
  const Array one = Array::scalar(1, i32);
  const Arrays last = loop(
      {iota(sizes, std::ssize(sizes) - 1, i32), like(one, 2), one},
      [&](const Arrays& state) {
        return Arrays{compare(Comparison::kLt, state[1] >> 1, Array::of(sizes.back()))};
      },
      [&](const Arrays& state) {
        const Array& block = state[1];
        const Array& distance = state[2];
        const Array is_merged = compare(Comparison::kEq, distance, one);
        return Arrays{exchange(rows, state[0], block, distance, precedes),
                      select(is_merged, block + block, block),
                      select(is_merged, block, distance >> 1)};
      });
  return permute(xs, order, last[0]);
}

}  // namespace tenon::core::hlo
