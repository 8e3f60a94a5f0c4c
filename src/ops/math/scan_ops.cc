// Ops that walk along one axis in order: running sums and products, and the position of an extreme.
#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "ops/family.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

// Neighbouring lines are walked together, so that memory is read in order.
constexpr int64_t kTileWidth = 256;

/// `width` neighbouring lines along the axis.
struct Tile {
  int64_t start;  // The index of the first line's first element.
  int64_t line;   // The first line's number.
  int64_t width;
  int64_t length;
  int64_t stride;
};

void for_each_tile(const AxisSplit& split, const Threads& threads,
                   FunctionRef<void(const Tile&)> visit) {
  const int64_t across = ceil_div(split.inner, kTileWidth);
  const double cycles = 2.0 * static_cast<double>(split.length * std::min(split.inner, kTileWidth));
  threads.for_ranges(split.outer * across, cycles, [&](int64_t begin, int64_t end) {
    int64_t outer = begin / across;
    int64_t column = begin % across * kTileWidth;
    for (; begin < end; ++begin) {
      visit({.start = outer * split.length * split.inner + column,
             .line = outer * split.inner + column,
             .width = std::min(kTileWidth, split.inner - column),
             .length = split.length,
             .stride = split.inner});
      column += kTileWidth;
      if (column >= split.inner) {
        column = 0;
        ++outer;
      }
    }
  });
}

/// The axis that input 1 gives, if it and the rank of input 0 are known.
std::optional<int> scanned_axis(const OpContext& op) {
  with_rank(op.shape(1), 0, "the axis");
  const std::optional<int64_t> axis = op.integer(1);
  if (!axis || !op.shape(0).has_rank()) return std::nullopt;
  return normalize_axis(*axis, op.shape(0).rank());
}

AxisSplit split_input(const Run& op) { return split_at(op.shape(0), *scanned_axis(op)); }

struct Scan {
  AxisSplit split;
  bool exclusive;
  bool reverse;
};

template <class Combine, int kIdentity, class T>
void scan_tile(const T* input, T* output, const Tile& tile, const Scan& scan) {
  std::array<T, kTileWidth> totals;
  std::fill_n(totals.begin(), tile.width, T(kIdentity));
  for (int64_t step = 0; step < tile.length; ++step) {
    const int64_t row = tile.start + (scan.reverse ? tile.length - 1 - step : step) * tile.stride;
    for (int64_t i = 0; i < tile.width; ++i) {
      const T before = totals[i];
      totals[i] = Combine()(before, input[row + i]);
      output[row + i] = scan.exclusive ? before : totals[i];
    }
  }
}

void infer_scan(Infer& op) {
  scanned_axis(op);
  infer_same_shape(op);
}

template <class Combine, int kIdentity>
void run_scan(Run& op) {
  const Scan& scan = op.prepared(
      [&] { return Scan{split_input(op), op.attr<bool>("exclusive"), op.attr<bool>("reverse")}; });
  visit_numeric(op.dtype(0), [&]<class T>() {
    const T* input = op.input(0).data<T>();
    T* output = op.output(0).data<T>();
    for_each_tile(scan.split, op.threads(), [&](const Tile& tile) {
      scan_tile<Combine, kIdentity>(input, output, tile, scan);
    });
  });
}

/// For each element, the sum of `terms` over the results that it went into.
Value sum_backwards(const Vjp& op, const Value& terms) {
  return emit("Cumsum", {terms, op.input(1)},
              {{"exclusive", op.attr<bool>("exclusive")}, {"reverse", !op.attr<bool>("reverse")}});
}

void vjp_cumsum(Vjp& op) { op.set_gradient(0, sum_backwards(op, op.cotangent(0))); }

/// As in TensorFlow, an element that is zero gets no gradient.
void vjp_cumprod(Vjp& op) {
  const Value sums = sum_backwards(op, op.cotangent(0) * op.output(0));
  op.set_gradient(0, emit("DivNoNan", {sums, op.input(0)}));
}

/// The first of equal elements wins, and NaN never does.
template <bool kLargest, class T>
void find_extremes(const T* input, int64_t* positions, const Tile& tile) {
  constexpr T kWorst = kLargest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
  const auto beats = [](T x, T best) { return kLargest ? x > best : x < best; };
  input += tile.start;
  positions += tile.line;
  if (tile.width == 1) {
    T best = kWorst;
    int64_t position = 0;
    const auto search = [&](int64_t begin, int64_t end) {
      for (int64_t step = begin; step < end; ++step) {
        const T x = input[step * tile.stride];
        position = beats(x, best) ? step : position;
        best = kLargest ? std::max(best, x) : std::min(best, x);
      }
    };
    // Most blocks of a long row hold nothing better, and the compiler vectorises finding that out.
    constexpr int kBlock = 32;
    int64_t first = 0;
    for (; tile.stride == 1 && first + kBlock <= tile.length; first += kBlock) {
      int better = 0;
      for (int i = 0; i < kBlock; ++i) better += beats(input[first + i], best) ? 1 : 0;
      if (better > 0) search(first, first + kBlock);
    }
    search(first, tile.length);
    *positions = position;
    return;
  }
  std::array<T, kTileWidth> best;
  std::fill_n(best.begin(), tile.width, kWorst);
  std::fill_n(positions, tile.width, 0);
  for (int64_t step = 0; step < tile.length; ++step, input += tile.stride) {
    for (int64_t i = 0, width = tile.width; i < width; ++i) {
      // With a mask, since a branch would often be mispredicted.
      const T x = input[i];
      const int64_t mask = -static_cast<int64_t>(beats(x, best[i]));
      best[i] = kLargest ? std::max(best[i], x) : std::min(best[i], x);
      positions[i] ^= (positions[i] ^ step) & mask;
    }
  }
}

void infer_extreme_position(Infer& op) {
  const Shape& input = with_rank_at_least(op.shape(0), 1, "the input");
  if (const std::optional<int> axis = scanned_axis(op)) {
    require(input[*axis] != 0, "axis {} of the shape {} is empty", *axis, input);
    op.set_output(0, concat(subshape(input, 0, *axis), subshape(input, *axis + 1)));
  } else if (input.has_rank()) {
    op.set_output(0, unknown_dims(input.rank() - 1));
  }
}

template <bool kLargest>
void run_extreme_position(Run& op) {
  const AxisSplit& split = op.prepared([&] { return split_input(op); });
  Tensor& output = op.output(0);
  const bool is_narrow = output.dtype() != DType::kInt64;
  Tensor positions = is_narrow ? op.temporary(DType::kInt64, output.shape()) : output;
  const auto find = [&]<class T>() {
    for_each_tile(split, op.threads(), [&](const Tile& tile) {
      find_extremes<kLargest>(op.input(0).data<T>(), positions.data<int64_t>(), tile);
    });
  };
  op.dtype(0) == DType::kBool ? find.template operator()<bool>() : visit_real(op.dtype(0), find);
  if (is_narrow) convert_elements(positions, output);
}

}  // namespace

void register_scan_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Cumsum(x: T, axis: Tidx) -> (out: T) where exclusive: bool = false, "
                 "reverse: bool = false, T: numeric, Tidx: index = int32",
       .infer = infer_scan,
       .run = run_scan<std::plus<>, 0>,
       .may_overwrite = {0},
       .vjp = vjp_cumsum,
       .vmap = vmap_along_axes},
      {.schema = "Cumprod(x: T, axis: Tidx) -> (out: T) where exclusive: bool = false, "
                 "reverse: bool = false, T: numeric, Tidx: index = int32",
       .infer = infer_scan,
       .run = run_scan<std::multiplies<>, 1>,
       .may_overwrite = {0},
       .vjp = vjp_cumprod,
       .vmap = vmap_along_axes},
      {.schema = "ArgMax(input: T, dimension: Tidx) -> (output: output_type) where T: real | bool, "
                 "Tidx: index | int16 = int32, output_type: index | int16 | uint16 = int64",
       .infer = infer_extreme_position,
       .run = run_extreme_position<true>,
       .vmap = vmap_along_axes},
      {.schema = "ArgMin(input: T, dimension: Tidx) -> (output: output_type) where T: real | bool, "
                 "Tidx: index = int32, output_type: index = int64",
       .infer = infer_extreme_position,
       .run = run_extreme_position<false>,
       .vmap = vmap_along_axes},
  });
}

}  // namespace tenon::core
