// The bodies of REST's predict, classify and regress. Each is read in one pass, straight into its
// tensors.
#pragma once

#include <memory>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

Inference decode_json_prediction(std::string_view body, std::shared_ptr<const Servable> servable,
                                 const ProtocolOptions& options);

Inference decode_json_examples(ExampleMethod method, std::string_view body,
                               std::shared_ptr<const Servable> servable,
                               const ProtocolOptions& options);

}  // namespace tenon::serve
