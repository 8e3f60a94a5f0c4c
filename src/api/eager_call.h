// Calls a loaded model on eager or traced values, so that gradients pass through it.
#pragma once

#include <optional>

#include "models/model.h"
#include "tenon/model.h"

namespace tenon::core {

/// The context of the first input that is eager, or that belongs to a trace of eager code.
std::optional<tenon::Graph> eager_context_of(const ValueMap& inputs);

/// Applies the signature as a function that captures the model's own variables and tables, as
/// handles of the context `eager`. So it always sees their current values. `inputs` has a value
/// for each of the signature's keys that the outputs need.
ValueMap call_eagerly(const LoadedModel& model, const Signature& signature, const ValueMap& inputs,
                      tenon::Graph eager);

}  // namespace tenon::core
