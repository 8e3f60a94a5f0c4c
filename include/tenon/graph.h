#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/value.h"

namespace tenon {

class Function;

/// What a graph says of one of its nodes.
struct NodeInfo {
  std::string name;
  /// TensorFlow's name for the op, such as "MatMul".
  std::string op;
};

struct VariableOptions {
  /// Whether `trainable_variables` lists it.
  bool trainable = true;
};

/// A computation graph. Copies are cheap and share it. It holds no state: a `Session` does.
/// Nodes may be added at any time except while another thread uses the graph.
class Graph {
 public:
  /// An empty graph.
  Graph();

  /// The graph of a GraphDef, MetaGraph or SavedModel, binary or text. No variable is restored:
  /// `Model` does that. Throws `Error`.
  static Graph load(const std::string& path);
  /// As `load`, from the bytes of the file, which are not kept.
  static Graph parse(std::string_view bytes);

  /// In the order in which they were read or added.
  std::vector<NodeInfo> nodes() const;
  /// A tensor by its name, such as "dense/Relu:0", where ":0" may be left out.
  Value value(std::string_view name) const;
  /// Each variable once, in the order of `nodes`. A value's name starts with its variable's, as in
  /// "dense/kernel/Read:0". This adds a node for a loaded variable that none reads.
  std::vector<Value> variables() const;

  /// A tensor that is given for each run.
  Value input(const std::string& name, DType dtype, const Shape& shape = Shape::unknown());
  /// Holds a copy of `tensor`.
  Value constant(const Tensor& tensor);
  /// A tensor that a session keeps from run to run, starting from `initial`. That is a tensor, or a
  /// value of known shape that needs no input, which is computed once.
  Value variable(const std::string& name, const Operand& initial,
                 const VariableOptions& options = {});
  /// As the free function, which needs an input that is a value.
  std::vector<Value> raw_op(std::string_view op, const std::vector<Operand>& inputs,
                            const std::vector<Attribute>& attributes = {});
  /// As `Function::call`, which needs an argument or a capture that is a value.
  std::vector<Value> call(const Function& function, const std::vector<Operand>& arguments = {});

  /// Adds a function and its callees to the graph's library, as a call does. Adding it again
  /// changes nothing. Throws if a function with another body has the name of one of them.
  void add_function(const Function& function);
  /// The names in the library, sorted.
  std::vector<std::string> function_names() const;
  /// A function of the library. What it once captured are its last arguments.
  Function function(std::string_view name) const;

  /// From now on, adding a node or a function throws.
  void finalize();
  bool is_finalized() const;

 private:
  friend struct Handles;

  explicit Graph(std::shared_ptr<core::GraphBuilder> builder);

  std::shared_ptr<core::GraphBuilder> builder_;
};

}  // namespace tenon
