// The server's decoders. Each input is tried as a path, as every kind of request and config file,
// and as warm-up records. A request that decodes is run and answered.
#include "base/memory_files.h"
#include "harness.h"
#include "io/json.h"
#include "serve/protocol/grpc_messages.h"
#include "serve/protocol/inflate.h"
#include "serve/protocol/rest_routes.h"
#include "serve/protocol/warmup.h"

namespace tenon::fuzz {
namespace {

using namespace serve;

/// Its signatures give their inputs back.
std::shared_ptr<const Servable> echoing_model() {
  constexpr std::string_view kGraph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "n" op: "Placeholder" attr { key: "dtype" value { type: DT_INT64 } } }
    node { name: "text" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "one" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
           attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
    node { name: "column" op: "ExpandDims" input: ["text", "one"]
           attr { key: "T" value { type: DT_STRING } } })";
  core::LoadedModel model = core::load_model(
      {.path = "graph.pbtxt", .files = memory_files({{"graph.pbtxt", std::string(kGraph)}})});
  const core::SignatureEntry x{"x", "x", f32};
  const core::SignatureEntry n{"n", "n", i64};
  const core::SignatureEntry text{"text", "text", DType::kString};
  model.signatures = {
      {"serving_default", {{text, x}, {text, x}}},
      {"integers", {{n}, {n}}},
      {"strings", {{text}, {text}}},
      {"examples",
       {{{"inputs", "text", DType::kString}}, {{"classes", "column", DType::kString}}}}};
  return std::make_shared<const Servable>("m", 1, std::move(model), std::nullopt);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  static const std::shared_ptr<const Servable> model = echoing_model();
  const ProtocolOptions options{.max_request_bytes = 1 << 18};

  expect(percent_decoded(percent_encoded(bytes)) == bytes, "an escaped name reads the same");
  for (const char* verb : {"GET", "POST"}) attempt([&] { parse_rest_route(verb, bytes); });
  attempt([&] { inflate_request(bytes, options); });
  for (const RestMethod method : {RestMethod::kPredict, RestMethod::kClassify}) {
    attempt([&] {
      const Inference inference = decode_rest_inference(method, bytes, model, options);
      const std::string response = inference.encode(inference.run());
      must_succeed([&] {
        // The deepest tensor that a request can hold is one level deeper in a response's object.
        if (response.find(std::string(200, '[')) == std::string::npos) JsonReader().split(response);
      });
    });
  }

  const auto find = [](const ModelSpec& /*spec*/) { return model; };
  for (const GrpcMethod method : {GrpcMethod::kPredict, GrpcMethod::kClassify, GrpcMethod::kRegress,
                                  GrpcMethod::kMultiInference}) {
    must_succeed([&] { peek_model_name(method, bytes); });
    attempt([&] {
      const Inference inference = decode_grpc_inference(method, bytes, find, options);
      inference.encode(inference.run());
    });
  }
  attempt([&] { decode_reload_request(bytes, options); });
  attempt([&] { warm_up(model, bytes, 1, options); });

  attempt([&] { parse_server_config(bytes); });
  attempt([&] { parse_batching_parameters(bytes); });
  attempt([&] { parse_metrics_path(bytes); });
  attempt([&] { parse_tls_config(bytes); });
  return 0;
}

}  // namespace tenon::fuzz
