#pragma once

#include "base/interruption.h"

namespace tenon {

/// For an op whose work can far exceed the sizes of its inputs and outputs. Counts `work`, in
/// elements read, and throws `Interrupted` if this thread's run is to stop.
inline void poll_interruption(int64_t work) {
  if (Watch* watch = Watch::current()) watch->poll(work);
}

}  // namespace tenon
