// JSON, split into its parts and read as a tensor of each kind of dtype.
#include "io/json.h"

#include "harness.h"

namespace tenon::fuzz {
namespace {

void read_tensors(JsonReader& reader, std::string_view json) {
  for (const DType dtype : {DType::kInvalid, DType::kFloat32, DType::kFloat16, DType::kInt8,
                            DType::kInt64, DType::kUInt64, DType::kBool, DType::kString}) {
    attempt([&] { reader.tensor(json, dtype); });
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = start(data, size);
  JsonReader reader;
  must_succeed([&] {
    expect(reader.tensor(json_string(text), DType::kString).item<std::string>() == text,
           "a string that was written reads the same");
  });
  read_tensors(reader, text);
  attempt([&] {
    for (const JsonValue& part : reader.split(text).parts) {
      must_succeed([&] {
        expect(reader.split(part.json).root.kind == part.kind, "a part reads the same alone");
      });
      read_tensors(reader, part.json);
    }
  });
  return 0;
}

}  // namespace tenon::fuzz
