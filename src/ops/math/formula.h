// What plans put in place of a group of elementwise ops.
#pragma once

#include <string>
#include <vector>

#include "kernels/formula.h"
#include "tensor/dtypes.h"

namespace tenon::core {

/// The value of the attribute `formula`, which `_Formula` computes and fused products end with.
class Formula : public Object {
 public:
  static constexpr std::string_view kKind = "formula";

  /// Where a term came from.
  struct Origin {
    /// For errors, as `describe` gives it.
    std::string node = {};
    /// What a reduction or a part relies on of its operand's shape.
    Shape operand_shape = Shape::unknown();
  };

  std::string_view kind() const override { return kKind; }

  std::vector<kernels::Term> terms;
  std::vector<Origin> origins;  // Beside the terms.
  /// Whether the result is a reduction that does not keep its axis.
  bool drops_last_axis = false;
};

}  // namespace tenon::core
