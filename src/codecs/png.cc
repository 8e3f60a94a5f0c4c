#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstring>

#include "base/function_ref.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

/// libpng's state, with its errors turned into exceptions and its warnings dropped.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    png_set_read_fn(png_, this, read);
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  png_structp png() const { return png_; }
  png_infop info() const { return info_; }

  /// Every call into libpng that may fail goes through here. An error jumps out of `step`, which
  /// must therefore hold nothing that has a destructor.
  void call(FunctionRef<void()> step) {
    if (info_ == nullptr) fail(Code::kResourceExhausted, "libpng could not start");
    if (setjmp(png_jmpbuf(png_)) == 0) return step();
    fail("the PNG data is damaged: {}", message_.data());
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::strncpy(kept.data(), message, kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
    // libpng would set aside all that a chunk claims before it finds the data missing.
    if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(out) > rest.size()) {
      png_error(png, "it is cut short, or a chunk's length is wrong");
    }
  }

  std::string_view rest_;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

/// libpng would otherwise expand it and keep it, and a small file can hold gigabytes.
void skip_text(png_structp png) {
  constexpr png_byte kNames[] = "zTXt\0iTXt";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, kNames, 2);
}

struct Header {
  int depth;
  int color_type;
  bool has_transparent_color;
};

void request_alpha(png_structp png, const Header& header, bool is_wanted) {
  const bool has_alpha = (header.color_type & PNG_COLOR_MASK_ALPHA) != 0;
  if (!is_wanted) {
    if (has_alpha || header.has_transparent_color) png_set_strip_alpha(png);
  } else if (header.has_transparent_color) {
    png_set_tRNS_to_alpha(png);
  } else if (!has_alpha) {
    // As in TensorFlow, this is the largest value at the file's depth, even one below 8 bits.
    png_set_add_alpha(png, (1U << header.depth) - 1, PNG_FILLER_AFTER);
  }
}

void request_color(png_structp png, const Header& header, bool is_wanted) {
  if (header.color_type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
  if ((header.color_type & PNG_COLOR_MASK_COLOR) != 0) {
    if (!is_wanted) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    return;
  }
  if (header.depth < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (is_wanted) png_set_gray_to_rgb(png);
}

void request_depth(png_structp png, const Header& header, DType dtype) {
  png_set_packing(png);
  if (header.depth < 16) return;
  if (dtype == DType::kUInt8) {
    png_set_strip_16(png);
  } else if constexpr (std::endian::native == std::endian::little) {
    png_set_swap(png);
  }
}

}  // namespace

Tensor decode_png(std::string_view bytes, int channels, DType dtype) {
  PngReader reader(bytes);
  png_structp png = reader.png();
  png_infop info = reader.info();
  reader.call([&] {
    skip_text(png);
    png_read_info(png, info);
  });
  const int64_t height = png_get_image_height(png, info);
  const int64_t width = png_get_image_width(png, info);
  check_image_size(height, width);
  const Header header{.depth = png_get_bit_depth(png, info),
                      .color_type = png_get_color_type(png, info),
                      .has_transparent_color = png_get_valid(png, info, PNG_INFO_tRNS) != 0};
  if (channels == 0 && header.color_type == PNG_COLOR_TYPE_PALETTE) {
    channels = header.has_transparent_color ? 4 : 3;
  } else if (channels == 0) {
    channels = png_get_channels(png, info);
  }

  int passes = 0;
  reader.call([&] {
    request_alpha(png, header, channels % 2 == 0);
    request_color(png, header, channels >= 3);
    request_depth(png, header, dtype);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Tensor image =
      uninitialized(header.depth == 16 ? dtype : DType::kUInt8, {height, width, channels});
  const size_t row_bytes = png_get_rowbytes(png, info);
  require(row_bytes * height == image.bytes().size(), "this PNG cannot be decoded to {} channels",
          channels);
  auto* pixels = storage<png_byte>(image);
  reader.call([&] {
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png, pixels + row % height * row_bytes, nullptr);
    }
    png_read_end(png, info);
  });
  if (image.dtype() == dtype) return image;
  Tensor widened = cast(image, dtype);
  for (uint16_t& sample : widened.values<uint16_t>()) sample *= 0x101;
  return widened;
}

}  // namespace tenon
