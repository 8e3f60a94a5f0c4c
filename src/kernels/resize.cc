#include "kernels/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/accumulate.h"
#include "kernels/convert.h"
#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

/// Where, along one axis, a resized image's pixels fall in the original.
struct Sampling {
  int64_t original;
  int64_t resized;
  PixelAlignment alignment;

  float scale() const {
    const int64_t ends = alignment == PixelAlignment::kCorners && resized > 1 ? 1 : 0;
    return static_cast<float>(original - ends) / static_cast<float>(resized - ends);
  }
  float inset() const { return alignment == PixelAlignment::kCentres ? 0.5F : 0; }
  float from_edge(int64_t at) const { return (static_cast<float>(at) + inset()) * scale(); }
  float position(int64_t at) const { return from_edge(at) - inset(); }
  int64_t clamp(float pixel) const {
    return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, original - 1);
  }

  int64_t nearest(int64_t at) const {
    return clamp(alignment == PixelAlignment::kCorners ? std::round(from_edge(at)) : from_edge(at));
  }
};

struct Geometry {
  Geometry(const Shape& original, const Shape& resized, PixelAlignment alignment)
      : batch(original[0]),
        channels(original[3]),
        y{original[1], resized[1], alignment},
        x{original[2], resized[2], alignment} {}

  /// The rows of a batch are numbered through. This is the first original one of a row's image.
  int64_t top_of(int64_t resized_row) const { return resized_row / y.resized * y.original; }
  int64_t resized_row_size() const { return x.resized * channels; }

  void share_rows(const Threads& threads, double cycles_per_element,
                  FunctionRef<void(int64_t, int64_t)> body) const {
    const double cycles = cycles_per_element * static_cast<double>(resized_row_size());
    threads.for_ranges(batch * y.resized, cycles, body);
  }

  int64_t batch;
  int64_t channels;
  Sampling y;
  Sampling x;
};

/// Reads rows as float32, converting only those that are asked for.
class RowReader {
 public:
  explicit RowReader(const Tensor& images)
      : images_(images), size_(images.shape()[2] * images.shape()[3]) {
    if (images.dtype() != DType::kFloat32) converted_ = uninitialized(DType::kFloat32, {size_});
  }

  /// Good until the next call.
  const float* read(int64_t row) {
    if (!converted_.is_valid()) return images_.data<float>() + row * size_;
    const Tensor source = view(images_, row * size_, {size_});
    if (const ConvertLoop loop = convert_loop(source.dtype(), DType::kFloat32)) {
      loop(raw_data(source), raw_data(converted_), size_);
    } else {
      convert_elements(source, converted_);
    }
    return converted_.data<float>();
  }

 private:
  const Tensor& images_;
  int64_t size_;
  Tensor converted_;
};

/// Two neighbouring pixels, and how far a position lies from the first towards the second.
struct Between {
  int64_t first;
  int64_t second;
  float fraction;
};

Between between(const Sampling& axis, int64_t at) {
  const float position = axis.position(at);
  const float below = std::floor(position);
  return {axis.clamp(below), axis.clamp(std::ceil(position)), position - below};
}

/// `kChannels` is 0 for any number. Fixing it unrolls the loop for grey and colour pictures.
template <int kChannels, class T>
void stretch_pixels(std::span<const Between> columns, int64_t any_channels, const T* in,
                    float* __restrict out) {
  const int64_t channels = kChannels > 0 ? kChannels : any_channels;
  for (const Between column : columns) {
    for (int64_t c = 0; c < channels; ++c) {
      const float left = in[column.first * channels + c];
      const float right = in[column.second * channels + c];
      *out++ = left + (right - left) * column.fraction;
    }
  }
}

template <class T>
void stretch_row(std::span<const Between> columns, int64_t channels, const T* in, float* out) {
  const auto stretch = channels == 1   ? stretch_pixels<1, T>
                       : channels == 3 ? stretch_pixels<3, T>
                                       : stretch_pixels<0, T>;
  stretch(columns, channels, in, out);
}

/// Original rows at their new width. It remembers one of each parity, which is all that a walk
/// down the image needs to stretch each row once.
class StretchedRows {
 public:
  StretchedRows(const Tensor& images, std::span<const Between> columns)
      : images_(images),
        reader_(images),
        columns_(columns),
        channels_(images.shape()[3]),
        values_(uninitialized(DType::kFloat32, {2, std::ssize(columns), channels_})) {}

  const float* get(int64_t row) {
    float* slot = values_.data<float>() + row % 2 * (values_.size() / 2);
    if (std::exchange(rows_[row % 2], row) == row) return slot;
    // Shrinking a photograph reads too few of its pixels to convert them all.
    const int64_t width = images_.shape()[2];
    if (images_.dtype() == DType::kUInt8 && width >= 4 * std::ssize(columns_)) {
      stretch_row(columns_, channels_, images_.data<uint8_t>() + row * width * channels_, slot);
    } else {
      stretch_row(columns_, channels_, reader_.read(row), slot);
    }
    return slot;
  }

 private:
  const Tensor& images_;
  RowReader reader_;
  std::span<const Between> columns_;
  int64_t channels_;
  Tensor values_;
  std::array<int64_t, 2> rows_ = {-1, -1};
};

struct Tap {
  int64_t pixel;
  float weight;
};

/// Appends the original pixels that make up the resized pixel `at`.
using TapRule = void (*)(const Sampling& axis, int64_t at, std::vector<Tap>& taps);

class Filter {
 public:
  Filter(const Sampling& axis, TapRule rule) {
    for (int64_t at = 0; at < axis.resized; ++at) {
      rule(axis, at, taps_);
      starts_.push_back(taps_.size());
    }
  }

  std::span<const Tap> operator[](int64_t at) const {
    return {taps_.data() + starts_[at], taps_.data() + starts_[at + 1]};
  }

 private:
  std::vector<Tap> taps_;
  std::vector<size_t> starts_ = {0};
};

void nearest_taps(const Sampling& axis, int64_t at, std::vector<Tap>& taps) {
  taps.push_back({axis.nearest(at), 1});
}

void linear_taps(const Sampling& axis, int64_t at, std::vector<Tap>& taps) {
  const Between pair = between(axis, at);
  taps.push_back({pair.first, 1 - pair.fraction});
  taps.push_back({pair.second, pair.fraction});
}

/// Keys' cubic convolution kernel, whose slope at a distance of 1 is `slope`.
double cubic(double distance, double slope) {
  if (distance <= 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * slope;
}

// With centred pixels, taps beyond the edge are dropped. Otherwise the edge repeats.
void cubic_taps(const Sampling& axis, int64_t at, std::vector<Tap>& taps) {
  constexpr float kSubpixels = 1024;  // The resolution of TensorFlow's table of weights.
  const bool is_centred = axis.alignment == PixelAlignment::kCentres;
  const float below = std::floor(axis.position(at));
  const float fraction = std::rint((axis.position(at) - below) * kSubpixels) / kSubpixels;
  float total = 0;
  for (const float offset : {-1.0F, 0.0F, 1.0F, 2.0F}) {
    const int64_t pixel = axis.clamp(below + offset);
    const bool is_dropped = is_centred && static_cast<float>(pixel) != below + offset;
    const double weight = cubic(std::abs(offset - fraction), is_centred ? -0.5 : -0.75);
    taps.push_back({pixel, is_dropped ? 0 : static_cast<float>(weight)});
    total += taps.back().weight;
  }
  if (!is_centred) return;
  for (Tap& tap : std::span(taps).last(4)) tap.weight /= total;
}

void area_taps(const Sampling& axis, int64_t at, std::vector<Tap>& taps) {
  const float begin = axis.position(at);
  const float end = axis.position(at + 1);
  const auto last = static_cast<int64_t>(std::ceil(end));
  for (auto pixel = static_cast<int64_t>(begin); pixel < last; ++pixel) {
    const auto left = static_cast<float>(pixel);
    const bool is_within = left < begin && left + 1 > end;
    const float overlap =
        is_within ? axis.scale() : std::min(left + 1, end) - std::max(left, begin);
    taps.push_back({axis.clamp(left), overlap});
  }
}

/// Blends rows, then columns, and multiplies by `gain`.
void resize_by_taps(const Tensor& in, const Geometry& geometry, TapRule rule, float gain,
                    Tensor& out, const Threads& threads) {
  const Filter rows(geometry.y, rule);
  const Filter columns(geometry.x, rule);
  const int64_t channels = geometry.channels;
  const double shrinkage = static_cast<double>(in.size()) / static_cast<double>(out.size());
  geometry.share_rows(threads, 8 + shrinkage, [&](int64_t begin, int64_t end) {
    RowReader reader(in);
    // Channels are summed four at a time, so both rows have room for a few more.
    constexpr int64_t kAtOnce = 4;
    using FourFloats [[gnu::vector_size(kAtOnce * sizeof(float))]] = float;
    std::vector<float> line(geometry.resized_row_size() + kAtOnce);
    const int64_t row_size = geometry.x.original * channels;
    std::vector<float> blend(row_size + kAtOnce);
    float* target = out.data<float>() + begin * geometry.resized_row_size();
    for (int64_t row = begin; row < end; ++row) {
      std::ranges::fill(blend, 0.0F);
      for (const Tap tap : rows[row % geometry.y.resized]) {
        add_multiple(tap.weight, reader.read(geometry.top_of(row) + tap.pixel), blend.data(),
                     row_size);
      }
      for (int64_t x = 0; x < geometry.x.resized; ++x) {
        const std::span<const Tap> taps = columns[x];
        for (int64_t c = 0; c < channels; c += kAtOnce) {
          FourFloats sums{};
          for (const Tap tap : taps) {
            FourFloats values;
            std::memcpy(&values, &blend[tap.pixel * channels + c], sizeof values);
            sums += values * tap.weight;
          }
          sums *= gain;
          std::memcpy(&line[x * channels + c], &sums, sizeof sums);
        }
      }
      target = std::copy_n(line.begin(), geometry.resized_row_size(), target);
    }
  });
}

/// The transpose of a resize: each resized pixel is shared out among those that made it.
template <class T>
void spread_by_taps(const Tensor& in, const Geometry& geometry, TapRule rule, Tensor& out,
                    const Threads& threads) {
  const Filter rows(geometry.y, rule);
  const Filter columns(geometry.x, rule);
  const int64_t channels = geometry.channels;
  const int64_t image_size = in.size() / geometry.batch;
  threads.for_ranges(
      geometry.batch, 4 * static_cast<double>(image_size), [&](int64_t begin, int64_t end) {
        const T* source = in.data<T>() + begin * image_size;
        for (int64_t row = begin * geometry.y.resized; row < end * geometry.y.resized; ++row) {
          for (int64_t x = 0; x < geometry.x.resized; ++x, source += channels) {
            for (const Tap down : rows[row % geometry.y.resized]) {
              T* target = out.data<T>() +
                          (geometry.top_of(row) + down.pixel) * geometry.x.original * channels;
              for (const Tap across : columns[x]) {
                add_multiple<T>(down.weight * across.weight, source,
                                target + across.pixel * channels, channels);
              }
            }
          }
        }
      });
}

void spread(const Tensor& in, PixelAlignment alignment, TapRule rule, Tensor& out,
            const Threads& threads) {
  fill_zeros(out);
  const Geometry geometry(out.shape(), in.shape(), alignment);
  visit_floating(in.dtype(),
                 [&]<class T>() { spread_by_taps<T>(in, geometry, rule, out, threads); });
}

/// `kBytes` is 0 for pixels of any size. Fixing it turns the copy of a small pixel into a move.
template <int kBytes>
void pick_pixels(std::span<const int64_t> columns, int64_t any_bytes, const std::byte* in,
                 std::byte* out) {
  const int64_t bytes = kBytes > 0 ? kBytes : any_bytes;
  for (size_t x = 0; x < columns.size(); ++x)
    std::memcpy(out + x * bytes, in + columns[x] * bytes, bytes);
}

auto pixel_picker(int64_t bytes) {
  switch (bytes) {
    case 1: return &pick_pixels<1>;
    case 3: return &pick_pixels<3>;
    case 4: return &pick_pixels<4>;
    case 12: return &pick_pixels<12>;
    default: return &pick_pixels<0>;
  }
}

}  // namespace

void resize_nearest(const Tensor& in, PixelAlignment alignment, Tensor& out,
                    const Threads& threads) {
  const Geometry geometry(in.shape(), out.shape(), alignment);
  const int64_t pixel_bytes = geometry.channels * static_cast<int64_t>(element_size(in.dtype()));
  const auto pick = pixel_picker(pixel_bytes);
  Ints columns(geometry.x.resized);
  for (int64_t x = 0; x < geometry.x.resized; ++x) columns[x] = geometry.x.nearest(x);
  geometry.share_rows(threads, 0.5, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t source = geometry.top_of(row) + geometry.y.nearest(row % geometry.y.resized);
      pick(columns, pixel_bytes, in.bytes().data() + source * geometry.x.original * pixel_bytes,
           out.bytes().data() + row * geometry.x.resized * pixel_bytes);
    }
  });
}

// Interpolating by differences, and not by taps, keeps flat regions exactly as they were.
void resize_bilinear(const Tensor& in, PixelAlignment alignment, Tensor& out,
                     const Threads& threads) {
  if (in.shape() == out.shape()) return convert_elements(in, out);
  const Geometry geometry(in.shape(), out.shape(), alignment);
  const int64_t size = geometry.resized_row_size();
  std::vector<Between> columns(geometry.x.resized);
  for (int64_t x = 0; x < geometry.x.resized; ++x) columns[x] = between(geometry.x, x);
  geometry.share_rows(threads, 2, [&](int64_t begin, int64_t end) {
    StretchedRows rows(in, columns);
    for (int64_t row = begin; row < end; ++row) {
      const Between pair = between(geometry.y, row % geometry.y.resized);
      const float* upper = rows.get(geometry.top_of(row) + pair.first);
      const float* lower = rows.get(geometry.top_of(row) + pair.second);
      float* target = out.data<float>() + row * size;
      for (int64_t i = 0; i < size; ++i)
        target[i] = upper[i] + (lower[i] - upper[i]) * pair.fraction;
    }
  });
}

void resize_bicubic(const Tensor& in, PixelAlignment alignment, Tensor& out,
                    const Threads& threads) {
  resize_by_taps(in, Geometry(in.shape(), out.shape(), alignment), cubic_taps, 1, out, threads);
}

void resize_area(const Tensor& in, PixelAlignment alignment, Tensor& out, const Threads& threads) {
  const Geometry geometry(in.shape(), out.shape(), alignment);
  const float gain = 1 / (geometry.y.scale() * geometry.x.scale());
  resize_by_taps(in, geometry, area_taps, gain, out, threads);
}

void resize_nearest_gradient(const Tensor& in, PixelAlignment alignment, Tensor& out,
                             const Threads& threads) {
  spread(in, alignment, nearest_taps, out, threads);
}

void resize_bilinear_gradient(const Tensor& in, PixelAlignment alignment, Tensor& out,
                              const Threads& threads) {
  spread(in, alignment, linear_taps, out, threads);
}

}  // namespace tenon::kernels
