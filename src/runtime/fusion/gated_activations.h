#pragma once

#include <optional>
#include <span>

#include "kernels/formula.h"

namespace tenon::core {

/// Swish, hard swish and both forms of GELU multiply a value by a gate that is computed from it.
/// If the term at `index` is one of them, however its constants are spread over its factors, this
/// gives a single term that does the same.
std::optional<kernels::Term> as_gated_activation(std::span<const kernels::Term> terms,
                                                 int32_t index);

}  // namespace tenon::core
