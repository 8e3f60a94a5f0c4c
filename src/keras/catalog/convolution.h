// Reading the options of a layer that slides a window.
#pragma once

#include "keras/call.h"
#include "tenon/nn.h"

namespace tenon::keras {

/// Causal padding counts as none: the layer adds it.
Padding padding_of(const Call& call);
ConvOptions conv_options_of(const Call& call);
/// The layer's filter of this name, as `conv` takes it. Its last two sizes are `channels`.
Value conv_kernel(const Call& call, const std::string& name, const Shape& channels);

}  // namespace tenon::keras
