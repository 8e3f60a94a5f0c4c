#pragma once

#include "tenon/dtype.h"

namespace tenon {

/// The integer dtype that a quantized dtype is stored as. Any other dtype is returned as it is.
constexpr DType without_quantization(DType dtype) {
  switch (dtype) {
    case DType::kQInt8: return DType::kInt8;
    case DType::kQUInt8: return DType::kUInt8;
    case DType::kQInt16: return DType::kInt16;
    case DType::kQUInt16: return DType::kUInt16;
    case DType::kQInt32: return DType::kInt32;
    default: return dtype;
  }
}

}  // namespace tenon
