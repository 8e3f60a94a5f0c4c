#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "codecs/byte_cursor.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr int kChannels = 3;
constexpr int kOpaque = -1;
constexpr int kLongestCode = 12;

struct Frame {
  int64_t left, top, width, height;
  bool is_interlaced;
  std::string_view palette;
  int transparent_index;
  int index_bits;
  std::string compressed;
};

/// Joins a run of blocks, each of which starts with its length.
std::string read_blocks(ByteCursor& reader) {
  std::string joined;
  while (const auto length = reader.fixed(1)) joined += reader.take(length);
  return joined;
}

std::string_view read_palette(ByteCursor& reader, uint64_t flags, std::string_view fallback) {
  return (flags & 0x80) != 0 ? reader.take(kChannels * (2 << (flags & 7))) : fallback;
}

Frame read_frame(ByteCursor& reader, std::string_view shared_palette, int transparent_index) {
  std::array<int64_t, 4> box{};
  for (int64_t& measure : box) measure = static_cast<int64_t>(reader.fixed(2));
  const auto flags = reader.fixed(1);
  return {.left = box[0],
          .top = box[1],
          .width = box[2],
          .height = box[3],
          .is_interlaced = (flags & 0x40) != 0,
          .palette = read_palette(reader, flags, shared_palette),
          .transparent_index = transparent_index,
          .index_bits = static_cast<int>(reader.fixed(1)),
          .compressed = read_blocks(reader)};
}

std::vector<Frame> read_frames(std::string_view bytes) {
  constexpr uint8_t kGraphicControl = 0xf9;
  ByteCursor reader(bytes);
  reader.take(10);  // The signature and the screen's size.
  const auto flags = reader.fixed(1);
  reader.take(2);  // The background and the aspect ratio.
  const std::string_view palette = read_palette(reader, flags, {});

  std::vector<Frame> frames;
  int transparent_index = kOpaque;
  for (uint64_t kind = 0; (kind = reader.fixed(1)) != ';';) {
    if (kind == ',') {
      frames.push_back(read_frame(reader, palette, std::exchange(transparent_index, kOpaque)));
      continue;
    }
    require(kind == '!', "the GIF data is damaged: a block starts with the byte {}", kind);
    const auto label = reader.fixed(1);
    const std::string extension = read_blocks(reader);
    if (label == kGraphicControl && extension.size() == 4 && (extension[0] & 1) != 0) {
      transparent_index = static_cast<uint8_t>(extension[3]);
    }
  }
  require(!frames.empty(), "the GIF has no image");
  for (const Frame& frame : frames) {
    // No code stands for more pixels than there are codes.
    require(frame.width * frame.height <= std::ssize(frame.compressed) << kLongestCode,
            "the GIF data is damaged: {} bytes cannot hold a frame of {} by {} pixels",
            frame.compressed.size(), frame.width, frame.height);
  }
  return frames;
}

/// Undoes LZW. Each phrase is a stretch of the output, so the dictionary holds only positions.
std::vector<uint8_t> read_indices(const Frame& frame) {
  struct Phrase {
    size_t start, length;
  };
  require(frame.index_bits >= 1 && frame.index_bits <= 8,
          "the GIF data is damaged: its indices have {} bits", frame.index_bits);
  const uint32_t clear_code = 1U << frame.index_bits;
  const uint32_t first_phrase = clear_code + 2;
  const auto count = static_cast<size_t>(frame.width * frame.height);
  ByteCursor reader(frame.compressed);
  std::vector<Phrase> phrases;
  std::vector<uint8_t> indices;
  uint32_t pending = 0;
  int pending_bits = 0;
  int code_bits = frame.index_bits + 1;
  while (indices.size() < count) {
    for (; pending_bits < code_bits; pending_bits += 8) pending |= reader.fixed(1) << pending_bits;
    const uint32_t code = pending & ((1U << code_bits) - 1);
    pending >>= code_bits;
    pending_bits -= code_bits;
    if (code == clear_code) {
      phrases.clear();
      code_bits = frame.index_bits + 1;
      continue;
    }
    const size_t start = indices.size();
    if (code < clear_code) {
      indices.push_back(static_cast<uint8_t>(code));
    } else {
      require(code - first_phrase < phrases.size(),
              "the GIF data is damaged: code {} is not defined", code);
      const Phrase phrase = phrases[code - first_phrase];
      for (size_t i = 0; i < phrase.length; ++i) indices.push_back(indices[phrase.start + i]);
    }
    // The next phrase is this one, and the first index of whatever follows.
    const size_t next_code = first_phrase + phrases.size();
    if (next_code == 1U << kLongestCode) continue;
    phrases.push_back({start, indices.size() - start + 1});
    if (next_code >= 1U << code_bits) ++code_bits;
  }
  return indices;
}

/// The frame's rows, in the order in which they are stored.
Ints row_order(const Frame& frame) {
  Ints rows;
  const auto add_pass = [&](int64_t first, int64_t step) {
    for (int64_t row = first; row < frame.height; row += step) rows.push_back(row);
  };
  add_pass(0, frame.is_interlaced ? 8 : 1);
  if (frame.is_interlaced) {
    for (const int64_t step : {8, 4, 2}) add_pass(step / 2, step);
  }
  return rows;
}

void paint(const Frame& frame, int64_t height, int64_t width, uint8_t* canvas) {
  const std::vector<uint8_t> indices = read_indices(frame);
  const Ints rows = row_order(frame);
  for (int64_t stored = 0; stored < frame.height; ++stored) {
    const int64_t y = frame.top + rows[stored];
    for (int64_t x = 0; y < height && x < std::min(frame.width, width - frame.left); ++x) {
      const int index = indices[stored * frame.width + x];
      if (index == frame.transparent_index) continue;
      require(index * kChannels < std::ssize(frame.palette),
              "the GIF data is damaged: colour {} is not in the palette", index);
      std::memcpy(canvas + (y * width + frame.left + x) * kChannels,
                  &frame.palette[index * kChannels], kChannels);
    }
  }
}

}  // namespace

// As in TensorFlow, the canvas has the size of the largest frame, and each frame is painted over
// the one before, whatever disposal it asks for.
Tensor decode_gif(std::string_view bytes) {
  const std::vector<Frame> frames = read_frames(bytes);
  const int64_t height = std::ranges::max_element(frames, {}, &Frame::height)->height;
  const int64_t width = std::ranges::max_element(frames, {}, &Frame::width)->width;
  check_image_size(height, width, std::ssize(frames));
  Tensor images = uninitialized(DType::kUInt8, {std::ssize(frames), height, width, kChannels});
  const int64_t size = height * width * kChannels;
  auto* canvas = images.data<uint8_t>();
  std::fill_n(canvas, size, 0);
  for (const Frame& frame : frames) {
    if (&frame != &frames.front()) canvas = std::copy_n(canvas, size, canvas + size) - size;
    paint(frame, height, width, canvas);
  }
  return images;
}

}  // namespace tenon
