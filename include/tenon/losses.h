// Losses, beside `cross_entropy` of tenon/nn.h. None takes a mean, so that examples can be weighed
// first. The two arguments must have the same shape: broadcasting [n, 1] with [n] would compare
// every prediction with every target.
#pragma once

#include "tenon/value.h"

namespace tenon {

Value squared_error(const Value& predictions, const Operand& targets);
Value absolute_error(const Value& predictions, const Operand& targets);
/// Half the squared error up to `delta`, and a straight line beyond.
Value huber_loss(const Value& predictions, const Operand& targets, double delta = 1);

/// The cross entropy of `sigmoid(logits)` with labels from 0 to 1. It stays finite.
Value binary_cross_entropy(const Value& logits, const Operand& labels);
/// `max(0, 1 - scores * labels)`. A label that is not above 0 counts as -1, and any other as 1.
Value hinge_loss(const Value& scores, const Operand& labels);

/// How far `softmax(logits)` is from the probabilities `targets`, along the last axis.
Value kl_divergence(const Value& logits, const Operand& targets);
/// Along the last axis. It is 0 where either vector is all zeros.
Value cosine_similarity(const Value& a, const Operand& b);

}  // namespace tenon
