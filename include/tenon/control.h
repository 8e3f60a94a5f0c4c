// Branches and loops that are decided when the graph runs. Their code is traced once, as by
// `trace`, so it may use values from outside and change variables. See docs/functions.md.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenon/function.h"

namespace tenon {

/// The results of the branch that a boolean scalar chooses, or its effect if there are none. The
/// branches take no arguments, and must agree in the number and dtypes of their results.
std::vector<Value> cond(const Value& predicate, const Callable& if_true, const Callable& if_false);

struct WhileOptions {
  /// The loop stops after this many steps, whatever the condition says.
  std::optional<std::int64_t> max_iterations = {};
  /// For a state whose shapes change, what is always true of each. If empty, the initial shapes.
  std::vector<Shape> shapes = {};
};

/// Replaces the state with `body(state...)` for as long as `condition(state...)`, a boolean scalar,
/// holds. Gives the last state. Plain numbers in `initial` are int32, float32 or bool, and outside
/// a trace at least one of its items must be a value.
std::vector<Value> while_loop(const Callable& condition, const Callable& body,
                              const std::vector<Operand>& initial,
                              const WhileOptions& options = {});

// The loops below go through the slices of all `xs` together. Their number need not be known until
// the graph runs. Plain numbers in `initial` are scalars with the dtype of the first of `xs`.

struct SliceOptions {
  /// The axis along which `xs` are sliced and the results are stacked.
  std::int64_t axis = 0;
  /// Starts from the last slice. Each result still stands at its slice's place.
  bool reverse = false;
};

/// The results of `function(slices...)`, stacked, or the loop's effect if there are none.
std::vector<Value> map(const Callable& function, const std::vector<Value>& xs,
                       const SliceOptions& options = {});

/// Replaces the state with `step(state..., slices...)`, and gives the last state. If `initial` is
/// empty, the first slices are the first state.
std::vector<Value> fold(const Callable& step, const std::vector<Operand>& initial,
                        const std::vector<Value>& xs, const SliceOptions& options = {});

/// As `fold`, but gives the state at each slice, stacked.
std::vector<Value> running_fold(const Callable& step, const std::vector<Operand>& initial,
                                const std::vector<Value>& xs, const SliceOptions& options = {});

/// `fold` and `map` at once, as in JAX: `step(state..., slices...)` gives the next state and then
/// any number of results. Gives the last state and then the results, stacked. An empty `initial`
/// means that there is no state.
std::vector<Value> scan(const Callable& step, const std::vector<Operand>& initial,
                        const std::vector<Value>& xs, const SliceOptions& options = {});

}  // namespace tenon
