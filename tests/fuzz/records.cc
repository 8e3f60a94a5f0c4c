// TFRecord files. Few mutations pass a checksum, so the input is also framed as one record.
#include "codecs/byte_cursor.h"
#include "codecs/crc32c.h"
#include "codecs/example_features.h"
#include "codecs/tfrecord.h"
#include "harness.h"

namespace tenon::fuzz {
namespace {

std::string with_checksum(std::string bytes) {
  append_fixed(bytes, mask_crc(crc32c(bytes)), 4);
  return bytes;
}

void read_example(std::string_view record) {
  attempt([&] {
    for (const auto& [name, feature] : read_features(record)) feature_values(feature);
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  std::string record;
  if (const std::optional<RecordCompression> compression = find_record_compression(bytes)) {
    attempt([&] {
      for (RecordReader reader(memory_source(bytes), *compression); reader.read(record);) {
        read_example(record);
      }
    });
  }
  std::string length;
  append_fixed(length, size, 8);
  const std::string framed = with_checksum(length) + with_checksum(std::string(bytes));
  must_succeed([&] {
    RecordReader reader(memory_source(framed), RecordCompression::kNone);
    expect(reader.read(record) && record == bytes, "a record that was framed reads the same");
  });
  read_example(bytes);
  return 0;
}

}  // namespace tenon::fuzz
