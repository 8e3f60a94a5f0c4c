#include "data/conversion.h"

#include <algorithm>
#include <cmath>

#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

bool is_finite(complex128 number) {
  return std::isfinite(number.real()) && std::isfinite(number.imag());
}

bool keeps_meaning(complex128 before, complex128 after, DType dtype) {
  if (!(kInexact | kFloat8).contains(dtype)) return before == after;
  return is_finite(before) == is_finite(after) && (kComplex.contains(dtype) || before.imag() == 0);
}

}  // namespace

Tensor convert_input(const Tensor& value, DType dtype) {
  if (value.dtype() == dtype || dtype == DType::kInvalid) return value;
  if (value.size() == 0) return {dtype, value.shape()};
  require(kPlain.contains(value.dtype()) && kPlain.contains(dtype),
          "it takes {}, but the value is {}", dtype, describe(value));

  const Tensor converted = cast(value, without_quantization(dtype));
  constexpr int64_t kComparedAtOnce = 4096;
  for (int64_t first = 0; first < value.size(); first += kComparedAtOnce) {
    const int64_t count = std::min(kComparedAtOnce, value.size() - first);
    const Tensor before = cast(view(value, first, {count}), DType::kComplex128);
    const Tensor after = cast(view(converted, first, {count}), DType::kComplex128);
    for (int64_t i = 0; i < count; ++i) {
      if (keeps_meaning(before.data<complex128>()[i], after.data<complex128>()[i], dtype)) continue;
      fail("it takes {}, which cannot hold the value {}", dtype,
           to_string(view(value, first + i, {})));
    }
  }
  return reinterpret(converted, dtype, value.shape());
}

}  // namespace tenon::cli
