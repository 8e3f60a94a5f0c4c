#include "serve/versions/status.h"

#include <array>
#include <cstdio>

#include "base/fail.h"
#include "base/printable.h"

namespace tenon::serve {

Status current_status() {
  constexpr size_t kLongestMessage = 1024;
  const Error error = current_error("");
  const std::string_view message = error.what();
  // A message may quote any bytes, and both JSON and gRPC need UTF-8.
  std::string text = printable(message.substr(0, kLongestMessage));
  if (message.size() > kLongestMessage) text += "...TRUNCATED";
  return {error.code(), std::move(text)};
}

std::string_view code_name(Code code) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
       "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
       "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS",
       "UNAUTHENTICATED"});
  return kNames.at(static_cast<size_t>(code));
}

void log(std::string_view message) {
  std::fputs(("tenon: " + printable(message) + '\n').c_str(), stderr);
}

}  // namespace tenon::serve
