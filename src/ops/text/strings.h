// What the string ops share.
#pragma once

#include <string>
#include <string_view>

#include "graph/op_context.h"

namespace tenon::core {

inline constexpr std::string_view kWhitespace = " \t\n\v\f\r";

/// `text` without the whitespace at its ends.
std::string_view stripped(std::string_view text);

/// Sets each element of output 0 to `map` of that string of input 0.
template <class Map>
void map_strings(Run& op, const Map& map) {
  using Result = decltype(map(std::string()));
  Result* result = op.output(0).data<Result>();
  for (const std::string& text : op.input(0).values<std::string>()) *result++ = map(text);
}

}  // namespace tenon::core
