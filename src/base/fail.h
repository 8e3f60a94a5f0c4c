// Raising errors. Messages start in lower case and have no full stop: callers put context in front.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "tenon/error.h"

namespace tenon {

[[noreturn]] void throw_formatted(Code code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(code, format, fmt::make_format_args(args...));
}

/// Throws `Code::kInvalidArgument`.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(Code::kInvalidArgument, format, fmt::make_format_args(args...));
}

/// Throws `Code::kInvalidArgument` unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    throw_formatted(Code::kInvalidArgument, format, fmt::make_format_args(args...));
  }
}

/// The exception in flight as an `Error`, with "`context`: " in front. Call it in a catch block.
Error current_error(std::string_view context);

/// Base for formatters of types that have a `to_string`.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace tenon
