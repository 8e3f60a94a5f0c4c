#pragma once

#include <atomic>
#include <thread>

#include "serve/network/http_routes.h"

struct MHD_Daemon;

namespace tenon::serve {

/// Serves HTTP with libmicrohttpd. A few threads watch all the connections, and only a request that
/// has arrived in full goes to a worker, so a slow client holds nothing but its own connection.
class HttpServer {
 public:
  /// Throws if it cannot listen.
  HttpServer(HttpOptions options, Services& services);
  /// The dispatcher must have been stopped, so that no request still waits for its reply.
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  /// Refuses new connections. Those that are open are still served.
  void stop_listening();
  /// Whether a request has begun to arrive, and its response has not been sent in full.
  bool is_busy() const { return open_requests_ > 0; }
  bool has_connections() const { return connections_ > 0; }

 private:
  class Exchange;
  struct Callbacks;

  /// Hands a connection that waits to the library. Gives zero, or the reason why there was none.
  int accept_one();
  void accept_connections();

  const HttpOptions options_;
  Services& services_;
  std::atomic<int64_t> connections_ = 0;
  std::atomic<int64_t> open_requests_ = 0;
  std::atomic<int64_t> body_bytes_ = 0;  // Of all the open requests.
  const int listener_;
  MHD_Daemon* daemon_ = nullptr;
  std::thread acceptor_;
};

}  // namespace tenon::serve
