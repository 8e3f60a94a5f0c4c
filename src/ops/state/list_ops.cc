// Tensor lists. They are values, but an op that has the only reference to one changes it in place.
#include <algorithm>
#include <utility>

#include "ops/family.h"
#include "ops/state/tensor_list.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

// An element shape is a vector in which -1 is an unknown size, or the scalar -1 for an unknown
// rank.
Shape element_shape(const OpContext& op, int input) {
  const Shape& shape = op.shape(input);
  const std::optional<Ints> sizes = op.ints(input);
  if (!sizes) return shape.rank() == 1 ? unknown_dims(shape[0]) : Shape::unknown();
  if (shape.rank() == 1) return Shape(*sizes);
  require(shape.rank() == 0 && sizes->front() == kUnknown,
          "an element shape must be a vector or the scalar -1, but has the shape {}", shape);
  return Shape::unknown();
}

const Shape& prepared_element_shape(Run& op, int input) {
  return op.prepared([&] { return element_shape(op, input); });
}

int32_t number(const Run& op, int input) { return op.input(input).item<int32_t>(); }

std::span<const int32_t> indices(const Run& op, int input) {
  return op.input(input).values<int32_t>();
}

const TensorList& input_list(const Run& op) { return object_of<TensorList>(op.input(0)); }

const TensorList& input_list(const Run& op, DType dtype) {
  const TensorList& list = input_list(op);
  list.check_dtype(dtype);
  return list;
}

// Makes output 0 a list of its own, and returns it to be filled.
template <class... Arguments>
TensorList& output_list(Run& op, Arguments&&... arguments) {
  auto list = std::make_shared<TensorList>(std::forward<Arguments>(arguments)...);
  TensorList& result = *list;
  op.set_output(0, object_tensor(DType::kVariant, std::move(list)));
  return result;
}

// The same, starting from the list in input 0.
TensorList& changed_list(Run& op) {
  Tensor handle = op.take_input(0);
  auto& list = object_of<TensorList>(handle);
  if (!is_sole_handle(handle)) return output_list(op, list);
  op.set_output(0, std::move(handle));
  return list;
}

void run_empty(Run& op) {
  output_list(op, op.attr<DType>("element_dtype"), prepared_element_shape(op, 0), 0, number(op, 1));
}

void run_reserve(Run& op) {
  output_list(op, op.attr<DType>("element_dtype"), prepared_element_shape(op, 0), number(op, 1));
}

void output_items(Run& op, const Shape& shape, std::vector<Tensor> items) {
  TensorList& list = output_list(op, op.dtype(0), shape, std::ssize(items));
  for (int64_t i = 0; i < list.size(); ++i) list.set(i, std::move(items[i]));
}

void run_from_tensor(Run& op) {
  output_items(op, prepared_element_shape(op, 1), unstack(op.input(0)));
}

void run_list_split(Run& op) {
  output_items(op, prepared_element_shape(op, 1),
               split(op.input(0), op.input(2).values<int64_t>()));
}

void set_growing(TensorList& list, int64_t index, Tensor item) {
  if (index >= list.size()) list.resize(index + 1);
  list.set(index, std::move(item));
}

void scatter(TensorList& list, const Tensor& tensor, std::span<const int32_t> places,
             bool may_grow) {
  std::vector<Tensor> rows = unstack(tensor, places);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!may_grow) list.check_index(places[i]);
    set_growing(list, places[i], std::move(rows[i]));
  }
}

void run_list_scatter(Run& op) {
  const int64_t size = op.input_count() > 3 ? number(op, 3) : kUnknown;
  TensorList& list =
      output_list(op, op.dtype(0), prepared_element_shape(op, 2), size == kUnknown ? 0 : size);
  scatter(list, op.input(0), indices(op, 1), size == kUnknown);
}

void run_scatter_into(Run& op) { scatter(changed_list(op), op.input(1), indices(op, 2), true); }

void run_set_item(Run& op) {
  const bool may_grow = op.prepared([&] { return op.attr<bool>("resize_if_index_out_of_bounds"); });
  TensorList& list = changed_list(op);
  if (!may_grow) list.check_index(number(op, 1));
  set_growing(list, number(op, 1), op.take_input(2));
}

void run_push_back(Run& op) { changed_list(op).push_back(op.take_input(1)); }

void infer_pop_back(Infer& op) {
  op.set_output(0, Shape::scalar());
  op.set_output(1, element_shape(op, 1));
}

void run_pop_back(Run& op) {
  TensorList& list = changed_list(op);
  list.check_dtype(op.output_dtype(1));
  require(list.size() > 0, "cannot pop from an empty list");
  op.set_output(1, list.read(list.size() - 1, op.output_shape(1)));
  list.resize(list.size() - 1);
}

void run_resize(Run& op) { changed_list(op).resize(number(op, 1)); }

void infer_get_item(Infer& op) { op.set_output(0, element_shape(op, 2)); }

void run_get_item(Run& op) {
  op.set_output(0, input_list(op, op.output_dtype(0)).read(number(op, 1), op.output_shape(0)));
}

void output_gathered(Run& op, std::span<const int32_t> places) {
  const TensorList& list = input_list(op, op.output_dtype(0));
  const Shape item = list.common_shape(places, subshape(op.output_shape(0), 1));
  list.gather(places, op.allocate_output(0, concat({std::ssize(places)}, item)));
}

void infer_stack(Infer& op) {
  op.set_output(0, concat({op.attr<int64_t>("num_elements")}, element_shape(op, 1)));
}

void run_stack(Run& op) {
  const int64_t size = input_list(op).size();
  const int64_t expected = op.prepared([&] { return op.attr<int64_t>("num_elements"); });
  require(expected == kUnknown || expected == size, "the list has {} items, not {}", size,
          expected);
  if (op.output_dtype(0) != DType::kString) return output_gathered(op, first_indices(size));
  const Shape item = input_list(op, DType::kString)
                         .common_shape(first_indices(size), subshape(op.output_shape(0), 1));
  Tensor& result = op.allocate_output(0, concat({size}, item));
  const Tensor handle = op.take_input(0);
  auto& list = object_of<TensorList>(handle);
  if (!is_sole_handle(handle)) return list.gather(first_indices(size), result);
  list.move_strings(result);
  // As a temporary, the list leaves its items' buffers to the run's pool.
  Tensor spent = op.temporary(DType::kVariant, {});
  *storage<ObjectPtr>(spent) = *storage<ObjectPtr>(handle);
}

void infer_list_gather(Infer& op) {
  op.set_output(0, concat({op.shape(1).element_count()}, element_shape(op, 2)));
}

void run_list_gather(Run& op) { output_gathered(op, indices(op, 1)); }

void infer_list_concat(Infer& op) {
  Shape shape = op.input_count() > 1 ? element_shape(op, 1) : op.attr<Shape>("element_shape");
  with_rank_at_least(shape, 1, "an item to join");
  shape.set(0, kUnknown);
  op.set_output(0, std::move(shape));
  op.set_output(1, {kUnknown});
}

void run_list_concat(Run& op) {
  const TensorList& list = input_list(op, op.output_dtype(0));
  const auto unset_lengths =
      op.input_count() > 2 ? op.input(2).values<int64_t>() : std::span<const int64_t>();
  const Shape items = op.input_count() > 1 ? element_shape(op, 1) : op.attr<Shape>("element_shape");
  auto [tensor, lengths] = list.concatenate(items, unset_lengths);
  op.set_output(0, std::move(tensor));
  op.set_output(1, std::move(lengths));
}

void run_length(Run& op) {
  *op.output(0).data<int32_t>() = static_cast<int32_t>(input_list(op).size());
}

void run_element_shape(Run& op) {
  const Shape& shape = input_list(op).element_shape();
  const DType dtype = op.output_dtype(0);
  op.set_output(
      0, shape.has_rank() ? from_ints(shape.dims(), dtype) : cast(Tensor::scalar(kUnknown), dtype));
}

// The cotangent of a list is a list of the same length, in which an item that is not set is zeros.
// It states no element shape, so a rule that reads from it says what shape to expect. No rule needs
// more of a list than its length, so that loops need not keep each state of one.

Attrs element_dtype(const Vjp& op) { return op.attrs({"element_dtype"}); }

Value length_of(const Value& list) { return emit("TensorListLength", {list}); }

Value row_sizes(const Value& x) { return emit("Slice", {sizes_of(x), Ints{1}, Ints{-1}}); }

Value resized_like(const Value& cotangent, const Value& list) {
  return emit("TensorListResize", {cotangent, length_of(list)});
}

/// The cotangents of the rows of input `rows`, which went to the places in the input after it.
Value gathered_rows(const Vjp& op, int rows) {
  return emit("TensorListGather", {op.cotangent(0), op.input(rows + 1), row_sizes(op.input(rows))},
              element_dtype(op));
}

void vjp_from_tensor(Vjp& op) {
  op.set_gradient(
      0, emit("TensorListStack", {op.cotangent(0), row_sizes(op.input(0))}, element_dtype(op)));
}

void vjp_split(Vjp& op) {
  const Value item = emit("ConcatV2", {Ints{kUnknown}, row_sizes(op.input(0)), 0});
  op.set_gradient(
      0, emit("TensorListConcatV2", {op.cotangent(0), item, op.input(2)}, element_dtype(op)));
}

void vjp_scatter(Vjp& op) { op.set_gradient(0, gathered_rows(op, 0)); }

void vjp_scatter_into(Vjp& op) {
  const Value rows = gathered_rows(op, 1);
  op.set_gradient(1, rows);
  op.set_gradient(0, [&] {
    return resized_like(emit(op.node().op, {op.cotangent(0), zeros_like(rows), op.input(2)}),
                        op.input(0));
  });
}

void vjp_set_item(Vjp& op) {
  const Value item = emit("TensorListGetItem",
                          {op.cotangent(0), op.input(1), sizes_of(op.input(2))}, element_dtype(op));
  op.set_gradient(2, item);
  op.set_gradient(0, [&] {
    const Value rest = emit("TensorListSetItem", {op.cotangent(0), op.input(1), zeros_like(item)});
    return op.attr<bool>("resize_if_index_out_of_bounds") ? resized_like(rest, op.input(0)) : rest;
  });
}

void vjp_push_back(Vjp& op) {
  const std::vector<Value> parts =
      emit_all("TensorListPopBack", {op.cotangent(0), sizes_of(op.input(1))}, element_dtype(op));
  op.set_gradient(0, parts[0]);
  op.set_gradient(1, parts[1]);
}

void vjp_pop_back(Vjp& op) {
  op.set_gradient(0, emit("TensorListPushBack", {op.cotangent(0), op.cotangent(1)}));
}

void vjp_resize(Vjp& op) { op.set_gradient(0, resized_like(op.cotangent(0), op.input(0))); }

void vjp_get_item(Vjp& op) {
  const Value zeros =
      emit("TensorListReserve", {kUnknown, length_of(op.input(0))}, element_dtype(op));
  op.set_gradient(0, emit("TensorListSetItem", {zeros, op.input(1), op.cotangent(0)}));
}

void vjp_stack(Vjp& op) {
  op.set_gradient(0, emit("TensorListFromTensor", {op.cotangent(0), kUnknown}));
}

/// An item that was read twice gets the sum of two rows.
void vjp_gather_items(Vjp& op) {
  const std::vector<Value> places = emit_all("Unique", {op.input(1)});
  const Value sums =
      emit("UnsortedSegmentSum", {op.cotangent(0), places[1], emit("Size", {places[0]})});
  op.set_gradient(0,
                  emit("TensorListScatterV2", {sums, places[0], kUnknown, length_of(op.input(0))}));
}

void vjp_concat(Vjp& op) {
  op.set_gradient(0, emit("TensorListSplit", {op.cotangent(0), kUnknown, op.output(1)}));
}

constexpr OpDef list_op(std::string_view schema, void (*infer)(Infer&), void (*run)(Run&),
                        VjpRule vjp, void (*vmap)(Vmap&) = nullptr) {
  return {.schema = schema, .infer = infer, .run = run, .vjp = vjp, .vmap = vmap};
}

// A batched list has the same length in every example, so the examples share its indices.

/// The element shape in `input`, for items that are batched.
Value batched_element_shape(const Vmap& op, int input) {
  return op.rank(input) == 0 ? op.shared(input) : op.batched_sizes(input);
}

void vmap_from_tensor(Vmap& op) {
  op.apply({{0, with_axis_moved(op.batched(0), 0, 1)}, {1, batched_element_shape(op, 1)}});
}

/// For an op whose first input is a list, and whose last is an item.
void vmap_put_item(Vmap& op) {
  const int item = op.input_count() - 1;
  op.apply({{0, op.batched(0)}, {item, op.batched(item)}});
}

/// For an op whose first input is a list, and whose last is an element shape.
void vmap_take_item(Vmap& op) {
  const int shape = op.input_count() - 1;
  op.apply({{0, op.batched(0)}, {shape, batched_element_shape(op, shape)}});
}

void vmap_stack(Vmap& op) {
  const Value rows = op.emit_with({{0, op.batched(0)}, {1, batched_element_shape(op, 1)}})[0];
  const Value later_axes = emit("Range", {2, emit("Rank", {rows}), 1});
  op.set_output(0, emit("Transpose", {rows, emit("ConcatV2", {Ints{1, 0}, later_axes, 0})}));
}

void vmap_length(Vmap& op) { op.set_shared_output(0, length_of(op.input(0))); }

}  // namespace

void register_list_ops(OpRegistry& registry) {
  registry.add({
      {"EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant) "
       "where element_dtype: type, shape_type: index",
       infer_scalars, run_empty},
      {"TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant) "
       "where element_dtype: type, shape_type: index",
       infer_scalars, run_reserve},
      list_op("TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> "
              "(output_handle: variant) where element_dtype: type, shape_type: index",
              infer_scalars, run_from_tensor, vjp_from_tensor, vmap_from_tensor),
      list_op(
          "TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: int64) -> "
          "(output_handle: variant) where element_dtype: type, shape_type: index",
          infer_scalars, run_list_split, vjp_split),
      list_op(
          "TensorListScatter(tensor: element_dtype, indices: int32, element_shape: shape_type) -> "
          "(output_handle: variant) where element_dtype: type, shape_type: index",
          infer_scalars, run_list_scatter, vjp_scatter),
      list_op(
          "TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, "
          "num_elements: int32) -> (output_handle: variant) "
          "where element_dtype: type, shape_type: index",
          infer_scalars, run_list_scatter, vjp_scatter),
      list_op("TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype, "
              "indices: int32) -> (output_handle: variant) where element_dtype: type",
              infer_scalars, run_scatter_into, vjp_scatter_into),
      list_op("TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
              "(output_handle: variant) "
              "where element_dtype: type, resize_if_index_out_of_bounds: bool = false",
              infer_scalars, run_set_item, vjp_set_item, vmap_put_item),
      list_op("TensorListPushBack(input_handle: variant, tensor: element_dtype) -> "
              "(output_handle: variant) where element_dtype: type",
              infer_scalars, run_push_back, vjp_push_back, vmap_put_item),
      list_op("TensorListPopBack(input_handle: variant, element_shape: int32) -> "
              "(output_handle: variant, tensor: element_dtype) where element_dtype: type",
              infer_pop_back, run_pop_back, vjp_pop_back, vmap_take_item),
      list_op("TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)",
              infer_scalars, run_resize, vjp_resize, vmap_leading_axes),
      list_op("TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape) -> "
              "(item: element_dtype) where element_dtype: type, Tshape: index = int32",
              infer_get_item, run_get_item, vjp_get_item, vmap_take_item),
      list_op(
          "TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype) "
          "where element_dtype: type, num_elements: int = -1",
          infer_stack, run_stack, vjp_stack, vmap_stack),
      list_op("TensorListGather(input_handle: variant, indices: int32, element_shape: int32) -> "
              "(values: element_dtype) where element_dtype: type",
              infer_list_gather, run_list_gather, vjp_gather_items),
      list_op("TensorListConcat(input_handle: variant) -> (tensor: element_dtype, lengths: int64) "
              "where element_dtype: type, element_shape: shape = unknown",
              infer_list_concat, run_list_concat, vjp_concat),
      list_op(
          "TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: "
          "int64) "
          "-> (tensor: element_dtype, lengths: int64) where element_dtype: type, shape_type: index",
          infer_list_concat, run_list_concat, vjp_concat),
      list_op("TensorListLength(input_handle: variant) -> (length: int32)", infer_scalars,
              run_length, nullptr, vmap_length),
      {"TensorListElementShape(input_handle: variant) -> (element_shape: shape_type) "
       "where shape_type: index",
       nullptr, run_element_shape},
  });
}

}  // namespace tenon::core
