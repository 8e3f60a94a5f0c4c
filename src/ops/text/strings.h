// What the string ops share.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "graph/op_context.h"
#include "tensor/text_meter.h"

namespace tenon::core {

inline constexpr std::string_view kWhitespace = " \t\n\v\f\r";

/// `text` without the whitespace at its ends.
std::string_view stripped(std::string_view text);

/// Sets each element of output 0 to `map` of that string of input 0. A `map` whose result can be
/// more than a few times as long must check that first.
template <class Map>
void map_strings(Run& op, const Map& map) {
  using Result = decltype(map(std::string()));
  Result* result = op.output(0).data<Result>();
  TextMeter meter(op.output(0));
  for (const std::string& text : op.input(0).values<std::string>()) {
    *result = map(text);
    if constexpr (std::is_same_v<Result, std::string>) meter.add(result->size());
    ++result;
  }
}

}  // namespace tenon::core
