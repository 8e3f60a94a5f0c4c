// Depthwise convolution, a row of the output at a time, with vectors across the channels.
#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "kernels/convolution.h"
#include "kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// Neighbouring outputs that are summed together, and so share their loads.
constexpr int kTilePixels = 8;

/// What a row of the output reads. Each line lists pixels, or zeros where there is padding, and
/// has a few taps of the filter slide along it.
struct Row {
  const float* const* lines;
  int64_t line_count;
  int64_t line_length;
  const float* filter;  // The first line's taps.
  const float* bias;
  int64_t channels;
  TileOutput output;
};

template <int kTaps, int kStride, int kPixels>
void convolve_tile(const Row& row, int64_t first_pixel) {
  const int64_t channels = row.channels;
  for (int64_t next = 0; next < channels; next += kLanes) {
    // The last vector may overlap the one before.
    const int64_t channel = std::min(next, channels - kLanes);
    Floats sums[kPixels][1];
    TENON_UNROLLED
    for (int p = 0; p < kPixels; ++p) sums[p][0] = load(row.bias + channel);

    const float* const* line = row.lines + first_pixel * kStride;
    const float* filter = row.filter + channel;
    for (int64_t left = row.line_count; left > 0; --left, line += row.line_length) {
      Floats taps[kTaps];
      TENON_UNROLLED
      for (int t = 0; t < kTaps; ++t, filter += channels) taps[t] = load(filter);
      TENON_UNROLLED
      for (int x = 0; x < (kPixels - 1) * kStride + kTaps; ++x) {
        const Floats input = load(line[x] + channel);
        TENON_UNROLLED
        for (int t = x % kStride; t < kTaps; t += kStride) {
          const int p = (x - t) / kStride;
          if (p >= 0 && p < kPixels) sums[p][0] = add_product(sums[p][0], input, taps[t]);
        }
      }
    }
    store_sums(sums, row.output, first_pixel * channels + channel);
  }
}

/// For fewer channels than a vector holds, with one tap to a line.
void convolve_narrow_pixel(const Row& row, int64_t pixel) {
  const int64_t channels = row.channels;
  Floats sum = load_first(row.bias, channels);
  for (int64_t line = 0; line < row.line_count; ++line) {
    sum = hn::MulAdd(load_first(row.lines[line * row.line_length + pixel], channels),
                     load_first(row.filter + line * channels, channels), sum);
  }
  const TileOutput& output = row.output;
  if (output.addend != nullptr) sum += load_first(output.addend + pixel * channels, channels);
  if (output.clamp != nullptr) sum = clamp(sum, output.clamp->low, output.clamp->high);
  store_first(sum, output.out + pixel * channels, channels);
}

/// The tiles for one number of taps on a line, by their pixels less one.
struct Variant {
  int64_t taps;
  int64_t stride;
  int64_t most_pixels;
  std::array<void (*)(const Row&, int64_t), kTilePixels> tiles;
};

template <int kTaps, int kStride>
constexpr Variant variant() {
  return []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
    return Variant{kTaps, kStride, kTilePixels, {convolve_tile<kTaps, kStride, kIndices + 1>...}};
  }(std::make_integer_sequence<int, kTilePixels>());
}

const Variant& choose_variant(const WindowAxis& width, int64_t channels) {
  static constexpr Variant kNarrow{1, 1, 1, {convolve_narrow_pixel}};
  // With a line for each tap, any width, stride and dilation will do.
  static constexpr Variant kGeneral = variant<1, 1>();
  static constexpr std::array kCommon{variant<3, 1>(), variant<3, 2>(), variant<5, 1>(),
                                      variant<5, 2>(), variant<7, 1>()};
  if (channels < kLanes) return kNarrow;
  for (const Variant& common : kCommon) {
    if (common.taps == width.size && common.stride == width.stride && width.dilation == 1) {
      return common;
    }
  }
  return kGeneral;
}

/// For fewer channels than a vector holds, and a stride of 1 along the width. Vectors then run
/// along a row, over several pixels, and meet each tap's filter repeated as often.
void convolve_thin_rows(const Window& window, int64_t channels, const float* input,
                        const float* filter, const Epilogue& epilogue, float* out, Range rows,
                        Ring input_rows) {
  constexpr int kVectors = 4;
  const WindowAxis& height = window.height();
  const WindowAxis& width = window.width();
  const int64_t length = width.output * channels;
  const int64_t tap_step = width.dilation * channels;
  const int64_t line_size = round_up(length, kVectors * kLanes) + (width.size - 1) * tap_step;
  const int64_t pattern_size = kVectors * kLanes + channels;
  thread_local Scratch<float> scratch;
  float* const lines =
      scratch.reserve(height.size * line_size + (window.taps() + 1) * pattern_size);
  float* const patterns = lines + height.size * line_size;
  float* const bias = patterns + window.taps() * pattern_size;
  std::fill_n(lines, height.size * line_size, 0.0F);
  for (int64_t i = 0, channel = 0; i < pattern_size;
       ++i, channel = channel + 1 < channels ? channel + 1 : 0) {
    for (int64_t tap = 0; tap < window.taps(); ++tap)
      patterns[tap * pattern_size + i] = filter[tap * channels + channel];
    bias[i] = epilogue.bias != nullptr ? epilogue.bias[channel] : 0;
  }
  const int64_t margin = std::min(line_size, width.pad_before * channels);
  const int64_t copied = std::min(width.input * channels, line_size - margin);

  for (int64_t index = rows.begin; index < rows.end; ++index) {
    const int64_t y = index % height.output;
    const Range taps{height.first_tap(y), height.end_tap(y)};
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t line =
          input_rows.place(index / height.output * height.input + height.position(y, tap));
      std::copy_n(input + line * width.input * channels, copied, lines + tap * line_size + margin);
    }
    for (int64_t at = 0; at < length; at += kVectors * kLanes) {
      const int64_t phase = at % channels;
      Floats sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = load(bias + phase + v * kLanes);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const float* pixels = lines + tap * line_size + at;
        const float* weights = patterns + tap * width.size * pattern_size + phase;
        for (int64_t x = 0; x < width.size; ++x, pixels += tap_step, weights += pattern_size) {
          TENON_UNROLLED
          for (int v = 0; v < kVectors; ++v) {
            sums[v] = hn::MulAdd(load(pixels + v * kLanes), load(weights + v * kLanes), sums[v]);
          }
        }
      }
      for (int v = 0; v < kVectors && at + v * kLanes < length; ++v) {
        const int64_t place = index * length + at + v * kLanes;
        const int64_t count = std::min(kLanes, length - at - v * kLanes);
        if (epilogue.residual != nullptr) sums[v] += load_first(epilogue.residual + place, count);
        store_first(clamp(sums[v], epilogue.clamp.low, epilogue.clamp.high), out + place, count);
      }
    }
    epilogue.activate(out + index * length, width.output, channels, channels);
  }
}

/// Computes some rows of the output, counted through the whole batch.
void convolve_rows(const Window& window, int64_t channels, const float* input, const float* filter,
                   const Epilogue& epilogue, float* out, Range rows, Ring input_rows) {
  const WindowAxis& height = window.height();
  const WindowAxis& width = window.width();
  if (channels < kLanes && width.stride == 1 && width.pad_before >= 0 &&
      width.dilation <= width.output) {
    return convolve_thin_rows(window, channels, input, filter, epilogue, out, rows, input_rows);
  }
  const Variant& chosen = choose_variant(width, channels);
  const EvenSplit tiles(width.output, ceil_div(width.output, chosen.most_pixels));
  const int64_t lines_per_row = width.size / chosen.taps;
  const int64_t line_length = (width.output - 1) * chosen.stride + chosen.taps;
  const int64_t step = width.stride / chosen.stride;

  thread_local Scratch<const float*> scratch;
  const float** lines = scratch.reserve(height.size * lines_per_row * line_length);
  const float* padding = zeros(channels);

  for (int64_t index = rows.begin; index < rows.end; ++index) {
    const int64_t image = index / height.output;
    const int64_t y = index % height.output;
    const Range taps{height.first_tap(y), height.end_tap(y)};
    const float** entry = lines;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t first_pixel =
          input_rows.place(image * height.input + height.position(y, tap)) * width.input;
      for (int64_t line = 0; line < lines_per_row; ++line) {
        int64_t x = width.position(0, line);
        for (int64_t i = 0; i < line_length; ++i, x += step) {
          *entry++ = x >= 0 && x < width.input ? input + (first_pixel + x) * channels : padding;
        }
      }
    }
    const int64_t offset = index * width.output * channels;
    const Row row{
        .lines = lines,
        .line_count = taps.size() * lines_per_row,
        .line_length = line_length,
        .filter = filter + taps.begin * width.size * channels,
        .bias = epilogue.bias != nullptr ? epilogue.bias : padding,
        .channels = channels,
        .output = {.out = out + offset,
                   .row_stride = channels,
                   .addend = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr,
                   .clamp = epilogue.clamp.has_effect() ? &epilogue.clamp : nullptr},
    };
    for (int64_t i = 0; i < tiles.count(); ++i) {
      chosen.tiles[tiles[i].size() - 1](row, tiles[i].begin);
    }
    epilogue.activate(out + offset, width.output, channels, channels);
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(convolve_rows);

void convolve_depthwise(const Window& window, int64_t channels, const float* input,
                        const float* filter, const Epilogue& epilogue, float* out,
                        const Threads& threads, Ring input_rows) {
  check_allocation(window.taps(), window.width().output * sizeof(float*), "a line of patches");
  constexpr double kMultiplyAddsPerCycle = 6;
  const double row_cycles = static_cast<double>(window.width().output * channels) *
                            static_cast<double>(window.taps()) / kMultiplyAddsPerCycle;
  threads.for_ranges(window.batch * window.height().output, row_cycles,
                     [&](int64_t begin, int64_t end) {
                       HWY_DYNAMIC_DISPATCH(convolve_rows)
                       (window, channels, input, filter, epilogue, out, {begin, end}, input_rows);
                     });
}

}  // namespace tenon::kernels
#endif
