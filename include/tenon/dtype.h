#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>

namespace tenon {

/// Element types, with TensorFlow's numbering.
enum class DType : std::int32_t {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQInt8 = 11,
  kQUInt8 = 12,
  kQInt32 = 13,
  kBFloat16 = 14,
  kQInt16 = 15,
  kQUInt16 = 16,
  kUInt16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kResource = 20,
  kVariant = 21,
  kUInt32 = 22,
  kUInt64 = 23,
  kFloat8E5M2 = 24,
  kFloat8E4M3FN = 25,
};

inline constexpr DType f32 = DType::kFloat32;
inline constexpr DType f64 = DType::kFloat64;
inline constexpr DType i32 = DType::kInt32;
inline constexpr DType i64 = DType::kInt64;

/// The name that TensorFlow's Python API uses, such as "float32".
std::string to_string(DType dtype);

/// Storage for an IEEE half. Conversion from float rounds to nearest even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// Storage for the upper half of a float. Conversion from float rounds to nearest even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

/// The dtype whose elements are the C++ type `T`.
template <class T>
inline constexpr DType kDTypeOf = DType::kInvalid;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <> inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <> inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <> inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <> inline constexpr DType kDTypeOf<std::int8_t> = DType::kInt8;
template <> inline constexpr DType kDTypeOf<std::int16_t> = DType::kInt16;
template <> inline constexpr DType kDTypeOf<std::int32_t> = DType::kInt32;
template <> inline constexpr DType kDTypeOf<std::int64_t> = DType::kInt64;
template <> inline constexpr DType kDTypeOf<std::uint8_t> = DType::kUInt8;
template <> inline constexpr DType kDTypeOf<std::uint16_t> = DType::kUInt16;
template <> inline constexpr DType kDTypeOf<std::uint32_t> = DType::kUInt32;
template <> inline constexpr DType kDTypeOf<std::uint64_t> = DType::kUInt64;
template <> inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <> inline constexpr DType kDTypeOf<std::complex<float>> = DType::kComplex64;
template <> inline constexpr DType kDTypeOf<std::complex<double>> = DType::kComplex128;
template <> inline constexpr DType kDTypeOf<std::string> = DType::kString;
// clang-format on

}  // namespace tenon
