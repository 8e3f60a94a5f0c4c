// A Keras model's config, parsed and translated into a graph.
#include "harness.h"
#include "keras/translate.h"

namespace tenon::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = start(data, size);
  attempt([&] {
    const keras::Json config = keras::parse_config(text);
    keras::Translation translation{.version = keras::parse_version("", "", text)};
    translation.read_vocabulary = [](const keras::Layer&) { return "\n[UNK]\n1\n2"; };
    const auto model = keras::parse_architecture(config, translation.version);
    expect(!keras::translate(*model, translation).outputs.empty(), "a model has an output");
  });
  return 0;
}

}  // namespace tenon::fuzz
