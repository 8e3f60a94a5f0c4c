#pragma once

#include <string_view>

#include "base/function_ref.h"

namespace tenon::core {

/// Visits the records of a file in Yggdrasil's format "blob sequence", compressed or not, until
/// `visit` returns false. Damage throws `Code::kDataLoss`.
void for_each_blob(std::string_view file, FunctionRef<bool(std::string_view)> visit);

}  // namespace tenon::core
