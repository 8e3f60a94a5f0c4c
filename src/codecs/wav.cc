#include "codecs/wav.h"

#include <optional>

#include "codecs/byte_cursor.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

struct Format {
  int64_t channels;
  int32_t sample_rate;
};

Format read_format(ByteCursor chunk) {
  constexpr uint16_t kPcm = 1;
  const auto encoding = chunk.fixed(2);
  const Format format{.channels = static_cast<int64_t>(chunk.fixed(2)),
                      .sample_rate = static_cast<int32_t>(chunk.fixed(4))};
  chunk.take(6);  // The bytes in a second and in a frame, which follow from the rest.
  const auto bits = chunk.fixed(2);
  require(encoding == kPcm && bits == 16,
          "only 16-bit PCM can be decoded, but the WAV has encoding {} with {} bits", encoding,
          bits);
  require(format.channels > 0, "the WAV has no channels");
  return format;
}

Audio read_samples(std::string_view chunk, const Format& format) {
  const auto frames = static_cast<int64_t>(chunk.size() / sizeof(int16_t)) / format.channels;
  Tensor samples = uninitialized(DType::kFloat32, {frames, format.channels});
  ByteCursor cursor(chunk);
  for (float& sample : samples.values<float>())
    sample = static_cast<float>(static_cast<int16_t>(cursor.fixed(2))) / 0x8000;
  return {std::move(samples), format.sample_rate};
}

}  // namespace

Audio decode_wav(std::string_view bytes) {
  require(bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE",
          "the data is not a WAV file");
  ByteCursor reader(bytes.substr(12));
  std::optional<Format> format;
  while (!reader.at_end()) {
    const std::string_view name = reader.take(4);
    const std::string_view chunk = reader.take(reader.fixed(4));
    if (name == "fmt ") format = read_format(ByteCursor(chunk));
    if (name == "data") {
      require(format.has_value(), "the WAV's samples come before their format");
      return read_samples(chunk, *format);
    }
    reader.take(chunk.size() % 2);  // Chunks start at even offsets.
  }
  fail("the WAV has no data chunk");
}

}  // namespace tenon
