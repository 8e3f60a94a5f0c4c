// How builders and derivatives add ops.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/op_context.h"
#include "tenon/value.h"

namespace tenon {

/// What an operand holds: a value, or else a tensor.
struct OperandParts {
  explicit OperandParts(const Operand& operand)
      : value(operand.value_), tensor(operand.tensor_), is_untyped(operand.is_untyped_) {}

  DType dtype() const { return tensor.is_valid() ? tensor.dtype() : value.dtype(); }
  const Shape& shape() const { return tensor.is_valid() ? tensor.shape() : value.shape(); }

  const Value& value;
  const Tensor& tensor;
  bool is_untyped;
};

}  // namespace tenon

namespace tenon::core {

/// The builder of the first operand that is a value. Throws if none is.
GraphBuilder& builder_of(std::span<const Operand> operands);

/// Adds a node, as `GraphBuilder::add` does. Plain numbers become constants of the dtype that the
/// schema, the attributes or the other inputs call for, and failing those of int32 or float32.
std::vector<Value> emit_all(GraphBuilder& builder, std::string_view op,
                            const std::vector<Operand>& inputs, Attrs attrs = {},
                            const std::vector<Value>& controls = {});
std::vector<Value> emit_all(std::string_view op, const std::vector<Operand>& inputs,
                            Attrs attrs = {});
/// The first output.
Value emit(std::string_view op, const std::vector<Operand>& inputs, Attrs attrs = {});

/// The operand as a value of `dtype`, converted if need be. Only a conversion to a floating-point
/// dtype may round. Any other that would change an element is an error: now if the elements are
/// known, and else in the run.
Value to_value(GraphBuilder& builder, const Operand& operand, DType dtype);

/// What a builder returns when it has nothing to do. That is `x` itself, unless `x` is a variable:
/// then it is what the variable holds now, which later assignments do not change.
Value snapshot(const Value& x);

/// The dtype in which NumPy would combine the two.
DType promoted_dtype(const Operand& a, const Operand& b);

const Fact& fact_of(const Value& value);
const Node& producer_of(const Value& value);
/// The elements of an integer value, if they are known without running the graph.
std::optional<Ints> known_ints(const Value& value);

/// The handle or ref behind the value of a variable, if it is one.
std::optional<Value> variable_behind(const Value& value);

/// Attributes as the public API gives them. An integer serves where the op wants a float.
Attrs to_attrs(std::string_view op, const std::vector<Attribute>& attributes);

}  // namespace tenon::core
