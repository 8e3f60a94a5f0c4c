#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

/// Steps through the frames of a GIF in memory. After `next_frame`, call `skip` or `paint`.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(&rest_, read_bytes, &error));
    if (!gif_) refuse(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  int64_t screen_height() const { return gif_->SHeight; }
  int64_t screen_width() const { return gif_->SWidth; }
  const GifImageDesc& frame() const { return gif_->Image; }

  /// False at the end. Many writers leave out the one byte that should mark it.
  bool next_frame() {
    transparent_index_ = NO_TRANSPARENT_COLOR;
    while (rest_.size() > 1) {
      GifRecordType record = UNDEFINED_RECORD_TYPE;
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) break;
      if (record == IMAGE_DESC_RECORD_TYPE) {
        check(DGifGetImageHeader(gif_.get()));
        return true;
      }
      read_extension();
    }
    return false;
  }

  /// Passes over the pixels, and throws if there are too few bytes to hold them.
  void skip() {
    constexpr int kLongestCode = 12;
    int code_bits = 0;
    GifByteType* block = nullptr;  // It starts with its length.
    int64_t size = 0;
    check(DGifGetCode(gif_.get(), &code_bits, &block));
    for (; block != nullptr; check(DGifGetCodeNext(gif_.get(), &block))) size += block[0];
    // No code stands for more pixels than there are codes.
    require(int64_t{frame().Width} * frame().Height <= size << kLongestCode,
            "the GIF data is damaged: {} bytes cannot hold a frame of {} by {} pixels", size,
            frame().Width, frame().Height);
  }

  /// Draws the pixels that are not transparent on a canvas of 3 channels, or 4 with alpha.
  void paint(Tensor canvas) {
    if (frame().Width == 0 || frame().Height == 0) return skip();
    std::vector<GifPixelType> indices(frame().Width);
    const auto paint_rows = [&](int first, int step) {
      for (int row = first; row < frame().Height; row += step) {
        check(DGifGetLine(gif_.get(), indices.data(), frame().Width));
        paint_row(indices, frame().Top + row, canvas);
      }
    };
    if (!frame().Interlace) return paint_rows(0, 1);
    paint_rows(0, 8);
    for (const int step : {8, 4, 2}) paint_rows(step / 2, step);
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int read_bytes(GifFileType* gif, GifByteType* destination, int count) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const size_t copied = rest.copy(reinterpret_cast<char*>(destination), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  [[noreturn]] static void refuse(int error) {
    const char* cause = error == D_GIF_ERR_READ_FAILED ? "it is cut short" : GifErrorString(error);
    fail("the GIF data is damaged: {}", cause != nullptr ? cause : "it cannot be decoded");
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }

  void read_extension() {
    int label = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_.get(), &label, &block));
    GraphicsControlBlock control{};
    if (label == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_index_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  void paint_row(std::span<const GifPixelType> indices, int64_t y, Tensor& canvas) const {
    if (y >= canvas.shape()[0]) return;
    const int64_t width = canvas.shape()[1];
    const int64_t channels = canvas.shape()[2];
    const ColorMapObject* palette =
        frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    uint8_t* const row = canvas.data<uint8_t>() + y * width * channels;
    for (int64_t x = 0; x < std::min(std::ssize(indices), width - frame().Left); ++x) {
      const int index = indices[x];
      if (index == transparent_index_) continue;
      if (palette == nullptr || index >= palette->ColorCount) {
        fail("the GIF data is damaged: colour {} is not in the palette", index);
      }
      const GifColorType& colour = palette->Colors[index];
      const uint8_t pixel[] = {colour.Red, colour.Green, colour.Blue, 0xff};
      std::copy_n(pixel, channels, row + (frame().Left + x) * channels);
    }
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  int transparent_index_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

// As in TensorFlow, the canvas has the size of the largest frame, and each frame is painted over
// the one before, whatever disposal it asks for.
Tensor decode_gif(std::string_view bytes) {
  int64_t frames = 0;
  int64_t height = 0;
  int64_t width = 0;
  for (GifReader reader(bytes); reader.next_frame(); reader.skip()) {
    ++frames;
    height = std::max<int64_t>(height, reader.frame().Height);
    width = std::max<int64_t>(width, reader.frame().Width);
  }
  require(frames > 0, "the GIF has no image");
  check_image_size(height, width, frames);

  Tensor images(DType::kUInt8, {frames, height, width, 3});
  const int64_t size = height * width * 3;
  GifReader reader(bytes);
  for (int64_t i = 0; i < frames && reader.next_frame(); ++i) {
    if (i > 0) copy_elements(images, (i - 1) * size, images, i * size, size);
    reader.paint(view(images, i * size, {height, width, 3}));
  }
  return images;
}

Tensor decode_gif_as_shown(std::string_view bytes) {
  GifReader checker(bytes);
  require(checker.next_frame(), "the GIF has no image");
  checker.skip();
  const GifImageDesc& frame = checker.frame();
  const int64_t height = std::max<int64_t>(checker.screen_height(), frame.Top + frame.Height);
  const int64_t width = std::max<int64_t>(checker.screen_width(), frame.Left + frame.Width);
  check_image_size(height, width);

  Tensor image(DType::kUInt8, {height, width, 4});
  GifReader reader(bytes);
  reader.next_frame();
  reader.paint(image);
  return image;
}

}  // namespace tenon
