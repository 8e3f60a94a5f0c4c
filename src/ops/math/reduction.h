// Reductions of tensors of any numeric dtype or bool.
#pragma once

#include <vector>

#include "kernels/reduction_plan.h"
#include "ops/family.h"

namespace tenon::core {

using kernels::Reduction;

/// Complex numbers have no minimum or maximum, and bools have nothing else.
kernels::ReductionPlan plan_reduction(Reduction reduction, DType dtype, const Shape& shape,
                                      const std::vector<bool>& is_reduced);

/// `input` and `output` have the dtype that was planned for.
void run_reduction(Run& op, const kernels::ReductionPlan& plan, const Tensor& input,
                   Tensor& output);

}  // namespace tenon::core
