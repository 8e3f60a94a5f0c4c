#include "runtime/fusion.h"

namespace tenon::core {

Body fuse(Body body) { return body; }

}  // namespace tenon::core
