// Values made from a shape or a range. The graph holds the recipe, not the elements. A `Shape` must
// be fully known: `broadcast_to` and `zeros_like` serve for others.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tenon/graph.h"
#include "tenon/value.h"

namespace tenon {

Value zeros(Graph graph, const Shape& shape, DType dtype = f32);
Value ones(Graph graph, const Shape& shape, DType dtype = f32);
/// `value` is a scalar.
Value full(Graph graph, const Shape& shape, const Operand& value, DType dtype = f32);

struct EyeOptions {
  /// By default as many as there are rows.
  std::optional<std::int64_t> columns = {};
  /// 0 is the main diagonal, and positive ones lie above it.
  std::int64_t diagonal = 0;
  DType dtype = f32;
};

/// A matrix with ones on a diagonal, and zeros elsewhere.
Value eye(Graph graph, std::int64_t rows, const EyeOptions& options = {});

struct ArangeOptions {
  Operand step = 1;
  /// By default the one that the bounds and the step promote to. Plain numbers alone give int64 or
  /// float64.
  std::optional<DType> dtype = {};
};

/// The numbers from `start` up to `stop`, which is excluded.
Value arange(Graph graph, const Operand& start, const Operand& stop,
             const ArangeOptions& options = {});

/// Adds a last axis of length `depth`. An integer outside `[0, depth)` gives all zeros.
Value one_hot(const Value& indices, std::int64_t depth, DType dtype = f32);

/// Calls `function` once, with a value for each axis that holds every element's index along that
/// axis, as `dtype`. Its result is broadcast to `shape`.
Value from_function(Graph graph, const Shape& shape,
                    const std::function<Value(const std::vector<Value>& indices)>& function,
                    DType dtype = f32);

}  // namespace tenon
