// The server's command line, which is TensorFlow Serving's with a few more flags.
#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "serve/network/grpc_server.h"
#include "serve/network/http_routes.h"

namespace tenon::serve {

/// How each version is loaded.
struct LoadOptions {
  /// Its path is not set.
  core::ModelRequest request = {};
  bool warms_up = true;
  int warmup_repeats = 1;
  /// Unset unless batching is on.
  std::optional<BatchingParameters> batching = {};
  /// Whether a model is batched by the parameters in its own folder, and not at all without them.
  bool batches_per_model = false;
};

struct ServerOptions {
  ServerConfig models = {};
  /// Whether to print how to call the one model, as `tenon serve` does.
  bool prints_example = false;
  LoadOptions load = {};
  StoreOptions store = {};
  DispatchOptions dispatch = {};
  ProtocolOptions protocol = {};
  HttpOptions http = {};
  GrpcOptions grpc = {};
  /// After SIGTERM: how long new requests are still taken, and then how long the open ones may
  /// take.
  Seconds shutdown_delay{0};
  Seconds shutdown_timeout{25};
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reads the flags and the files that they name. Gives nothing once it has answered --help or
/// --version. Throws `UsageError` for a bad flag, and `Error` for a bad file.
std::optional<ServerOptions> parse_flags(std::span<const char* const> words);

}  // namespace tenon::serve
