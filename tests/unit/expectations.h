// What many tests say about tensors and errors.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "tenon/error.h"
#include "tenon/tensor.h"

namespace tenon {

inline std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

/// Matches a function that throws an `Error` with this in its message.
inline auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
}

inline void expect_refused(const std::string& cause, const std::function<void()>& action) {
  EXPECT_THAT(action, refuses(cause));
}

}  // namespace tenon
