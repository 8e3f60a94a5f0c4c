// Decoding images. Each op takes any of the formats, and they differ in attributes and rank.
#include "codecs/image.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

int channels_of(const OpContext& op) {
  const auto channels = op.attr<int64_t>("channels");
  require(channels == 0 || channels == 1 || channels == 3 || channels == 4,
          "channels must be 0, 1, 3 or 4, but is {}", channels);
  return static_cast<int>(channels);
}

JpegOptions jpeg_options(const OpContext& op) {
  const auto ratio = op.attr<int64_t>("ratio");
  require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
          "ratio must be 1, 2, 4 or 8, but is {}", ratio);
  const auto& method = op.attr<std::string>("dct_method");
  require(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
          "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, but is '{}'", method);
  return {.ratio = static_cast<int>(ratio),
          .fancy_upscaling = op.attr<bool>("fancy_upscaling"),
          .accurate_dct = method == "INTEGER_ACCURATE",
          .recover_truncated = op.attr<bool>("try_recover_truncated"),
          .acceptable_fraction = op.attr<float>("acceptable_fraction")};
}

Tensor decode(const Run& op, int channels, const JpegOptions& jpeg = {}) {
  return decode_image(op.input(0).item<std::string>(),
                      {.channels = channels, .dtype = op.output_dtype(0), .jpeg = jpeg});
}

Tensor first_frame(const Tensor& image) { return view(image, 0, subshape(image.shape(), -3)); }

Tensor only_frame(const Tensor& image) {
  require(image.rank() == 3 || image.shape()[0] == 1,
          "the image has {} frames: decode it with DecodeGif or DecodeImage", image.shape()[0]);
  return first_frame(image);
}

void infer_still(Infer& op) {
  with_rank(op.shape(0), 0, "the contents");
  const int channels = channels_of(op);
  op.set_output(0, {kUnknown, kUnknown, channels == 0 ? kUnknown : channels});
}

void run_still(Run& op) { op.set_output(0, only_frame(decode(op, channels_of(op)))); }

void run_jpeg(Run& op) {
  op.set_output(0, only_frame(decode(op, channels_of(op), jpeg_options(op))));
}

void run_cropped(Run& op) {
  const Ints window = to_ints(op.input(1));
  JpegOptions options = jpeg_options(op);
  options.crop = {window[0], window[1], window[2], window[3]};
  op.set_output(0, decode_jpeg(op.input(0).item<std::string>(), channels_of(op), options));
}

void infer_cropped(Infer& op) {
  merge(op.shape(1), {4}, "the crop window's shape and the one needed");
  infer_still(op);
}

void infer_jpeg_shape(Infer& op) {
  with_rank(op.shape(0), 0, "the contents");
  op.set_output(0, {3});
}

void run_jpeg_shape(Run& op) {
  op.set_output(0,
                from_ints(jpeg_shape(op.input(0).item<std::string>()).dims(), op.output_dtype(0)));
}

constexpr OpDef kDecodeWebP{
    .schema =
        "DecodeWebP(contents: string) -> (image: dtype) "
        "where channels: int = 0, dtype: uint8 = uint8",
    .infer =
        [](Infer& op) {
          infer_still(op);
          op.set_output(0, Shape::unknown());  // Only a GIF or WebP has an axis for its frames.
        },
    .run = [](Run& op) { op.set_output(0, decode(op, channels_of(op))); },
};

constexpr OpDef kDecodeGif{
    .schema = "DecodeGif(contents: string) -> (image: uint8)",
    .infer =
        [](Infer& op) {
          with_rank(op.shape(0), 0, "the contents");
          op.set_output(0, {kUnknown, kUnknown, kUnknown, 3});
        },
    .run =
        [](Run& op) {
          const Tensor image = decode(op, 3);
          op.set_output(0, image.rank() == 4 ? image : image.reshaped(concat({1}, image.shape())));
        },
};

constexpr OpDef kDecodeImage{
    .schema =
        "DecodeImage(contents: string) -> (image: dtype) where channels: int = 0, "
        "dtype: uint8 | uint16 | float32 = uint8, expand_animations: bool = true",
    .infer =
        [](Infer& op) {
          infer_still(op);
          if (op.attr<bool>("expand_animations")) op.set_output(0, Shape::unknown());
        },
    .run =
        [](Run& op) {
          const Tensor image = decode(op, channels_of(op));
          op.set_output(0, op.attr<bool>("expand_animations") ? image : first_frame(image));
        },
};

}  // namespace

#define TENON_JPEG                                                      \
  " -> (image: uint8) where channels: int = 0, ratio: int = 1, "        \
  "fancy_upscaling: bool = true, try_recover_truncated: bool = false, " \
  "acceptable_fraction: float = 1, dct_method: string = ''"

void register_decode_image_ops(OpRegistry& registry) {
  registry.add({
      {"DecodeJpeg(contents: string)" TENON_JPEG, infer_still, run_jpeg},
      {"DecodeAndCropJpeg(contents: string, crop_window: int32)" TENON_JPEG, infer_cropped,
       run_cropped},
      {"ExtractJpegShape(contents: string) -> (image_shape: output_type) "
       "where output_type: index = int32",
       infer_jpeg_shape, run_jpeg_shape},
      {"DecodePng(contents: string) -> (image: dtype) "
       "where channels: int = 0, dtype: uint8 | uint16 = uint8",
       infer_still, run_still},
      {"DecodeBmp(contents: string) -> (image: uint8) where channels: int = 0", infer_still,
       run_still},
      kDecodeGif,
      kDecodeWebP,
      kDecodeImage,
  });
}

}  // namespace tenon::core
