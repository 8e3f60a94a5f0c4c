// The calls that join the layers of a functional model.
#pragma once

#include "base/function_ref.h"
#include "keras/architecture.h"

namespace tenon::keras {

/// Gives `model`, whose parts are parsed, its inputs, its outputs and its parts' calls. `refuse` is
/// told of each argument that a layer does not take.
void connect_layers(Layer& model, const Version& version,
                    FunctionRef<void(const Layer&, const std::string& argument)> refuse);

}  // namespace tenon::keras
