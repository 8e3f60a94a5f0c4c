#include "ops/math/reduction.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "ops/math/scalars.h"

namespace tenon::core {
namespace {

using kernels::Reducer;

template <Reduction kReduction, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kReduction == Reduction::kMinimum) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  } else if constexpr (kReduction == Reduction::kMaximum) {
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  } else {
    return T(kReduction == Reduction::kProduct ? 1 : 0);
  }
}

template <Reduction kReduction, class T>
T take(T result, T x) {
  if constexpr (kReduction == Reduction::kSum) return result + x;
  if constexpr (kReduction == Reduction::kSumOfSquares) return result + conjugate(x) * x;
  if constexpr (kReduction == Reduction::kProduct) return result * x;
  if constexpr (kReduction == Reduction::kMinimum) return Smaller()(result, x);
  if constexpr (kReduction == Reduction::kMaximum) return Larger()(result, x);
}

template <Reduction kReduction, class T>
void reduce_rows(const void* input, void* output, int64_t count, int64_t length) {
  const auto* row = static_cast<const T*>(input);
  for (int64_t index = 0; index < count; ++index, row += length) {
    T result = identity<kReduction, T>();
    if constexpr (std::is_same_v<T, bool>) {
      if (length > 0 && std::memchr(row, result ? 0 : 1, length) != nullptr) result = !result;
    } else {
      for (int64_t i = 0; i < length; ++i) result = take<kReduction>(result, row[i]);
    }
    static_cast<T*>(output)[index] = result;
  }
}

template <Reduction kReduction, class T>
void reduce_columns(const void* input, void* output, int64_t count, int64_t length,
                    int64_t stride) {
  auto* results = static_cast<T*>(output);
  std::fill_n(results, count, identity<kReduction, T>());
  for (int64_t index = 0; index < length; ++index) {
    const T* row = static_cast<const T*>(input) + index * stride;
    for (int64_t i = 0; i < count; ++i) results[i] = take<kReduction>(results[i], row[i]);
  }
}

template <Reduction kReduction>
Reducer scalar_reducer(DType dtype) {
  const auto loops = []<class T>() {
    return Reducer{reduce_rows<kReduction, T>, reduce_columns<kReduction, T>, 2};
  };
  if constexpr (kReduction == Reduction::kMinimum || kReduction == Reduction::kMaximum) {
    if (dtype == DType::kBool) return loops.template operator()<bool>();
    if (dtype == DType::kFloat64) return loops.template operator()<double>();
  } else if (!kInteger.contains(dtype)) {
    return visit_types<double, complex64, complex128>(dtype, loops);
  }
  return visit_integer(dtype, loops);
}

Reducer find_reducer(Reduction reduction, DType dtype) {
  if (dtype == DType::kFloat32) return kernels::float_reducer(reduction);
  if (const auto reducer = kernels::integer_reducer(reduction, dtype)) return *reducer;
  switch (reduction) {
    case Reduction::kSum: return scalar_reducer<Reduction::kSum>(dtype);
    case Reduction::kSumOfSquares: return scalar_reducer<Reduction::kSumOfSquares>(dtype);
    case Reduction::kProduct: return scalar_reducer<Reduction::kProduct>(dtype);
    case Reduction::kMinimum: return scalar_reducer<Reduction::kMinimum>(dtype);
    case Reduction::kMaximum: return scalar_reducer<Reduction::kMaximum>(dtype);
  }
  return {};
}

}  // namespace

kernels::ReductionPlan plan_reduction(Reduction reduction, DType dtype, const Shape& shape,
                                      const std::vector<bool>& is_reduced) {
  const Reduction later = reduction == Reduction::kSumOfSquares ? Reduction::kSum : reduction;
  return {find_reducer(reduction, dtype), find_reducer(later, dtype), shape, is_reduced,
          element_size(dtype)};
}

void run_reduction(Run& op, const kernels::ReductionPlan& plan, const Tensor& input,
                   Tensor& output) {
  Tensor scratch;
  if (plan.scratch_count() > 0) scratch = op.temporary(input.dtype(), {plan.scratch_count()});
  plan.run(raw_data(input), raw_data(output), raw_data(scratch), op.threads());
}

}  // namespace tenon::core
