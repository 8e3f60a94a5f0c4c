#include "ops/vmap.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/emit/graph_builder.h"
#include "ops/family.h"
#include "tenon/indexing.h"

namespace tenon::core {
namespace {

int covered_rank(const Value& x) {
  batch_only_if(x.shape().has_rank());
  return x.shape().rank();
}

/// The number of axes that each example of an input has.
Extent example_rank(const Vmap& op, int input) {
  if (op.shape(input).has_rank()) return op.shape(input).rank();
  return {op.sizes(input), 0};
}

Extent larger_extent(const Extent& a, const Extent& b) { return a + (b - a).at_least(0); }

}  // namespace

Fact Mapped::example() const {
  if (!is_batched) return fact_of(value);
  return {value.dtype(), value.dtype() == DType::kVariant ? Shape() : subshape(value.shape(), 1)};
}

Value to_batched(const Mapped& x, const Extent& size, DType item_dtype) {
  if (x.is_batched) return x.value;
  if (kObjects.contains(x.value.dtype())) {
    batch_only_if(x.is_blank_list && item_dtype != DType::kInvalid);
    return emit("TensorListReserve", {kUnknown, emit("TensorListLength", {x.value})},
                {{"element_dtype", item_dtype}});
  }
  return with_shape(broadcast_to(x.value, Vmap::prepend(size.operand(), shape_of(x.value))),
                    concat({size.number()}, x.value.shape()));
}

Vmap::Vmap(const Node& node, std::vector<Mapped> inputs, std::vector<Fact> examples, Extent size)
    : node_(node),
      inputs_(std::move(inputs)),
      examples_(std::move(examples)),
      size_(std::move(size)),
      outputs_(examples_.size()) {}

DType Vmap::item_dtype() const {
  if (const AttrValue* stated = node_.attrs.find("element_dtype")) {
    batch_only_if(!kObjects.contains(stated->get<DType>()));
    return stated->get<DType>();
  }
  const auto list = std::ranges::find_if(inputs_, &Mapped::is_batched);
  return list != inputs_.end() ? list->item_dtype : DType::kInvalid;
}

Value Vmap::batched(int input) const { return to_batched(inputs_[input], size_, item_dtype()); }

const Value& Vmap::shared(int input) const {
  batch_only_if(!is_batched(input));
  return inputs_[input].value;
}

int Vmap::rank(int input) const {
  return covered_rank(this->input(input)) - (is_batched(input) ? 1 : 0);
}

Value Vmap::sizes(int input, DType dtype) const {
  const Value& x = this->input(input);
  if (const Shape known = shape(input); known.is_known()) {
    return to_value(GraphBuilder::of(x), Ints(known.begin(), known.end()), dtype);
  }
  const Value all = emit("Shape", {x}, {{"out_type", dtype}});
  return is_batched(input) ? slice(all, {Slice{1}}) : all;
}

Value Vmap::shifted_axes(int input) const {
  const Value& axes = shared(input);
  return axes + cast(axes >= 0, axes.dtype());
}

Value Vmap::prepend(const Operand& first, const Value& vector) {
  const Value head = to_value(GraphBuilder::of(vector), first, vector.dtype());
  return concatenate({expand_dims(head, 0), reshape(vector, Shape{kUnknown})});
}

std::vector<Value> Vmap::emit_with(const Inputs& inputs, const Attrs& attrs) const {
  std::vector<Operand> operands;
  for (int i = 0; i < input_count(); ++i) {
    operands.emplace_back(inputs.contains(i) ? inputs.at(i) : shared(i));
  }
  // Attributes outside the schema, such as recorded shapes, hold only for one example.
  Attrs all = attrs;
  for (const AttrSchema& declared : node_.def->signature().attrs) {
    const AttrValue* own = node_.attrs.find(declared.name);
    if (own != nullptr && all.find(declared.name) == nullptr) all.set(declared.name, *own);
  }
  return emit_all(node_.op, operands, std::move(all));
}

void Vmap::apply(const Inputs& inputs, const Attrs& attrs) {
  const std::vector<Value> results = emit_with(inputs, attrs);
  for (int i = 0; i < std::ssize(outputs_); ++i) set_output(i, results[i]);
}

void Vmap::set_output(int output, const Value& batched) {
  if (batched.dtype() == DType::kVariant) {
    outputs_[output] = {.value = batched, .is_batched = true, .item_dtype = item_dtype()};
    return;
  }
  // Sizes that a rule computes in the graph would hide the shape from the rules that follow.
  outputs_[output] = {with_shape(batched, concat({size_.number()}, output_shape(output))), true};
}

void vmap_elementwise(Vmap& op) {
  if (op.input_count() == 1) return vmap_leading_axes(op);
  Vmap::Inputs inputs = aligned_inputs(op);
  if (op.node().def->infer == infer_broadcast) return op.apply(inputs);
  // This op may want inputs of one shape.
  const Shape shape = concat({op.size().number()}, op.output_shape(0));
  Value sizes = shape_of(inputs[0]);
  for (int i = 1; i < op.input_count(); ++i) {
    sizes = emit("BroadcastArgs", {sizes, shape_of(inputs[i])});
  }
  for (auto& [position, input] : inputs) {
    if (!shape.is_known() || input.shape() != shape) input = broadcast_to(input, sizes);
  }
  op.apply(inputs);
}

void batch_as_leading_axes(Vmap& op, int count) {
  Vmap::Inputs inputs;
  for (int i = 0; i < count; ++i) inputs[i] = op.batched(i);
  op.apply(inputs);
}

void batch_as_merged_axis(Vmap& op, int count) {
  Vmap::Inputs inputs;
  for (int i = 0; i < count; ++i) inputs[i] = merge_axes(op.batched(i));
  const Extent each(op.input(0), op.is_batched(0) ? 1 : 0);
  for (int i = 0; const Value& result : op.emit_with(inputs)) {
    op.set_output(i++, split_axis(result, 0, op.size(), each));
  }
}

void vmap_image_gradient(Vmap& op) {
  const int last = op.input_count() - 1;
  const Value gradient = op.batched(last);
  const Extent each(gradient, 1);
  const Value sizes = Vmap::prepend((op.size() * each).operand(), slice(op.shared(0), {Slice{1}}));
  const Value images = op.emit_with({{0, sizes}, {last, merge_axes(gradient)}})[0];
  op.set_output(0, split_axis(images, 0, op.size(), each));
}

void vmap_along_axes(Vmap& op) {
  const int last = op.input_count() - 1;
  op.apply({{0, op.batched(0)}, {last, op.shifted_axes(last)}});
}

Value widen_examples(const Value& batched, const Extent& rank) {
  if (rank.is_known() && batched.shape().has_rank()) {
    Value widened = batched;
    while (widened.shape().rank() <= rank.number()) widened = expand_dims(widened, 1);
    return widened;
  }
  const Value sizes = shape_of(batched);
  const Value missing = subtract((rank + 1).operand(), emit("Rank", {batched}));
  return reshape(
      batched, concatenate({slice(sizes, {Slice{0, 1}}), emit("Fill", {expand_dims(missing, 0), 1}),
                            slice(sizes, {Slice{1}})}));
}

Vmap::Inputs aligned_inputs(const Vmap& op) {
  Extent rank = 0;
  for (int i = 0; i < op.input_count(); ++i) rank = larger_extent(rank, example_rank(op, i));
  Vmap::Inputs inputs;
  for (int i = 0; i < op.input_count(); ++i) {
    inputs[i] = op.is_batched(i) ? widen_examples(op.input(i), rank) : op.input(i);
  }
  return inputs;
}

Value with_axis_moved(const Value& x, int from, int to) {
  if (from == to) return x;
  Ints order(covered_rank(x));
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value merge_axes(const Value& x, int axis) {
  batch_only_if(covered_rank(x) >= axis + 2);
  Extents extents = extents_of(x, x.shape().rank());
  extents[axis] = extents[axis] * extents[axis + 1];
  extents.erase(extents.begin() + axis + 1);
  return reshape_to(x, extents);
}

Value split_axis(const Value& x, int axis, const Extent& outer, const Extent& inner) {
  Extents extents = extents_of(x, covered_rank(x));
  extents[axis] = inner;
  extents.insert(extents.begin() + axis, outer);
  return reshape_to(x, extents);
}

Value example_numbers(const Vmap& op, const Value& like) {
  const Value numbers = emit_all(GraphBuilder::of(like), "Range", {0, op.size().operand(), 1})[0];
  return widen_examples(cast(numbers, like.dtype()), covered_rank(like) - 1);
}

Value coordinates_in_batch(const Vmap& op, int input) {
  const Value coordinates = op.batched(input);
  batch_only_if(kIndex.contains(coordinates.dtype()));
  Extents column = extents_of(coordinates, covered_rank(coordinates));
  column.back() = 1;
  const Value numbers = emit("BroadcastTo", {example_numbers(op, coordinates), to_operand(column)});
  return concatenate({with_shape(numbers, to_shape(column)), coordinates}, -1);
}

}  // namespace tenon::core
