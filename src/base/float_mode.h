#pragma once

#include "base/integers.h"

namespace tenon {

/// While it lives, this thread flushes denormal floats to zero, as TensorFlow's kernels do.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace tenon
