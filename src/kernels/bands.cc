#include "kernels/bands.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/scratch.h"
#include "kernels/winograd.h"

namespace tenon::kernels {
namespace {

using low_precision::Input;
using low_precision::Output;

// What the bands between layers should take in all, and what they may take. The L2 cache holds
// these.
constexpr int64_t kUsualFloats = 48 * 1024;
constexpr int64_t kMostFloats = 128 * 1024;
// A thread's share of a result that is smaller than this stays in cache anyway.
constexpr int64_t kFewestFloats = 64 * 1024;
// The pixels that repay a layer's start and its reading of the weights.
constexpr int64_t kFewestPixels = 24;

const WindowAxis& height_of(const BandedLayer& layer) { return layer.convolution.window.height(); }

int64_t input_row_size(const BandedLayer& layer) {
  return layer.convolution.window.width().input * layer.convolution.input_channels;
}

int64_t output_row_size(const BandedLayer& layer) {
  return layer.convolution.window.width().output * layer.convolution.output_channels;
}

int64_t weight_count(const BandedLayer& layer) {
  return layer.convolution.depth() * layer.convolution.output_channels;
}

/// The rows of the input that some rows of the output read.
Range rows_read(const WindowAxis& axis, Range rows) {
  return {std::max<int64_t>(axis.position(rows.begin, 0), 0),
          std::min(axis.position(rows.end - 1, axis.size - 1) + 1, axis.input)};
}

/// Calls `visit` with each layer but the last, and the rows and floats that it holds for a band of
/// `rows`.
template <class Visit>
void for_each_buffer(std::span<const BandedLayer> layers, int64_t rows, const Visit& visit) {
  for (size_t later = layers.size() - 1; later > 0; --later) {
    const WindowAxis& axis = height_of(layers[later]);
    rows = std::min(axis.input, (rows - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1);
    const int64_t floats =
        ceil_div(rows * input_row_size(layers[later]), layers[later - 1].rounds_output ? 2 : 1);
    visit(later - 1, rows, round_up(floats, kFloatsPerCacheLine));
  }
}

int64_t buffered_floats(std::span<const BandedLayer> layers, int64_t rows) {
  int64_t total = 0;
  for_each_buffer(layers, rows, [&](size_t, int64_t, int64_t floats) { total += floats; });
  return total;
}

int64_t fewest_band_rows(const BandedLayer& last) {
  return ceil_div(kFewestPixels, last.convolution.window.width().output);
}

int64_t band_rows(std::span<const BandedLayer> layers) {
  const int64_t fewest = fewest_band_rows(layers.back());
  const int64_t least = buffered_floats(layers, fewest);
  const int64_t growth = std::max<int64_t>(1, buffered_floats(layers, 2 * fewest) - least);
  return fewest + fewest * std::max<int64_t>(0, (kUsualFloats - least) / growth);
}

bool can_be_banded(const BandedLayer& layer) {
  const Convolution& convolution = layer.convolution;
  const WindowAxis& axis = height_of(layer);
  // Then every row of the output reads a row of the image.
  const bool has_thin_margins = axis.pad_before >= 0 && axis.position(0, axis.size - 1) >= 0 &&
                                axis.position(axis.output - 1, 0) < axis.input;
  if (convolution.rows() == 0 || convolution.window.input_pixels() == 0 || !has_thin_margins) {
    return false;
  }
  // An image that is quantised as a whole would get other results from bands.
  if (layer.precision == Precision::kInt8) return low_precision::converts_by_pixel(convolution);
  return layer.is_depthwise || layer.precision != Precision::kFloat32 ||
         !winograd_wins(convolution);
}

/// Takes one thread through some rows of one image.
class Walk {
 public:
  Walk(std::span<const BandedLayer> layers, int64_t most_rows) : layers_(layers) {
    thread_local Scratch<float> scratch;
    float* next = scratch.reserve(buffered_floats(layers, most_rows));
    for_each_buffer(layers, most_rows, [&](size_t layer, int64_t rows, int64_t floats) {
      buffers_[layer] = {.data = {std::exchange(next, next + floats), layers[layer].rounds_output},
                         .ring = {0, rows}};
    });
  }

  /// The arrays, and the last layer's `epilogue`, are for the whole image. Bands come from top to
  /// bottom.
  void run_band(Range rows, Input input, const Epilogue& epilogue, Output out) {
    const size_t last = layers_.size() - 1;
    std::array<Range, kMostBandedLayers> fresh;
    fresh[last] = rows;
    size_t first = last;
    for (; first > 0; --first) {
      fresh[first - 1] = make_room(first - 1, rows_read(height_of(layers_[first]), fresh[first]));
      if (fresh[first - 1].size() == 0) break;
    }
    for (size_t i = first; i <= last; ++i) {
      const int64_t row_size = output_row_size(layers_[i]);
      const Buffer from = i > 0 ? buffers_[i - 1]
                                : Buffer{{const_cast<float*>(input.floats()), input.is_rounded()}};
      if (i == last) {
        const int64_t start = fresh[i].begin * row_size;
        return compute(layers_[i], fresh[i], from, epilogue.from(start), out + start);
      }
      const Buffer& to = buffers_[i];
      for (int64_t y = fresh[i].begin; y < fresh[i].end;) {
        const int64_t place = to.place(y);
        const int64_t end = std::min(fresh[i].end, y + to.ring.size - place);
        compute(layers_[i], {y, end}, from, layers_[i].epilogue, to.data + place * row_size);
        y = end;
      }
    }
  }

 private:
  struct Buffer {
    Output data;
    Range rows = {0, 0};
    Ring ring = {};

    int64_t place(int64_t y) const { return ring.place(y - rows.begin); }
  };

  /// Keeps those of the `wanted` rows that the buffer has, and returns the others. Only a depthwise
  /// layer can read rows that wrap around, so for another they move to the front.
  Range make_room(size_t layer, Range wanted) {
    Buffer& buffer = buffers_[layer];
    const int64_t row_size = output_row_size(layers_[layer]);
    const int64_t kept = std::max<int64_t>(0, buffer.rows.end - wanted.begin);
    if (kept == 0) {
      buffer.ring.first = 0;
    } else if (layers_[layer + 1].is_depthwise) {
      buffer.ring.first = buffer.place(wanted.begin);
    } else {
      std::memmove(buffer.data.bytes(),
                   (buffer.data + (wanted.begin - buffer.rows.begin) * row_size).bytes(),
                   kept * row_size * buffer.data.element_bytes());
    }
    buffer.rows = wanted;
    return {wanted.begin + kept, wanted.end};
  }

  static void compute(const BandedLayer& layer, Range rows, const Buffer& from,
                      const Epilogue& epilogue, Output out) {
    Convolution band = layer.convolution;
    WindowAxis& axis = band.window.axes[1];
    const Range read = rows_read(axis, rows);
    axis.pad_before = read.begin - axis.position(rows.begin, 0);
    axis.input = read.size();
    axis.output = rows.size();
    band.window.batch = 1;
    const int64_t first = from.place(read.begin);
    const Input input = from.data + first * input_row_size(layer);
    if (layer.is_depthwise) {
      convolve_depthwise(band.window, band.output_channels, from.data.floats(),
                         layer.weights.floats, epilogue, out.floats(), Threads(1),
                         {first, from.ring.size});
    } else if (layer.rounded_weights != nullptr) {
      low_precision::convolve(band, input, *layer.rounded_weights, epilogue, out, Threads(1));
    } else {
      convolve(band, input.floats(), layer.weights, epilogue, out.floats(), Threads(1));
    }
  }

  const std::span<const BandedLayer> layers_;
  std::array<Buffer, kMostBandedLayers> buffers_;
};

}  // namespace

size_t count_banded(std::span<const BandedLayer> layers, int thread_count) {
  if (!can_be_banded(layers[0])) return 1;
  int64_t weights = weight_count(layers[0]);
  size_t count = 1;
  for (; count < layers.size(); ++count) {
    const Convolution& earlier = layers[count - 1].convolution;
    const BandedLayer& next = layers[count];
    weights += weight_count(next);
    if (!can_be_banded(next) || weights > kMostBandedWeights ||
        earlier.rows() * earlier.output_channels / thread_count < kFewestFloats ||
        buffered_floats(layers.first(count + 1), fewest_band_rows(next)) > kMostFloats) {
      break;
    }
  }
  return count;
}

void run_in_bands(std::span<const BandedLayer> layers, Input input, Output out,
                  const Threads& threads) {
  const BandedLayer& last = layers.back();
  const int64_t height = height_of(last).output;
  const int64_t input_size = height_of(layers[0]).input * input_row_size(layers[0]);
  const int64_t output_size = height * output_row_size(last);
  const int64_t most_rows = band_rows(layers);
  const int64_t total = last.convolution.window.batch * height;
  // Rows at the edge of a share are computed twice, so there are no more shares than threads.
  const EvenSplit shares(total, std::min<int64_t>(threads.count(), total));
  threads.for_each(shares.count(), [&](int64_t index, int) {
    const Range share = shares[index];
    for (int64_t image = share.begin / height; image * height < share.end; ++image) {
      const int64_t end = std::min(height, share.end - image * height);
      const Epilogue epilogue = last.epilogue.from(image * output_size);
      Walk walk(layers, most_rows);
      for (int64_t y = std::max<int64_t>(0, share.begin - image * height); y < end;
           y += most_rows) {
        walk.run_band({y, std::min(end, y + most_rows)}, input + image * input_size, epilogue,
                      out + image * output_size);
      }
    }
  });
}

}  // namespace tenon::kernels
