// The calls that join the layers of a functional model.
#pragma once

#include <set>

#include "base/function_ref.h"
#include "keras/architecture.h"

namespace tenon::keras {

/// Gives `model`, whose parts are parsed, its inputs, its outputs and its parts' calls. `refuse` is
/// told of each argument that a layer does not take.
void connect_layers(Layer& model, const Version& version,
                    FunctionRef<void(const Layer&, const std::string& argument)> refuse);

/// The entries of a Keras 2 model's layers that have no weights, and that no output depends on.
/// `add_loss` and `add_metric` leave such layers, which need not be ones that Tenon can run.
std::set<const Json*> layers_only_for_losses(const Json& config);

}  // namespace tenon::keras
