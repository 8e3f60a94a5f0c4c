// What each HTTP request means: REST, the probes, the metrics or the page.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "serve/network/services.h"

namespace tenon::serve {

struct HttpOptions {
  std::string host;
  /// Zero turns HTTP off.
  int port = 0;
  /// From a request's last byte to its response.
  Seconds timeout{30};
  bool allows_cors = false;
  std::optional<std::string> metrics_path = std::string(kDefaultMetricsPath);
};

/// All of it stays valid until the response.
struct HttpRequest {
  std::string_view verb;
  /// With its escapes, and without the query.
  std::string_view path;
  std::string_view content_encoding;
  std::string_view origin;
  std::string_view body;
};

struct HttpResponse {
  int status = 200;
  std::string body = {};
  const char* content_type = "application/json";
};

HttpResponse http_response(Reply reply);

/// The response, or else a job to submit, which has yet to be given its `reply`.
std::variant<HttpResponse, Job> route_http(const HttpRequest& request, const HttpOptions& options,
                                           Services& services);

}  // namespace tenon::serve
