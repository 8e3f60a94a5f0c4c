// The preprocessing layers for images.
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

/// A batch of images with their channels last, and the size that the layer makes them. Their own
/// size is in values, so that one that only a run knows takes the same code.
struct Images {
  explicit Images(const Call& call)
      : x(to_channels_last(call, call.real())), wanted{call.count("height"), call.count("width")} {
    with_rank(x.shape(), 4, "its input");
  }

  Value size() const { return slice(shape_of(x), {Slice{1, 3}}); }

  /// The size that has the wanted aspect ratio and this height, or this width.
  Value size_in_ratio() const {
    const Value scaled = flip(size(), {0}) * wanted;
    return cast(cast(scaled, f32) / Ints{wanted[1], wanted[0]}, i32);
  }

  Value center(const Value& kept) const {
    const Value ends = x.graph().constant(Tensor::of<int32_t>({1}, {-1}));
    const Value start = concatenate({ends + 1, floor_divide(size() - kept, 2), ends + 1});
    return core::emit("Slice", {x, start, concatenate({ends, kept, ends})});
  }

  Value with_wanted_shape(const Call& call, const Value& y) const {
    const Shape shape{x.shape()[0], wanted[0], wanted[1], x.shape()[3]};
    return from_channels_last(call, core::with_shape(cast(y, x.dtype()), shape));
  }

  Value x;
  Ints wanted;
};

Value crop_to_ratio(const Images& images) {
  return images.center(maximum(minimum(images.size(), images.size_in_ratio()), 1));
}

Outputs build_resizing(Call& call) {
  const Images images(call);
  Value x = call.flag("crop_to_aspect_ratio") ? crop_to_ratio(images) : images.x;
  if (call.flag("pad_to_aspect_ratio")) {
    if (call.text("fill_mode", "constant") != "constant") call.refuse_option("fill_mode");
    const Value margins = floor_divide(maximum(images.size_in_ratio() - images.size(), 0), 2);
    const Value widths = pad(stack({margins, margins}, 1), {{1, 1}, {0, 0}});
    x = core::emit("PadV2", {x, widths, call.number("fill_value", 0)});
  }
  return images.with_wanted_shape(
      call, resize_images(x, images.wanted, call.text("interpolation", "bilinear"),
                          call.flag("antialias")));
}

/// An image that is too small is enlarged.
Outputs build_center_crop(Call& call) {
  const Images images(call);
  const Shape& shape = images.x.shape();
  const Value wanted = call.graph().constant(from_ints(images.wanted, i32));
  if (shape[1] >= images.wanted[0] && shape[2] >= images.wanted[1]) {
    return images.with_wanted_shape(call, images.center(wanted));
  }
  // Resizing to the same size changes nothing, so one path serves whatever size a run brings.
  const Value fits = core::emit("All", {images.size() >= wanted, 0});
  const Value kept =
      where(fits, wanted, maximum(minimum(images.size(), images.size_in_ratio()), 1));
  return images.with_wanted_shape(
      call, resize_images(images.center(kept), images.wanted, "bilinear", false));
}

/// At inference Keras 2 resizes, and Keras 3 does nothing.
Outputs build_random_crop(Call& call) {
  if (call.is_training()) call.refuse_option("training");
  if (call.version().is_3()) return call.input();
  const Images images(call);
  return images.with_wanted_shape(
      call, resize_images(crop_to_ratio(images), images.wanted, "bilinear", false));
}

Outputs build_rescaling(Call& call) {
  const auto operand = [&](const char* name, double fallback) -> Operand {
    if (!call.has(name)) return fallback;
    return cast(to_tensor(call.option(name)), call.dtype());
  };
  const Value y = call.real() * operand("scale", 1) + operand("offset", 0);
  return KerasTensor{y, call.version().is_3() ? call.mask() : Value()};
}

Outputs build_auto_contrast(Call& call) {
  const Value x = call.real();
  const Tensor range = cast(to_tensor(call.option("value_range")), f64);
  if (range.size() != 2) call.refuse_option("value_range");
  const double bottom = range.data<double>()[0];
  const double top = range.data<double>()[1];
  const Value low = min(x, {{1, 2}, true});
  const Value spread = max(x, {{1, 2}, true}) - low;
  return where(spread > 0, (x - low) / spread * (top - bottom) + bottom, x);
}

Outputs build_augmentation(Call& call) {
  if (call.is_training()) call.refuse_option("training");
  return call.real();
}

constexpr std::string_view kImageParameters = "inputs|data training";

constexpr LayerKind kImageLayers[] = {
    {"Rescaling", "scale offset", build_rescaling},
    {"Resizing",
     "height width interpolation crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value "
     "antialias data_format",
     build_resizing, false, kImageParameters},
    {"CenterCrop", "height width data_format", build_center_crop, false, kImageParameters},
    {"RandomCrop", "height width data_format", build_random_crop, false, kImageParameters},
    {"AutoContrast", "value_range data_format", build_auto_contrast, false, kImageParameters},
    {"AugMix CutMix Equalization MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration "
     "RandomColorJitter RandomContrast RandomElasticTransform RandomErasing RandomFlip "
     "RandomGaussianBlur RandomGrayscale RandomHeight RandomHue RandomInvert RandomPerspective "
     "RandomPosterization RandomRotation RandomSaturation RandomSharpness RandomShear "
     "RandomTranslation RandomWidth RandomZoom Solarization",
     kAnyOptions, build_augmentation, false, kImageParameters},
};

}  // namespace

Value resize_images(const Value& x, const Operand& size, const std::string& interpolation,
                    bool antialias) {
  const core::Attrs centred{{"half_pixel_centers", true}};
  if (interpolation == "nearest") return core::emit("ResizeNearestNeighbor", {x, size}, centred);
  if (interpolation == "area") return core::emit("ResizeArea", {x, size});
  const bool is_linear = interpolation == "bilinear";
  if (!antialias && (is_linear || interpolation == "bicubic")) {
    return core::emit(is_linear ? "ResizeBilinear" : "ResizeBicubic", {x, size}, centred);
  }
  require(has_word("bilinear bicubic lanczos3 lanczos5 gaussian mitchellcubic", interpolation),
          "there is no interpolation '{}'", interpolation);
  const std::string kernel = is_linear                    ? "triangle"
                             : interpolation == "bicubic" ? "keyscubic"
                                                          : interpolation;
  const Value sizes = core::to_value(core::GraphBuilder::of(x), size, i32);
  const Value scale = cast(sizes, f32) / cast(slice(shape_of(x), {Slice{1, 3}}), f32);
  return core::emit("ScaleAndTranslate", {x, sizes, scale, Tensor::zeros({2})},
                    {{"kernel_type", kernel}, {"antialias", antialias}});
}

LayerTable image_layers() { return kImageLayers; }

}  // namespace tenon::keras
