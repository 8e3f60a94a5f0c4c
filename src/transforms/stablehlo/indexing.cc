// Gathers, scatters and slices at computed places. The axes that indices address are merged into
// one, so that every gather reads rows of a table and every scatter writes them.
#include <algorithm>

#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

/// Indices as int32. One that is too large for that is out of range either way.
Array narrow_indices(Array indices) {
  const DType dtype = indices.dtype();
  require(kInteger.contains(dtype), "indices cannot be {}", dtype);
  if (dtype == i64) indices = map("Maximum", {indices, like(indices, -1)});
  if (element_size(dtype) >= 4 && dtype != i32)
    indices = map("Minimum", {indices, like(indices, INT32_MAX)});
  return cast_to(indices, i32);
}

Array clamp_start(const Array& start, const Array& highest) {
  return map("Minimum", {map("Maximum", {start, like(start, 0)}), highest});
}

/// Where the elements of some slices lie in their operand.
struct Addresses {
  /// The operand's axes that are merged into rows, and the others, which the slices span whole.
  Ints merged;
  Ints whole;
  /// The row for each slice and each place in it along the merged axes, with starts clamped.
  Array rows;
  /// Whether the slice lay inside the operand before it was clamped.
  Array is_inside;
  /// For each axis of `rows` and then each of `whole`, the axis of the slices' tensor. Axes that
  /// the slices lack are left out.
  Ints places;
};

Addresses find_addresses(const Array& x, const Array& given, const SliceAxes& axes,
                         const Sizes& slice_sizes) {
  require(
      std::ssize(slice_sizes) == x.rank() && axes.operand_batch.size() == axes.index_batch.size(),
      "the slices do not suit the operand");
  other_axes(x.rank(), chain(axes.indexed, axes.operand_batch));
  Array indices = narrow_indices(given);
  if (axes.index_vector == indices.rank()) indices = reshape(indices, chain(indices.sizes, {1}));
  const Ints batch = other_axes(indices.rank(), {axes.index_vector});
  const Sizes batch_sizes = pick(indices.sizes, batch);
  const Ints spanned = other_axes(x.rank(), chain(axes.collapsed, axes.operand_batch));
  require(spanned.size() == axes.window.size(), "the slices do not suit the operand");
  const auto position = [](const Ints& list, int64_t axis) {
    return std::ranges::find(list, axis) - list.begin();
  };
  const auto place_of = [&](int64_t axis) { return axes.window[position(spanned, axis)]; };

  Addresses found;
  found.places = other_axes(std::ssize(batch) + std::ssize(spanned), axes.window);
  Sizes sizes = batch_sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_spanned = has_axis(spanned, axis);
    const bool is_whole = is_spanned && slice_sizes[axis] == x.sizes[axis];
    (is_whole ? found.whole : found.merged).push_back(axis);
    if (is_whole || !is_spanned) continue;
    sizes.push_back(slice_sizes[axis]);
    found.places.push_back(place_of(axis));
  }
  for (const int64_t axis : found.whole) found.places.push_back(place_of(axis));

  const DType dtype = found.merged.size() > 1 ? i64 : i32;
  found.is_inside = broadcast(Array::scalar(1, DType::kBool), sizes);
  int64_t next_window = std::ssize(batch);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    std::optional<Array> along;
    if (has_axis(axes.indexed, axis)) {
      const int64_t element = position(axes.indexed, axis);
      const Array column =
          reshape(slice_axis(indices, axes.index_vector, element, element + 1), batch_sizes);
      const Array start = broadcast(column, sizes, all_axes(column.rank()));
      along = clamp_start(start, Array::of(x.sizes[axis] - slice_sizes[axis]));
      found.is_inside = found.is_inside & compare(Comparison::kEq, start, *along);
    } else if (has_axis(axes.operand_batch, axis)) {
      along =
          iota(sizes, position(batch, axes.index_batch[position(axes.operand_batch, axis)]), i32);
    }
    if (has_axis(found.whole, axis)) continue;
    if (has_axis(spanned, axis)) {
      const Array offsets = iota(sizes, next_window++, i32);
      along = along ? *along + offsets : offsets;
    }
    const Array step = cast_to(along.value_or(broadcast(Array::scalar(0, i32), sizes)), dtype);
    found.rows = axis == found.merged[0]
                     ? step
                     : found.rows * cast_to(Array::of(x.sizes[axis]), dtype) + step;
  }
  if (found.merged.empty()) found.rows = broadcast(Array::scalar(0, i32), sizes);
  return found;
}

Array as_table(const Array& x, const Addresses& at) {
  const Sizes sizes = chain({product(pick(x.sizes, at.merged))}, pick(x.sizes, at.whole));
  return reshape(transpose(x, chain(at.merged, at.whole)), sizes);
}

/// `x` with its axis replaced by those of `positions`.
Array take(const Array& x, const Array& positions, int64_t axis = 0) {
  Sizes sizes = x.sizes;
  sizes.insert(sizes.erase(sizes.begin() + axis), positions.sizes.begin(), positions.sizes.end());
  return Array::of(op("GatherV2", {dense(x), dense(positions), axis}), sizes);
}

Array write_rows(std::string_view name, const Array& table, const Array& rows,
                 const Array& values) {
  const Value indices = dense(reshape(rows, chain(rows.sizes, {1})));
  return Array::of(op(name, {dense(table), indices, dense(values)}), table.sizes);
}

/// Empty if TensorFlow has no scatter that combines in this way.
std::string_view scatter_op(std::string_view kind, DType dtype) {
  if (kind == "second") return "TensorScatterUpdate";
  if (kind == "add" && kNumeric.contains(dtype)) return "TensorScatterAdd";
  if (kind == "subtract") return "TensorScatterSub";
  if (kind == "maximum" && kReal.contains(dtype)) return "TensorScatterMax";
  return kind == "minimum" && kReal.contains(dtype) ? "TensorScatterMin" : "";
}

/// No row may be named twice.
Arrays combine_rows(Arrays tables, const Array& rows, const Arrays& values,
                    const Combiner& combiner) {
  Arrays old;
  for (const Array& table : tables) old.push_back(take(table, rows));
  const Arrays combined = combiner.apply(chain(old, values));
  for (size_t i = 0; i < tables.size(); ++i) {
    tables[i] = write_rows("TensorScatterUpdate", tables[i], rows, combined.at(i));
  }
  return tables;
}

Array size_vector(const Sizes& sizes) { return Array::of(Input(sizes).value); }

Array clamp_starts(const Array& x, const Array& starts, const Sizes& sizes) {
  return clamp_start(narrow_indices(starts), size_vector(x.sizes) - size_vector(sizes));
}

}  // namespace

Array gather(const Array& x, const Array& indices, const SliceAxes& axes,
             const Sizes& slice_sizes) {
  const Addresses at = find_addresses(x, indices, axes, slice_sizes);
  if (at.merged.size() != 1) return untranspose(take(as_table(x, at), at.rows), at.places);
  // One axis needs no moving, but then the axes before it come first.
  const int64_t axis = at.merged[0];
  Ints places = at.places;
  std::rotate(places.begin(), places.begin() + at.rows.rank(),
              places.begin() + at.rows.rank() + axis);
  return untranspose(take(x, at.rows, axis), places);
}

Arrays scatter(const Arrays& xs, const Array& indices, const Arrays& updates, const SliceAxes& axes,
               const Combiner& combiner, bool has_unique_indices) {
  require(!xs.empty() && xs.size() == updates.size(), "each operand needs its updates");
  const Array& first = xs[0];
  if (product(updates[0].sizes) == 0) return xs;
  Sizes slice_sizes(first.rank(), 1);
  const Ints spanned = other_axes(first.rank(), chain(axes.collapsed, axes.operand_batch));
  for (size_t i = 0; i < spanned.size(); ++i)
    slice_sizes[spanned[i]] = updates[0].sizes.at(axes.window.at(i));
  const Addresses at = find_addresses(first, indices, axes, slice_sizes);

  // XLA skips a slice that does not lie wholly inside.
  const Sizes count{product(at.rows.sizes)};
  const Array inside =
      Array::of(op("Reshape", {op("Where", {dense(reshape(at.is_inside, count))}), Ints{-1}}));
  const Array rows = take(reshape(at.rows, count), inside);
  Arrays tables;
  Arrays values;
  for (size_t i = 0; i < xs.size(); ++i) {
    tables.push_back(as_table(xs[i], at));
    const Sizes sizes = chain(count, pick(first.sizes, at.whole));
    values.push_back(take(reshape(transpose(updates[i], at.places), sizes), inside));
  }
  if (const std::string_view name = scatter_op(combiner.kind, first.dtype());
      xs.size() == 1 && !name.empty()) {
    tables = {write_rows(name, tables[0], rows, values[0])};
  } else if (has_unique_indices) {
    tables = combine_rows(tables, rows, values, combiner);
  } else {
    tables = repeat(rows.sizes[0], tables, [&](const Size& done, const Arrays& state) {
      const Array next = reshape(Array::of(done), {1});
      Arrays one;
      for (const Array& all : values) one.push_back(take(all, next));
      return combine_rows(state, take(rows, next), one, combiner);
    });
  }
  const Ints order = chain(at.merged, at.whole);
  for (Array& table : tables) table = untranspose(reshape(table, pick(first.sizes, order)), order);
  return tables;
}

Array take_along_last(const Array& x, const Array& positions) {
  const int64_t last = x.rank() - 1;
  return Array::of(op("GatherV2", {dense(x), dense(positions), last}, {{"batch_dims", last}}),
                   positions.sizes);
}

Array dynamic_slice(const Array& x, const Array& starts, const Sizes& sizes, Target target) {
  if (x.rank() == 0) return x;
  if (target == Target::kTenon) {
    return Array::of(op("XlaDynamicSlice", {dense(x), dense(narrow_indices(starts)), sizes}),
                     sizes);
  }
  return Array::of(op("Slice", {dense(x), dense(clamp_starts(x, starts, sizes)), sizes}), sizes);
}

Array dynamic_update_slice(const Array& x, const Array& update, const Array& starts,
                           Target target) {
  if (x.sizes == update.sizes) return update;
  if (target == Target::kTenon) {
    return Array::of(
        op("XlaDynamicUpdateSlice", {dense(x), dense(update), dense(narrow_indices(starts))}),
        x.sizes);
  }
  const Array first = clamp_starts(x, starts, update.sizes);
  const Value limits = dense(first + size_vector(update.sizes));
  return Array::of(op("TensorStridedSliceUpdate",
                      {dense(x), dense(first), limits, Ints(x.rank(), 1), dense(update)}),
                   x.sizes);
}

}  // namespace tenon::core::hlo
