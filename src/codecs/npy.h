// NumPy's file format for one array.
#pragma once

#include <string>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// Whether `bytes` start as a .npy file does.
bool is_npy(std::string_view bytes);

/// Reads either byte order and either memory order. Strings lose their trailing NULs, which are
/// the format's padding, and Unicode strings become UTF-8.
Tensor decode_npy(std::string_view bytes);

/// NumPy lacks some dtypes: bfloat16 is written as float32, and quantized types as their integers.
/// Throws for resources and variants, and for a string that ends in NUL.
std::string encode_npy(const Tensor& tensor);

}  // namespace tenon
