// Binary protobuf: a GraphDef, MetaGraph or SavedModel, a typed computation, a tf.Example, or
// descriptors.
#include "codecs/example.h"
#include "codecs/proto_fields.h"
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

/// The bytes serve both as descriptors and as a message of the last type that they describe.
void use_descriptors(std::string_view bytes) {
  const std::string_view file = find_bytes(bytes, 1);
  const std::string name =
      fmt::format("{}.{}", find_bytes(file, 2), find_bytes(find_bytes(file, 4), 1));
  for (const ProtoField& field : described_fields(bytes, name)) {
    for (const DType dtype : {f64, i64, DType::kUInt64, DType::kBool, DType::kString}) {
      if (!field.fits(dtype)) continue;
      attempt([&] { field.default_value(dtype); });
      for (const WireField& occurrence : WireFields(bytes)) {
        Tensor values(dtype, {field.count_values(occurrence)});
        field.read_values(occurrence, values, 0);
      }
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  use_model(bytes);
  if (core::binary_format(bytes)) return 0;
  attempt([&] { use_computation(bytes); });
  attempt([&] { use_example(bytes); });
  attempt([&] { use_descriptors(bytes); });
  return 0;
}

}  // namespace tenon::fuzz
