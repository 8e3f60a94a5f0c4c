// What a file of ops includes to write derivatives.
//
// A derivative is built from ops that have derivatives themselves, which gives higher orders and
// forward mode. It must do with shapes that are partly unknown, and is never asked about complex
// values.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon::core {

/// What an op's `vjp` sees: given the gradients of its outputs, it gives those of its inputs. The
/// gradient of a variable's handle is that of the variable's value.
class Vjp {
 public:
  /// An output without a cotangent, and an input that needs no gradient, have invalid values.
  Vjp(const Node& node, std::vector<Value> inputs, std::vector<Value> outputs,
      std::vector<Value> cotangents, std::vector<bool> needs_gradient);

  const Node& node() const { return node_; }
  template <class T>
  const T& attr(std::string_view name) const {
    return node_.attr<T>(name);
  }
  /// These attributes of the node, for handing on to its gradient op.
  Attrs attrs(std::initializer_list<std::string_view> names) const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  const Value& input(int input) const { return inputs_[input]; }
  const Value& output(int output) const { return outputs_[output]; }

  /// At least one output has a cotangent. The others give zeros.
  bool has_cotangent(int output) const { return cotangents_[output].is_valid(); }
  Value cotangent(int output) const;

  bool needs_gradient(int input) const { return needs_gradient_[input]; }
  /// Sets the gradient of an input, calling `make` only if that is needed. Leaving a needed
  /// gradient unset is an error, so that none is zero by oversight.
  template <class Make>
  void set_gradient(int input, const Make& make) {
    if (needs_gradient(input)) give(input, make());
  }
  void set_gradient(int input, const Value& gradient) { give(input, gradient); }
  /// States that the outputs do not vary with this input.
  void set_zero_gradient(int input) { give(input, {}); }

  /// One for each input, invalid where it is zero or was not needed.
  std::vector<Value> finish() &&;

 private:
  void give(int input, const Value& gradient);

  const Node& node_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  std::vector<Value> cotangents_;
  std::vector<bool> needs_gradient_;
  std::vector<Value> gradients_;
};

/// For an op whose outputs are constant, or piecewise so, in all its inputs.
void vjp_zero(Vjp& op);
/// For an op whose output 0 is its input 0.
void vjp_forward(Vjp& op);
/// For an op that gives input 0 another shape.
void vjp_reshape(Vjp& op);

/// `gradient` under the shape of `x`, which holds as many elements.
Value reshape_like(const Value& gradient, const Value& x);
/// Sums `gradient` over the axes along which `x` was broadcast to its shape.
Value unbroadcast(const Value& gradient, const Value& x);

}  // namespace tenon::core
