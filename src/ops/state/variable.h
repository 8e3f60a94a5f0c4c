#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "graph/environment.h"
#include "tensor/tensors.h"

namespace tenon {
class Weight;
}

namespace tenon::core {

/// A variable of either kind. At run time a `Ref(T)` tensor is a resource scalar that holds one,
/// just as a handle does, so ops reach both with `object_of<Variable>(op.input(i))`.
///
/// Its value is copied on write: whoever has read it keeps what they read.
class Variable : public Object {
 public:
  static constexpr std::string_view kKind = "variable";

  explicit Variable(std::string name, Shape declared_shape = Shape::unknown())
      : name_(std::move(name)), declared_shape_(std::move(declared_shape)) {}

  std::string_view kind() const override { return kKind; }
  const std::string& name() const { return name_; }
  /// Changes with every write, so that plans know when their weights may be outdated.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

  bool is_initialized() const;
  /// The shape of its value, or the declared one while it has no value.
  Shape shape() const;
  /// `DType::kInvalid` while it has no value.
  DType dtype() const;
  /// Throws `Code::kFailedPrecondition` if it has no value. Also throws unless that is of `dtype`.
  void expect(DType dtype) const;

  // These throw as `expect` does.

  /// The value, for an op that reads it in every run. It then stays raw beside any packed form.
  Tensor read(DType dtype) const;
  /// The value, for one use such as saving. If it is held packed, this unpacks a copy.
  Tensor snapshot() const;
  /// The value as a weight, which plans may pack. It is the same object until the next write.
  std::shared_ptr<Weight> weight(DType dtype);
  /// The same, if a plan has asked for it since the last write. Otherwise null.
  std::shared_ptr<Weight> weight_if_any(DType dtype) const;
  /// An invalid tensor leaves the variable without a value.
  void assign(Tensor value);
  void assign_weight(std::shared_ptr<Weight> weight);
  /// Lets `change` alter the value in place, with the variable locked. Throws as `expect` does.
  void update(DType dtype, FunctionRef<void(Tensor&)> change);
  /// Says what to do about its having no value, for the error that reading it then gives.
  void set_advice(std::string advice);

 private:
  DType held_dtype() const;
  void check_holds(DType dtype) const;

  std::string name_;
  Shape declared_shape_;
  mutable std::mutex mutex_;
  // The value moves to `weight_` when a plan asks for that, and back at the next write.
  Tensor value_;
  std::shared_ptr<Weight> weight_;
  bool was_updated_ = false;
  std::string advice_ = "restore a checkpoint, run its initializer, or freeze the graph";
  std::atomic<uint64_t> version_ = 0;
};

/// Whether the node is a Variable, VariableV2 or VarHandleOp.
bool is_variable(const Node& node);

/// What such a node says of its variable's shape.
Shape declared_variable_shape(const Node& node);

/// Nodes with the same key name the same variable.
std::string variable_key(const Node& node);

/// The variable that such a node names.
std::shared_ptr<Variable> variable_for(const Node& node, Resources& resources);

}  // namespace tenon::core
