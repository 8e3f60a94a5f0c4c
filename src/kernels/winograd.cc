#include "kernels/winograd.h"

#include <algorithm>
#include <atomic>

#include "kernels/patch.h"
#include "kernels/scratch.h"
#include "tensor/lasting.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// The three transforms along one axis.

HWY_INLINE std::array<Floats, 4> filter_points(const std::array<Floats, 3>& g) {
  const Floats half = splat(0.5F);
  return {g[0], (g[0] + g[2] + g[1]) * half, (g[0] + g[2] - g[1]) * half, g[2]};
}

HWY_INLINE std::array<Floats, 4> input_points(const std::array<Floats, 4>& d) {
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}

HWY_INLINE std::array<Floats, 2> output_pixels(const std::array<Floats, 4>& m) {
  return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
}

/// Transforms a square along both axes. `read` and `write` take a position in row-major order.
template <size_t kFrom, size_t kTo, class Read, class Write>
HWY_INLINE void along_both_axes(std::array<Floats, kTo> (&along)(const std::array<Floats, kFrom>&),
                                const Read& read, const Write& write) {
  // The braces avoid an implicit constructor, which GCC would not compile for the target.
  std::array<std::array<Floats, kTo>, kFrom> columns{};
  std::array<Floats, kFrom> line{};
  TENON_UNROLLED
  for (size_t x = 0; x < kFrom; ++x) {
    TENON_UNROLLED
    for (size_t y = 0; y < kFrom; ++y) line[y] = read(y * kFrom + x);
    columns[x] = along(line);
  }
  TENON_UNROLLED
  for (size_t y = 0; y < kTo; ++y) {
    TENON_UNROLLED
    for (size_t x = 0; x < kFrom; ++x) line[x] = columns[x][y];
    const std::array<Floats, kTo> row = along(line);
    TENON_UNROLLED
    for (size_t x = 0; x < kTo; ++x) write(y * kTo + x, row[x]);
  }
}

/// Calls `visit` with the first channel of each vector. The last may overlap the one before.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t channels, const Visit& visit) {
  for (int64_t next = 0; next < channels; next += kLanes) visit(std::min(next, channels - kLanes));
}

void transform_taps(const float* taps, int64_t tap_stride, const float* scales, int64_t channels,
                    float* points) {
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    along_both_axes(
        filter_points,
        [&](size_t i) HWY_ATTR { return load(taps + i * tap_stride + c) * load(scales + c); },
        [&](size_t i, Floats x) HWY_ATTR { store(x, points + i * channels + c); });
  });
}

void transform_input(const float* const* pixels, int64_t channels, float* points) {
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    along_both_axes(
        input_points, [&](size_t i) HWY_ATTR { return load(pixels[i] + c); },
        [&](size_t i, Floats x) HWY_ATTR { store(x, points + i * channels + c); });
  });
}

/// `offsets` place the four pixels in the output, and are negative for those beyond its edge.
/// Returns whether all sums were finite.
bool transform_output(const float* points, int64_t channels, const float* bias,
                      const TileOutput& output, const int64_t* offsets) {
  Floats poison = splat(0);  // Zero times a sum is NaN unless the sum is finite.
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    along_both_axes(
        output_pixels, [&](size_t i) HWY_ATTR { return load(points + i * channels + c); },
        [&](size_t i, Floats x) HWY_ATTR {
          if (offsets[i] < 0) return;
          poison = hn::MulAdd(x, splat(0), poison);
          Floats sums[1][1] = {{x + load(bias + c)}};
          store_sums(sums, output, offsets[i] + c);
        });
  });
  return sum_of_lanes(poison) == 0;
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

constexpr int64_t kPoints = 16;
// The transforms need a whole vector of channels on any target.
constexpr int64_t kFewestChannels = 16;
// Costs, in the time that a product takes for a multiply-add: of transforming one channel of a
// tile, and of fetching one weight from memory.
constexpr double kTransformCost = 100;
constexpr double kWeightCost = 12;
// The most of the direct method's time that this one may be expected to take.
constexpr double kWorthwhileShare = 0.75;
// The tiles that are transformed and multiplied together.
constexpr int64_t kFewestBlockTiles = 24;
constexpr int64_t kMostBlockTiles = 72;
// Keeps a block's rows, whose length is often a power of two, out of each other's cache sets.
constexpr int64_t kRowGap = 16;

/// The tiles, as a 4 x 4 window that moves in steps of two.
Window tiling(Window window) {
  for (WindowAxis& axis : std::span(window.axes).subspan(1)) {
    axis.output = ceil_div(axis.output, 2);
    axis.size = 4;
    axis.stride = 2;
  }
  return window;
}

/// A convolution as 16 matrix products, one for each point, with a row for each tile.
class Winograd {
 public:
  Winograd(const Convolution& convolution, const float* input, const float* packed,
           const Epilogue& epilogue, float* out)
      : window_(convolution.window),
        tiles_(tiling(window_)),
        inputs_(convolution.input_channels),
        outputs_(convolution.output_channels),
        input_(input),
        packed_(packed),
        epilogue_(epilogue),
        out_(out) {}

  bool run(const Threads& threads) {
    const int64_t count = tiles_.batch * tiles_.output_pixels();
    // At this size a block's points take as much cache as the filter does.
    const int64_t block_tiles =
        std::clamp(inputs_ * outputs_ / (inputs_ + outputs_), kFewestBlockTiles, kMostBlockTiles);
    const bool shares_out_blocks = count >= kFewestBlockTiles * threads.count();
    const Threads outer = shares_out_blocks ? threads : Threads(1);
    const Threads inner = shares_out_blocks ? Threads(1) : threads;
    const EvenSplit blocks(count, round_up(ceil_div(count, block_tiles), outer.count()));
    outer.for_each(blocks.count(), [&](int64_t block, int) { run_block(blocks[block], inner); });
    return is_finite_;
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
    multiply({points, input_stride},
             {.rows = tiles.size(),
              .depth = inputs_,
              .columns = kPoints * outputs_,
              .right = Matrix::packed(packed_),
              .out = products,
              .out_stride = output_stride,
              .groups = kPoints},
             threads);
    for_each_tile(outputs_, [&](int64_t i, const Odometer& tile) {
      write(tile, products + i * output_stride);
    });
  }

  void read(const Odometer& tile, float* points) const {
    const Patch patch(tiles_, tile);
    const float* padding = zeros(inputs_);
    std::array<const float*, kPoints> pixels;
    Odometer tap = window_tap(tiles_, 0);
    for (const float*& pixel : pixels) {
      const int64_t at = patch.input_pixel(tiles_, tap);
      pixel = at != Patch::kPadding ? input_ + at * inputs_ : padding;
      tap.advance();
    }
    HWY_DYNAMIC_DISPATCH(transform_input)(pixels.data(), inputs_, points);
  }

  void write(const Odometer& tile, const float* products) {
    const int64_t height = window_.height().output;
    const int64_t width = window_.width().output;
    std::array<int64_t, 4> offsets;
    for (int i = 0; i < 4; ++i) {
      const int64_t y = 2 * tile[1] + i / 2;
      const int64_t x = 2 * tile[2] + i % 2;
      const int64_t image = tile.block() * window_.depth().output + tile[0];
      offsets[i] = y < height && x < width ? ((image * height + y) * width + x) * outputs_ : -1;
    }
    const float* bias = epilogue_.bias != nullptr ? epilogue_.bias : zeros(outputs_);
    const TileOutput output{out_, outputs_, epilogue_.residual,
                            epilogue_.clamp.has_effect() ? &epilogue_.clamp : nullptr};
    if (!HWY_DYNAMIC_DISPATCH(transform_output)(products, outputs_, bias, output, offsets.data())) {
      is_finite_ = false;
    }
    for (const int64_t offset : offsets) {
      if (offset >= 0) epilogue_.activate(out_ + offset, 1, outputs_, outputs_);
    }
  }

  const Window& window_;
  const Window tiles_;
  const int64_t inputs_;
  const int64_t outputs_;
  const float* input_;
  const float* packed_;
  const Epilogue& epilogue_;
  float* out_;
  std::atomic<bool> is_finite_ = true;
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

Tensor pack_for_winograd(const Convolution& convolution, const float* filter, const float* scales,
                         const Threads& threads) {
  constexpr int64_t kRowsAtOnce = 8;
  const int64_t inputs = convolution.input_channels;
  const int64_t outputs = convolution.output_channels;
  const int64_t columns = kPoints * outputs;
  Tensor packed = lasting_tensor(DType::kFloat32, {packed_size(inputs, columns)});
  auto* to = packed.data<float>();
  threads.for_ranges(inputs, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    std::vector<float> points(kRowsAtOnce * columns);
    for (int64_t first = begin; first < end; first += kRowsAtOnce) {
      const Range rows{first, std::min(end, first + kRowsAtOnce)};
      for (int64_t row = first; row < rows.end; ++row) {
        HWY_DYNAMIC_DISPATCH(transform_taps)
        (filter + row * outputs, inputs * outputs, scales, outputs,
         points.data() + (row - first) * columns);
      }
      pack_rows({points.data(), columns}, rows, inputs, columns, nullptr, to);
    }
  });
  return packed;
}

bool convolve_winograd(const Convolution& convolution, const float* input, const float* packed,
                       const Epilogue& epilogue, float* out, const Threads& threads) {
  return Winograd(convolution, input, packed, epilogue, out).run(threads);
}

}  // namespace tenon::kernels
#endif
