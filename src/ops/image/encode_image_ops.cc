// Encoding images as PNG and JPEG.
#include "codecs/image_encoding.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

int attr_between(const OpContext& op, std::string_view name, int low, int high) {
  const auto value = op.attr<int64_t>(name);
  require(value >= low && value <= high, "{} must be from {} to {}, but is {}", name, low, high,
          value);
  return static_cast<int>(value);
}

void infer_encode_png(Infer& op) {
  const Shape& images = with_rank_at_least(op.shape(0), 3, "the image");
  require(images[-1] != 0 && images[-1] <= 4, "a PNG has 1 to 4 channels, not {}", images[-1]);
  op.set_output(0, subshape(images, 0, -3));
}

void run_encode_png(Run& op) {
  const int compression = attr_between(op, "compression", -1, 9);
  const Shape shape = subshape(op.shape(0), -3);
  int64_t offset = 0;
  for (std::string& bytes : op.output(0).values<std::string>()) {
    bytes = encode_png(view(op.input(0), offset, shape), compression);
    offset += shape.element_count();
  }
}

constexpr OpDef kEncodePng{
    .schema =
        "EncodePng(image: T) -> (contents: string) "
        "where compression: int = -1, T: uint8 | uint16 = uint8",
    .infer = infer_encode_png,
    .run = run_encode_png,
};

void infer_encode_jpeg(Infer& op) {
  const int64_t channels = with_rank(op.shape(0), 3, "the image")[2];
  require(channels == kUnknown || channels == 1 || channels == 3,
          "a JPEG has 1 or 3 channels, not {}", channels);
  const auto& format = op.attr<std::string>("format");
  if (!format.empty()) {
    merge_dims(channels, format == "rgb" ? 3 : 1, "the channels of the image and of the format");
  }
  infer_scalars(op);
}

void run_encode_jpeg(Run& op) {
  const JpegEncoding options{
      .quality = attr_between(op, "quality", 0, 100),
      .progressive = op.attr<bool>("progressive"),
      .optimize_size = op.attr<bool>("optimize_size"),
      .chroma_downsampling = op.attr<bool>("chroma_downsampling"),
      .x_density = static_cast<int>(op.attr<int64_t>("x_density")),
      .y_density = static_cast<int>(op.attr<int64_t>("y_density")),
      .is_density_metric = op.attr<std::string>("density_unit") == "cm",
      .xmp_metadata = op.attr<std::string>("xmp_metadata"),
  };
  *op.output(0).data<std::string>() = encode_jpeg(op.input(0), options);
}

constexpr OpDef kEncodeJpeg{
    .schema =
        "EncodeJpeg(image: uint8) -> (contents: string) "
        "where format: '' | 'grayscale' | 'rgb' = '', quality: int = 95, "
        "progressive: bool = false, optimize_size: bool = false, "
        "chroma_downsampling: bool = true, density_unit: 'in' | 'cm' = 'in', "
        "x_density: int = 300, y_density: int = 300, xmp_metadata: string = ''",
    .infer = infer_encode_jpeg,
    .run = run_encode_jpeg,
};

}  // namespace

void register_encode_image_ops(OpRegistry& registry) { registry.add({kEncodePng, kEncodeJpeg}); }

}  // namespace tenon::core
