#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Puts casts around each op that computes on float16 or bfloat16, so that it runs in float32. The
/// body is, and stays, in dependency order.
Body upcast_half(Body body);

}  // namespace tenon::core
