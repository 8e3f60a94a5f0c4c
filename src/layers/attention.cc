#include <cmath>

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon {
namespace {

Value swap_heads_and_positions(const Value& x) { return transpose(x, {0, 2, 1, 3}); }

}  // namespace

Value attention_weights(const Value& query, const Value& key, const AttentionOptions& options) {
  const int64_t features = with_rank(query.shape(), 4, "the queries")[-1];
  require(options.scale || features > 0, "attention needs a scale, or the queries' last size");
  Value scores = matmul(swap_heads_and_positions(query), swap_heads_and_positions(key),
                        {.transpose_b = true}) *
                 options.scale.value_or(1 / std::sqrt(features));
  if (options.mask.is_valid()) {
    // A plan fuses a mask that is added. A query that sees no key weighs them all alike.
    const double hidden = scores.dtype() == DType::kFloat16 ? -3e4 : -1e30;
    scores = scores + cast(logical_not(options.mask), scores.dtype()) * hidden;
  }
  return softmax(scores);
}

Value attend(const Value& weights, const Value& value) {
  return swap_heads_and_positions(matmul(weights, swap_heads_and_positions(value)));
}

Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options) {
  return attend(attention_weights(query, key, options), value);
}

Value causal_mask(const Value& query, const Value& key) {
  const auto positions = [](const Value& x) {
    return arange(x.graph(), 0, core::Extent(x, 1).operand(), {.dtype = i32});
  };
  return expand_dims(positions(query), 1) >= positions(key);
}

}  // namespace tenon
