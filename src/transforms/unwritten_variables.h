#pragma once

#include <vector>

#include "graph/body.h"

namespace tenon::core {

/// For each node that reads the whole value of a variable which the body cannot write, the node
/// that names that variable; `kNoNode` for all others. The body is in dependency order, with calls
/// inlined. A lookup of rows counts as such a read if `with_lookups`.
std::vector<NodeId> find_unwritten_reads(const Body& body, bool with_lookups);

}  // namespace tenon::core
