// StableHLO's portable artifacts: reading one, and translating it for both targets.
#include <string>
#include <vector>

#include "codecs/mlir/module.h"
#include "harness.h"
#include "ops/registry.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::fuzz {
namespace {

/// A node that takes what the module's main function does, and gives one float32.
core::Node call_of(std::string_view bytes) {
  const mlir::Module module(bytes);
  const mlir::Region& main = module.function("main");
  std::vector<DType> inputs;
  for (const mlir::Definition& argument : main.arguments) inputs.push_back(argument.type->dtype);
  return core::make_node("XlaCallModule", std::vector<core::Output>(inputs.size()),
                         {{"module", std::string(bytes)},
                          {"version", 10},
                          {"Tin", inputs},
                          {"Tout", std::vector{f32}},
                          {"Sout", std::vector{Shape::unknown()}}});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  attempt([&] {
    const core::Node node = call_of(bytes);
    core::FunctionLibrary library;
    core::translate_node(node, std::vector<core::Fact>(node.inputs.size()), library,
                         size % 2 == 0 ? core::Target::kTenon : core::Target::kTensorFlow);
  });
  return 0;
}

}  // namespace tenon::fuzz
