// What an op's `infer` and `run` see of their node.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/threads.h"
#include "graph/node.h"
#include "tensor/tensors.h"

namespace tenon {
class BufferPool;
}

namespace tenon::core {

class Environment;

/// What is known of a tensor before it is computed.
struct Fact {
  DType dtype = DType::kInvalid;
  Shape shape = Shape::unknown();
  /// Valid if the value is known.
  Tensor value = {};
  /// For a variable's handle, the shape of its contents.
  Shape held_shape = Shape::unknown();
};

/// What a node remembers from one run to the next. It stays good for as long as the inputs keep
/// their shapes, and those that the op read with `value` keep their values.
struct Preparation {
  struct Input {
    DType dtype = DType::kInvalid;
    Shape shape;
    Tensor watched;
  };

  bool is_ready = false;
  bool has_work = true;
  std::vector<Input> inputs;
  std::vector<Fact> outputs;
  std::shared_ptr<const void> op_state;
};

/// The part that `infer` and `run` share, so that both can call one function that works out a
/// geometry. Under `run`, every shape and value is known.
class OpContext {
 public:
  const Node& node() const { return *node_; }
  /// `T` is int64_t, float, bool, std::string, DType, Shape, Tensor, FunctionAttr, or a std::vector
  /// of one. It costs a search by name, so hot ops read attributes inside `Run::prepared`.
  template <class T>
  const T& attr(std::string_view name) const {
    return node_->attr<T>(name);
  }

  int input_count() const { return static_cast<int>(node_->inputs.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  DType output_dtype(int output) const { return outputs_[output].dtype; }

  DType dtype(int input) const {
    return tensors_ != nullptr ? tensors_[input]->dtype() : facts_[input]->dtype;
  }
  const Shape& shape(int input) const {
    return tensors_ != nullptr ? tensors_[input]->shape() : facts_[input]->shape;
  }

  /// An input that parameterises the op, such as an axis or paddings. Null if it is not known.
  const Tensor* value(int input) const;
  /// The elements of an integer input of any rank, if they are known.
  std::optional<Ints> ints(int input) const;
  /// The one element of an integer input, if it is known.
  std::optional<int64_t> integer(int input) const;
  /// The shape that an integer vector spells out, as far as it is known. No size may be negative.
  Shape as_shape(int input) const;

 protected:
  OpContext(const Node& node, std::span<Fact> outputs) : node_(&node), outputs_(outputs) {}

  const Node* node_;
  std::span<Fact> outputs_;
  const Fact* const* facts_ = nullptr;  // The inputs, before the graph runs,
  Tensor* const* tensors_ = nullptr;    // or while it runs.
  Preparation* preparation_ = nullptr;
};

/// An output that `infer` does not mention has an unknown shape.
class Infer : public OpContext {
 public:
  Infer(const Node& node, std::span<const Fact* const> inputs, std::span<Fact> outputs);
  Infer(const Node& node, Tensor* const* inputs, Preparation& preparation);

  void set_output(int output, Shape shape) { outputs_[output].shape = std::move(shape); }
  /// States an output that is known without running, such as the Shape of a known shape.
  void set_value(int output, Tensor value);
  /// States that an output is the very tensor that came in.
  void forward(int output, int input);

  /// The shape of the variable that a handle refers to. Always unknown while the graph runs.
  Shape held_shape(int input) const;
  void set_held_shape(int output, Shape shape) { outputs_[output].held_shape = std::move(shape); }
};

/// Where a node's tensors are. The arrays belong to whoever runs the node.
struct RunPorts {
  Tensor* const* inputs;
  /// For each input, whether this node is the last to read it.
  const bool* is_last_use;
  /// The outputs, side by side and empty so far.
  Tensor* outputs;
  /// For each output, whether anything reads it.
  const bool* is_needed;
};

/// What running nodes draw on.
struct RunServices {
  Threads threads = Threads(1);
  /// If null, no buffer is recycled or overwritten.
  BufferPool* pool = nullptr;
  /// May be null for pure ops.
  Environment* environment = nullptr;
};

class Run : public OpContext {
 public:
  Run(const Node& node, const RunPorts& ports, Preparation& preparation,
      const RunServices& services);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  const Tensor& input(int input) const { return *tensors_[input]; }
  /// The input itself if nothing reads it later, else a copy that shares its buffer. If the result
  /// `is_unique` it may be changed in place. The input is not to be used afterwards.
  Tensor take_input(int input);

  /// The output, allocated at the first call with the shape that `infer` gave. Plain elements are
  /// not initialised, and with `may_overwrite` they may be an input's.
  Tensor& output(int output) {
    Tensor& tensor = ports_.outputs[output];
    return tensor.is_valid() ? tensor : allocate_inferred(output);
  }
  /// The same, for an output whose shape depends on the data.
  Tensor& allocate_output(int output, const Shape& shape);
  /// Gives a tensor that exists already, such as a view of an input.
  void set_output(int output, Tensor tensor) { ports_.outputs[output] = std::move(tensor); }
  const Shape& output_shape(int output) const { return outputs_[output].shape; }
  /// An output that nothing needs may be left unset.
  bool needs_output(int output) const { return ports_.is_needed[output]; }

  /// An uninitialised tensor from the run's pool, to which it returns unless a copy is kept.
  Tensor temporary(DType dtype, const Shape& shape);

  /// The result of `prepare()`, which is called again only when `infer` is. It may depend on
  /// attributes, shapes and `value`s, but not on `input`s. An op has one use of this at most.
  template <class Prepare>
  const auto& prepared(const Prepare& prepare) {
    using State = decltype(prepare());
    std::shared_ptr<const void>& state = preparation_->op_state;
    if (!state) state = std::make_shared<const State>(prepare());
    return *static_cast<const State*>(state.get());
  }

  const Threads& threads() const { return services_.threads; }
  Environment& environment() const;

 private:
  Tensor& allocate_inferred(int output);
  Tensor allocate(DType dtype, const Shape& shape) const;

  const RunPorts& ports_;
  const RunServices& services_;
  std::vector<Tensor> temporaries_;
};

}  // namespace tenon::core
