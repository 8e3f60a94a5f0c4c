#include "ops/state/update.h"

#include "kernels/binary.h"

namespace tenon::core {
namespace {

template <class T>
void add_or_subtract(Update how, const T* from, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    const auto function = how == Update::kAdd ? kernels::Binary::kAdd : kernels::Binary::kSub;
    const void* const operands[] = {to, from};
    kernels::binary_kernel(function).loop(operands, to, count, 0);
  } else {
    using Wide = std::conditional_t<kHalves.contains(kDTypeOf<T>), float, T>;
    for (int64_t i = 0; i < count; ++i) {
      const auto old = static_cast<Wide>(to[i]);
      const auto change = static_cast<Wide>(from[i]);
      to[i] = static_cast<T>(how == Update::kAdd ? old + change : old - change);
    }
  }
}

}  // namespace

void update_elements(Update how, const Tensor& from, int64_t from_offset, Tensor& to,
                     int64_t to_offset, int64_t count) {
  if (how == Update::kReplace) return copy_elements(from, from_offset, to, to_offset, count);
  const auto update = [&]<class T>() {
    add_or_subtract(how, from.data<T>() + from_offset, to.data<T>() + to_offset, count);
  };
  if (kHalves.contains(to.dtype())) return visit_types<Float16, BFloat16>(to.dtype(), update);
  visit_numeric(to.dtype(), update);
}

}  // namespace tenon::core
