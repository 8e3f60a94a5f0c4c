#include "serve/network/http_routes.h"

#include <charconv>

#include "base/fail.h"
#include "serve/page/page_data.h"
#include "serve/protocol/inflate.h"
#include "serve/protocol/json_responses.h"
#include "serve/protocol/rest_routes.h"

namespace tenon::serve {
namespace {

using Routed = std::variant<HttpResponse, Job>;

constexpr const char* kPlainText = "text/plain; charset=utf-8";

Job job_within(Seconds timeout) {
  const Clock::time_point now = Clock::now();
  return {.arrival = now, .deadline = after(timeout, now)};
}

Routed route_rest(const HttpRequest& request, const HttpOptions& options, Services& services) {
  constexpr size_t kLargestBodyAtOnce = 8 << 10;
  if (request.verb == "OPTIONS") {
    require(request.origin.starts_with("http://") || request.origin.starts_with("https://"),
            "Origin header is missing in CORS preflight");
    return HttpResponse();
  }
  RestRoute route = parse_rest_route(request.verb, request.path);
  if (route.method == RestMethod::kStatus) {
    return HttpResponse{.body = status_json(services.store.status(route.spec))};
  }
  if (route.method == RestMethod::kMetadata) {
    return HttpResponse{.body = metadata_json(*services.store.find(route.spec))};
  }

  const std::string_view encoding = request.content_encoding;
  const bool is_zipped = encoding == "gzip" || encoding == "x-gzip" || encoding == "deflate";
  require(is_zipped || encoding.empty() || encoding == "identity",
          "the Content-Encoding '{}' is not supported; use gzip", encoding);
  Job job = job_within(options.timeout);
  job.model = route.spec.name;
  job.api = rest_method_name(route.method);
  job.entrypoint = "REST";
  job.bytes = std::ssize(request.body);
  job.decode = [&services, route = std::move(route), body = request.body, is_zipped] {
    std::shared_ptr<const Servable> servable = services.store.find(route.spec);
    const std::string unzipped = is_zipped ? inflate_request(body, services.protocol) : "";
    return decode_rest_inference(route.method, is_zipped ? unzipped : body, std::move(servable),
                                 services.protocol);
  };
  if (!is_zipped && request.body.size() <= kLargestBodyAtOnce) {
    if (std::optional<Reply> reply = services.dispatcher.try_at_once(job)) {
      return http_response(std::move(*reply));
    }
  }
  return job;
}

/// For "KIND/MODEL/VERSION/SIGNATURE", whose last two parts may be left out.
Job page_job(std::string_view path, const HttpOptions& options, const Services& services) {
  const auto take_part = [&path] {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    return percent_decoded(part);
  };
  const bool is_example = take_part() == "example";
  ModelSpec spec{take_part()};
  if (const std::string version = take_part(); !version.empty()) {
    std::from_chars(version.data(), version.data() + version.size(), spec.version.emplace(-1));
  }
  const std::shared_ptr<const Servable> servable = services.store.find(spec);
  const std::string key = take_part();
  const ServedSignature* signature = servable->find_signature(key);
  if (signature == nullptr) fail(Code::kNotFound, "the model has no signature '{}'", key);

  Job job = job_within(options.timeout);
  job.inference.encode = [=](std::span<const Tensor> /*outputs*/) {
    return is_example ? example_json(*signature, rehearse(*signature).value_or(1))
                      : diagram_json(*servable, *signature);
  };
  return job;
}

std::string metrics_text(const Services& services) {
  std::string text = services.metrics.to_text();
  text += fmt::format("# TYPE tenon_pending_requests gauge\ntenon_pending_requests {}\n",
                      services.dispatcher.pending());
  text +=
      fmt::format("# TYPE process_resident_memory_bytes gauge\nprocess_resident_memory_bytes {}\n",
                  resident_bytes());
  text += "# TYPE tenon_version_available gauge\n";
  for (const auto& [name, versions] : services.store.statuses()) {
    for (const VersionStatus& version : versions) {
      text += fmt::format("tenon_version_available{{model_name={},version=\"{}\"}} {}\n",
                          label_value(name), version.number, version.servable ? 1 : 0);
    }
  }
  return text;
}

Routed route_other(const HttpRequest& request, const HttpOptions& options, Services& services) {
  const std::string_view path = request.path;
  if (request.verb == "GET" || request.verb == "HEAD") {
    if (path == options.metrics_path) {
      return HttpResponse{200, metrics_text(services), "text/plain; version=0.0.4; charset=utf-8"};
    }
    if (path == "/healthz") return HttpResponse{200, "ok\n", kPlainText};
    if (path == "/readyz") {
      return services.is_ready() ? HttpResponse{200, "ready\n", kPlainText}
                                 : HttpResponse{503, "not ready\n", kPlainText};
    }
    if (path == "/") return HttpResponse{200, std::string(kPageHtml), "text/html; charset=utf-8"};
    if (path == "/ui/page.js")
      return HttpResponse{200, std::string(kPageScript), "text/javascript; charset=utf-8"};
    if (path == "/ui/page.css")
      return HttpResponse{200, std::string(kPageStyle), "text/css; charset=utf-8"};
    if (path == "/ui/models") {
      return HttpResponse{
          .body = overview_json(services.store, services.metrics, services.dispatcher.pending())};
    }
    if (path.starts_with("/ui/example/") || path.starts_with("/ui/diagram/")) {
      return page_job(path.substr(std::string_view("/ui/").size()), options, services);
    }
  }
  fail(Code::kNotFound, "there is nothing at {} {}; the models are under /v1/models/", request.verb,
       path);
}

}  // namespace

HttpResponse http_response(Reply reply) {
  if (reply.status.is_ok()) return {.body = std::move(reply.body)};
  return {http_status(reply.status.code), error_json(reply.status.message)};
}

Routed route_http(const HttpRequest& request, const HttpOptions& options, Services& services) try {
  return is_rest_path(request.path) ? route_rest(request, options, services)
                                    : route_other(request, options, services);
} catch (const std::exception&) {
  return http_response({current_status()});
}

}  // namespace tenon::serve
