#include "serve/protocol/rest_routes.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/fail.h"
#include "serve/protocol/json_requests.h"

namespace tenon::serve {
namespace {

/// In the order of `RestMethod`.
constexpr auto kRestMethodNames =
    std::to_array<std::string_view>({"predict", "classify", "regress", "status", "metadata"});

/// Removes `word`, in either case, from the front of `path`, and says whether it was there.
bool take_word(std::string_view& path, std::string_view word) {
  if (path.size() < word.size() || ::strncasecmp(path.data(), word.data(), word.size()) != 0) {
    return false;
  }
  path.remove_prefix(word.size());
  return true;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find_first_of("/:"));
  path.remove_prefix(segment.size());
  return segment;
}

std::optional<RestRoute> match_route(std::string_view verb, std::string_view path) {
  if (!take_word(path, "/v1/models")) return std::nullopt;
  require(!path.empty(), "Missing model name in request.");
  if (!take_word(path, "/")) return std::nullopt;
  ModelSpec spec{percent_decoded(take_segment(path))};
  if (spec.name.empty()) return std::nullopt;
  if (take_word(path, "/versions/")) {
    const std::string_view digits = take_segment(path);
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, spec.version.emplace());
    if (error != std::errc() || stop != end || *spec.version < 0) return std::nullopt;
  } else if (take_word(path, "/labels/")) {
    spec.label = percent_decoded(take_segment(path));
  }
  if (verb == "GET") {
    const RestMethod method =
        take_word(path, "/metadata") ? RestMethod::kMetadata : RestMethod::kStatus;
    if (path.empty()) return RestRoute{method, std::move(spec)};
  } else if (verb == "POST" && take_word(path, ":")) {
    for (const RestMethod method :
         {RestMethod::kPredict, RestMethod::kClassify, RestMethod::kRegress}) {
      if (path == rest_method_name(method)) return RestRoute{method, std::move(spec)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view rest_method_name(RestMethod method) {
  return kRestMethodNames[static_cast<size_t>(method)];
}

bool is_rest_path(std::string_view path) { return take_word(path, "/v1/"); }

RestRoute parse_rest_route(std::string_view verb, std::string_view path) {
  std::optional<RestRoute> route = match_route(verb, path);
  require(route.has_value(), "Malformed request: {} {}", verb, path);
  return std::move(*route);
}

Inference decode_rest_inference(RestMethod method, std::string_view body,
                                std::shared_ptr<const Servable> servable,
                                const ProtocolOptions& options) {
  if (method == RestMethod::kPredict)
    return decode_json_prediction(body, std::move(servable), options);
  return decode_json_examples(
      method == RestMethod::kClassify ? ExampleMethod::kClassify : ExampleMethod::kRegress, body,
      std::move(servable), options);
}

int http_status(Code code) {
  switch (code) {
    case Code::kOk: return 200;
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange: return 400;
    case Code::kUnauthenticated: return 401;
    case Code::kPermissionDenied: return 403;
    case Code::kNotFound: return 404;
    case Code::kAlreadyExists:
    case Code::kAborted: return 409;
    case Code::kResourceExhausted: return 429;
    case Code::kCancelled: return 499;
    case Code::kUnimplemented: return 501;
    case Code::kUnavailable: return 503;
    case Code::kDeadlineExceeded: return 504;
    default: return 500;
  }
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.') {
      encoded += static_cast<char>(c);
    } else {
      encoded += fmt::format("%{:02X}", c);
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const char* const digits = text.data() + at + 1;
    uint8_t byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

}  // namespace tenon::serve
