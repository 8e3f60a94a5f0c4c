#include "transforms/stablehlo/array.h"

#include <algorithm>
#include <numeric>

#include "ops/emit/graph_builder.h"

namespace tenon::core::hlo {
namespace {

/// Enough for the paddings of any tensor that is met in practice.
constexpr int64_t kMostListedSizes = 32;

Ints without_spares(Ints layout) {
  std::erase(layout, kSpare);
  return layout;
}

Sizes sizes_in(const Array& x, const Ints& layout) {
  Sizes sizes;
  for (const int64_t axis : layout) sizes.push_back(axis == kSpare ? 1 : x.sizes.at(axis));
  return sizes;
}

/// A constant shape with one -1 serves wherever it can, since more tools understand that.
Value reshape_data(const Value& data, Sizes sizes) {
  const auto is_open = [](const Size& size) { return !size.is_known(); };
  if (std::ranges::count_if(sizes, is_open) == 1 && std::ranges::count(sizes, Size(0)) == 0) {
    *std::ranges::find_if(sizes, is_open) = -1;
  }
  return op("Reshape", {data, sizes});
}

/// `x` with other sizes, where its axis `i` has become `places[i]`.
Array relabel(Array x, const Ints& places, const Sizes& sizes) {
  for (int64_t& axis : x.layout) {
    if (axis != kSpare) axis = sizes.at(places.at(axis)) == 1 ? kSpare : places[axis];
  }
  return {x.data, x.layout, sizes};
}

bool lists_sizes(const Array& x) {
  if (!kIndex.contains(x.dtype()) || !std::ranges::all_of(x.sizes, &Size::is_known)) return false;
  return product(x.sizes).number() <= kMostListedSizes;
}

Ints long_axes(const Sizes& sizes) {
  Ints axes = all_axes(std::ssize(sizes));
  std::erase_if(axes, [&](int64_t axis) { return sizes[axis] == 1; });
  return axes;
}

/// If the slice is one of a few equal parts of the last axis, that output of a Split. Formulas read
/// those in place, as a recurrent cell does its gates.
std::optional<Value> as_part(const Array& x, const Sizes& starts, const Sizes& sizes) {
  constexpr int64_t kMostParts = 4;
  if (x.rank() < 2 || !std::equal(sizes.begin(), sizes.end() - 1, x.sizes.begin()) ||
      !starts.back().is_known() || !sizes.back().is_known() || !x.sizes.back().is_known()) {
    return std::nullopt;
  }
  const int64_t start = starts.back().number();
  const int64_t length = sizes.back().number();
  const int64_t whole = x.sizes.back().number();
  if (length < 2 || whole % length != 0 || start % length != 0 || whole / length > kMostParts) {
    return std::nullopt;
  }
  return add_op("Split", {x.rank() - 1, dense(x)}, {{"num_split", whole / length}})
      .at(start / length);
}

Array pad_edges(const Array& x, const Array& filler, const Sizes& low, const Sizes& high) {
  Sizes pairs;
  Sizes sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    pairs.insert(pairs.end(), {low[axis], high[axis]});
    sizes.push_back(x.sizes[axis] + low[axis] + high[axis]);
  }
  if (pairs == Sizes(pairs.size(), 0)) return x;
  const Value table = op("Reshape", {pairs, Ints{x.rank(), 2}});
  const std::optional<double> number = uniform_number(filler);
  return Array::of(number == 0 && !std::signbit(*number)
                       ? op("Pad", {dense(x), table})
                       : op("PadV2", {dense(x), table, dense(filler)}),
                   sizes);
}

/// Gives each element an axis of its own, pads that, and merges it again.
Array pad_between(const Array& x, const Array& filler, int64_t axis, const Size& count) {
  Sizes apart = x.sizes;
  apart.insert(apart.begin() + axis + 1, 1);
  Sizes after(apart.size(), 0);
  after[axis + 1] = count;
  Sizes merged = x.sizes;
  merged[axis] = merged[axis] * (count + 1);
  const Array padded = pad_edges(reshape(x, apart), filler, Sizes(apart.size(), 0), after);
  return slice_axis(reshape(padded, merged), axis, 0, larger(merged[axis] - count, 0));
}

}  // namespace

Array Array::of(const Value& data) {
  if (!data.shape().has_rank()) fail(Code::kUnimplemented, "a tensor whose rank is not known");
  Sizes sizes;
  for (const int64_t size : Shape(data.shape())) {
    const int64_t axis = std::ssize(sizes);
    sizes.push_back(
        size != kUnknown
            ? Size(size)
            : Size(op("StridedSlice", {op("Shape", {data}), Ints{axis}, Ints{axis + 1}, Ints{1}},
                      {{"shrink_axis_mask", 1}})));
  }
  return of(data, sizes);
}

Array Array::of(const Value& data, const Sizes& sizes) {
  require(sizes.size() <= kMaxRank, "a tensor has {} axes", sizes.size());
  GraphBuilder::owner(data).refine(GraphBuilder::place_of(data), shape_for(sizes));
  const Ints axes = all_axes(std::ssize(sizes));
  return relabel({data, axes}, axes, sizes);
}

Array Array::of(const Size& size) { return {.data = size.value(), .elements = {size}}; }

Array Array::scalar(double number, DType dtype) {
  return {constant(cast(Tensor::scalar(number), dtype))};
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool has_axis(const Ints& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

Ints other_axes(int64_t rank, const Ints& axes) {
  Ints others = all_axes(rank);
  std::erase_if(others, [&](int64_t axis) { return has_axis(axes, axis); });
  require(std::ssize(others) + std::ssize(axes) == rank, "an axis repeats or is out of range");
  return others;
}

Value arranged(const Array& x, const Ints& layout) {
  Ints target = layout;
  for (int64_t& axis : target) axis = has_axis(x.layout, axis) ? axis : kSpare;
  if (target == x.layout) return x.data;
  const Ints wanted = without_spares(target);
  if (wanted == without_spares(x.layout)) return reshape_data(x.data, sizes_in(x, target));

  // One Transpose does it all if the ranks agree.
  const Ints transposed = target.size() == x.layout.size()
                              ? target
                              : chain(Ints(x.layout.size() - wanted.size(), kSpare), wanted);
  Ints order;
  Ints untaken = x.layout;
  for (const int64_t axis : transposed) {
    order.push_back(std::ranges::find(untaken, axis) - untaken.begin());
    untaken.at(order.back()) = kMaxRank;
  }
  const Value data = op("Transpose", {x.data, order});
  return transposed == target ? data : reshape_data(data, sizes_in(x, target));
}

Value dense(const Array& x) {
  const bool repeats = without_spares(x.layout).size() < long_axes(x.sizes).size();
  if (repeats && x.layout.empty()) return Array::of(op("Fill", {x.sizes, x.data}), x.sizes).data;
  const Value data = arranged(x, all_axes(x.rank()));
  return Array::of(repeats ? op("BroadcastTo", {data, x.sizes}) : data, x.sizes).data;
}

Values dense(const Arrays& xs) {
  Values values;
  for (const Array& x : xs) values.push_back(dense(x));
  return values;
}

std::optional<double> uniform_number(const Array& x) {
  const Tensor& known = fact_of(x.data).value;
  if (known.size() != 1 || kComplex.contains(known.dtype())) return std::nullopt;
  return cast(known, f64).item<double>();
}

Sizes elements_of(const Array& x) {
  if (!x.elements.empty()) return x.elements;
  require(kInteger.contains(x.dtype()), "sizes cannot be {}", x.dtype());
  const int64_t count = product(x.sizes).number("a number of sizes");
  require(count <= int64_t{2} * kMaxRank, "there are {} sizes", count);
  if (count == 0) return {};
  if (count == 1) return {Size(arranged(x, {}))};
  const Value data = dense(x);
  if (const std::optional<Ints> known = known_ints(data)) return to_sizes(*known);
  Sizes elements;
  for (const Value& element : add_op("Unpack", {reshape_data(data, {count})}, {{"num", count}})) {
    elements.emplace_back(element);
  }
  return elements;
}

Array broadcast(const Array& x, const Sizes& sizes, const Ints& axes) {
  require(std::ssize(axes) == x.rank(), "{} axes are given for {}", axes.size(), x.rank());
  other_axes(std::ssize(sizes), axes);
  // An axis whose length only a run knows may turn out to be one, and must then be repeated.
  Sizes own = x.sizes;
  for (const int64_t axis : without_spares(x.layout)) own[axis] = sizes[axes[axis]];
  if (own != x.sizes) {
    require(compatible(shape_for(own), shape_for(x.sizes)), "cannot broadcast {} to {}",
            shape_for(x.sizes), shape_for(sizes));
    const Value data = op("BroadcastTo", {x.data, sizes_in({x.data, {}, own}, x.layout)});
    return relabel({data, x.layout}, axes, sizes);
  }
  Array result = relabel(x, axes, sizes);
  if (x.elements.size() == 1 && long_axes(sizes).empty()) result.elements = x.elements;
  return result;
}

Array untranspose(const Array& x, const Ints& order) {
  require(other_axes(x.rank(), order).empty(), "the permutation is too short");
  Sizes sizes(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) sizes[order[axis]] = x.sizes[axis];
  return relabel(x, order, sizes);
}

Array transpose(const Array& x, const Ints& order) {
  require(other_axes(x.rank(), order).empty(), "the permutation is too short");
  Ints places(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) places[order[axis]] = axis;
  return untranspose(x, places);
}

Array reshape(const Array& x, const Sizes& sizes) {
  const Ints before = long_axes(x.sizes);
  const Ints after = long_axes(sizes);
  Array result;
  if (pick(x.sizes, before) == pick(sizes, after) || without_spares(x.layout).empty()) {
    Ints places(x.rank());
    for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) places[before[i]] = after[i];
    result = relabel(x, places, sizes);
  } else {
    // Axes of length one make no difference to the order of the elements.
    const bool is_in_order = without_spares(x.layout) == before;
    result = Array::of(reshape_data(is_in_order ? x.data : dense(x), sizes), sizes);
  }
  result.elements = x.elements;
  return result;
}

Array reverse(const Array& x, const Ints& axes) {
  other_axes(x.rank(), axes);
  Ints own = all_axes(std::ssize(x.layout));
  std::erase_if(own, [&](int64_t axis) { return !has_axis(axes, x.layout[axis]); });
  return {own.empty() ? x.data : op("ReverseV2", {x.data, own}), x.layout, x.sizes};
}

Array concatenate(const Arrays& xs, int64_t axis) {
  if (xs.size() == 1) return xs[0];
  Sizes sizes = xs.at(0).sizes;
  sizes.at(axis) = 0;
  std::vector<Input> inputs;
  for (const Array& x : xs) {
    sizes[axis] = sizes[axis] + x.sizes.at(axis);
    inputs.emplace_back(dense(x));
  }
  inputs.emplace_back(axis);
  Array result = Array::of(op("ConcatV2", inputs), sizes);
  if (axis == 0 && lists_sizes(result) && !fact_of(result.data).value.is_valid()) {
    for (const Array& x : xs) result.elements = chain(result.elements, elements_of(x));
  }
  return result;
}

Array slice(const Array& x, const Sizes& starts, const Sizes& limits, const Sizes& strides) {
  Sizes sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Size& stride = strides.at(axis);
    sizes.push_back((limits.at(axis) - starts.at(axis) + (stride - 1)) / stride);
  }
  if (strides != Sizes(x.rank(), 1)) {
    return Array::of(op("StridedSlice", {dense(x), starts, limits, strides}), sizes);
  }
  if (sizes == x.sizes && starts == Sizes(x.rank(), 0)) return x;
  if (const std::optional<Value> part = as_part(x, starts, sizes)) return Array::of(*part, sizes);
  // With -1 for the axes that stay whole, the sizes are mostly a constant.
  Sizes stated = sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!sizes[axis].is_known() && limits[axis] == x.sizes[axis]) stated[axis] = -1;
  }
  return Array::of(op("Slice", {dense(x), starts, stated}), sizes);
}

Array slice_axis(const Array& x, int64_t axis, const Size& start, const Size& limit,
                 const Size& stride) {
  Sizes starts(x.rank(), 0);
  Sizes limits = x.sizes;
  Sizes strides(x.rank(), 1);
  starts.at(axis) = start;
  limits[axis] = limit;
  strides[axis] = stride;
  return slice(x, starts, limits, strides);
}

Array iota(const Sizes& sizes, int64_t axis, DType dtype) {
  Value positions = op("Range", {0, sizes.at(axis), 1});
  if (dtype != i32) positions = op("Cast", {positions}, {{"DstT", dtype}});
  return broadcast(Array::of(positions, {sizes[axis]}), sizes, {axis});
}

Array pad(const Array& x, const Array& filler, const Padding& padding) {
  Array spread = x;
  for (int64_t axis = 0; axis < std::ssize(padding.between); ++axis) {
    require(axis < x.rank(), "there are too many paddings");
    if (padding.between[axis] != 0)
      spread = pad_between(spread, filler, axis, padding.between[axis]);
  }
  Sizes low;
  Sizes high;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    low.push_back(larger(padding.low.at(axis), 0));
    high.push_back(larger(padding.high.at(axis), 0));
  }
  const Array padded = pad_edges(spread, filler, low, high);
  Sizes starts;
  Sizes limits;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    starts.push_back(low[axis] - padding.low[axis]);
    limits.push_back(padded.sizes[axis] - (high[axis] - padding.high[axis]));
  }
  return slice(padded, starts, limits, Sizes(x.rank(), 1));
}

Arrays loop(const Arrays& initial, const ArrayBlock& condition, const ArrayBlock& body) {
  std::vector<Shape> shapes;
  for (const Array& x : initial) shapes.push_back(shape_for(x.sizes));
  // A plan does not know the shapes of a loop's state, and fusion needs them.
  const auto as_state = [&](const Values& values, bool states_shapes) {
    Arrays state;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_stated = states_shapes && shapes[i].rank() > 1;
      const Value data =
          is_stated ? op("EnsureShape", {values[i]}, {{"shape", shapes[i]}}) : values[i];
      state.push_back(Array::of(data, initial[i].sizes));
    }
    return state;
  };
  const Values last = add_loop(
      dense(initial), shapes,
      [&](const Values& state) { return dense(condition(as_state(state, false))); },
      [&](const Values& state) { return dense(body(as_state(state, true))); });
  return as_state(last, true);
}

Arrays repeat(const Size& count, const Arrays& initial,
              const std::function<Arrays(const Size&, const Arrays&)>& body) {
  const auto tail = [](const Arrays& state) { return Arrays(state.begin() + 1, state.end()); };
  return tail(loop(
      chain({Array::of(Size(0))}, initial),
      [&](const Arrays& state) { return Arrays{{op("Less", {state[0].data, count})}}; },
      [&](const Arrays& state) {
        const Size done(state[0].data);
        return chain({Array::of(done + 1)}, body(done, tail(state)));
      }));
}

}  // namespace tenon::core::hlo
