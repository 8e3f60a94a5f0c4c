#pragma once

#include <atomic>

#include "serve/protocol/inference.h"
#include "serve/scheduling/dispatcher.h"

namespace tenon::serve {

/// What the HTTP and gRPC servers share. It outlives both.
struct Services {
  ModelStore& store;
  Dispatcher& dispatcher;
  Metrics& metrics;
  ProtocolOptions protocol;
  /// Set once the server has been told to stop.
  std::atomic<bool> is_draining = false;

  bool is_ready() const { return !is_draining && store.is_ready(); }
};

/// "localhost:8500", or "[::1]:8500".
inline std::string host_and_port(const std::string& host, int port) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return (is_ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

}  // namespace tenon::serve
