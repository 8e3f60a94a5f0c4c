#pragma once

#include "graph/graph.h"

namespace tenon::core {

/// Whether a Placeholder's empty shape is a scalar's. In older graphs it stands for any shape.
inline bool has_scalar_placeholders(const Versions& versions) { return versions.producer > 21; }

}  // namespace tenon::core
