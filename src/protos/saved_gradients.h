// Finding the custom gradients that a file holds for its nodes.
//
// A library registers a function under each gradient's name. A SavedModel's object graph adds what
// that function captures, and which of its results are None.
#pragma once

#include <memory>
#include <string_view>

#include "graph/function.h"

namespace tenon::core {

/// Records in nodes how their gradients are computed, in the form of `graph/custom_gradient.h`. A
/// node whose gradient the file does not fully hold stays as it is, and cannot be differentiated.
class SavedGradients {
 public:
  /// `object_graph` is a SavedObjectGraph, and may be empty.
  explicit SavedGradients(const FunctionLibrary& library, std::string_view object_graph = {});

  /// For a node outside every function, once it has its inputs.
  void attach(Node& node) const;
  /// For the nodes of the library's functions. Their bodies are still made at first use.
  void attach(FunctionLibrary& library) const;

 private:
  class Index;

  std::shared_ptr<const Index> index_;  // Null if the library registers no gradient.
};

}  // namespace tenon::core
