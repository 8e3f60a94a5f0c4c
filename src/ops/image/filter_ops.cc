// Filtering images: resampling with a choice of kernels, and greyscale dilation.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/limits.h"
#include "base/polling.h"
#include "kernels/interpolation.h"
#include "ops/family.h"
#include "ops/nn/window.h"

namespace tenon::core {
namespace {

/// A weight for each distance, in pixels, which is zero beyond the radius.
struct Filter {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

template <int kRadius>
float lanczos(float x) {
  if (x > kRadius) return 0;
  if (x <= 1e-3F) return 1;
  const float angle = std::numbers::pi_v<float> * x;
  return kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float gaussian(float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }

float box(float x) { return x == 0.5F ? 0.5F : static_cast<float>(x < 0.5F); }

float triangle(float x) { return std::max(1 - x, 0.0F); }

float keys_cubic(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-0.5F * x + 2.5F) * x - 4) * x + 2 : (1.5F * x - 2.5F) * x * x + 1;
}

float mitchell_cubic(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0F / 18 * x + 2) * x - 10.0F / 3) * x + 16.0F / 9
                : (7.0F / 6 * x - 2) * x * x + 8.0F / 9;
}

constexpr std::array<Filter, 8> kFilters{{
    {"lanczos1", 1, lanczos<1>},
    {"lanczos3", 3, lanczos<3>},
    {"lanczos5", 5, lanczos<5>},
    {"gaussian", 1.5F, gaussian},
    {"box", 1, box},
    {"triangle", 1, triangle},
    {"keyscubic", 2, keys_cubic},
    {"mitchellcubic", 2, mitchell_cubic},
}};

const Filter& filter_of(const OpContext& op) {
  const auto& name = op.attr<std::string>("kernel_type");
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (const Filter& filter : kFilters) {
    if (std::ranges::equal(name, filter.name, {}, lower)) return filter;
  }
  fail("there is no kernel_type '{}'", name);
}

/// The neighbouring input pixels along one axis that make an output pixel.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// Positions are worked out in float32, as TensorFlow's are. Axis 0 is the height.
std::vector<Taps> taps_along(const Run& op, int axis) {
  const float scale = op.value(2)->data<float>()[axis];
  const float translation = op.value(3)->data<float>()[axis];
  require(scale > 0, "the scale must be positive, but is {}", scale);
  const Filter& filter = filter_of(op);
  const int64_t length = op.shape(0)[axis + 1];
  const float step = 1 / scale;
  const float widening = op.attr<bool>("antialias") ? std::max(step, 1.0F) : 1;
  const auto pixel = [&](double position) {
    return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(length - 1)));
  };

  const int64_t count = op.output_shape(0)[axis + 1];
  constexpr size_t kWeightBytes = 12 * sizeof(float);  // For each pixel of the longer side.
  check_allocation(std::max(count, length), sizeof(Taps) + kWeightBytes, "a table of weights");
  std::vector<Taps> all(count);
  for (size_t i = 0; i < all.size(); ++i) {
    const float centre = (static_cast<float>(i) + 0.5F) * step - step * translation;
    if (std::isnan(centre) || centre < 0 || centre > static_cast<float>(length)) continue;
    Taps& taps = all[i];
    taps.first = pixel(std::ceil(centre - filter.radius * widening - 0.5F));
    const int64_t last = pixel(std::floor(centre + filter.radius * widening - 0.5F));
    float total = 0;
    for (int64_t at = taps.first; at <= last; ++at) {
      const float distance = std::abs(static_cast<float>(at) + 0.5F - centre);
      total += taps.weights.emplace_back(filter.weight(distance * (1 / widening)));
    }
    if (std::abs(total) < 1000 * std::numeric_limits<float>::min()) taps.weights.clear();
    for (float& weight : taps.weights) weight /= total;
  }
  return all;
}

void infer_scale_and_translate(Infer& op) {
  filter_of(op);
  const Shape images = with_rank(op.shape(0), 4, "the images");
  for (const int input : {1, 2, 3}) {
    require(compatible(op.shape(input), {2}),
            "the size, scale and translation must each be a pair, but one has the shape {}",
            op.shape(input));
  }
  const Shape size = with_rank(op.as_shape(1), 2, "the size");
  require(images[1] != 0 && images[2] != 0 && size[0] != 0 && size[1] != 0,
          "cannot resample {} to {}, since neither may have an empty side", images, size);
  op.set_output(0, {images[0], size[0], size[1], images[3]});
}

void run_scale_and_translate(Run& op) {
  float* out = op.output(0).data<float>();
  const auto& taps = op.prepared([&] { return std::array{taps_along(op, 0), taps_along(op, 1)}; });
  const Tensor images = cast(op.input(0), DType::kFloat32);
  const Shape& shape = op.output_shape(0);
  const int64_t channels = shape[3];
  const int64_t row_size = images.shape()[2] * channels;
  const int64_t image_size = images.shape()[1] * row_size;
  // A whole row is blended as if it were one pixel.
  const auto blend = [sum = kernels::interpolation_loops().weighted_sum](
                         const Taps& along, const float* from, int64_t count, float* to) {
    sum(along.weights, from + along.first * count, count, to);
  };
  const auto cycles = static_cast<double>(4 * (row_size + shape[2] * channels));
  op.threads().for_ranges(shape[0] * shape[1], cycles, [&](int64_t begin, int64_t end) {
    std::vector<float> blended(row_size);
    float* to = out + begin * shape[2] * channels;
    for (int64_t row = begin; row < end; ++row) {
      const float* image = images.data<float>() + row / shape[1] * image_size;
      blend(taps[0][row % shape[1]], image, row_size, blended.data());
      for (const Taps& columns : taps[1]) {
        blend(columns, blended.data(), channels, to);
        to += channels;
      }
    }
  });
}

constexpr OpDef kScaleAndTranslate{
    .schema =
        "ScaleAndTranslate(images: T, size: int32, scale: float32, translation: float32) -> "
        "(resized_images: float32) where T: real, kernel_type: string = 'lanczos3', "
        "antialias: bool = true",
    .infer = infer_scale_and_translate,
    .run = run_scale_and_translate,
};

kernels::Window dilation_window(const OpContext& op) {
  const ImageLayout layout;
  const Shape filter = with_rank(op.shape(1), 3, "the filter");
  return slide_window(op, op.shape(0),
                      {.sizes = filter.dims().first(2),
                       .strides = layout.spatial_entries(op.attr<Ints>("strides"), "strides"),
                       .dilations = layout.spatial_entries(op.attr<Ints>("rates"), "rates")});
}

void infer_dilation(Infer& op) {
  const kernels::Window window = dilation_window(op);
  const int64_t channels =
      merge_dims(op.shape(0)[3], op.shape(1)[2], "the channels of the input and the filter");
  op.set_output(0, ImageLayout().output_shape(window, channels));
}

/// Raises each of `best` to at least the sum of its pixel and its tap. Integers wrap.
template <class T>
void raise_to_sums(const void* pixel, const void* tap, void* best, int64_t channels) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  T* values = static_cast<T*>(best);
  for (int64_t c = 0; c < channels; ++c) {
    const Sum sum = static_cast<Sum>(static_cast<const T*>(pixel)[c]) +
                    static_cast<Sum>(static_cast<const T*>(tap)[c]);
    values[c] = std::max(values[c], static_cast<T>(sum));
  }
}

void run_dilation(Run& op) {
  const kernels::Window& window = op.prepared([&] { return dilation_window(op); });
  const kernels::WindowAxis& down = window.height();
  const kernels::WindowAxis& across = window.width();
  Tensor& out = op.output(0);
  const auto raise = visit_real(out.dtype(), [&]<class T>() {
    std::ranges::fill(out.values<T>(), std::numeric_limits<T>::lowest());
    return &raise_to_sums<T>;
  });
  const int64_t channels = out.shape()[3];
  const int64_t pixel_bytes = channels * static_cast<int64_t>(element_size(out.dtype()));
  const auto* images = storage<std::byte>(op.input(0));
  const auto* filter = storage<std::byte>(op.input(1));
  auto* results = storage<std::byte>(out);
  const auto cycles = static_cast<double>(op.input(1).size());
  op.threads().for_ranges(out.size() / channels, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      poll_interruption(op.input(1).size());
      const int64_t x = pixel % across.output;
      const int64_t y = pixel / across.output % down.output;
      const int64_t image = pixel / window.output_pixels();
      for (int64_t dy = down.first_tap(y); dy < down.end_tap(y); ++dy) {
        const int64_t row = image * down.input + down.position(y, dy);
        for (int64_t dx = across.first_tap(x); dx < across.end_tap(x); ++dx) {
          raise(images + (row * across.input + across.position(x, dx)) * pixel_bytes,
                filter + (dy * across.size + dx) * pixel_bytes, results + pixel * pixel_bytes,
                channels);
        }
      }
    }
  });
}

constexpr OpDef kDilation2D{
    .schema =
        "Dilation2D(input: T, filter: T) -> (output: T) "
        "where T: real, strides: list(int), rates: list(int), padding: 'SAME' | 'VALID'",
    .infer = infer_dilation,
    .run = run_dilation,
};

}  // namespace

void register_filter_ops(OpRegistry& registry) { registry.add({kScaleAndTranslate, kDilation2D}); }

}  // namespace tenon::core
