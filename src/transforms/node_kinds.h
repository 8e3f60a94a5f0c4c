// Kinds of nodes that several passes make or look for.
#pragma once

#include <string_view>
#include <vector>

#include "graph/function.h"

namespace tenon::core {

/// The `shared_name` by which TensorFlow asks for a new resource whenever the handle's node runs,
/// which dies with its last handle.
inline constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Node make_constant(const Tensor& value);

/// Whether the node is a placeholder, with or without a default.
bool is_input(const Node& node);

/// Whether the node is an Identity through which gradients pass unchanged as well.
bool is_plain_identity(const Node& node);

/// How a node uses functions.
enum class Functional : uint8_t { kNone, kCall, kBranches, kLoop };

Functional functional_kind(const Node& node, const FunctionLibrary& library);

/// A call's function, a conditional's branches, or a loop's body and then its condition.
std::vector<FunctionAttr> callees_of(const Node& node, const FunctionLibrary& library);
/// Sets what `callees_of` gives, in a node whose op is not a function's name.
void set_callees(Node& node, const std::vector<FunctionAttr>& callees);

}  // namespace tenon::core
