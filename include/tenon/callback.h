// Your own code, called while a graph runs.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tenon/value.h"

namespace tenon {

// A host callback is called when the graph runs, with copies of its inputs, and by as many threads
// at once as run the graph. The graph keeps it alive, so it should not hold the graph's values. A
// run throws `Error` if the callback throws, or returns something else than was declared. It has no
// gradient, and a graph that holds one cannot be exported.

/// The result has this dtype and shape, which may be partly unknown.
Value host_callback(const std::vector<Value>& inputs, DType dtype, const Shape& shape,
                    std::function<Tensor(const std::vector<Tensor>& inputs)> function);
/// The result has the dtype and shape of `x`.
Value host_callback(const Value& x, std::function<Tensor(const Tensor& x)> function);

struct PrintOptions {
  /// Goes before the elements.
  std::string label = {};
  /// How many entries to show at each end of a long axis. If negative, all.
  std::int64_t edge_items = 3;
};

/// `x` itself, which is printed to standard error whenever the result is computed.
Value debug_print(const Value& x, const PrintOptions& options = {});

}  // namespace tenon
