#include "ops/state/update.h"

#include <algorithm>
#include <utility>

#include "kernels/binary.h"

namespace tenon::core {
namespace {

kernels::Binary binary_function(Update how) {
  switch (how) {
    case Update::kSubtract: return kernels::Binary::kSub;
    case Update::kMultiply: return kernels::Binary::kMul;
    case Update::kDivide: return kernels::Binary::kDiv;
    case Update::kMinimum: return kernels::Binary::kMinimum;
    case Update::kMaximum: return kernels::Binary::kMaximum;
    default: return kernels::Binary::kAdd;
  }
}

template <class T>
T combined(Update how, T old, T change) {
  if (how == Update::kAdd) return old + change;
  if (how == Update::kSubtract) return old - change;
  if constexpr (std::is_integral_v<T>) {
    // Products wrap around, as the quotient of the lowest number and -1 does.
    if (how == Update::kMultiply || (how == Update::kDivide && std::cmp_equal(change, -1))) {
      return static_cast<T>(static_cast<uint64_t>(old) * static_cast<uint64_t>(change));
    }
    require(how != Update::kDivide || change != 0, "integer division by zero");
  }
  if (how == Update::kMultiply) return old * change;
  if (how == Update::kDivide) return old / change;
  if constexpr (std::is_arithmetic_v<T>) {
    return how == Update::kMinimum ? std::min(old, change) : std::max(old, change);
  } else {
    fail("complex numbers have no order");
  }
}

template <class T>
void combine_elements(Update how, const T* from, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    const void* const operands[] = {to, from};
    kernels::binary_kernel(binary_function(how)).loop(operands, to, count, 0);
  } else {
    using Wide = std::conditional_t<kHalves.contains(kDTypeOf<T>), float, T>;
    for (int64_t i = 0; i < count; ++i) {
      to[i] = static_cast<T>(combined(how, static_cast<Wide>(to[i]), static_cast<Wide>(from[i])));
    }
  }
}

}  // namespace

void update_elements(Update how, const Tensor& from, int64_t from_offset, Tensor& to,
                     int64_t to_offset, int64_t count) {
  if (how == Update::kReplace) return copy_elements(from, from_offset, to, to_offset, count);
  const auto update = [&]<class T>() {
    combine_elements(how, from.data<T>() + from_offset, to.data<T>() + to_offset, count);
  };
  if (kHalves.contains(to.dtype())) return visit_types<Float16, BFloat16>(to.dtype(), update);
  visit_numeric(to.dtype(), update);
}

}  // namespace tenon::core
