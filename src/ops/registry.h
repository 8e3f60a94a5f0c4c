#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/node.h"
#include "graph/op.h"

namespace tenon::core {

/// Every op that Tenon knows.
const OpRegistry& builtin_ops();

/// A node whose op is looked up among the built-in ones.
Node make_node(std::string_view op, std::vector<Output> inputs = {}, Attrs attrs = {});

}  // namespace tenon::core
