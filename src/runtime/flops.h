// How much arithmetic a step stands for, so that a profile can give its rate.
#pragma once

#include <span>

#include "graph/node.h"

namespace tenon::core {

/// The multiplications and additions of a node that has run with these shapes. It counts those of
/// the direct method, padding included, whichever method the kernel takes.
using FlopCounter = double (*)(const Node& node, std::span<const Shape> inputs,
                               const Shape& output);

/// Null unless the node is a matrix product or a convolution, fused or not.
FlopCounter flop_counter(const Node& node);

}  // namespace tenon::core
