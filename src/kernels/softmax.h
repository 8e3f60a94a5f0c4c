// Softmax along each of `rows` contiguous rows of `length` elements. `results` may be `logits`.
#pragma once

#include "base/threads.h"

namespace tenon::kernels {

void softmax(const float* logits, float* results, int64_t rows, int64_t length,
             const Threads& threads);
void softmax(const double* logits, double* results, int64_t rows, int64_t length,
             const Threads& threads);

void log_softmax(const float* logits, float* results, int64_t rows, int64_t length,
                 const Threads& threads);
void log_softmax(const double* logits, double* results, int64_t rows, int64_t length,
                 const Threads& threads);

}  // namespace tenon::kernels
