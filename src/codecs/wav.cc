#include "codecs/wav.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "codecs/byte_cursor.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr uint64_t kPcm = 1;
constexpr uint64_t kFloats = 3;
constexpr uint64_t kExtensible = 0xFFFE;
/// A program that writes to a pipe cannot go back to fill in sizes. It leaves zero, or at least
/// this.
constexpr uint64_t kLeastPlaceholderSize = 0x7FFF0000;

enum class Accepted { k16BitPcm, kAny };

struct Format {
  uint64_t encoding;
  int64_t channels;
  int32_t sample_rate;
  uint64_t bits = 0;
};

Format read_format(ByteCursor chunk, Accepted accepted) {
  Format format{.encoding = chunk.fixed(2),
                .channels = static_cast<int64_t>(chunk.fixed(2)),
                .sample_rate = static_cast<int32_t>(chunk.fixed(4))};
  chunk.take(6);  // The bytes in a second and in a frame, which follow from the rest.
  const uint64_t bits = format.bits = chunk.fixed(2);
  require(accepted == Accepted::kAny || (format.encoding == kPcm && bits == 16),
          "only 16-bit PCM can be decoded, but the WAV has encoding {} with {} bits",
          format.encoding, bits);
  if (format.encoding == kExtensible) {
    chunk.take(8);  // The extension's size, the bits in use, and the speakers' places.
    format.encoding = chunk.fixed(2);
  }
  const bool is_pcm = format.encoding == kPcm && bits >= 8 && bits <= 32 && bits % 8 == 0;
  require(is_pcm || (format.encoding == kFloats && (bits == 32 || bits == 64)),
          "the WAV has encoding {} with {} bits; save it as PCM", format.encoding, bits);
  require(format.channels > 0, "the WAV has no channels");
  return format;
}

float to_sample(uint64_t word, const Format& format) {
  if (format.bits == 64) return static_cast<float>(std::bit_cast<double>(word));
  if (format.encoding == kFloats) return std::bit_cast<float>(static_cast<uint32_t>(word));
  if (format.bits == 8) word ^= 0x80;  // Only these are unsigned.
  return static_cast<float>(static_cast<int32_t>(word << (32 - format.bits))) * 0x1p-31F;
}

Audio read_samples(std::string_view chunk, const Format& format) {
  const uint64_t width = format.bits / 8;
  const auto frames = static_cast<int64_t>(chunk.size() / width) / format.channels;
  Tensor samples = uninitialized(DType::kFloat32, {frames, format.channels});
  const char* next = chunk.data();
  for (float& sample : samples.values<float>()) {
    uint64_t word = 0;
    for (uint64_t i = 0; i < width; ++i) word |= uint64_t{static_cast<uint8_t>(*next++)} << (8 * i);
    sample = to_sample(word, format);
  }
  return {std::move(samples), format.sample_rate};
}

/// Whether the samples, which start at `offset` and claim `size` bytes, were written to a pipe.
bool runs_to_end(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (size != 0) return size >= kLeastPlaceholderSize && size > bytes.size() - offset;
  const uint64_t file_size = 8 + ByteCursor(bytes.substr(4)).fixed(4);
  return file_size != bytes.size();
}

Audio decode(std::string_view bytes, Accepted accepted) {
  require(is_wav(bytes), "the data is not a WAV file");
  std::optional<Format> format;
  for (uint64_t offset = 12; offset < bytes.size();) {
    ByteCursor reader(bytes.substr(offset));
    const std::string_view name = reader.take(4);
    const uint64_t size = reader.fixed(4);
    offset += 8;
    if (name == "data") {
      require(format.has_value(), "the WAV's samples come before their format");
      const bool is_piped = accepted == Accepted::kAny && runs_to_end(bytes, offset, size);
      return read_samples(is_piped ? bytes.substr(offset) : reader.take(size), *format);
    }
    const std::string_view chunk = reader.take(size);
    if (name == "fmt ") format = read_format(ByteCursor(chunk), accepted);
    offset += size;
    // A chunk of an odd size should be followed by a zero, but some writers leave that out.
    if (size % 2 == 1 && bytes.substr(offset).starts_with('\0')) ++offset;
  }
  fail("the WAV has no data chunk");
}

}  // namespace

bool is_wav(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE";
}

Audio decode_wav(std::string_view bytes) { return decode(bytes, Accepted::k16BitPcm); }
Audio decode_any_wav(std::string_view bytes) { return decode(bytes, Accepted::kAny); }

std::string encode_wav(const Audio& audio) {
  constexpr int64_t kHeaderBytes = 44;
  const int64_t channels = audio.samples.shape()[1];
  const int64_t data_bytes = 2 * audio.samples.size();
  require(audio.sample_rate > 0, "the sample rate must be positive, but is {}", audio.sample_rate);
  require(channels > 0 && channels <= UINT16_MAX, "a WAV cannot have {} channels", channels);
  require(kHeaderBytes + data_bytes <= UINT32_MAX, "a WAV cannot hold {} samples", data_bytes / 2);
  std::string file;
  file.reserve(kHeaderBytes + data_bytes);
  const auto append = [&](int64_t number, int width) {
    for (int i = 0; i < width; ++i) file += static_cast<char>(number >> (8 * i));
  };
  file += "RIFF";
  append(kHeaderBytes - 8 + data_bytes, 4);
  file += "WAVEfmt ";
  append(16, 4);  // The size of the format's chunk.
  append(kPcm, 2);
  append(channels, 2);
  append(audio.sample_rate, 4);
  append(2 * channels * audio.sample_rate, 4);
  append(2 * channels, 2);
  append(16, 2);
  file += "data";
  append(data_bytes, 4);
  for (const float sample : audio.samples.values<float>()) {
    const float level = std::clamp(std::round(sample * 0x1p15F), -0x1p15F, 0x1p15F - 1);
    append(std::isnan(level) ? 0 : static_cast<int64_t>(level), 2);
  }
  return file;
}

}  // namespace tenon
