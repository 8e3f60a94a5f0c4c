// TensorFlow Federated's Computation message, of the kind that holds a TensorFlow graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/type.h"

namespace tenon::core {

/// The message's bindings have the structure of its type, so only their leaves are kept.
struct ComputationProto {
  /// A function type.
  Type type;
  /// A binary GraphDef, which is borrowed.
  std::string_view graph_def;
  /// A tensor's name for each leaf of the parameter, and of the result.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// Empty if there is none.
  std::string init_op = {};
  /// A string placeholder that each call fills with a value of its own, or empty. It is only read.
  std::string session_token = {};
};

/// Throws `Code::kUnimplemented`, naming the kind, for other kinds of computation, type or binding.
ComputationProto decode_computation(std::string_view wire);

/// There must be a name for each leaf, and no leaf may be a function.
std::string encode_computation(const ComputationProto& computation);

}  // namespace tenon::core
