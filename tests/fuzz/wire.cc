// Binary protobuf: a GraphDef, MetaGraph or SavedModel, a typed computation, or a tf.Example.
#include "codecs/example.h"
#include "message_mutator.h"
#include "models.h"
#include "models/proto_file.h"
#include "protos/computation_proto.h"
#include "tenon/computation.h"

namespace tenon::fuzz {
namespace {

void use_computation(std::string_view bytes) {
  const core::ComputationProto read = core::decode_computation(bytes);
  must_succeed([&] {
    const core::ComputationProto again = core::decode_computation(core::encode_computation(read));
    expect(again.type == read.type && again.inputs == read.inputs && again.outputs == read.outputs,
           "a computation that was written reads the same");
  });
  const Computation computation = Computation::parse(bytes);
  concatenate_computations({computation, computation}).serialize();
}

void use_example(std::string_view bytes) {
  const auto use = [](const Feature& feature) {
    FeatureValues values(feature.dtype);
    values.append(feature);
    values.to_tensor();
  };
  for_each_feature(bytes, [&](std::string_view /*name*/, const Feature& feature) { use(feature); });
  for_each_feature_list(
      bytes, [&](std::string_view /*name*/, std::string_view list) { for_each_step(list, use); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  use_model(bytes);
  if (core::binary_format(bytes)) return 0;
  attempt([&] { use_computation(bytes); });
  attempt([&] { use_example(bytes); });
  return 0;
}

}  // namespace tenon::fuzz
