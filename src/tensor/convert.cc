// Conversions between dtypes, with the results that TensorFlow gives on x86-64.
#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "tensor/float8.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

/// Truncates. NaN and values out of range give the lowest `Integer`, on every platform.
template <class Integer, class Float>
Integer truncate(Float value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  constexpr auto kBound = static_cast<Float>(kLowest);
  return value >= kBound && value < -kBound ? static_cast<Integer>(value) : kLowest;
}

template <class To, class From>
To convert(From value) {
  if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(value.real());
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (!std::is_floating_point_v<From> || std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_same_v<To, uint64_t>) {
    const bool large = value >= From{0x1p63} && value < From{0x1p64};
    return large ? static_cast<To>(value) : static_cast<To>(truncate<int64_t>(value));
  } else if constexpr (sizeof(To) == 8 || std::is_same_v<To, uint32_t>) {
    return static_cast<To>(truncate<int64_t>(value));
  } else {
    return static_cast<To>(truncate<int32_t>(value));
  }
}

template <class Visitor>
void visit_convertible(DType dtype, const Visitor& visitor) {
  dtype == DType::kBool ? visitor.template operator()<bool>() : visit_numeric(dtype, visitor);
}

template <class From, class To>
void convert_half(const Tensor& from, Tensor& to) {
  std::transform(from.data<From>(), from.data<From>() + from.size(), to.data<To>(),
                 [](From value) { return static_cast<To>(value); });
}

/// The matrix solvers convert all that they read and write. The inner loop's fixed length lets the
/// compiler vectorise it.
template <class From, class To>
void convert_floats(const Tensor& from, Tensor& to) {
  constexpr int kAtOnce = 8;
  const From* const in = from.data<From>();
  To* const out = to.data<To>();
  const int64_t size = from.size();
  int64_t i = 0;
  for (; i + kAtOnce <= size; i += kAtOnce) {
    for (int k = 0; k < kAtOnce; ++k) out[i + k] = static_cast<To>(in[i + k]);
  }
  for (; i < size; ++i) out[i] = static_cast<To>(in[i]);
}

/// Converts where neither side is a half type, or where the other side is float32.
void convert_directly(const Tensor& from, Tensor& to) {
  if (from.dtype() == DType::kFloat16) return convert_half<Float16, float>(from, to);
  if (from.dtype() == DType::kBFloat16) return convert_half<BFloat16, float>(from, to);
  if (to.dtype() == DType::kFloat16) return convert_half<float, Float16>(from, to);
  if (to.dtype() == DType::kBFloat16) return convert_half<float, BFloat16>(from, to);
  if (from.dtype() == DType::kFloat32 && to.dtype() == DType::kFloat64) {
    return convert_floats<float, double>(from, to);
  }
  if (from.dtype() == DType::kFloat64 && to.dtype() == DType::kFloat32) {
    return convert_floats<double, float>(from, to);
  }
  visit_convertible(from.dtype(), [&]<class From>() {
    visit_convertible(to.dtype(), [&]<class To>() {
      std::transform(from.data<From>(), from.data<From>() + from.size(), to.data<To>(),
                     [](From value) { return convert<To>(value); });
    });
  });
}

/// Converts through float64, so that nothing is rounded twice.
void convert_float8(const Tensor& from, Tensor& to) {
  if (!kFloat8.contains(from.dtype())) {
    const Tensor wide = cast(from, DType::kFloat64);
    std::ranges::transform(wide.values<double>(), storage<uint8_t>(to),
                           [&](double value) { return to_float8(value, to.dtype()); });
    return;
  }
  std::array<double, 256> values{};
  for (int bits = 0; bits < 256; ++bits) values[bits] = from_float8(bits, from.dtype());
  Tensor wide = uninitialized(DType::kFloat64, from.shape());
  std::transform(storage<uint8_t>(from), storage<uint8_t>(from) + from.size(), wide.data<double>(),
                 [&](uint8_t bits) { return values[bits]; });
  convert_elements(wide, to);
}

}  // namespace

void convert_elements(const Tensor& from, Tensor& to) {
  if (from.dtype() == to.dtype()) return copy_elements(from, 0, to, 0, to.size());
  constexpr DTypeSet kConvertible = kNumeric | kFloat8 | DType::kBool;
  if (!kConvertible.contains(from.dtype()) || !kConvertible.contains(to.dtype())) {
    fail(Code::kUnimplemented, "cannot cast {} to {}", from.dtype(), to.dtype());
  }
  require(from.size() == to.size(), "cannot convert {} to {}", from.shape(), to.shape());
  if (kFloat8.contains(from.dtype()) || kFloat8.contains(to.dtype())) {
    return convert_float8(from, to);
  }

  const bool has_half = kHalves.contains(from.dtype()) || kHalves.contains(to.dtype());
  if (!has_half || from.dtype() == DType::kFloat32 || to.dtype() == DType::kFloat32) {
    return convert_directly(from, to);
  }
  Tensor widened = uninitialized(DType::kFloat32, from.shape());
  convert_directly(from, widened);
  convert_directly(widened, to);
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = uninitialized(dtype, tensor.shape());
  convert_elements(tensor, result);
  return result;
}

}  // namespace tenon
