// The messages of TensorFlow Serving's gRPC services, read and written in protobuf's wire format.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

enum class GrpcMethod {
  kPredict,
  kClassify,
  kRegress,
  kMultiInference,
  kGetModelMetadata,
  kGetModelStatus,
  kReloadConfig,
};

/// Takes a path such as "/tensorflow.serving.PredictionService/Predict".
std::optional<GrpcMethod> find_grpc_method(std::string_view path);
/// "Predict".
std::string_view grpc_method_name(GrpcMethod method);

/// The model that a request names. It is empty if the request is damaged.
std::string_view peek_model_name(GrpcMethod method, std::string_view request);

// Each of these also takes a request that is compressed, and throws `Code::kInvalidArgument` for
// one that is damaged.

/// For the four methods that run a model.
Inference decode_grpc_inference(GrpcMethod method, std::string_view request, FindServable find,
                                const ProtocolOptions& options);
/// The response of GetModelMetadata or GetModelStatus.
std::string answer_grpc_query(GrpcMethod method, std::string_view request, const ModelStore& store,
                              const ProtocolOptions& options);
ServerConfig decode_reload_request(std::string_view request, const ProtocolOptions& options);

/// The response to a reload that has succeeded.
std::string reload_response();

/// Whether gRPC's name for a client, such as "ipv4:127.0.0.1:4321", is of this machine.
bool is_local_peer(std::string_view peer);

}  // namespace tenon::serve
