// Finding a model's layers by their own names. A graph has no layers, but it names each node after
// the scopes that it was made in, such as "functional/pool/Mean". A layer is such a scope.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/body.h"
#include "graph/function.h"

namespace tenon::core {

class LayerIndex {
 public:
  /// The body's calls must be inlined, and it must be in dependency order. Both are borrowed.
  LayerIndex(const Body& body, const FunctionLibrary& library);

  /// The paths of the scopes that compute something from the inputs, in the order of the body.
  std::vector<std::string> names() const;
  /// What the layer hands on. `name` is the end of its path, or of a node's. Throws, with the
  /// choices, unless that leaves one tensor.
  Output output_of(std::string_view name) const;

 private:
  static constexpr int kRoot = 0;

  struct Scope {
    int parent = kRoot;
    std::string name;
    bool has_children = false;
    /// Whether a node in it depends on the inputs.
    bool is_computed = false;
  };

  int scope_of(const std::string& node_name);
  void restore_names();
  std::string path_of(int scope) const;
  bool ends_with(int scope, std::string_view name) const;
  int find(std::string_view name) const;
  std::vector<Output> exits_of(int scope) const;

  const Body& body_;
  const FunctionLibrary& library_;
  std::vector<Scope> scopes_;  // Each comes after its parent.
  std::map<std::pair<int, std::string>, int> children_;
  // By node. Each node's name is itself a scope.
  std::vector<int> places_;
  std::vector<bool> is_computed_;
};

}  // namespace tenon::core
