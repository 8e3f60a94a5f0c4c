// Facts about dtypes, and dispatch from a dtype to code for its C++ type.
#pragma once

#include <complex>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/integers.h"
#include "tenon/dtype.h"

namespace tenon {

using complex64 = std::complex<float>;
using complex128 = std::complex<double>;

/// What an element of a resource or variant tensor points to: a variable, a table, a list.
class Object {
 public:
  virtual ~Object() = default;
  /// For messages, such as "tensor list". Each subclass has the same text as its `kKind`.
  virtual std::string_view kind() const = 0;
};
using ObjectPtr = std::shared_ptr<Object>;

/// A set of dtypes.
class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(DType dtype)
      : bits_(static_cast<uint32_t>(dtype) < 32 ? 1U << static_cast<uint32_t>(dtype) : 0) {}

  constexpr bool contains(DType dtype) const { return (bits_ & DTypeSet(dtype).bits_) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

inline constexpr DTypeSet kHalves = DTypeSet(DType::kFloat16) | DType::kBFloat16;
inline constexpr DTypeSet kFloating = kHalves | DType::kFloat32 | DType::kFloat64;
inline constexpr DTypeSet kComplex = DTypeSet(DType::kComplex64) | DType::kComplex128;
inline constexpr DTypeSet kIndex = DTypeSet(DType::kInt32) | DType::kInt64;
inline constexpr DTypeSet kSigned = kIndex | DType::kInt8 | DType::kInt16;
inline constexpr DTypeSet kUnsigned =
    DTypeSet(DType::kUInt8) | DType::kUInt16 | DType::kUInt32 | DType::kUInt64;
inline constexpr DTypeSet kInteger = kSigned | kUnsigned;
inline constexpr DTypeSet kReal = kFloating | kInteger;
inline constexpr DTypeSet kInexact = kFloating | kComplex;
inline constexpr DTypeSet kNumeric = kReal | kComplex;
inline constexpr DTypeSet kQuantized =
    DTypeSet(DType::kQInt8) | DType::kQUInt8 | DType::kQInt16 | DType::kQUInt16 | DType::kQInt32;
/// Floats of one byte. They are stored, moved and cast, and no arithmetic takes them.
inline constexpr DTypeSet kFloat8 = DTypeSet(DType::kFloat8E5M2) | DType::kFloat8E4M3FN;
inline constexpr DTypeSet kObjects = DTypeSet(DType::kResource) | DType::kVariant;
/// Elements that are nothing but their bytes.
inline constexpr DTypeSet kPlain = kNumeric | kQuantized | kFloat8 | DType::kBool;
inline constexpr DTypeSet kAnyDType = kPlain | kObjects | DType::kString;

/// Bytes that an element takes in a tensor. Throws for a dtype outside `kAnyDType`.
size_t element_size(DType dtype);

/// The inverse of `to_string`.
std::optional<DType> parse_dtype(std::string_view name);

template <class T>
inline constexpr bool kIsComplex = kComplex.contains(kDTypeOf<T>);

[[noreturn]] void refuse_dtype(DType dtype);

/// Calls `visitor.operator()<T>()` for the one of `Types` that is `dtype`'s, and returns its
/// result.
template <class Type, class... Types, class Visitor>
decltype(auto) visit_types(DType dtype, Visitor&& visitor) {
  if (dtype == kDTypeOf<Type>) return visitor.template operator()<Type>();
  if constexpr (sizeof...(Types) > 0) {
    return visit_types<Types...>(dtype, visitor);
  } else {
    refuse_dtype(dtype);
  }
}

// These leave out float16 and bfloat16, which plans compute through float32.

template <class Visitor>
decltype(auto) visit_floating(DType dtype, Visitor&& visitor) {
  return visit_types<float, double>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_inexact(DType dtype, Visitor&& visitor) {
  return visit_types<float, double, complex64, complex128>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_index(DType dtype, Visitor&& visitor) {
  return visit_types<int32_t, int64_t>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_integer(DType dtype, Visitor&& visitor) {
  return visit_types<int32_t, int64_t, uint8_t, int8_t, int16_t, uint16_t, uint32_t, uint64_t>(
      dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_real(DType dtype, Visitor&& visitor) {
  return kInteger.contains(dtype) ? visit_integer(dtype, visitor) : visit_floating(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_numeric(DType dtype, Visitor&& visitor) {
  return kInteger.contains(dtype) ? visit_integer(dtype, visitor) : visit_inexact(dtype, visitor);
}

/// For code that only moves elements: visits one stand-in type for all the plain dtypes of a size,
/// `std::string`, or `ObjectPtr`. Reach the elements with `storage<T>(tensor)`.
template <class Visitor>
decltype(auto) visit_storage(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kString) return visitor.template operator()<std::string>();
  if (kObjects.contains(dtype)) return visitor.template operator()<ObjectPtr>();
  switch (element_size(dtype)) {
    case 1: return visitor.template operator()<uint8_t>();
    case 2: return visitor.template operator()<uint16_t>();
    case 4: return visitor.template operator()<uint32_t>();
    case 8: return visitor.template operator()<uint64_t>();
    default: return visitor.template operator()<complex128>();
  }
}

}  // namespace tenon

template <>
struct fmt::formatter<tenon::DType> : tenon::ToStringFormatter {};
