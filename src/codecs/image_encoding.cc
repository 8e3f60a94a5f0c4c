#include "codecs/image_encoding.h"

#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>

// libjpeg's header needs FILE and size_t to be declared first.
#include <jpeglib.h>

#include "tensor/tensors.h"

namespace tenon {
namespace {

// Both libraries report an error by jumping out of `write`, which therefore holds nothing that has
// a destructor.

class PngWriter {
 public:
  PngWriter()
      : png_(png_create_write_struct(
            PNG_LIBPNG_VER_STRING, nullptr,
            [](png_structp png, png_const_charp) { png_longjmp(png, 1); },
            [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngWriter() { png_destroy_write_struct(&png_, &info_); }
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;

  std::string encode(const Tensor& image, int compression) {
    if (info_ == nullptr) fail(Code::kResourceExhausted, "libpng could not start");
    if (setjmp(png_jmpbuf(png_)) != 0) fail("cannot encode {} as a PNG", describe(image));
    write(image, compression);
    return std::move(bytes_);
  }

 private:
  static void append(png_structp png, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(data), count);
  }

  void write(const Tensor& image, int compression) {
    constexpr std::array kColorTypes{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                     PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    constexpr int kMostMemory = 9;
    const Shape& shape = image.shape();
    png_set_write_fn(png_, &bytes_, append, [](png_structp) {});
    png_set_compression_level(png_, compression);
    png_set_compression_mem_level(png_, kMostMemory);
    png_set_IHDR(png_, info_, static_cast<png_uint_32>(shape[1]),
                 static_cast<png_uint_32>(shape[0]), image.dtype() == DType::kUInt8 ? 8 : 16,
                 kColorTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png_, info_);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    for (int64_t row = 0; row < shape[0]; ++row) {
      png_write_row(png_, storage<png_byte>(image) + row * png_get_rowbytes(png_, info_));
    }
    png_write_end(png_, nullptr);
  }

  png_structp png_;
  png_infop info_;
  std::string bytes_;
};

class JpegWriter {
 public:
  JpegWriter() {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) { std::longjmp(of(info).on_error_, 1); };
    errors_.output_message = [](j_common_ptr) {};
    sink_.init_destination = [](j_compress_ptr info) { of(info).flush(0); };
    sink_.empty_output_buffer = [](j_compress_ptr info) -> boolean {
      of(info).flush(kChunkSize);
      return TRUE;
    };
    sink_.term_destination = [](j_compress_ptr info) {
      of(info).flush(kChunkSize - info->dest->free_in_buffer);
    };
  }
  ~JpegWriter() { jpeg_destroy_compress(&info_); }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;

  std::string encode(const Tensor& image, const JpegEncoding& options) {
    if (!options.xmp_metadata.empty()) {
      xmp_ = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + std::string(options.xmp_metadata);
    }
    if (setjmp(on_error_) != 0) {
      std::array<char, JMSG_LENGTH_MAX> reason{};
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), reason.data());
      fail("cannot encode {} as a JPEG: {}", describe(image), reason.data());
    }
    write(image, options);
    return std::move(bytes_);
  }

 private:
  static constexpr size_t kChunkSize = 4096;

  template <class Info>
  static JpegWriter& of(Info* info) {
    return *static_cast<JpegWriter*>(info->client_data);
  }

  void flush(size_t count) {
    bytes_.append(reinterpret_cast<const char*>(chunk_.data()), count);
    sink_.next_output_byte = chunk_.data();
    sink_.free_in_buffer = kChunkSize;
  }

  void configure(const Shape& shape, const JpegEncoding& options) {
    info_.dest = &sink_;
    info_.image_height = static_cast<JDIMENSION>(shape[0]);
    info_.image_width = static_cast<JDIMENSION>(shape[1]);
    info_.input_components = static_cast<int>(shape[2]);
    info_.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    info_.optimize_coding = options.optimize_size ? TRUE : FALSE;
    info_.density_unit = options.is_density_metric ? 2 : 1;
    info_.X_density = static_cast<UINT16>(options.x_density);
    info_.Y_density = static_cast<UINT16>(options.y_density);
    jpeg_set_quality(&info_, options.quality, TRUE);
    if (options.progressive) jpeg_simple_progression(&info_);
    if (!options.chroma_downsampling) {
      info_.comp_info[0].h_samp_factor = info_.comp_info[0].v_samp_factor = 1;
    }
  }

  void write(const Tensor& image, const JpegEncoding& options) {
    const Shape& shape = image.shape();
    jpeg_create_compress(&info_);
    configure(shape, options);
    jpeg_start_compress(&info_, TRUE);
    if (!xmp_.empty()) {
      jpeg_write_marker(&info_, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(xmp_.data()),
                        static_cast<unsigned>(xmp_.size()));
    }
    for (int64_t row = 0; row < shape[0]; ++row) {
      // libjpeg only reads the row.
      auto* pixels = const_cast<JSAMPLE*>(storage<JSAMPLE>(image) + row * shape[1] * shape[2]);
      jpeg_write_scanlines(&info_, &pixels, 1);
    }
    jpeg_finish_compress(&info_);
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_destination_mgr sink_{};
  std::jmp_buf on_error_{};
  std::array<JOCTET, kChunkSize> chunk_{};
  std::string xmp_;
  std::string bytes_;
};

void check_sides(const Tensor& image, int64_t longest) {
  const Shape& shape = image.shape();
  require(image.size() > 0 && std::max(shape[0], shape[1]) <= longest,
          "the image must have sides from 1 to {} pixels, but has the shape {}", longest, shape);
}

}  // namespace

std::string encode_png(const Tensor& image, int compression) {
  check_sides(image, PNG_USER_WIDTH_MAX);
  return PngWriter().encode(image, compression);
}

std::string encode_jpeg(const Tensor& image, const JpegEncoding& options) {
  check_sides(image, JPEG_MAX_DIMENSION);
  return JpegWriter().encode(image, options);
}

}  // namespace tenon
