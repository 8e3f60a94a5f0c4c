#pragma once

#include <cstddef>
#include <string_view>

namespace tenon {

/// The fewest edits that turn `a` into `b`. An edit adds, removes or replaces a byte, or swaps two
/// neighbours. The time grows with the product of the lengths.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace tenon
