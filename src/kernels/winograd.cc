#include "kernels/winograd.h"

#include <algorithm>
#include <vector>

#include "kernels/packing.h"
#include "kernels/patch.h"
#include "kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// Down a tile, polynomials are evaluated at 0, 1, -1 and infinity. Across it they are evaluated at
// 0, p, -p, q, -q and infinity, which round half as much as small integers do.
constexpr float kP = 0.75F;
constexpr float kQ = 1.5F;
constexpr float kPP = kP * kP;
constexpr float kQQ = kQ * kQ;

using Line = std::array<Floats, kWinogradColumns>;

HWY_INLINE Floats plus(Floats sum, float factor, Floats x) {
  return hn::MulAdd(splat(factor), x, sum);
}

HWY_INLINE Line filter_across(Floats g0, Floats g1, Floats g2) {
  const auto at = [&](float x, float other_square) HWY_ATTR {
    return plus(plus(g0, x * x, g2), x, g1) / splat(2 * x * x * (x * x - other_square));
  };
  return {g0 / splat(kPP * kQQ), at(kP, kQQ), at(-kP, kQQ), at(kQ, kPP), at(-kQ, kPP), g2};
}

HWY_INLINE Line input_across(const Line& d) {
  const Floats even_p = plus(d[4], -kQQ, d[2]);
  const Floats odd_p = plus(d[3], -kQQ, d[1]);
  const Floats even_q = plus(d[4], -kPP, d[2]);
  const Floats odd_q = plus(d[3], -kPP, d[1]);
  return {plus(plus(d[4], -kPP - kQQ, d[2]), kPP * kQQ, d[0]),
          plus(even_p, kP, odd_p),
          plus(even_p, -kP, odd_p),
          plus(even_q, kQ, odd_q),
          plus(even_q, -kQ, odd_q),
          plus(plus(d[5], -kPP - kQQ, d[3]), kPP * kQQ, d[1])};
}

HWY_INLINE std::array<Floats, kWinogradWidth> output_across(const Line& m) {
  const Floats even_p = m[1] + m[2];
  const Floats odd_p = m[1] - m[2];
  const Floats even_q = m[3] + m[4];
  const Floats odd_q = m[3] - m[4];
  return {m[0] + even_p + even_q, plus(odd_p * splat(kP), kQ, odd_q),
          plus(even_p * splat(kPP), kQQ, even_q),
          plus(plus(m[5], kPP * kP, odd_p), kQQ * kQ, odd_q)};
}

template <class Make>
HWY_INLINE Line make_line(const Make& make) {
  return {make(0), make(1), make(2), make(3), make(4), make(5)};
}

/// Stores row `y` of a tile's points, which are `channels` apart.
HWY_INLINE void store_line(const Line& line, int y, int64_t channels, float* points) {
  points += y * kWinogradColumns * channels;
  TENON_UNROLLED
  for (int x = 0; x < kWinogradColumns; ++x, points += channels) {
    store(line[x], points);
    hide(points);
  }
}

/// Calls `visit` with the first channel of each vector. The last may overlap the one before.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t channels, const Visit& visit) {
  for (int64_t next = 0; next < channels; next += kLanes) visit(std::min(next, channels - kLanes));
}

void transform_taps(const float* taps, int64_t tap_stride, int64_t channels, float* points) {
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    const auto tap = [&](int y, int x)
                         HWY_ATTR { return load(taps + (3 * y + x) * tap_stride + c); };
    const auto finish = [&](int y, const auto& down) HWY_ATTR {
      store_line(filter_across(down(0), down(1), down(2)), y, channels, points + c);
    };
    finish(0, [&](int x) HWY_ATTR { return tap(0, x); });
    finish(1, [&](int x) HWY_ATTR { return (tap(0, x) + tap(2, x) + tap(1, x)) * splat(0.5F); });
    finish(2, [&](int x) HWY_ATTR { return (tap(0, x) + tap(2, x) - tap(1, x)) * splat(0.5F); });
    finish(3, [&](int x) HWY_ATTR { return tap(2, x); });
  });
}

void transform_input(const float* const* pixels, int64_t channels, float* points) {
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    const auto d = [&](int y, int x)
                       HWY_ATTR { return load(pixels[y * kWinogradColumns + x] + c); };
    const auto finish = [&](int y, const auto& down) HWY_ATTR {
      store_line(input_across(make_line(down)), y, channels, points + c);
    };
    finish(0, [&](int x) HWY_ATTR { return d(0, x) - d(2, x); });
    finish(1, [&](int x) HWY_ATTR { return d(1, x) + d(2, x); });
    finish(2, [&](int x) HWY_ATTR { return d(2, x) - d(1, x); });
    finish(3, [&](int x) HWY_ATTR { return d(1, x) - d(3, x); });
  });
}

/// `output` starts at the tile, of which `rows` by `columns` pixels lie within the image. Returns
/// whether those pixels can be trusted.
///
/// Each output is a sum of points that cancel, so its error is in proportion to the points, and not
/// to the output itself. The points are large if any input of the tile is, even one that the output
/// does not depend on. So a pixel is trusted if its channels are not much smaller than the points'.
bool transform_output(const float* points, int64_t channels, const float* scales, const float* bias,
                      const TileOutput& output, int64_t rows, int64_t columns) {
  // On ordinary images the ratio is about 1. An error grows with it, from about 3e-7.
  constexpr float kMostRatio = 8;
  Floats point_sizes = splat(0);
  Floats pixel_sizes[kWinogradHeight][kWinogradWidth];
  TENON_UNROLLED
  for (int i = 0; i < kWinogradHeight * kWinogradWidth; ++i) {
    pixel_sizes[i / kWinogradWidth][i % kWinogradWidth] = splat(0);
  }
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    const auto m = [&](int y, int x) HWY_ATTR {
      return load(points + (y * kWinogradColumns + x) * channels + c);
    };
    const auto size = [&](int x) HWY_ATTR {
      return (hn::Abs(m(0, x)) + hn::Abs(m(1, x))) + (hn::Abs(m(2, x)) + hn::Abs(m(3, x)));
    };
    point_sizes += (size(0) + size(1)) + (size(2) + size(3)) + (size(4) + size(5));
    const Floats scale = scales != nullptr ? load(scales + c) : splat(1);
    const auto finish = [&](int y, const auto& down) HWY_ATTR {
      const std::array<Floats, kWinogradWidth> pixels = output_across(make_line(down));
      TENON_UNROLLED
      for (int x = 0; x < kWinogradWidth; ++x) {
        if (x >= columns) break;
        pixel_sizes[y][x] += hn::Abs(pixels[x]);
        Floats sums[1][1] = {{hn::MulAdd(pixels[x], scale, load(bias + c))}};
        store_sums(sums, output, y * output.row_stride + x * channels + c);
      }
    };
    finish(0, [&](int x) HWY_ATTR { return m(0, x) + m(1, x) + m(2, x); });
    if (rows > 1) finish(1, [&](int x) HWY_ATTR { return m(1, x) - m(2, x) - m(3, x); });
  });
  float least = kInfinity;
  float total = sum_of_lanes(point_sizes);  // Not finite if any point or pixel is not.
  const float mean_point = total / (kWinogradRows * kWinogradColumns);
  TENON_UNROLLED
  for (int i = 0; i < kWinogradHeight * kWinogradWidth; ++i) {
    if (i / kWinogradWidth >= rows || i % kWinogradWidth >= columns) continue;
    const float size = sum_of_lanes(pixel_sizes[i / kWinogradWidth][i % kWinogradWidth]);
    least = std::min(least, size);
    total += size;
  }
  return std::isfinite(total) && mean_point <= kMostRatio * least;
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(transform_taps);
HWY_EXPORT(transform_input);
HWY_EXPORT(transform_output);

namespace {

constexpr int64_t kPoints = int64_t{kWinogradRows} * kWinogradColumns;
// The transforms need a whole vector of channels on any target.
constexpr int64_t kFewestChannels = 16;
// Costs, in the time that a product takes for a multiply-add: of transforming one channel of a
// tile, and of fetching one weight from memory.
constexpr double kTransformCost = 160;
constexpr double kWeightCost = 12;
// The most of the direct method's time that this one may be expected to take.
constexpr double kWorthwhileShare = 0.75;
// The tiles that are transformed and multiplied together.
constexpr int64_t kFewestBlockTiles = 24;
constexpr int64_t kMostBlockTiles = 72;
// In input channels times output channels.
constexpr int64_t kLargestSmallFilter = 32 * 64;
// Keeps a block's rows, whose length is often a power of two, out of each other's cache sets.
constexpr int64_t kRowGap = 16;

/// Whether the whole transformed filter stays in the L2 cache, and each point's product is brief.
bool is_small_filter(int64_t inputs, int64_t outputs) {
  return inputs * outputs <= kLargestSmallFilter;
}

/// The tiles, as a window that moves in steps of their size.
Window tiling(Window window) {
  for (const auto& [axis, step] : {std::pair{1, kWinogradHeight}, {2, kWinogradWidth}}) {
    window.axes[axis].output = ceil_div(window.axes[axis].output, step);
    window.axes[axis].size = step + 2;
    window.axes[axis].stride = step;
  }
  return window;
}

/// A convolution as a matrix product for each point, with a row for each tile.
class Winograd {
 public:
  Winograd(const Convolution& convolution, const float* input, const float* packed, Panels direct,
           const Epilogue& epilogue, float* out)
      : window_(convolution.window),
        tiles_(tiling(window_)),
        inputs_(convolution.input_channels),
        outputs_(convolution.output_channels),
        input_(input),
        packed_(packed),
        direct_(direct),
        epilogue_(epilogue),
        out_(out) {}

  void run(const Threads& threads) {
    const int64_t count = tiles_.batch * tiles_.output_pixels();
    // At this size a block's points take as much cache as the filter does.
    const int64_t block_tiles =
        std::clamp(inputs_ * outputs_ / (inputs_ + outputs_), kFewestBlockTiles, kMostBlockTiles);
    const bool shares_out_blocks = count >= kFewestBlockTiles * threads.count();
    const Threads outer = shares_out_blocks ? threads : Threads(1);
    const Threads inner = shares_out_blocks ? Threads(1) : threads;
    const EvenSplit blocks(count, round_up(ceil_div(count, block_tiles), outer.count()));
    outer.for_each(blocks.count(), [&](int64_t block, int) { run_block(blocks[block], inner); });
  }

 private:
  void run_block(Range tiles, const Threads& threads) {
    const int64_t input_stride = kPoints * inputs_ + kRowGap;
    const int64_t output_stride = kPoints * outputs_ + kRowGap;
    thread_local Scratch<float> scratch;
    float* points = scratch.reserve(tiles.size() * (input_stride + output_stride));
    float* products = points + tiles.size() * input_stride;

    const auto for_each_tile = [&](int64_t channels, const auto& visit) {
      threads.for_ranges(tiles.size(),
                         product_cycles(kTransformCost * static_cast<double>(channels)),
                         [&](int64_t begin, int64_t end) {
                           Odometer tile = output_pixel(tiles_, tiles.begin + begin);
                           for (int64_t i = begin; i < end; ++i, tile.advance()) visit(i, tile);
                         });
    };
    for_each_tile(inputs_,
                  [&](int64_t i, const Odometer& tile) { read(tile, points + i * input_stride); });
    const Gemm gemm{.rows = tiles.size(),
                    .depth = inputs_,
                    .columns = kPoints * outputs_,
                    .right = Panels{packed_},
                    .out = products,
                    .out_stride = output_stride,
                    .groups = kPoints};
    if (is_small_filter(inputs_, outputs_)) {
      multiply_small_groups({points, input_stride}, gemm);
    } else {
      multiply({points, input_stride}, gemm, threads);
    }
    std::array<bool, kMostBlockTiles> is_trusted;
    for_each_tile(outputs_, [&](int64_t i, const Odometer& tile) {
      is_trusted[i] = write(tile, products + i * output_stride);
    });
    std::vector<Odometer> doubtful;
    for (int64_t i = 0; i < tiles.size(); ++i) {
      if (!is_trusted[i]) doubtful.push_back(output_pixel(tiles_, tiles.begin + i));
    }
    if (!doubtful.empty()) sum_directly(doubtful, points, products, threads);
  }

  /// Computes tiles again, as a batch of small images. `images` and `sums` have room for those.
  void sum_directly(std::span<const Odometer> tiles, float* images, float* sums,
                    const Threads& threads) const {
    float* next = images;
    for (const Odometer& tile : tiles) {
      for (const float* pixel : pixels_of(tile)) next = std::copy_n(pixel, inputs_, next);
    }
    const WindowAxis height{.input = kWinogradRows, .output = kWinogradHeight, .size = 3};
    const WindowAxis width{.input = kWinogradColumns, .output = kWinogradWidth, .size = 3};
    convolve({{std::ssize(tiles), {WindowAxis{}, height, width}}, inputs_, outputs_, 1}, images,
             direct_, {.bias = epilogue_.bias, .scales = epilogue_.scales}, sums, threads);
    for (const Odometer& tile : tiles) {
      const auto [output, rows, columns] = place_of(tile);
      for (int64_t y = 0; y < rows; ++y) {
        const float* from = sums + y * kWinogradWidth * outputs_;
        for (int64_t i = 0, at = y * output.row_stride; i < columns * outputs_; ++i, ++at) {
          const float sum = from[i] + (output.addend != nullptr ? output.addend[at] : 0);
          output.out[at] = std::clamp(sum, epilogue_.clamp.low, epilogue_.clamp.high);
        }
      }
      epilogue_.activate(output.out, rows, columns * outputs_, output.row_stride);
      sums += outputs_ * kWinogradHeight * kWinogradWidth;
    }
  }

  /// The inputs of a tile, row by row. Padding points to zeros.
  std::array<const float*, kPoints> pixels_of(const Odometer& tile) const {
    const auto& [depth, height, width] = tiles_.axes;
    const int64_t z = depth.position(tile[0], 0);
    const int64_t top = height.position(tile[1], 0);
    const int64_t left = width.position(tile[2], 0);
    std::array<const float*, kPoints> pixels;
    pixels.fill(zeros(inputs_));
    const Range rows{std::max<int64_t>(top, 0), std::min(top + kWinogradRows, height.input)};
    const Range columns{std::max<int64_t>(left, 0), std::min(left + kWinogradColumns, width.input)};
    for (int64_t y = rows.begin; y < rows.end && z >= 0 && z < depth.input; ++y) {
      const int64_t line = ((tile.block() * depth.input + z) * height.input + y) * width.input;
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        pixels[(y - top) * kWinogradColumns + x - left] = input_ + (line + x) * inputs_;
      }
    }
    return pixels;
  }

  void read(const Odometer& tile, float* points) const {
    HWY_DYNAMIC_DISPATCH(transform_input)(pixels_of(tile).data(), inputs_, points);
  }

  /// Where a tile goes, and how many of its pixels lie within the image.
  struct Place {
    TileOutput output;
    int64_t rows;
    int64_t columns;
  };

  Place place_of(const Odometer& tile) const {
    const int64_t height = window_.height().output;
    const int64_t width = window_.width().output;
    const int64_t image = tile.block() * window_.depth().output + tile[0];
    const int64_t top = kWinogradHeight * tile[1];
    const int64_t left = kWinogradWidth * tile[2];
    const int64_t rows = std::min<int64_t>(kWinogradHeight, height - top);
    const int64_t columns = std::min<int64_t>(kWinogradWidth, width - left);
    const int64_t corner = ((image * height + top) * width + left) * outputs_;
    const TileOutput output{out_ + corner, width * outputs_,
                            epilogue_.residual != nullptr ? epilogue_.residual + corner : nullptr,
                            epilogue_.clamp.has_effect() ? &epilogue_.clamp : nullptr};
    return {output, rows, columns};
  }

  /// Returns whether the tile can be trusted.
  bool write(const Odometer& tile, const float* products) const {
    const auto [output, rows, columns] = place_of(tile);
    const float* bias = epilogue_.bias != nullptr ? epilogue_.bias : zeros(outputs_);
    const bool is_trusted = HWY_DYNAMIC_DISPATCH(transform_output)(
        products, outputs_, epilogue_.scales, bias, output, rows, columns);
    epilogue_.activate(output.out, rows, columns * outputs_, output.row_stride);
    return is_trusted;
  }

  const Window& window_;
  const Window tiles_;
  const int64_t inputs_;
  const int64_t outputs_;
  const float* input_;
  const float* packed_;
  const Panels direct_;
  const Epilogue& epilogue_;
  float* out_;
};

}  // namespace

bool suits_winograd(const Convolution& convolution) {
  const Window& window = convolution.window;
  const auto fits = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return window.depth().size == 1 && fits(window.height()) && fits(window.width()) &&
         convolution.groups == 1 &&
         std::min(convolution.input_channels, convolution.output_channels) >= kFewestChannels;
}

bool winograd_wins(const Convolution& convolution) {
  if (!suits_winograd(convolution)) return false;
  const Window& window = convolution.window;
  const auto inputs = static_cast<double>(convolution.input_channels);
  const auto outputs = static_cast<double>(convolution.output_channels);
  const auto tiles = static_cast<double>(window.batch * tiling(window).output_pixels());
  const auto taps = static_cast<double>(window.taps());
  const double direct = static_cast<double>(convolution.rows()) * taps * inputs * outputs;
  const double winograd = (tiles * kPoints + (kPoints - taps) * kWeightCost) * inputs * outputs +
                          tiles * (inputs + outputs) * kTransformCost;
  return winograd < kWorthwhileShare * direct;
}

int64_t winograd_filter_size(const Convolution& convolution) {
  const int64_t inputs = convolution.input_channels;
  const int64_t outputs = convolution.output_channels;
  return is_small_filter(inputs, outputs) ? kPoints * packed_size(inputs, outputs)
                                          : packed_size(inputs, kPoints * outputs);
}

void pack_for_winograd(const Convolution& convolution, Panels direct, float* packed,
                       const Threads& threads) {
  constexpr int64_t kRowsAtOnce = 8;
  constexpr int64_t kTaps = 9;
  const int64_t inputs = convolution.input_channels;
  const int64_t outputs = convolution.output_channels;
  const int64_t columns = kPoints * outputs;
  const int64_t parts = is_small_filter(inputs, outputs) ? kPoints : 1;
  const int64_t part_columns = columns / parts;
  const int64_t part_floats = packed_size(inputs, part_columns);
  const Packing packing = Packing::for_products(Precision::kFloat32, kTaps * inputs, outputs);
  threads.for_ranges(inputs, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    const int64_t tap_stride = kRowsAtOnce * outputs;
    std::vector<float> taps(kTaps * tap_stride);
    std::vector<float> points(kRowsAtOnce * columns);
    for (int64_t first = begin; first < end; first += kRowsAtOnce) {
      const Range rows{first, std::min(end, first + kRowsAtOnce)};
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        unpack(packing, direct.floats, {tap * inputs + rows.begin, tap * inputs + rows.end},
               taps.data() + tap * tap_stride);
      }
      for (int64_t row = 0; row < rows.size(); ++row) {
        HWY_DYNAMIC_DISPATCH(transform_taps)
        (taps.data() + row * outputs, tap_stride, outputs, points.data() + row * columns);
      }
      for (int64_t part = 0; part < parts; ++part) {
        pack_rows({points.data() + part * part_columns, columns}, rows, inputs, part_columns,
                  nullptr, packed + part * part_floats);
      }
    }
  });
}

void convolve_winograd(const Convolution& convolution, const float* input, const float* packed,
                       Panels direct, const Epilogue& epilogue, float* out,
                       const Threads& threads) {
  Winograd(convolution, input, packed, direct, epilogue, out).run(threads);
}

}  // namespace tenon::kernels
#endif
