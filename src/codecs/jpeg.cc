#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <vector>

// libjpeg's header needs FILE and size_t to be declared first.
#include <jpeglib.h>

#include "base/function_ref.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

// Encoders write about ten. Each takes a few bytes at least, but a pass over all the pixels.
constexpr int kMostScans = 500;

/// libjpeg's state, with its errors turned into exceptions and its warnings dropped.
class Decompressor {
 public:
  Decompressor() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &on_error_;
    errors_.output_message = [](j_common_ptr) {};
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMostScans) {
        info->err->error_exit(info);
      }
    };
    call([&] { jpeg_create_decompress(&info_); });
    info_.progress = &progress_;
  }
  ~Decompressor() { jpeg_destroy_decompress(&info_); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  jpeg_decompress_struct& info() { return info_; }

  /// Every call into libjpeg goes through here. An error jumps out of `step`, which must therefore
  /// hold nothing that has a destructor.
  void call(FunctionRef<void()> step) {
    if (setjmp(on_error_) == 0) return step();
    require(info_.input_scan_number <= kMostScans, "the JPEG has over {} scans", kMostScans);
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    fail("the JPEG data is damaged: {}", message.data());
  }

 private:
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
};

// Left alone, libjpeg makes up an end marker for data that runs out. This has it stop instead.
void stop_at_end(jpeg_source_mgr& source) {
  source.fill_input_buffer = [](j_decompress_ptr) -> boolean { return FALSE; };
  source.skip_input_data = [](j_decompress_ptr info, long count) {
    const size_t skipped = std::min<size_t>(std::max(count, 0L), info->src->bytes_in_buffer);
    info->src->next_input_byte += skipped;
    info->src->bytes_in_buffer -= skipped;
  };
}

// Adobe's programs store the inks inverted.
void cmyk_to_rgb(std::span<const uint8_t> inks, bool is_inverted, uint8_t* rgb) {
  const auto light = [&](size_t i) { return is_inverted ? inks[i] : 255 - inks[i]; };
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (size_t c = 0; c < 3; ++c)
      *rgb++ = static_cast<uint8_t>(light(pixel + c) * light(pixel + 3) / 255);
  }
}

/// Returns the number of rows that the data held.
int64_t read_rows(Decompressor& decompressor, Tensor& image) {
  jpeg_decompress_struct& info = decompressor.info();
  std::vector<uint8_t> inks(info.out_color_space == JCS_CMYK ? 4 * info.output_width : 0);
  const int64_t row_size = image.shape()[1] * image.shape()[2];
  auto* pixels = image.data<uint8_t>();
  decompressor.call([&] {
    while (info.output_scanline < info.output_height) {
      uint8_t* row = pixels + info.output_scanline * row_size;
      JSAMPROW target = inks.empty() ? row : inks.data();
      if (jpeg_read_scanlines(&info, &target, 1) == 0) break;
      cmyk_to_rgb(inks, info.saw_Adobe_marker, row);
    }
  });
  return info.output_scanline;
}

/// Has libjpeg decode only the blocks that the window's columns touch, which changes how colours
/// are interpolated at its edges. Gives the window within the columns that are left.
ImageWindow narrow_to(Decompressor& decompressor, ImageWindow window) {
  jpeg_decompress_struct& info = decompressor.info();
  require(window.top >= 0 && window.height > 0 &&
              window.height <= info.output_height - window.top && window.left >= 0 &&
              window.width > 0 && window.width <= info.output_width - window.left,
          "the crop window [{},{},{},{}] does not lie within {} rows and {} columns", window.top,
          window.left, window.height, window.width, info.output_height, info.output_width);
  auto left = static_cast<JDIMENSION>(window.left);
  auto width = static_cast<JDIMENSION>(window.width);
  decompressor.call([&] { jpeg_crop_scanline(&info, &left, &width); });
  window.left -= left;
  return window;
}

Tensor cut_out(const Tensor& image, const ImageWindow& window) {
  const int64_t channels = image.shape()[2];
  Tensor part = uninitialized(image.dtype(), {window.height, window.width, channels});
  for (int64_t y = 0; y < window.height; ++y) {
    copy_elements(image, ((window.top + y) * image.shape()[1] + window.left) * channels, part,
                  y * window.width * channels, window.width * channels);
  }
  return part;
}

void read_jpeg_header(Decompressor& decompressor, std::string_view bytes, bool recover_truncated) {
  jpeg_decompress_struct& info = decompressor.info();
  bool has_data = false;
  decompressor.call([&] {
    jpeg_mem_src(&info, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (!recover_truncated) stop_at_end(*info.src);
    has_data = jpeg_read_header(&info, TRUE) == JPEG_HEADER_OK;
  });
  require(has_data, "the JPEG data is cut short in its header");
}

}  // namespace

Shape jpeg_shape(std::string_view bytes) {
  Decompressor decompressor;
  read_jpeg_header(decompressor, bytes, false);
  const jpeg_decompress_struct& info = decompressor.info();
  return {info.image_height, info.image_width, info.num_components};
}

Tensor decode_jpeg(std::string_view bytes, int channels, const JpegOptions& options) {
  require(channels != 4, "a JPEG cannot be decoded to 4 channels");
  Decompressor decompressor;
  jpeg_decompress_struct& info = decompressor.info();
  read_jpeg_header(decompressor, bytes, options.recover_truncated);
  check_image_size(info.image_height, info.image_width);

  if (channels == 0) channels = info.num_components == 1 ? 1 : 3;
  const bool has_inks = info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK;
  require(!has_inks || channels == 3, "a CMYK JPEG can be decoded only to 3 channels");
  info.out_color_space = has_inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  info.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  info.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  info.scale_num = 1;
  info.scale_denom = options.ratio;
  bool has_data = false;
  decompressor.call([&] { has_data = jpeg_start_decompress(&info); });
  require(has_data, "the JPEG data is cut short before its last scan ends");

  const ImageWindow window = options.crop ? narrow_to(decompressor, *options.crop) : ImageWindow();
  Tensor image = uninitialized(DType::kUInt8, {info.output_height, info.output_width, channels});
  const int64_t rows = read_rows(decompressor, image);
  const float needed =
      std::min(options.acceptable_fraction, 1.0F) * static_cast<float>(info.output_height);
  require(static_cast<float>(rows) >= std::floor(needed),
          "the JPEG data is cut short after {} of {} rows", rows, info.output_height);
  std::ranges::fill(image.values<uint8_t>().subspan(rows * info.output_width * channels), 0);
  return options.crop ? cut_out(image, window) : image;
}

}  // namespace tenon
