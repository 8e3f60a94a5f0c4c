#pragma once

#include "tenon/model.h"
#include "tenon/train.h"

namespace tenon::core {

/// The eager variables, and those in which the optimiser remembers their steps, by checkpoint key.
/// It makes any that no step has made yet.
ValueMap with_optimizer_state(ValueMap variables, const Optimizer& optimizer);

}  // namespace tenon::core
