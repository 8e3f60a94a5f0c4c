// What a file of ops includes to write batching rules, and the rules that many ops share.
//
// `vmap` turns code for one example into code for a batch of them. Each tensor is then either
// *shared* by all the examples, or *batched*: it has their tensors stacked along a new axis 0. A
// batched tensor list is one list whose items are batched.
#pragma once

#include <exception>
#include <map>
#include <string_view>
#include <vector>

#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon::core {

/// A tensor of the code for one example, as the code for the batch has it.
struct Mapped {
  Value value;
  bool is_batched = false;
  /// It is a shared list that holds only zeros, so a batched one can take its place.
  bool is_blank_list = false;
  /// For a batched list, the dtype of its items.
  DType item_dtype = DType::kInvalid;

  /// What is known of it in one example.
  Fact example() const;
};

/// Thrown where a rule does not cover a case. The op then runs in a loop over the examples.
struct CannotBatch : std::exception {};

inline void batch_only_if(bool is_covered) {
  if (!is_covered) throw CannotBatch();
}

/// `x` as a batched tensor, repeated if it is shared. A list needs the dtype of its items.
Value to_batched(const Mapped& x, const Extent& size, DType item_dtype = DType::kInvalid);

/// What an op's `vmap` sees. At least one input is batched, unless the op is random.
class Vmap {
 public:
  /// The node's types are resolved. `examples` says what is known of its outputs in one example.
  Vmap(const Node& node, std::vector<Mapped> inputs, std::vector<Fact> examples, Extent size);

  const Node& node() const { return node_; }
  template <class T>
  const T& attr(std::string_view name) const {
    return node_.attr<T>(name);
  }
  /// The number of examples.
  const Extent& size() const { return size_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool is_batched(int input) const { return inputs_[input].is_batched; }
  /// The input as it is, batched or not.
  const Value& input(int input) const { return inputs_[input].value; }
  /// The input, repeated for each example if it is shared.
  Value batched(int input) const;
  /// The input, for a rule that covers only the case in which it is shared.
  const Value& shared(int input) const;

  // Of one example.
  Shape shape(int input) const { return inputs_[input].example().shape; }
  const Shape& output_shape(int output) const { return examples_[output].shape; }
  /// For a rule that covers only known ranks.
  int rank(int input) const;
  /// The input's sizes, as a shared vector.
  Value sizes(int input, DType dtype = DType::kInt32) const;

  /// A shared input that numbers an example's axes, renumbered for the batch.
  Value shifted_axes(int input) const;
  /// A shared input that lists an example's sizes, with the number of examples in front.
  Value batched_sizes(int input) const { return prepend(size_.operand(), shared(input)); }
  /// `vector` with an integer in front.
  static Value prepend(const Operand& first, const Value& vector);

  /// Inputs by their positions.
  using Inputs = std::map<int, Value>;
  /// Adds the node's op again, with these inputs and attributes in place of its own. Its other
  /// inputs must be shared.
  std::vector<Value> emit_with(const Inputs& inputs, const Attrs& attrs = {}) const;
  /// The same, and sets all the outputs to that op's.
  void apply(const Inputs& inputs, const Attrs& attrs = {});

  void set_output(int output, const Value& batched);
  void set_shared_output(int output, const Value& shared) { outputs_[output] = {shared}; }
  std::vector<Mapped> finish() && { return std::move(outputs_); }

 private:
  DType item_dtype() const;

  const Node& node_;
  std::vector<Mapped> inputs_;
  std::vector<Fact> examples_;
  Extent size_;
  std::vector<Mapped> outputs_;
};

// Rules that many ops share.

/// For an op that computes each element from the same elements of its inputs.
void vmap_elementwise(Vmap& op);

/// For an op that takes any leading axes of its first `count` inputs as a batch already.
void batch_as_leading_axes(Vmap& op, int count);
inline void vmap_leading_axes(Vmap& op) { batch_as_leading_axes(op, 1); }
inline void vmap_all_inputs(Vmap& op) { batch_as_leading_axes(op, op.input_count()); }

/// For an op that takes only axis 0 of its first `kCount` inputs as a batch, such as one of images.
/// That axis and the examples become one.
void batch_as_merged_axis(Vmap& op, int count);
template <int kCount = 1>
void vmap_merged_axis(Vmap& op) {
  batch_as_merged_axis(op, kCount);
}

/// For such an op that gives the gradient of images. Its first input is their shape, and its last
/// the gradient of what was computed from them.
void vmap_image_gradient(Vmap& op);

/// For an op whose last input numbers axes of its first, such as a reduction.
void vmap_along_axes(Vmap& op);

// Steps that many rules share.

/// An axis of an example, renumbered for the batch.
inline int64_t shifted(int64_t axis) { return axis < 0 ? axis : axis + 1; }

/// A batched value with axes of length 1 after its first, until each example has `rank` axes.
Value widen_examples(const Value& batched, const Extent& rank);
/// All the inputs, such that broadcasting them together pairs each example with itself.
Vmap::Inputs aligned_inputs(const Vmap& op);

// These cover only known ranks.

/// `x` with the axis `from` at the place `to`.
Value with_axis_moved(const Value& x, int from, int to);
/// Makes one axis of `axis` and the next.
Value merge_axes(const Value& x, int axis = 0);
/// Makes two axes of these lengths of one.
Value split_axis(const Value& x, int axis, const Extent& outer, const Extent& inner);
/// The number of each example, as a batched value of the same rank as `like` and of its dtype.
Value example_numbers(const Vmap& op, const Value& like);
/// The coordinates that a GatherNd or a scatter has as `input`, with each example's number first.
Value coordinates_in_batch(const Vmap& op, int input);

}  // namespace tenon::core
