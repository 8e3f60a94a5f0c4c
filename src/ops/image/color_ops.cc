// Converting and adjusting colours.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/batch_norm.h"
#include "ops/family.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

template <class T>
using Pixel = std::array<T, 3>;

/// A colour by its hue in turns, the spread of its channels, and the largest of them.
template <class T>
struct Color {
  T hue;
  T chroma;
  T value;

  static Color from_rgb(const Pixel<T>& rgb) {
    const auto [red, green, blue] = rgb;
    const T largest = std::max({red, green, blue});
    const T spread = largest - std::min({red, green, blue});
    if (!(spread > 0)) return {0, spread, largest};
    const T sixths = red == largest     ? (green - blue) / spread
                     : green == largest ? (blue - red) / spread + 2
                                        : (red - green) / spread + 4;
    return {(sixths < 0 ? sixths + 6 : sixths) / 6, spread, largest};
  }

  T saturation() const { return value > 0 ? chroma / value : 0; }

  Pixel<T> to_rgb() const {
    const auto channel = [&](T strength) {
      return value - chroma * (1 - std::clamp<T>(strength, 0, 1));
    };
    const T sixths = hue * 6;
    return {channel(std::abs(sixths - 3) - 1), channel(2 - std::abs(sixths - 2)),
            channel(2 - std::abs(sixths - 4))};
  }
};

template <class T, class Transform>
void map_pixels(Run& op, const Transform& transform) {
  const T* in = op.input(0).data<T>();
  T* out = op.output(0).data<T>();
  op.threads().for_ranges(op.input(0).size() / 3, 30, [&](int64_t begin, int64_t end) {
    for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
      std::ranges::copy(transform(Pixel<T>{in[i], in[i + 1], in[i + 2]}), out + i);
    }
  });
}

void infer_pixels(Infer& op) {
  Shape shape = with_rank_at_least(op.shape(0), 1, "the images");
  require(shape[-1] == 3 || shape[-1] == kUnknown,
          "the images must have 3 channels, but the shape is {}", shape);
  shape.set(-1, 3);
  op.set_output(0, shape);
}

void run_rgb_to_hsv(Run& op) {
  visit_floating(op.dtype(0), [&]<class T>() {
    map_pixels<T>(op, [](const Pixel<T>& rgb) {
      const auto color = Color<T>::from_rgb(rgb);
      return Pixel<T>{color.hue, color.saturation(), color.value};
    });
  });
}

void run_hsv_to_rgb(Run& op) {
  visit_floating(op.dtype(0), [&]<class T>() {
    map_pixels<T>(
        op, [](const Pixel<T>& hsv) { return Color<T>{hsv[0], hsv[1] * hsv[2], hsv[2]}.to_rgb(); });
  });
}

void infer_adjustment(Infer& op) {
  with_rank(op.shape(1), 0, "the adjustment");
  op.set_output(0, with_rank_at_least(op.shape(0), 3, "the images"));
}

void infer_color_adjustment(Infer& op) {
  infer_adjustment(op);
  infer_pixels(op);
}

void run_adjust_hue(Run& op) {
  map_pixels<float>(op, [turns = op.input(1).item<float>()](const Pixel<float>& rgb) {
    auto color = Color<float>::from_rgb(rgb);
    color.hue += turns;
    color.hue -= std::floor(color.hue);
    return color.to_rgb();
  });
}

void run_adjust_saturation(Run& op) {
  map_pixels<float>(op, [scale = op.input(1).item<float>()](const Pixel<float>& rgb) {
    auto color = Color<float>::from_rgb(rgb);
    color.chroma = std::clamp(color.saturation() * scale, 0.0F, 1.0F) * color.value;
    return color.to_rgb();
  });
}

// Scales each channel of each image about its mean.
void run_adjust_contrast(Run& op) {
  const Shape& shape = op.shape(0);
  const AxisSplit image{.outer = shape[-3] * shape[-2], .length = shape[-1], .inner = 1};
  const std::vector<float> factors(image.length, op.input(1).item<float>());
  std::vector<double> sums(image.length);
  std::vector<float> means(image.length);
  const auto* in = op.input(0).data<float>();
  auto* out = op.output(0).data<float>();
  for (int64_t at = 0; at < op.input(0).size(); at += image.outer * image.length) {
    kernels::sum_channels(image, in + at, sums.data(), op.threads());
    std::ranges::transform(sums, means.begin(), [&](double sum) {
      return static_cast<float>(sum / static_cast<double>(image.outer));
    });
    kernels::apply_affine(image, {means.data(), factors.data(), means.data()}, in + at, out + at,
                          op.threads());
  }
}

/// The three channels, each with a last axis of size 1.
std::vector<Value> split_channels(const Value& pixels) {
  return emit_all("Split", {-1, pixels}, {{"num_split", 3}});
}

Value dot(const Value& a, const Value& b) { return sum(a * b, {.axes = {-1}, .keep_dims = true}); }

// Of channels that tie, the first counts as the largest or the smallest.
Value gradient_of_rgb(const Value& rgb, const std::vector<Value>& of_hsv) {
  const auto roll = [](const Value& pixels, int shift) {
    return emit("Roll", {pixels, shift, -1});
  };
  const auto mask = [&](const Value& channel) {
    return cast(emit("OneHot", {channel, 3, 1.0, 0.0}), rgb.dtype());
  };
  const auto ratio = [](const Value& a, const Value& b) { return emit("DivNoNan", {a, b}); };
  const Value largest = mask(argmax(rgb, -1));
  const Value extremes = largest - mask(argmin(rgb, -1));
  const Value others = roll(largest, 1) - roll(largest, 2);
  const Value value = dot(rgb, largest);
  const Value chroma = dot(rgb, extremes);
  const Value hue_slope = ratio(others - extremes * ratio(dot(rgb, others), chroma), 6 * chroma);
  const Value saturation_slope =
      ratio(extremes - largest * ratio(chroma, value), maximum(value, 0));
  return of_hsv[0] * hue_slope + of_hsv[1] * saturation_slope + of_hsv[2] * largest;
}

// Each channel is `value * (1 - saturation * lack)`, where `lack` ramps between 0 and 1 with the
// hue.
std::vector<Value> gradients_of_hsv(const std::vector<Value>& hsv, const Value& of_rgb) {
  const Value offset = 6 * hsv[0] - Ints{3, 2, 4};
  const Ints direction{-1, 1, 1};
  const Value ramp = abs(offset) * direction + Ints{2, -1, -1};
  const Value lack = clip(ramp, 0, 1);
  const Value slope = where(equal(lack, ramp), 6 * sign(offset) * direction, 0);
  return {dot(of_rgb, -hsv[2] * hsv[1] * slope), dot(of_rgb, -hsv[2] * lack),
          dot(of_rgb, 1 - hsv[1] * lack)};
}

void vjp_rgb_to_hsv(Vjp& op) {
  op.set_gradient(0, gradient_of_rgb(op.input(0), split_channels(op.cotangent(0))));
}

void vjp_hsv_to_rgb(Vjp& op) {
  op.set_gradient(0,
                  concatenate(gradients_of_hsv(split_channels(op.input(0)), op.cotangent(0)), -1));
}

void vjp_adjust_hue(Vjp& op) {
  const Value& rgb = op.input(0);
  std::vector<Value> hsv = split_channels(emit("RGBToHSV", {rgb}));
  hsv[0] = mod(hsv[0] + cast(op.input(1), rgb.dtype()), 1);
  const std::vector<Value> of_hsv = gradients_of_hsv(hsv, op.cotangent(0));
  op.set_gradient(0, [&] { return gradient_of_rgb(rgb, of_hsv); });
  op.set_gradient(1, [&] { return sum(cast(of_hsv[0], DType::kFloat32)); });
}

void vjp_adjust_saturation(Vjp& op) {
  const Value& rgb = op.input(0);
  const Value scale = cast(op.input(1), rgb.dtype());
  const std::vector<Value> hsv = split_channels(emit("RGBToHSV", {rgb}));
  const Value scaled = hsv[1] * scale;
  const Value clipped = clip(scaled, 0, 1);
  const std::vector<Value> of_hsv = gradients_of_hsv({hsv[0], clipped, hsv[2]}, op.cotangent(0));
  const Value of_scaled = where(equal(clipped, scaled), of_hsv[1], 0);
  op.set_gradient(0,
                  [&] { return gradient_of_rgb(rgb, {of_hsv[0], of_scaled * scale, of_hsv[2]}); });
  op.set_gradient(1, [&] { return sum(cast(of_scaled * hsv[1], DType::kFloat32)); });
}

void vjp_adjust_contrast(Vjp& op) {
  const Value dy = op.cotangent(0);
  op.set_gradient(0, [&] { return emit("AdjustContrastv2", {dy, op.input(1)}); });
  op.set_gradient(1, [&] {
    const Value centred = op.input(0) - mean(op.input(0), {.axes = {-3, -2}, .keep_dims = true});
    return sum(cast(dy * centred, DType::kFloat32));
  });
}

constexpr OpDef in_place(std::string_view schema, void (*infer)(Infer&), void (*run)(Run&),
                         void (*vjp)(Vjp&)) {
  return {.schema = schema, .infer = infer, .run = run, .may_overwrite = {0}, .vjp = vjp};
}

}  // namespace

void register_color_ops(OpRegistry& registry) {
  registry.add({
      in_place("RGBToHSV(images: T) -> (output: T) where T: floating = float32", infer_pixels,
               run_rgb_to_hsv, vjp_rgb_to_hsv),
      in_place("HSVToRGB(images: T) -> (output: T) where T: floating = float32", infer_pixels,
               run_hsv_to_rgb, vjp_hsv_to_rgb),
      in_place("AdjustHue(images: T, delta: float32) -> (output: T) "
               "where T: float16 | float32 = float32",
               infer_color_adjustment, run_adjust_hue, vjp_adjust_hue),
      in_place("AdjustSaturation(images: T, scale: float32) -> (output: T) "
               "where T: float16 | float32 = float32",
               infer_color_adjustment, run_adjust_saturation, vjp_adjust_saturation),
      in_place("AdjustContrastv2(images: T, contrast_factor: float32) -> (output: T) "
               "where T: float16 | float32 = float32",
               infer_adjustment, run_adjust_contrast, vjp_adjust_contrast),
  });
}

}  // namespace tenon::core
