// From a Keras architecture to a graph.
#pragma once

#include "keras/call.h"
#include "protos/signature_def.h"

namespace tenon::keras {

/// Builds the model in `translation.graph`. Its variables have no values yet: each layer lists its
/// own in `Layer::weights`.
core::Signature translate(Layer& model, Translation& translation);

}  // namespace tenon::keras
