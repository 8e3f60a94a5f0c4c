#include "serve/network/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <system_error>

#include "base/fail.h"
#include "base/machine.h"
#include "serve/protocol/json_responses.h"

namespace tenon::serve {
namespace {

/// Longer than the 60 s after which load balancers commonly drop their own idle connections.
constexpr unsigned kIdleSeconds = 75;
constexpr Seconds kLongestUpload{300};
constexpr rlim_t kMostConnections = 16384;
/// All the bodies in memory together may be this many times as large as one may be.
constexpr int64_t kBodiesInMemory = 2;

int open_listener(const std::string& host, int port) {
  const std::string where = host_and_port(host, port);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int problem = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  require(problem == 0, "cannot listen on {}: {}", where, ::gai_strerror(problem));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> cleanup(found, ::freeaddrinfo);
  // For a name that has both kinds of address, such as "localhost", more clients try IPv4.
  const addrinfo* address = found;
  for (const addrinfo* other = found; other != nullptr; other = other->ai_next) {
    if (other->ai_family == AF_INET) address = other;
  }
  const int listener = ::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int on = 1;
  const int off = 0;
  ::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address->ai_family == AF_INET6)
    ::setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (listener < 0 || ::bind(listener, address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(listener, SOMAXCONN) != 0) {
    const std::string cause = std::generic_category().message(errno);
    if (listener >= 0) ::close(listener);
    fail(Code::kUnavailable, "cannot listen on {}: {}", where, cause);
  }
  return listener;
}

/// As in gRPC, 0.0.0.0 includes IPv6 where the system has that.
int open_listener_everywhere(int port) try {
  return open_listener("::", port);
} catch (const Error&) {
  return open_listener("0.0.0.0", port);
}

/// Half of the files that the process may open, which leaves the rest to gRPC and the models.
unsigned connection_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{std::max(files.rlim_cur, std::min(files.rlim_max, 2 * kMostConnections)),
                      files.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return static_cast<unsigned>(std::min(files.rlim_cur / 2, kMostConnections));
}

}  // namespace

/// One request and its response. The library calls `advance` when the headers have come, for each
/// part of the body, at the body's end, and once more after the connection has been resumed.
class HttpServer::Exchange {
 public:
  Exchange(HttpServer& server, MHD_Connection* connection)
      : server_(server), connection_(connection) {
    ++server_.open_requests_;
  }
  ~Exchange() {
    drop_body();
    --server_.open_requests_;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  bool begin() {
    const std::string_view length = header(MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t size = 0;
    std::from_chars(length.data(), length.data() + length.size(), size);
    if (size > static_cast<uint64_t>(limit())) {
      response_ = too_large();
      return send();
    }
    // Only the pages that are written take memory, but a client's word is worth no more than this.
    constexpr uint64_t kMostReserved = 16 << 20;
    body_.reserve(std::min(size, kMostReserved));
    return true;
  }

  /// The library cannot answer in the middle of a body, so the rest of a refused one is discarded.
  bool receive(std::string_view part) {
    received_ += std::ssize(part);
    if (received_ > 2 * limit() || Clock::now() - began_ > kLongestUpload) return false;
    if (response_) return true;
    if (received_ > limit()) {
      response_ = too_large();
    } else if (server_.body_bytes_ + std::ssize(part) > kBodiesInMemory * limit()) {
      response_ =
          http_response({{Code::kUnavailable, "the server's queue is full; try again later"}});
    } else {
      body_ += part;
      server_.body_bytes_ += std::ssize(part);
    }
    if (response_) drop_body();
    return true;
  }

  bool respond(const char* verb, const char* path) {
    if (response_) return send();
    auto routed =
        route_http({verb, path, header(MHD_HTTP_HEADER_CONTENT_ENCODING), header("Origin"), body_},
                   server_.options_, server_.services_);
    if (auto* response = std::get_if<HttpResponse>(&routed)) {
      response_ = std::move(*response);
      return send();
    }
    Job& job = std::get<Job>(routed);
    const int socket =
        MHD_get_connection_info(connection_, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    job.is_abandoned = [socket, arrival = job.arrival] { return has_left(socket, arrival); };
    job.reply = [this](Reply reply) {
      response_ = http_response(std::move(reply));
      MHD_resume_connection(connection_);
    };
    MHD_suspend_connection(connection_);
    server_.services_.dispatcher.submit(std::move(job));
    return true;
  }

 private:
  /// A few clients close their half of the connection and still wait for the answer. They cannot be
  /// told from those that have left, so all are given a second.
  static bool has_left(int socket, Clock::time_point arrival) {
    if (Clock::now() - arrival < Seconds(1)) return false;
    pollfd watched{socket, POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
  }

  int64_t limit() const { return server_.services_.protocol.max_request_bytes; }

  HttpResponse too_large() const {
    return {413, error_json(fmt::format(
                     "the request is larger than the limit of {} bytes; see --max_request_bytes",
                     limit()))};
  }

  std::string_view header(const char* name) const {
    const char* value = MHD_lookup_connection_value(connection_, MHD_HEADER_KIND, name);
    return value != nullptr ? value : "";
  }

  void drop_body() {
    server_.body_bytes_ -= std::ssize(body_);
    std::string().swap(body_);
  }

  bool send() {
    drop_body();
    // The bytes stay here until the library says that the request is complete.
    MHD_Response* response = MHD_create_response_from_buffer(
        response_->body.size(), response_->body.data(), MHD_RESPMEM_PERSISTENT);
    if (response == nullptr) return false;
    const auto add = [&](const char* name, const char* value) {
      MHD_add_response_header(response, name, value);
    };
    add(MHD_HTTP_HEADER_CONTENT_TYPE, response_->content_type);
    if (std::string_view(response_->content_type).starts_with("text/html")) {
      add("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'");
    }
    if (server_.options_.allows_cors) {
      add("Access-Control-Allow-Origin", "*");
      add("Access-Control-Allow-Methods", "POST, GET");
      add("Access-Control-Allow-Headers", "Content-Type");
    }
    if (server_.services_.is_draining) add(MHD_HTTP_HEADER_CONNECTION, "close");
    const bool is_queued = MHD_queue_response(connection_, response_->status, response) == MHD_YES;
    MHD_destroy_response(response);
    return is_queued;
  }

  HttpServer& server_;
  MHD_Connection* const connection_;
  const Clock::time_point began_ = Clock::now();
  int64_t received_ = 0;
  std::string body_;
  std::optional<HttpResponse> response_;
};

struct HttpServer::Callbacks {
  static MHD_Result advance(void* server, MHD_Connection* connection, const char* path,
                            const char* verb, const char* /*version*/, const char* part,
                            size_t* part_size, void** state) try {
    auto* exchange = static_cast<Exchange*>(*state);
    bool is_sound = false;
    if (exchange == nullptr) {
      *state = exchange = new Exchange(*static_cast<HttpServer*>(server), connection);
      is_sound = exchange->begin();
    } else if (*part_size > 0) {
      is_sound = exchange->receive({part, std::exchange(*part_size, 0)});
    } else {
      is_sound = exchange->respond(verb, path);
    }
    return is_sound ? MHD_YES : MHD_NO;
  } catch (const std::bad_alloc&) {
    return MHD_NO;  // That closes the connection.
  }

  static void complete(void* /*server*/, MHD_Connection* /*connection*/, void** state,
                       MHD_RequestTerminationCode /*reason*/) {
    delete static_cast<Exchange*>(std::exchange(*state, nullptr));
  }

  static void count_connection(void* server, MHD_Connection* /*connection*/, void** /*state*/,
                               MHD_ConnectionNotificationCode event) {
    static_cast<HttpServer*>(server)->connections_ +=
        event == MHD_CONNECTION_NOTIFY_STARTED ? 1 : -1;
  }

  /// A model's name may hold an escaped slash, so a path is split before it is unescaped.
  static size_t keep_escapes(void* /*server*/, MHD_Connection* /*connection*/, char* text) {
    return std::strlen(text);
  }
};

HttpServer::HttpServer(HttpOptions options, Services& services)
    : options_(std::move(options)),
      services_(services),
      listener_(options_.host == "0.0.0.0" ? open_listener_everywhere(options_.port)
                                           : open_listener(options_.host, options_.port)) {
  const auto threads = static_cast<unsigned>(std::clamp(available_cores() / 2, 1, 8));
  // clang-format off
  daemon_ = MHD_start_daemon(
      MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET,
      0, nullptr, nullptr, &Callbacks::advance, this,
      MHD_OPTION_THREAD_POOL_SIZE, threads > 1 ? threads : 0,
      MHD_OPTION_CONNECTION_LIMIT, connection_limit(),
      MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,
      MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::complete, this,
      MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::count_connection, this,
      MHD_OPTION_UNESCAPE_CALLBACK, &Callbacks::keep_escapes, this,
      MHD_OPTION_END);
  // clang-format on
  if (daemon_ == nullptr) {
    ::close(listener_);
    fail(Code::kUnavailable, "cannot start the HTTP server");
  }
  acceptor_ = std::thread(&HttpServer::accept_connections, this);
}

HttpServer::~HttpServer() {
  stop_listening();
  MHD_stop_daemon(daemon_);
  ::close(listener_);
}

int HttpServer::accept_one() {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  auto* address = reinterpret_cast<sockaddr*>(&peer);
  const int socket = ::accept4(listener_, address, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (socket < 0) return errno;
  MHD_add_connection(daemon_, socket, address, size);  // At its limit, the library closes it.
  return 0;
}

// The library could accept connections itself, but would then leave those of the backlog to be
// reset when the server stops, and would not spread them evenly over its threads.
void HttpServer::accept_connections() {
  for (;;) {
    const int problem = accept_one();
    if (problem == EINVAL) return;  // The socket has been shut down.
    if (problem == EAGAIN) {
      pollfd watched{listener_, POLLIN, 0};
      ::poll(&watched, 1, -1);
    } else if (problem != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // It may be out of descriptors.
    }
  }
}

void HttpServer::stop_listening() {
  if (!acceptor_.joinable()) return;
  for (int taken = 0; taken < SOMAXCONN && accept_one() == 0;) ++taken;
  ::shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
}

}  // namespace tenon::serve
