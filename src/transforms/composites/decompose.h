// Composite ops as calls of plain ones. transforms/stablehlo/translate applies this wherever it
// translates XLA's ops.
#pragma once

#include <string_view>
#include <vector>

#include "graph/function.h"
#include "graph/op_context.h"

namespace tenon::core {

/// Whether the op is one of ops/foreign/composite_ops.cc.
bool is_composite(std::string_view op);

/// Whether only plans make the op, so that no file or client may name it. The other ops whose names
/// start with `_` are Grappler's.
bool is_plan_only(const Op& op);

/// Whether the decomposition depends on sizes that inlining may yet reveal.
bool needs_sizes(const Node& node);

/// A call without edges that computes what the node does, given what is known of its inputs. Its
/// functions are added to `library`. Throws if the node asks for something that Tenon lacks.
Node decompose(const Node& node, const std::vector<Fact>& inputs, FunctionLibrary& library);

}  // namespace tenon::core
