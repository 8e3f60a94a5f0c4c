// Defining an elementwise op by its schema, its function of single elements and its derivative:
//
//   binary_op<kNumeric, Binary::kSub>("Sub(x: T, y: T) -> (z: T) where T: numeric", std::minus(),
//                                     kSubVjp)
//
// The function is compiled into one small loop for each dtype of the set. For float32 the SIMD
// kernel, if one is named, takes its place. A function may take the op's float attribute last.
#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>

#include "kernels/binary.h"
#include "kernels/broadcast.h"
#include "kernels/unary.h"
#include "ops/family.h"
#include "ops/vmap.h"

namespace tenon::core {

using kernels::Binary;
using kernels::ElementKernel;
using kernels::ElementwisePlan;
using kernels::Ternary;
using kernels::Unary;

inline constexpr DTypeSet kSignedNumeric = kInexact | kSigned;

/// Gives the kernel for the dtype of an op's last input.
using KernelChoice = ElementKernel (*)(DType);

/// Output 0 has the one shape that all the inputs must have.
void infer_equal_shapes(Infer& op);

/// How each input broadcasts to output 0.
std::vector<kernels::Broadcast> broadcast_inputs(const Run& op);
/// The same, but with one input's elements seen under another shape.
std::vector<kernels::Broadcast> broadcast_inputs(const Run& op, int input, const Shape& seen_as);

ElementwisePlan plan_elementwise(const Run& op, KernelChoice choose,
                                 std::vector<kernels::Broadcast> inputs);
void run_elementwise(Run& op, const ElementwisePlan& plan);
/// Plans with NumPy's broadcasting, and runs.
void run_elementwise(Run& op, KernelChoice choose);

/// Computes output 0 from two string inputs that broadcast.
template <class Function>
void run_on_strings(Run& op, const Function& function) {
  const auto& views = op.prepared([&] { return broadcast_inputs(op); });
  const auto* a = op.input(0).data<std::string>();
  const auto* b = op.input(1).data<std::string>();
  const std::span results = op.output(0).values<decltype(function(*a, *b))>();
  const int64_t length = std::min(views[0].row_length(), views[1].row_length());
  const int64_t a_step = views[0].is_constant_in_rows() ? 0 : 1;
  const int64_t b_step = views[1].is_constant_in_rows() ? 0 : 1;
  for (int64_t row = 0; row < std::ssize(results); row += length) {
    const std::string* left = a + views[0].index(row);
    const std::string* right = b + views[1].index(row);
    for (int64_t i = 0; i < length; ++i) {
      results[row + i] = function(left[i * a_step], right[i * b_step]);
    }
  }
}

/// Addition, for any numeric dtype.
ElementKernel add_kernel(DType dtype);

template <class Function, class... Inputs>
auto call_with_parameter([[maybe_unused]] float parameter, Inputs... inputs) {
  if constexpr (std::is_invocable_v<Function, Inputs...>) {
    return Function()(inputs...);
  } else {
    return Function()(inputs..., parameter);
  }
}

/// The `kernels::ElementLoop` of a function whose inputs, numbered by `kInputs`, are all `T`.
template <class Function, class T, size_t... kInputs>
void element_loop(const void* const* inputs, void* output, int64_t count, float parameter) {
  const std::array operands{static_cast<const T*>(inputs[kInputs])...};
  using Returned = decltype(call_with_parameter<Function>(parameter, *operands[kInputs]...));
  // C++ does the arithmetic of small integers in int.
  using Result = std::conditional_t<std::is_same_v<Returned, int>, T, Returned>;
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Result*>(output)[i] =
        static_cast<Result>(call_with_parameter<Function>(parameter, operands[kInputs][i]...));
  }
}

inline ElementKernel simd_kernel(Unary function) { return kernels::unary_kernel(function); }
inline ElementKernel simd_kernel(Binary function) { return kernels::binary_kernel(function); }
inline ElementKernel simd_kernel(Ternary function) { return kernels::ternary_kernel(function); }

/// A `KernelChoice`.
template <const DTypeSet& kDTypes, auto kSimd, class Function, size_t... kInputs>
ElementKernel choose_kernel(DType dtype) {
  constexpr bool kHasSimd = std::is_enum_v<decltype(kSimd)>;
  if constexpr (kHasSimd) {
    if (dtype == DType::kFloat32) return simd_kernel(kSimd);
  }
  const auto choose = [&]<class T>() -> ElementKernel {
    if constexpr (!kDTypes.contains(kDTypeOf<T>) || (kHasSimd && std::is_same_v<T, float>)) {
      refuse_dtype(dtype);
    } else {
      return {.loop = element_loop<Function, T, kInputs...>,
              .cycles = std::is_integral_v<T> ? 1.0F : 8.0F};
    }
  };
  return dtype == DType::kBool ? choose.template operator()<bool>() : visit_numeric(dtype, choose);
}

template <KernelChoice kChoose>
constexpr OpDef elementwise_op(std::string_view schema, void (*infer)(Infer&),
                               void (*vjp)(Vjp&) = nullptr) {
  return {.schema = schema,
          .infer = infer,
          .run = [](Run& op) { run_elementwise(op, kChoose); },
          .may_overwrite = {0, 1, 2},
          .vjp = vjp,
          .vmap = vmap_elementwise};
}

template <const DTypeSet& kDTypes, auto kSimd = nullptr, class Function>
constexpr OpDef unary_op(std::string_view schema, Function /*function*/,
                         void (*vjp)(Vjp&) = nullptr, void (*infer)(Infer&) = infer_same_shape) {
  return elementwise_op<choose_kernel<kDTypes, kSimd, Function, 0>>(schema, infer, vjp);
}

template <const DTypeSet& kDTypes, auto kSimd = nullptr, class Function>
constexpr OpDef binary_op(std::string_view schema, Function /*function*/,
                          void (*vjp)(Vjp&) = nullptr, void (*infer)(Infer&) = infer_broadcast) {
  return elementwise_op<choose_kernel<kDTypes, kSimd, Function, 0, 1>>(schema, infer, vjp);
}

}  // namespace tenon::core
