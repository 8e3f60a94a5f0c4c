#include "serve/protocol/warmup.h"

#include "base/fail.h"
#include "codecs/tfrecord.h"
#include "codecs/wire_writer.h"
#include "serve/protocol/grpc_messages.h"

namespace tenon::serve {
namespace {

/// The method of a PredictionLog, and its request.
std::pair<GrpcMethod, std::string_view> logged_request(std::string_view record) {
  constexpr std::pair<uint32_t, GrpcMethod> kFields[] = {{2, GrpcMethod::kClassify},
                                                         {3, GrpcMethod::kRegress},
                                                         {4, GrpcMethod::kMultiInference},
                                                         {6, GrpcMethod::kPredict}};
  for (const auto& [number, method] : kFields) {
    if (count_fields(record, number) > 0)
      return {method, find_bytes(find_bytes(record, number), 1)};
  }
  fail(Code::kUnimplemented, "it is not a log of Predict, Classify, Regress or MultiInference");
}

}  // namespace

void warm_up(const std::shared_ptr<const Servable>& servable, std::string_view contents,
             int repeats, const ProtocolOptions& options) try {
  constexpr int kMostRecords = 1000;
  const auto find = [&](const ModelSpec& /*spec*/) { return servable; };
  RecordReader reader(memory_source(contents), RecordCompression::kNone);
  for (std::string record; reader.read(record);) {
    require(reader.count() <= kMostRecords, "it has more than {} records", kMostRecords);
    try {
      const auto [method, logged] = logged_request(record);
      // A logged request need not name a model, so an empty ModelSpec goes in front of its own.
      WireWriter request;
      if (method != GrpcMethod::kMultiInference) request.bytes(1, "");
      const Inference inference =
          decode_grpc_inference(method, request.fields(logged).take(), find, options);
      for (int i = 0; i < repeats; ++i) inference.encode(inference.run());
    } catch (const Error&) {
      throw current_error(fmt::format("record {}", reader.count()));
    }
  }
} catch (const Error&) {
  throw current_error(kWarmupFile);
}

}  // namespace tenon::serve
