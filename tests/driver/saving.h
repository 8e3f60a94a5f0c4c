#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tenon::core {

/// Loads or builds a model, and takes it through a list of steps that change and save it, all with
/// the public API. Gives the outputs of its "run" steps.
nlohmann::json take_saving_steps(const nlohmann::json& request);

}  // namespace tenon::core
