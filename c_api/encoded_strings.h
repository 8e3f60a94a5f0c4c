// String tensors as they were before TensorFlow 2.4: a 64-bit offset for each element, and then the
// elements, each a varint length and its bytes.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tenon::c_api {

/// Fills `strings` and returns true if `bytes` hold that many in the old layout, and not an array
/// of TF_TString.
bool read_encoded_strings(std::string_view bytes, std::span<std::string> strings);

}  // namespace tenon::c_api
