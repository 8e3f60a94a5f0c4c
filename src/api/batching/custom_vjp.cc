// A custom gradient is a function, named in the attributes of a node that passes its inputs on: see
// graph/custom_gradient.h. That is all that Tenon needs, and the rest of this file is for
// TensorFlow.
//
// TensorFlow gives a file's gradient function nothing but cotangents, and tensors of the very
// function that the node is in. So the values that the pullback captures arrive as cotangents too,
// which holds wherever the node ends up. The node calls
//
//   y, x, r = IdentityN(y, x, r)             with the gradient (dy, _, r) -> (0, pullback(dy, r),
//   0) y, s = IdentityN(y, sum(r * stop_gradient(r)))           with the gradient (dy, _) -> (dy,
//   1)
//
// in which the cotangent of each captured `r` is `r` itself. Nothing reads `s`, so plans drop it.
#include <algorithm>
#include <numeric>

#include "api/handles.h"
#include "api/tracing.h"
#include "graph/custom_gradient.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "tenon/array.h"
#include "tenon/math.h"
#include "tenon/transforms.h"
#include "transforms/differentiate.h"

namespace tenon {
namespace core {
namespace {

std::vector<Spec> specs_of(const std::vector<Value>& values) {
  std::vector<Spec> specs;
  specs.reserve(values.size());
  for (const Value& value : values) specs.push_back({value.dtype(), value.shape()});
  return specs;
}

std::vector<Value> floating_among(std::vector<Value> values) {
  std::erase_if(values, [](const Value& value) { return !kFloating.contains(value.dtype()); });
  return values;
}

/// A gradient that takes the cotangents of the first `cotangents` outputs, and gives the gradients
/// of the inputs from `first` up to `end`.
CustomGradient gradient_between(const std::string& function, size_t cotangents, size_t first,
                                size_t end) {
  CustomGradient gradient{.function = function, .inputs = std::vector<int64_t>(end - first)};
  std::iota(gradient.inputs.begin(), gradient.inputs.end(), first);
  for (size_t i = 0; i < cotangents; ++i) {
    gradient.arguments.push_back({false, static_cast<int64_t>(i)});
  }
  return gradient;
}

/// Passes values through an IdentityN whose gradient is `code`. An export registers that for
/// TensorFlow.
std::vector<Value> with_registered_gradient(const std::vector<Value>& values,
                                            const Callable& code) {
  const tenon::Function gradient = trace("gradient_for_tensorflow", specs_of(values), code);
  Node node = make_node("IdentityN", {}, {{kForTensorFlowOnly, true}});
  set_custom_gradient(node, gradient_between(gradient.name(), values.size(), 0, values.size()));
  return GraphBuilder::of(values[0]).apply(std::move(node), values, {},
                                           Handles::unwrap(gradient).library);
}

/// The function of the comment above. `inputs` are the ys, the xs, and from `first_captured` on
/// what the pullback has captured. `pullback` takes those after the cotangents.
tenon::Function trace_for_tensorflow(const std::vector<Value>& inputs, size_t y_count,
                                     size_t first_captured, const tenon::Function& pullback) {
  const auto pull_back_all = [&](const std::vector<Value>& cotangents) {
    std::vector<Value> arguments;
    std::vector<Value> gradients;
    for (size_t i = 0; i < cotangents.size(); ++i) {
      gradients.push_back(zeros_like(cotangents[i]));
      if (i < y_count || i >= first_captured) {
        arguments.push_back(cast(cotangents[i], inputs[i].dtype()));
      }
    }
    std::ranges::copy(pullback.call(arguments),
                      gradients.begin() + static_cast<std::ptrdiff_t>(y_count));
    return gradients;
  };
  const auto seed_sums = [&](std::vector<Value> cotangents) {
    for (size_t i = y_count; i < cotangents.size(); ++i) cotangents[i] = ones_like(cotangents[i]);
    return cotangents;
  };
  return trace("custom_vjp", specs_of(inputs), [&](std::vector<Value> given) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (!kFloating.contains(given[i].dtype())) given[i] = cast(given[i], f64);
      if (i < y_count || i >= first_captured) given[i] = stop_gradient(given[i]);
    }
    const std::vector<Value> passed = with_registered_gradient(given, pull_back_all);
    std::vector<Value> results = passed;
    results.resize(y_count);
    for (size_t i = first_captured; i < given.size(); ++i) {
      results.push_back(sum(passed[i] * given[i]));
    }
    if (results.size() > y_count) results = with_registered_gradient(results, seed_sums);
    results.resize(y_count);
    return results;
  });
}

/// `custom_vjp` for floating-point values.
std::vector<Value> attach_pullback(const std::vector<Value>& ys, const std::vector<Value>& xs,
                                   const tenon::Function& pullback) {
  const FunctionState& state = Handles::unwrap(pullback);
  std::vector<Value> inputs = ys;
  inputs.insert(inputs.end(), xs.begin(), xs.end());
  CustomGradient gradient = gradient_between(pullback.name(), ys.size(), ys.size(), inputs.size());
  std::vector<Value> all = inputs;
  for (const Value& capture : state.captures) {
    gradient.arguments.push_back({true, std::ssize(all)});
    all.push_back(capture);
  }

  GraphBuilder& builder = GraphBuilder::of(ys[0]);
  Node node = make_node("IdentityN");
  FunctionLibrary library = state.library;
  const auto can_be_cotangent = [](const Value& value) {
    return (kReal | DType::kBool).contains(value.dtype());
  };
  if (!builder.is_eager() && std::ranges::all_of(state.captures, can_be_cotangent)) {
    const tenon::Function callee = trace_for_tensorflow(
        all, ys.size(), inputs.size(), Handles::wrap(state.function, state.library));
    add_function(library, Handles::unwrap(callee).function, Handles::unwrap(callee).library);
    std::vector<DType> dtypes;
    dtypes.reserve(ys.size());
    for (const Value& y : ys) dtypes.push_back(y.dtype());
    node = make_node("PartitionedCall", {}, {{"f", FunctionAttr{callee.name()}}, {"Tout", dtypes}});
  }
  set_custom_gradient(node, gradient);
  return apply_with_captures(builder, std::move(node), inputs, state.captures, library);
}

}  // namespace
}  // namespace core

std::vector<Value> custom_vjp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                              const Callable& pullback) {
  // Only floating-point values have gradients. The cotangents of the other ys are zeros.
  const std::vector<Value> outputs = core::floating_among(ys);
  const std::vector<Value> sources = core::floating_among(xs);
  if (outputs.empty()) return ys;
  const auto checked = [&](const std::vector<Value>& given) {
    std::vector<Value> cotangents;
    cotangents.reserve(ys.size());
    for (size_t next = 0; const Value& y : ys) {
      cotangents.push_back(kFloating.contains(y.dtype()) ? given[next++] : zeros_like(y));
    }
    const std::vector<Value> all = pullback(cotangents);
    require(all.size() == xs.size(), "the custom gradient gives {} cotangents for {} values",
            all.size(), xs.size());
    std::vector<Value> gradients;
    for (size_t i = 0; i < xs.size(); ++i) {
      if (kFloating.contains(xs[i].dtype())) gradients.push_back(all[i]);
    }
    core::check_pairs(sources, gradients, "custom gradient");
    return gradients;
  };
  const Function traced = trace("pullback", core::specs_of(outputs), checked);
  std::vector<Value> passed;
  if (sources.empty()) {
    for (const Value& y : outputs) passed.push_back(stop_gradient(y));
  } else {
    passed = core::attach_pullback(outputs, sources, traced);
  }
  std::vector<Value> results = ys;
  for (size_t next = 0; Value& result : results) {
    if (kFloating.contains(result.dtype())) result = passed[next++];
  }
  return results;
}

}  // namespace tenon
