// What the differentiator shares with the optimisers. Its own functions are in tenon/gradient.h.
#pragma once

#include <string_view>
#include <vector>

#include "tenon/value.h"

namespace tenon::core {

/// Throws unless each value has a partner of its dtype and shape. `kind` says what a partner is.
void check_pairs(const std::vector<Value>& values, const std::vector<Value>& partners,
                 std::string_view kind);

}  // namespace tenon::core
