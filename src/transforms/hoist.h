#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Whether a variable that is only looked up in becomes a weight too. It can then be rounded, but
/// each update of a few rows by another plan copies all of it.
enum class Tables : uint8_t { kLeave, kHoist };

/// Finds a body's weights, and keeps only the control edges that decide whether a node runs.
///
/// - Whatever depends only on constants and unwritten variables becomes a weight (see
///   `BodyBuilder`), outside every branch and loop. Its consumers take over its control inputs.
/// - Identities are bypassed, and waiting for a pure node becomes waiting for the effects and
///   branches that lead to it.
/// - A branch whose predicate is known is removed, or made unconditional.
///
/// Types are resolved on the way. The body is in dependency order, with calls inlined and refs
/// read.
Body hoist_weights(Body body, Tables tables = Tables::kLeave);

}  // namespace tenon::core
