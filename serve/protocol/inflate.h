#pragma once

#include <string>
#include <string_view>

#include "serve/protocol/inference.h"

namespace tenon::serve {

/// Unzips gzip or zlib's format. It stops as soon as the result passes `max_request_bytes`.
std::string inflate_request(std::string_view zipped, const ProtocolOptions& options);

}  // namespace tenon::serve
