#pragma once

#include "base/threads.h"

namespace tenon::kernels {

/// Each element is divided by `(bias + alpha * sum) ^ beta`, where `sum` is that of the squares of
/// the channels within `radius` of its own.
struct LocalResponse {
  int64_t radius;  // At most the number of channels.
  float bias;
  float alpha;
  float beta;
};

void normalize_local_response(const LocalResponse& response, const float* in, float* out,
                              int64_t pixels, int64_t channels, const Threads& threads);

}  // namespace tenon::kernels
