#include "tenon/losses.h"

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/math.h"
#include "tenon/nn.h"
#include "tensor/dtypes.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

/// The targets in the predictions' dtype, once it is sure that their ranks and sizes agree.
Value targets_for(const Value& predictions, const Operand& targets) {
  require(kFloating.contains(predictions.dtype()),
          "a loss needs floating-point predictions, not {}", predictions.dtype());
  const Shape& shape = OperandParts(targets).shape();
  require(compatible(shape, predictions.shape()),
          "the targets must have the predictions' shape {}, not {}", predictions.shape(), shape);
  return core::with_shape(
      core::to_value(core::GraphBuilder::of(predictions), targets, predictions.dtype()),
      predictions.shape());
}

Value unit_vectors(const Value& x) {
  const double least = x.dtype() == DType::kFloat16 ? 1e-4 : 1e-12;
  return x * rsqrt(maximum(sum(square(x), {{-1}, true}), least));
}

}  // namespace

Value squared_error(const Value& predictions, const Operand& targets) {
  return square(predictions - targets_for(predictions, targets));
}

Value absolute_error(const Value& predictions, const Operand& targets) {
  return abs(predictions - targets_for(predictions, targets));
}

Value huber_loss(const Value& predictions, const Operand& targets, double delta) {
  require(delta > 0, "delta must be above 0, not {}", delta);
  const Value error = absolute_error(predictions, targets);
  const Value near = minimum(error, delta);
  return near * (error - near / 2);
}

Value binary_cross_entropy(const Value& logits, const Operand& labels) {
  // Unlike the usual form with `abs`, this one has the right gradient at 0.
  const Value truth = targets_for(logits, labels);
  return truth * softplus(-logits) + (1 - truth) * softplus(logits);
}

Value hinge_loss(const Value& scores, const Operand& labels) {
  return relu(1 - where(targets_for(scores, labels) > 0, scores, -scores));
}

Value kl_divergence(const Value& logits, const Operand& targets) {
  const Value truth = targets_for(logits, targets);
  // A class that cannot happen adds nothing, even if its logit is minus infinity.
  const Value is_zero = equal(truth, 0);
  const Value gap = log(where(is_zero, 1, truth)) - where(is_zero, 0, log_softmax(logits));
  return sum(truth * gap, {{-1}});
}

Value cosine_similarity(const Value& a, const Operand& b) {
  return sum(unit_vectors(targets_for(a, b)) * unit_vectors(a), {{-1}});
}

}  // namespace tenon
