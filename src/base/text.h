// Small helpers for writing messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace tenon {

std::string join(std::span<const std::string> parts, std::string_view separator);

/// "[1,2,3]".
std::string bracketed(std::span<const int64_t> numbers);

/// "512 B" or "1.5 GB".
std::string byte_size(double bytes);

/// "'a', 'b' and 'c'", ending in "and 7 more" past `limit` names.
std::string quoted_list(std::span<const std::string> names, size_t limit = 12);

/// "; did you mean 'logits'?" for the candidates nearest to `name`, or "" if none is near.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

}  // namespace tenon
