// The requests that a model brings with it, to be run before it serves.
#pragma once

#include <memory>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

/// Where a SavedModel keeps them, as a TFRecord file of PredictionLogs.
inline constexpr std::string_view kWarmupFile = "assets.extra/tf_serving_warmup_requests";

/// Runs each request of that file's `contents`, whichever model it names, `repeats` times. Throws
/// if the file is damaged or a request fails.
void warm_up(const std::shared_ptr<const Servable>& servable, std::string_view contents,
             int repeats, const ProtocolOptions& options);

}  // namespace tenon::serve
