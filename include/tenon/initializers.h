// The first values of weights. They mean what Keras's of the same names do: a weight's last two
// axes are its inputs and its outputs, and any before them are a filter's.
#pragma once

#include <cstdint>
#include <functional>

#include "tenon/graph.h"

namespace tenon {

/// Gives float32 values of a known shape. The same seed always gives the same values.
using Initializer = std::function<Value(Graph graph, const Shape& shape, std::int64_t seed)>;

Initializer constant_initializer(double value);
/// Around zero.
Initializer normal_initializer(double stddev = 0.05);
/// From `-limit` to `limit`.
Initializer uniform_initializer(double limit = 0.05);

/// Uniform, with a variance of one over the mean of the numbers of inputs and outputs.
Initializer glorot_uniform();
/// The same variance from a normal distribution, which is cut off at two standard deviations.
Initializer glorot_normal();
/// A variance of two over the number of inputs, which suits `relu`.
Initializer he_uniform();
Initializer he_normal();
/// A variance of one over the number of inputs.
Initializer lecun_normal();

/// A random matrix whose rows or columns, whichever are fewer, are orthogonal and `gain` long.
Initializer orthogonal(double gain = 1);

}  // namespace tenon
