#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Expands Snappy's raw format. Throws `Code::kDataLoss` if it is damaged.
std::string expand_snappy(std::string_view compressed);

}  // namespace tenon
