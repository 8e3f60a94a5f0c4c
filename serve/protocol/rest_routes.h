// The paths and status codes of TensorFlow Serving's REST API.
#pragma once

#include <string>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

enum class RestMethod { kPredict, kClassify, kRegress, kStatus, kMetadata };
/// "predict".
std::string_view rest_method_name(RestMethod method);

struct RestRoute {
  RestMethod method;
  ModelSpec spec;
};

/// Whether the path is under /v1/.
bool is_rest_path(std::string_view path);
/// Takes "GET" or "POST", and a path that still has its escapes. Throws if it is malformed.
RestRoute parse_rest_route(std::string_view verb, std::string_view path);

/// For the three methods that run a model.
Inference decode_rest_inference(RestMethod method, std::string_view body,
                                std::shared_ptr<const Servable> servable,
                                const ProtocolOptions& options);

int http_status(Code code);

/// Between "a b" and "a%20b".
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

}  // namespace tenon::serve
