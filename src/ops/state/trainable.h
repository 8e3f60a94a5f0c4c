// Whether training should change a variable. The mark is an attribute that TensorFlow passes over,
// so it stays with the node in every format.
#pragma once

#include "graph/node.h"

namespace tenon::core {

inline constexpr std::string_view kNotTrainable = "_not_trainable";

inline void mark_not_trainable(Node& variable) { variable.attrs.set(kNotTrainable, true); }

inline bool is_trainable(const Node& variable) {
  return variable.attrs.find(kNotTrainable) == nullptr;
}

}  // namespace tenon::core
