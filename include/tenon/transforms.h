// Mapping code over a batch, whole matrices of derivatives, and derivatives of your own. They nest
// with each other, with tenon/gradient.h and with traced functions. See docs/functions.md.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenon/function.h"

namespace tenon {

struct VmapOptions {
  /// The axis along which each argument holds the examples, or one axis for all the arguments. An
  /// argument with `std::nullopt` is given whole to every example.
  std::vector<std::optional<std::int64_t>> in_axes = {0};
  /// The same for the results. One with `std::nullopt` must not depend on the example.
  std::vector<std::optional<std::int64_t>> out_axes = {0};
};

/// The results of `function` for each example, stacked, or its effect if there are none. Unlike
/// `map`, this traces the code for one example and then makes each op work on the whole batch. Each
/// example gets random draws of its own. The code may read variables, but not change them.
std::vector<Value> vmap(const Callable& function, const std::vector<Value>& arguments,
                        const VmapOptions& options = {});

/// The derivative of each element of `y` by each element of `x`. It has the axes of `y`, whose rank
/// must be known, and then those of `x`.
Value jacobian(const Value& y, const Value& x);
std::vector<Value> jacobians(const Value& y, const std::vector<Value>& xs);
/// The Jacobian of the Jacobian.
Value hessian(const Value& y, const Value& x);

/// `ys`, but with another derivative. `pullback` takes a cotangent for each of them, and gives one
/// for each of `xs`. It is traced now, and may use values from outside. No gradient passes through
/// `ys` in any other way.
std::vector<Value> custom_vjp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                              const Callable& pullback);

}  // namespace tenon
