// Softmax along each of `rows` contiguous rows of `length` elements. `results` may be `logits`.
#pragma once

#include <array>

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

/// A number for each row, or one for all if the stride is 0.
struct RowAddend {
  static constexpr float kNothing = 0;

  const float* data = &kNothing;
  int64_t stride = 0;
};

/// Logits with a column for each softmax.
struct ColumnBlock {
  float* values;
  int64_t rows;
  /// The floats in a row, which are whole vectors.
  int64_t width;
  /// The logits are first multiplied by this, and then get each of the addends in turn.
  float scale = 1;
  std::array<RowAddend, 2> addends = {};
  /// If set, the results go here in bfloat16, two rows to each row of 32-bit words.
  float* pairs = nullptr;
};

/// Does the softmax of each column but for the last step, which is to multiply it by its factor.
void exponentiate_columns(const ColumnBlock& block, float* factors);

}  // namespace tenon::kernels
