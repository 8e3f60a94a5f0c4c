// Computing at once, with the same functions that build graphs:
//
//   Eager eager;
//   const Value x = eager.constant(Tensor::ones({2, 2}));
//   std::cout << to_tensor(matmul(x, x) + 1);
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/function.h"
#include "tenon/graph.h"

namespace tenon {

namespace core {
class Tape;
}

struct EagerOptions {
  /// The most threads that one op uses, its caller's included. Zero means one for each core.
  int threads = 0;
};

/// Makes values that hold their tensors. A function on such values computes its result before it
/// returns, and an effect such as `assign` happens then. A tensor is freed with its last value.
/// Copies are cheap and share the context, and any number of threads may use it at once. Its ops
/// may touch no file.
class Eager {
 public:
  explicit Eager(const EagerOptions& options = {});

  /// Holds a copy of `tensor`.
  Value constant(const Tensor& tensor) const;
  /// A value that stands for whatever the variable holds when it is used. Names need not differ.
  Value variable(const std::string& name, const Operand& initial,
                 const VariableOptions& options = {}) const;
  /// As the free function, which needs an input that is a value.
  std::vector<Value> raw_op(std::string_view op, const std::vector<Operand>& inputs,
                            const std::vector<Attribute>& attributes = {}) const;
  /// For the functions that take a graph, such as `zeros` and `random_normal`. It has no nodes.
  operator Graph() const { return graph_; }

  /// As `Function::call`, which needs an argument or a capture that is a value. The plan is made at
  /// the first call. The function need not have been added.
  std::vector<Value> call(const Function& function, const std::vector<Operand>& arguments) const;

  /// Adds a function and its callees, unless they are there already. Its captures become its last
  /// arguments. Throws if its name is an op's, or that of a function with another body.
  void add_function(const Function& function) const;
  /// The same for a binary FunctionDef, whose callees may be added later. Gives its name.
  std::string add_function(std::string_view function_def) const;
  bool has_function(std::string_view name) const;
  /// Throws if there is none of that name.
  void remove_function(std::string_view name) const;
  /// Runs a function that was added. A variable may stand for an argument that is a handle.
  std::vector<Value> call(std::string_view name, const std::vector<Operand>& arguments) const;

 private:
  Graph graph_;
};

/// Whether the value holds a tensor, or is an effect that has happened, and is not of a graph.
bool is_eager(const Value& value);

/// A copy of what an eager value holds. Throws for a value of a graph, for an effect, and for a
/// variable while a function is traced.
///
/// A tape cannot follow the copy. So a gradient throws if it would pass through `value` and also
/// reach a constant that was made afterwards. To look at a value midway, read
/// `stop_gradient(value)`.
Tensor to_tensor(const Value& value);

/// While a tape exists, the thread that made it remembers what it computes eagerly, so that the
/// functions of tenon/gradient.h and tenon/train.h work on the results. That keeps those tensors
/// alive: make a tape for each step of a loop. Tapes that overlap act as one.
class Tape {
 public:
  Tape();
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

 private:
  std::shared_ptr<core::Tape> tape_;
};

}  // namespace tenon
