// Reductions over axes and over windows. The usual bodies become TensorFlow's reductions, pools and
// scans. Any other is applied to whole slices, in a number of steps that is logarithmic in the
// length. That relies on the body being associative, as XLA does.
#include <algorithm>
#include <limits>

#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct PlainReduction {
  std::string_view kind;
  DTypeSet dtypes;
  std::string_view op;
  double identity;
};

constexpr PlainReduction kPlainReductions[] = {
    {"add", kNumeric, "Sum", 0},           {"multiply", kNumeric, "Prod", 1},
    {"maximum", kReal, "Max", -kInfinity}, {"minimum", kReal, "Min", kInfinity},
    {"or", DType::kBool, "Any", 0},        {"and", DType::kBool, "All", 1},
    {"add", DType::kBool, "Any", 0},       {"multiply", DType::kBool, "All", 1},
    {"maximum", DType::kBool, "Any", 0},   {"minimum", DType::kBool, "All", 1},
};

const PlainReduction* find_plain(const Arrays& xs, const Combiner& combiner) {
  for (const PlainReduction& plain : kPlainReductions) {
    if (xs.size() == 1 && plain.kind == combiner.kind && plain.dtypes.contains(xs[0].dtype())) {
      return &plain;
    }
  }
  return nullptr;
}

bool starts_from_identity(const PlainReduction* plain, const Arrays& initial) {
  if (plain == nullptr) return false;
  if (!kComplex.contains(initial[0].dtype())) return uniform_number(initial[0]) == plain->identity;
  const Tensor& known = fact_of(initial[0].data).value;
  return known.size() == 1 && cast(known, DType::kComplex128).item<complex128>() == plain->identity;
}

Arrays each(const Arrays& xs, const std::function<Array(const Array&, size_t)>& change) {
  Arrays results;
  for (size_t i = 0; i < xs.size(); ++i) results.push_back(change(xs[i], i));
  return results;
}

Arrays slice_all(const Arrays& xs, int64_t axis, const Size& start, const Size& limit,
                 int64_t stride = 1) {
  return each(xs,
              [&](const Array& x, size_t) { return slice_axis(x, axis, start, limit, stride); });
}

/// The reduced axes stay in the data as spare ones, so that the result can meet its operand again,
/// as in a normalisation, without a reshape between them.
Array reduce_plainly(std::string_view name, Array x, const Ints& axes) {
  const auto repeats = [&](int64_t axis) {
    return x.sizes[axis] != 1 && !has_axis(x.layout, axis);
  };
  const Ints kept = other_axes(x.rank(), axes);
  if (std::ranges::any_of(axes, repeats)) x = Array::of(dense(x), x.sizes);
  Ints reduced;
  for (int64_t place = 0; place < std::ssize(x.layout); ++place) {
    int64_t& axis = x.layout[place];
    if (has_axis(axes, axis)) reduced.push_back(place);
    axis = has_axis(kept, axis) ? std::ranges::find(kept, axis) - kept.begin() : kSpare;
  }
  const Value data = reduced.empty() ? x.data : op(name, {x.data, reduced}, {{"keep_dims", true}});
  return {data, x.layout, pick(x.sizes, kept)};
}

/// The extreme, and the lowest index at which it or a NaN stands.
Arrays find_extreme(const Arrays& xs, const Ints& axes, bool is_maximum) {
  const Array& x = xs[0];
  const Ints kept = other_axes(x.rank(), axes);
  const Array best = reduce_plainly(is_maximum ? "Max" : "Min", x, axes);
  const Array last = reduce_plainly("Max", xs[1], axes);
  Array is_best = compare(Comparison::kEq, x, broadcast(best, x.sizes, kept));
  if (kFloating.contains(x.dtype())) {
    // TensorFlow's Max does not promise to give NaN if there is one.
    const Array is_nan = map("IsNan", {x});
    is_best =
        select(broadcast(reduce_plainly("Any", is_nan, axes), x.sizes, kept), is_nan, is_best);
  }
  return {best,
          reduce_plainly("Min", select(is_best, xs[1], broadcast(last, x.sizes, kept)), axes)};
}

/// Combines neighbours along the first axis, which halves its length, rounding up.
Arrays combine_pairs(const Arrays& xs, const Combiner& combiner) {
  const Size length = xs[0].sizes[0];
  const Size paired = length / 2 * 2;
  Arrays halved = slice_all(xs, 0, 0, paired, 2);
  Arrays odd = slice_all(xs, 0, 1, paired, 2);
  for (Array& x : odd) x.sizes[0] = halved[0].sizes[0];
  halved = combiner.apply(chain(halved, odd));
  if (paired == length) return halved;
  const Arrays rest = slice_all(xs, 0, paired, length);
  return each(rest, [&](const Array& x, size_t i) { return concatenate({halved.at(i), x}, 0); });
}

Arrays reduce_by_pairs(const Arrays& xs, const Arrays& initial, const Ints& axes,
                       const Combiner& combiner) {
  const Ints kept = other_axes(xs[0].rank(), axes);
  const Sizes sizes = pick(xs[0].sizes, kept);
  Arrays rows = each(xs, [&](const Array& x, size_t i) {
    const Array flat =
        reshape(transpose(x, chain(axes, kept)), chain({product(pick(xs[0].sizes, axes))}, sizes));
    return concatenate({broadcast(initial[i], chain({1}, sizes)), flat}, 0);
  });
  while (rows[0].sizes[0].is_known() && rows[0].sizes[0] != 1) rows = combine_pairs(rows, combiner);
  if (!rows[0].sizes[0].is_known()) {
    const auto as_rows = [&](const Values& state) {
      const Sizes own = chain({Array::of(state[0]).sizes[0]}, sizes);
      return each(xs, [&](const Array&, size_t i) { return Array::of(state[i], own); });
    };
    rows = as_rows(add_loop(
        dense(rows), std::vector(rows.size(), shape_for(rows[0].sizes)),
        [&](const Values& state) { return Values{op("Greater", {as_rows(state)[0].sizes[0], 1})}; },
        [&](const Values& state) { return dense(combine_pairs(as_rows(state), combiner)); }));
  }
  return each(rows, [&](const Array& x, size_t) { return reshape(x, sizes); });
}

/// The axes along which the window does anything.
Ints moving_axes(const Window& window) {
  Ints axes = all_axes(std::ssize(window.sizes));
  std::erase_if(axes, [&](int64_t axis) {
    return window.sizes[axis] == 1 && window.strides[axis] == 1 && window.padding.low[axis] == 0 &&
           window.padding.high[axis] == 0 && window.padding.between[axis] == 0;
  });
  return axes;
}

/// JAX writes a cumulative sum as a window that is as long as the axis.
std::optional<Array> as_scan(const Array& x, const Window& window, std::string_view reduction) {
  const Ints axes = moving_axes(window);
  if (axes.size() != 1 || (reduction != "Sum" && reduction != "Prod")) return std::nullopt;
  const int64_t axis = axes[0];
  const Size& low = window.padding.low[axis];
  const Size& high = window.padding.high[axis];
  if (window.sizes[axis] != x.sizes[axis] || window.strides[axis] != 1 ||
      window.dilations[axis] != 1 || window.padding.between[axis] != 0 || (low != 0 && high != 0) ||
      low + high != x.sizes[axis] - 1) {
    return std::nullopt;
  }
  return Array::of(
      op(reduction == "Sum" ? "Cumsum" : "Cumprod", {dense(x), axis}, {{"reverse", high != 0}}),
      x.sizes);
}

/// Two axes along which the window does nothing serve as the batch and the channels.
std::optional<Array> as_pool(const Array& x, const Array& initial, const Window& window,
                             std::string_view reduction) {
  const Ints still = other_axes(x.rank(), moving_axes(window));
  if ((reduction != "Max" && reduction != "Sum") || x.dtype() != f32 || x.rank() < 3 ||
      x.rank() > 5 || still.size() < 2 || window.dilations != Ints(x.rank(), 1) ||
      !std::ranges::all_of(window.sizes, &Size::is_known)) {
    return std::nullopt;
  }
  const Ints order =
      chain(chain({still[0]}, other_axes(x.rank(), {still[0], still.back()})), {still.back()});
  const Array images = transpose(x, order);
  const Padding padding{pick(window.padding.low, order), pick(window.padding.high, order),
                        pick(window.padding.between, order)};
  const Array padded = pad(images, initial, padding);
  Ints lengths = to_numbers(pick(window.sizes, order), "a window");
  Ints strides = pick(window.strides, order);
  bool is_same = reduction == "Max" && padding.between == Sizes(x.rank(), 0);
  Sizes sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    sizes.push_back(count_windows(padded.sizes[axis], lengths[axis], strides[axis], 1));
    is_same = is_same && is_same_padding(images.sizes[axis], lengths[axis], strides[axis],
                                         padding.low[axis], padding.high[axis]);
  }
  is_same = is_same && padding.high != Sizes(x.rank(), 0);
  Array input = is_same ? images : padded;
  Sizes pooled = sizes;
  if (x.rank() == 3) {
    input = reshape(input, {input.sizes[0], 1, input.sizes[1], input.sizes[2]});
    pooled.insert(pooled.begin() + 1, 1);
    lengths.insert(lengths.begin() + 1, 1);
    strides.insert(strides.begin() + 1, 1);
  }
  const std::string name =
      fmt::format("{}Pool{}", reduction == "Max" ? "Max" : "Avg", x.rank() == 5 ? "3D" : "");
  const Attrs attrs{
      {"ksize", lengths}, {"strides", strides}, {"padding", is_same ? "SAME" : "VALID"}};
  const Array result =
      untranspose(reshape(Array::of(op(name, {dense(input)}, attrs), pooled), sizes), order);
  if (reduction == "Max") return result;
  return result * like(x, static_cast<double>(product(window.sizes).number()));
}

/// Reduces the windows along one axis of padded arrays.
Arrays slide(const Arrays& xs, int64_t axis, const Window& window, const Combiner& combiner) {
  const int64_t stride = window.strides[axis];
  const int64_t dilation = window.dilations[axis];
  const Size count = count_windows(xs[0].sizes[axis], window.sizes[axis], stride, dilation);
  const auto take = [&](const Arrays& from, const Size& start, const Size& length, int64_t step) {
    Arrays taken = slice_all(from, axis, start, start + (length - 1) * step + 1, step);
    for (Array& x : taken) x.sizes[axis] = length;
    return taken;
  };
  if (!window.sizes[axis].is_known()) {
    return repeat(
        window.sizes[axis] - 1, take(xs, 0, count, stride),
        [&](const Size& done, const Arrays& sums) {
          return combiner.apply(chain(sums, take(xs, (done + 1) * dilation, count, stride)));
        });
  }
  // `runs` holds the reductions of `run` elements. The window is made of such runs by its bits.
  const int64_t length = window.sizes[axis].number();
  require(length > 0 && std::in_range<int32_t>(length), "a window has length {}", length);
  Arrays runs = xs;
  Arrays sums;
  for (int64_t run = 1; run <= length; run *= 2) {
    if ((length & run) != 0) {
      const Arrays part = take(runs, Size(length & (run - 1)) * dilation, count, stride);
      sums = sums.empty() ? part : combiner.apply(chain(sums, part));
    }
    if (2 * run > length) break;
    const Size distance = Size(run) * dilation;
    const Size left = runs[0].sizes[axis] - distance;
    runs = combiner.apply(chain(take(runs, 0, left, 1), take(runs, distance, left, 1)));
  }
  return sums;
}

}  // namespace

Arrays reduce(const Arrays& xs, const Arrays& initial, const Ints& axes, const Combiner& combiner) {
  require(!xs.empty() && xs.size() == initial.size(), "each operand needs an initial value");
  if (const PlainReduction* plain = find_plain(xs, combiner)) {
    const Array result = reduce_plainly(plain->op, xs[0], axes);
    return starts_from_identity(plain, initial) ? Arrays{result}
                                                : combiner.apply({initial[0], result});
  }
  if (combiner.kind.starts_with("arg") && xs.size() == 2 && kReal.contains(xs[0].dtype()) &&
      kIndex.contains(xs[1].dtype())) {
    return combiner.apply(chain(initial, find_extreme(xs, axes, combiner.kind == "argmax")));
  }
  return reduce_by_pairs(xs, initial, axes, combiner);
}

Padding window_padding(const Sizes& pairs, const Ints& dilations) {
  require(pairs.size() == 2 * dilations.size(), "each axis needs two paddings");
  Padding padding;
  for (size_t axis = 0; axis < dilations.size(); ++axis) {
    require(dilations[axis] > 0, "a dilation is {}", dilations[axis]);
    padding.low.push_back(pairs[2 * axis]);
    padding.high.push_back(pairs[2 * axis + 1]);
    padding.between.emplace_back(dilations[axis] - 1);
  }
  return padding;
}

Size count_windows(const Size& length, const Size& window, int64_t stride, int64_t dilation) {
  if (window == 1 && stride == 1) return length;
  return larger((length - ((window - 1) * dilation + 1)) / stride + 1, 0);
}

bool is_same_padding(const Size& length, const Size& reach, int64_t stride, const Size& low,
                     const Size& high) {
  if (!reach.is_known() || (stride != 1 && !length.is_known())) return false;
  const Size last_start = stride == 1 ? 1 : length - (length - 1) / stride * stride;
  const Size total = larger(reach - last_start, 0);
  return low == total / 2 && high == total - total / 2;
}

Arrays reduce_window(const Arrays& xs, const Arrays& initial, const Window& window,
                     const Combiner& combiner) {
  const auto fits = [&](const auto& list) { return std::ssize(list) == xs.at(0).rank(); };
  require(xs.size() == initial.size() && fits(window.sizes) && fits(window.strides) &&
              fits(window.dilations) && fits(window.padding.between),
          "the window does not suit its operands");
  const PlainReduction* plain = find_plain(xs, combiner);
  const bool is_neutral = starts_from_identity(plain, initial);
  if (is_neutral) {
    if (const std::optional<Array> scan = as_scan(xs[0], window, plain->op)) return {*scan};
    if (const std::optional<Array> pool = as_pool(xs[0], initial[0], window, plain->op))
      return {*pool};
  }
  Arrays results =
      each(xs, [&](const Array& x, size_t i) { return pad(x, initial[i], window.padding); });
  // From the last axis to the first, which combines a window's elements in their order.
  const Ints axes = moving_axes(window);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    results = slide(results, *axis, window, combiner);
  return is_neutral ? results : combiner.apply(chain(initial, results));
}

Array select_and_scatter(const Array& x, const Array& source, const Array& initial,
                         const Window& window, const Combiner& selector, const Combiner& combiner) {
  const Sizes flat{product(x.sizes)};
  // The padding has the position -1, and is never chosen.
  const Array nowhere = Array::scalar(-1, i32);
  const Combiner chooser{[&](const Arrays& pair) {
    const Array keeps =
        compare(Comparison::kEq, pair[3], nowhere) |
        (compare(Comparison::kNe, pair[1], nowhere) & selector.apply({pair[0], pair[2]}).at(0));
    return Arrays{select(keeps, pair[0], pair[2]), select(keeps, pair[1], pair[3])};
  }};
  const Array chosen = reduce_window({x, reshape(iota(flat, 0, i32), x.sizes)},
                                     {like(x, 0), nowhere}, window, chooser)[1];
  const SliceAxes axes{
      .window = {}, .collapsed = {0}, .indexed = {0}, .index_vector = chosen.rank()};
  return reshape(scatter({broadcast(initial, flat)}, chosen, {source}, axes, combiner, false)[0],
                 x.sizes);
}

}  // namespace tenon::core::hlo
