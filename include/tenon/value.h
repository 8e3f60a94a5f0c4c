#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

namespace core {
class GraphBuilder;
}

class Graph;

/// A tensor that a graph will compute, or an effect such as an assignment. It is a cheap handle
/// that keeps its graph alive. Functions on values add nodes to that graph and compute nothing; one
/// whose dtypes or shapes cannot fit throws `Error` at once.
class Value {
 public:
  /// No value at all: `is_valid` is false.
  Value() = default;

  bool is_valid() const { return builder_ != nullptr; }
  /// `DType::kInvalid` for an effect.
  DType dtype() const;
  /// As much as is known before the graph runs.
  const Shape& shape() const;
  /// Such as "MatMul_2:0". An effect has its node's name.
  std::string name() const;
  Graph graph() const;

  /// A value may stand wherever its name may, as in `session.run({{x, tensor}}, {y})`.
  operator std::string() const { return name(); }

 private:
  friend class core::GraphBuilder;

  std::shared_ptr<core::GraphBuilder> builder_;
  std::int32_t node_ = 0;
  std::int32_t index_ = 0;
};

/// An argument that is a value, or that becomes a constant. A tensor keeps its dtype. Plain numbers
/// take the one that the other arguments call for, as Python's do in NumPy.
class Operand {
 public:
  Operand(Value value) : value_(std::move(value)) {}
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(const std::vector<std::int64_t>& numbers)
      : tensor_(Tensor::of({std::ssize(numbers)}, numbers)), is_untyped_(true) {}
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number) : is_untyped_(true) {
    if constexpr (std::same_as<T, bool>) {
      tensor_ = Tensor::scalar(number);
    } else if constexpr (std::integral<T>) {
      tensor_ = Tensor::scalar(static_cast<std::int64_t>(number));
    } else {
      tensor_ = Tensor::scalar(static_cast<double>(number));
    }
  }

 private:
  friend struct OperandParts;

  Value value_;
  Tensor tensor_;
  bool is_untyped_ = false;
};

/// One of an op's attributes, under TensorFlow's name for it.
struct Attribute {
  std::string name;
  std::variant<std::int64_t, double, bool, std::string, DType, Shape, Tensor,
               std::vector<std::int64_t>, std::vector<double>, std::vector<std::string>,
               std::vector<DType>, std::vector<Shape>>
      value;
};

/// Adds any op that `tenon ops` lists, and gives its outputs, or its effect if it has none.
/// Attributes that have defaults, or that the inputs reveal, may be left out. At least one input
/// must be a value: `Graph::raw_op` needs none.
std::vector<Value> raw_op(std::string_view op, const std::vector<Operand>& inputs,
                          const std::vector<Attribute>& attributes = {});

/// The same tensor under a name of your choice. Throws if the name is taken.
Value named(const Value& value, const std::string& name);

/// The effect of storing `value` in a variable. Within one run, the variable's readers see what it
/// held before.
Value assign(const Value& variable, const Operand& value);

/// One effect that needs all of these.
Value group(const std::vector<Value>& effects);

}  // namespace tenon
