#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// What a graph says of one of its nodes.
struct NodeInfo {
  std::string name;
  /// TensorFlow's name for the op, such as "MatMul".
  std::string op;
};

/// A computation graph. Copies are cheap and share it. It holds no state: a `Session` does.
class Graph {
 public:
  /// The graph of a GraphDef, MetaGraph or SavedModel, binary or text. No variable is restored:
  /// `Model` does that. Throws `Error`.
  static Graph load(const std::string& path);
  /// As `load`, from the bytes of the file, which are not kept.
  static Graph parse(std::string_view bytes);

  /// In the order of the file.
  std::vector<NodeInfo> nodes() const;

 private:
  friend struct Handles;
  struct Impl;

  explicit Graph(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace tenon
