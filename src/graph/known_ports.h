// The inputs and outputs of a node that has not been checked: its op may be a function or unknown,
// and its attributes may be damaged.
#pragma once

#include <optional>
#include <vector>

#include "graph/function.h"
#include "graph/node_types.h"

namespace tenon::core {

/// That of the node's op, or of the function that it uses as its op. Null if there is neither.
const Schema* find_signature(const Node& node, const FunctionLibrary& library);

/// Nothing if they cannot be told.
std::optional<std::vector<Port>> known_inputs(const Node& node, const FunctionLibrary& library);
std::optional<std::vector<Port>> known_outputs(const Node& node, const FunctionLibrary& library);

}  // namespace tenon::core
