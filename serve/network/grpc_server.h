#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "serve/network/services.h"

namespace tenon::serve {

struct GrpcOptions {
  std::string host;
  /// Zero turns TCP off.
  int port = 8500;
  std::string socket_path = {};
  std::optional<TlsConfig> tls = {};
  /// Such as "grpc.max_connection_age_ms", with "2000".
  std::vector<std::pair<std::string, std::string>> channel_arguments = {};
  /// For a call whose client has set no deadline.
  Seconds timeout{600};
  bool allows_remote_reload = false;
};

/// Serves TensorFlow Serving's two services and the health service. Only its .cc file includes
/// gRPC.
class GrpcServer {
 public:
  /// Throws if it cannot listen.
  GrpcServer(GrpcOptions options, Services& services);
  /// Cancels the calls that are left, and waits for their replies.
  ~GrpcServer();

  /// Makes the health service say what `Services::is_ready` says.
  void update_health();
  /// Refuses new calls. Those that are open go on.
  void stop_listening();
  bool is_busy() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace tenon::serve
