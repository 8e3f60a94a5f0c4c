#include "tenon/logic.h"

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "tenon/array.h"

namespace tenon {
namespace {

using core::emit;

Value reduce_truth(std::string_view op, const Value& x, const ReduceOptions& options) {
  const Value truth = x.dtype() == DType::kBool ? x : not_equal(x, 0);
  return emit_reduction(op, truth, options.axes, options.keep_dims);
}

/// Asks `op` of a floating-point value, or of either part of a complex one. No integer passes.
Value classify(std::string_view op, const Value& x) {
  if ((kInteger | DType::kBool).contains(x.dtype())) return zeros_like(cast(x, DType::kBool));
  if (!kComplex.contains(x.dtype())) return emit(op, {x});
  const core::Attrs attrs{{"Tout", x.dtype() == DType::kComplex64 ? f32 : f64}};
  return logical_or(emit(op, {emit("Real", {x}, attrs)}), emit(op, {emit("Imag", {x}, attrs)}));
}

}  // namespace

Value any(const Value& x, const ReduceOptions& options) { return reduce_truth("Any", x, options); }
Value all(const Value& x, const ReduceOptions& options) { return reduce_truth("All", x, options); }

Value isnan(const Value& x) { return classify("IsNan", x); }
Value isinf(const Value& x) { return classify("IsInf", x); }

Value isfinite(const Value& x) {
  if (kFloating.contains(x.dtype())) return emit("IsFinite", {x});
  return logical_not(logical_or(isnan(x), isinf(x)));
}

}  // namespace tenon
