// Protobuf's text format, in any encoding: a GraphDef, MetaGraph or SavedModel.
#include "codecs/text_encoding.h"
#include "codecs/text_format.h"
#include "codecs/text_printer.h"
#include "models.h"

namespace tenon::fuzz {
namespace {

void print_and_read(std::string_view wire, const MessageType& type) {
  must_succeed([&] {
    const std::string printed = wire_to_text(wire, type);
    expect(wire_to_text(text_to_wire(printed, type), type) == printed,
           "text that was printed is printed the same again");
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr const MessageType* kTypes[] = {&kGraphDefType, &kMetaGraphDefType, &kSavedModelType};
  const std::string_view file = start(data, size);
  std::string storage;
  std::string_view text;
  if (!attempt([&] { text = as_utf8(file, storage); })) return 0;
  if (const MessageType* type = guess_text_type(text, kTypes)) {
    if (!attempt([&] { print_and_read(text_to_wire(text, *type), *type); })) return 0;
  }
  use_model(file);
  return 0;
}

}  // namespace tenon::fuzz
