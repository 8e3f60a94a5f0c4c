// Comparisons, and operations on truth values and on bits.
#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/math/elementwise.h"
#include "ops/vmap.h"
#include "tensor/quantized.h"

namespace tenon::core {
namespace {

constexpr DTypeSet kBool = DType::kBool;
constexpr DTypeSet kComparable = kNumeric | kBool;

bool can_broadcast(const Shape& a, const Shape& b) {
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a[-back] != b[-back] && a[-back] != 1 && b[-back] != 1) return false;
  }
  return true;
}

/// Shapes that do not broadcast may be allowed, and then give the single answer "not equal".
void infer_equality(Infer& op) {
  const Shape& a = op.shape(0);
  const Shape& b = op.shape(1);
  if (op.attr<bool>("incompatible_shape_error") || a.rank() == 0 || b.rank() == 0) {
    infer_broadcast(op);
  } else if (a.is_known() && b.is_known()) {
    op.set_output(0, can_broadcast(a, b) ? broadcast(a, b) : Shape::scalar());
  }
}

template <Binary kSimd, class Compare>
ElementKernel equality_kernel(DType dtype) {
  return choose_kernel<kComparable, kSimd, Compare, 0, 1>(without_quantization(dtype));
}

template <Binary kSimd, class Compare>
void run_equality(Run& op) {
  if (op.output_shape(0).rank() < op.shape(0).rank()) {
    *op.output(0).data<bool>() = kSimd == Binary::kNotEqual;
  } else if (op.dtype(0) == DType::kString) {
    run_on_strings(op, Compare());
  } else {
    run_elementwise(op, equality_kernel<kSimd, Compare>);
  }
}

/// Shifts go no further than the type is wide.
template <class T>
int shift_count(T requested) {
  return static_cast<int>(std::clamp<T>(requested, 0, 8 * sizeof(T) - 1));
}

}  // namespace

void register_logic_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Equal(x: T, y: T) -> (z: bool) where T: numeric | quantized | bool | string, "
                 "incompatible_shape_error: bool = true",
       .infer = infer_equality,
       .run = run_equality<Binary::kEqual, std::equal_to<>>,
       .vmap = vmap_elementwise},
      {.schema = "NotEqual(x: T, y: T) -> (z: bool) where T: numeric | quantized | bool | string, "
                 "incompatible_shape_error: bool = true",
       .infer = infer_equality,
       .run = run_equality<Binary::kNotEqual, std::not_equal_to<>>,
       .vmap = vmap_elementwise},
      binary_op<kFloating>(
          "ApproximateEqual(x: T, y: T) -> (z: bool) where T: floating, tolerance: float = 1e-05",
          [](auto x, auto y, float tolerance) { return std::abs(x - y) <= tolerance; }, nullptr,
          infer_equal_shapes),
      binary_op<kReal, Binary::kLess>("Less(x: T, y: T) -> (z: bool) where T: real", std::less()),
      binary_op<kReal, Binary::kLessEqual>("LessEqual(x: T, y: T) -> (z: bool) where T: real",
                                           std::less_equal()),
      binary_op<kReal, Binary::kGreater>("Greater(x: T, y: T) -> (z: bool) where T: real",
                                         std::greater()),
      binary_op<kReal, Binary::kGreaterEqual>("GreaterEqual(x: T, y: T) -> (z: bool) where T: real",
                                              std::greater_equal()),

      binary_op<kBool>("LogicalAnd(x: bool, y: bool) -> (z: bool)", std::bit_and()),
      binary_op<kBool>("LogicalOr(x: bool, y: bool) -> (z: bool)", std::bit_or()),
      unary_op<kBool>("LogicalNot(x: bool) -> (y: bool)", std::logical_not()),

      binary_op<kInteger>("BitwiseAnd(x: T, y: T) -> (z: T) where T: integer", std::bit_and()),
      binary_op<kInteger>("BitwiseOr(x: T, y: T) -> (z: T) where T: integer", std::bit_or()),
      binary_op<kInteger>("BitwiseXor(x: T, y: T) -> (z: T) where T: integer", std::bit_xor()),
      unary_op<kInteger>("Invert(x: T) -> (y: T) where T: integer", std::bit_not()),
      binary_op<kInteger>("LeftShift(x: T, y: T) -> (z: T) where T: integer",
                          [](auto x, auto y) { return x << shift_count(y); }),
      binary_op<kInteger>("RightShift(x: T, y: T) -> (z: T) where T: integer",
                          [](auto x, auto y) { return x >> shift_count(y); }),
  });
}

}  // namespace tenon::core
