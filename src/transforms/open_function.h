// Functions as graphs of their own, in which the builders and the differentiator can work.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "transforms/differentiate.h"

namespace tenon::core {

/// A function that is being built.
class Draft {
 public:
  GraphBuilder& builder() const { return *builder_; }

  /// Adds a placeholder with the fact's shapes, or a constant if it is a known axis or the like.
  Value add_argument(const Fact& fact);
  static bool relies_on_value(const Fact& argument);
  /// Copies a body in, with its effects, and gives its results.
  std::vector<Value> add_body(Body body, const std::vector<Value>& inputs);
  Body finish() const;

  std::vector<Value> arguments;
  std::vector<Value> results;

 private:
  std::shared_ptr<GraphBuilder> builder_ =
      std::make_shared<GraphBuilder>(std::make_shared<Graph>());
  std::vector<NodeId> effects_;
};

/// The body of one of `caller`'s functions, in dependency order and with its calls inlined. Throws
/// unless it has that many arguments and results.
Body instantiate(Differentiation& request, const Node& caller, const FunctionAttr& function,
                 size_t argument_count, size_t result_count);

Shape cotangent_shape(const Value& x);
/// Zeros of `dtype` that can be the cotangent of `x`. They need only the shape of a tensor.
Value zero_cotangent(const Value& x, DType dtype);

/// The part of a derivative that runs after the function has.
struct Pullback {
  /// Its arguments are the cotangents and then the needs, and its results are the gradients.
  Body body;
  /// Values of the function, each traced back to its origin. They may repeat.
  std::vector<Value> needs;
};

/// A copy of a function, beside whose nodes its derivative is built. Conditionals and loops among
/// those nodes are extended on the way, so `draft` ends as the forward function.
class OpenFunction {
 public:
  OpenFunction(std::string name, Body body, const std::vector<Fact>& arguments);

  /// The gradients of the `wanted` arguments, given cotangents of `dtypes` for the `seeded`
  /// results. Those that are zero are invalid.
  std::vector<Value> differentiate(Differentiation& request, const Positions& seeded,
                                   const std::vector<DType>& dtypes, const Positions& wanted);
  Pullback detach(const std::vector<Value>& gradients) const;

  /// The value before any Identity nodes that lead to this one.
  Value origin(const Value& value) const;
  /// Equal for values that have the same origin.
  using Key = std::pair<NodeId, int32_t>;
  Key key(const Value& value) const;
  std::optional<int32_t> argument_index(const Value& value) const;
  /// A result that is this value, if there is one.
  std::optional<int32_t> result_index(const Value& value) const;

  Draft draft;

 private:
  /// Where each origin first stands in a list that only grows.
  struct Index {
    std::map<Key, int32_t> positions;
    int32_t count = 0;
  };

  std::optional<int32_t> find(const Value& value, const std::vector<Value>& list,
                              Index& index) const;
  bool is_forward(Output output) const { return output.node < forward_count_; }
  std::vector<Output> find_border(const std::vector<Output>& gradients) const;

  std::string name_;
  NodeId forward_count_ = 0;
  std::vector<Value> seeds_;
  mutable Index argument_positions_;
  mutable Index result_positions_;
};

}  // namespace tenon::core
