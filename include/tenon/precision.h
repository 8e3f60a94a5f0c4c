// How exactly products with weights are computed.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

/// The numbers in which convolutions, dense layers and embedding tables hold their weights and
/// multiply. Everything else stays in float32, and files and variables keep their dtype.
enum class Precision : uint8_t {
  /// TensorFlow's results.
  kFloat32,
  /// Half the memory, with errors of some tenths of a percent.
  kBFloat16,
  /// A quarter of the memory, with errors of a few percent. It needs no calibration.
  kInt8,
};

/// "float32", "bfloat16" or "int8".
std::string_view to_string(Precision precision);
/// The inverse of `to_string`. Throws `Error` for any other name.
Precision parse_precision(std::string_view name);

}  // namespace tenon
