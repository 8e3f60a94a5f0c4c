#include "tenon/statistics.h"

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/logic.h"

namespace tenon {
namespace {

using core::emit;

/// TopKV2 sorts downwards, with the earliest of equal elements first. Reversing both its input and
/// its outputs gives a stable sort upwards. Returns its outputs before that second reversal.
std::vector<Value> sort_reversed_rows(const Value& rows) {
  with_rank_at_least(rows.shape(), 1, "what is sorted");
  const Value keys = rows.dtype() == DType::kBool ? cast(rows, i32) : rows;
  return core::emit_all("TopKV2", {flip(keys, {-1}), core::Extent(rows, -1).operand()});
}

}  // namespace

Value var(const Value& x, const VarianceOptions& options) {
  const Value numbers = as_inexact(x);
  const Value squares =
      squared_magnitudes(numbers - mean(numbers, {.axes = options.axes, .keep_dims = true}));
  const Value spread = mean(squares, {.axes = options.axes, .keep_dims = options.keep_dims});
  if (options.ddof == 0) return spread;
  const Value sizes = emit("Shape", {x}, {{"out_type", i64}});
  const Value count = cast(prod(options.axes.empty() ? sizes : take(sizes, options.axes)), f64);
  return spread * cast(count / maximum(count - options.ddof, 0), spread.dtype());
}

Value stddev(const Value& x, const VarianceOptions& options) { return sqrt(var(x, options)); }

Value logsumexp(const Value& x, const ReduceOptions& options) {
  const Value numbers = as_inexact(x);
  // The result does not depend on the shift, so neither does its gradient.
  const Value largest = stop_gradient(max(numbers, {.axes = options.axes, .keep_dims = true}));
  const Value shift = where(isfinite(largest), largest, 0);
  const Value logs = log(sum(exp(numbers - shift), options));
  return logs + (options.keep_dims ? shift : squeeze(shift, options.axes));
}

Value sort(const Value& x, int64_t axis) {
  const Value sorted = flip(sort_reversed_rows(swap_with_last(x, axis, "sort"))[0], {-1});
  return core::with_shape(swap_with_last(cast(sorted, x.dtype()), axis, "sort"), x.shape());
}

Value argsort(const Value& x, int64_t axis) {
  const Value rows = swap_with_last(x, axis, "argsort");
  const Value from_end = flip(sort_reversed_rows(rows)[1], {-1});
  const Value positions = cast(subtract((core::Extent(rows, -1) - 1).operand(), from_end), i64);
  return core::with_shape(swap_with_last(positions, axis, "argsort"), x.shape());
}

}  // namespace tenon
