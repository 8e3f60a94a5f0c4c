// The operations that rearrange: what `x[:, 1:]` or `tf.concat` leaves in a model.
#include <numeric>

#include "base/limits.h"
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/math.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

Value array_of(const Call& call) { return call.tensor("x").value; }

/// Constants take the dtype of the first tensor.
std::vector<Value> arrays_of(const Call& call) {
  std::vector<Value> values;
  for (const KerasTensor& tensor : call.tensors("x")) values.push_back(tensor.value);
  const auto real =
      std::ranges::find_if(values, [](const Value& x) { return kFloating.contains(x.dtype()); });
  const DType dtype = real != values.end() ? real->dtype() : DType::kInvalid;
  for (Value& value : values) {
    if (dtype != DType::kInvalid && !kFloating.contains(value.dtype())) value = cast(value, dtype);
  }
  return values;
}

/// An int32 vector, from a tensor or from a list of numbers and scalar tensors.
KerasTensor sizes_of(const Call& call, std::string_view name) {
  std::vector<KerasTensor> parts = call.tensors(name);
  std::vector<Value> pieces;
  Shape known;
  for (const KerasTensor& part : parts) {
    pieces.push_back(
        cast(part.value.shape().rank() == 0 ? expand_dims(part.value, 0) : part.value, i32));
    const std::optional<Ints> numbers = core::known_ints(part.value);
    known = concat(known, numbers                          ? Shape(*numbers)
                          : part.value.shape().rank() == 0 ? Shape{kUnknown}
                                                           : part.sizes);
  }
  return {.value = pieces.size() == 1 ? pieces[0] : concatenate(pieces), .sizes = known};
}

Outputs build_reshape(Call& call) {
  const Value x = array_of(call);
  const KerasTensor shape = sizes_of(call, "shape");
  return core::with_shape(reshape(x, shape.value), shape.sizes);
}

Outputs build_broadcast(Call& call) {
  const KerasTensor shape = sizes_of(call, "shape");
  return core::with_shape(broadcast_to(array_of(call), shape.value), shape.sizes);
}

Outputs build_tile(Call& call) {
  const Value x = array_of(call);
  if (call.find("counts") == nullptr || call.find("counts")->literal != nullptr) {
    return tile(x, call.integers("counts"));
  }
  const KerasTensor counts = sizes_of(call, "counts");
  Shape shape = x.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape.set(axis, multiply_dims(shape[axis], counts.sizes[axis]));
  }
  return core::with_shape(core::emit("Tile", {x, counts.value}), shape);
}

Index to_index(const Json& item) {
  if (item.is_null()) return kNewAxis;
  if (!item.is_object() || class_of(item) == "__numpy__") return to_integer(item);
  if (class_of(item) == "__ellipsis__") return kEllipsis;
  const Json& bounds = class_of(item) == "__slice__" ? member(item, "config") : item;
  Slice range;
  if (!member(bounds, "start").is_null()) range.start = to_integer(member(bounds, "start"));
  if (!member(bounds, "stop").is_null()) range.stop = to_integer(member(bounds, "stop"));
  if (!member(bounds, "step").is_null()) range.step = to_integer(member(bounds, "step"));
  return range;
}

Outputs build_subscript(Call& call) {
  const KerasTensor x = call.tensor("x");
  const Json& key = call.option("key");
  std::vector<Index> subscript;
  if (!key.is_array()) subscript.push_back(to_index(key));
  for (size_t i = 0; key.is_array() && i < key.size(); ++i) subscript.push_back(to_index(key[i]));
  KerasTensor result{slice(x.value, subscript)};
  if (!x.sizes.has_rank() || subscript.size() != 1) return result;

  // What is known of a shape stays known, since later layers need it to size their weights.
  if (const int64_t* axis = std::get_if<int64_t>(subscript.data())) {
    if (x.sizes[*axis] != kUnknown) {
      result.value = call.graph().constant(cast(Tensor::scalar(x.sizes[*axis]), x.value.dtype()));
    }
  } else if (const Slice* range = std::get_if<Slice>(subscript.data()); range && range->step == 1) {
    const int64_t rank = x.sizes.rank();
    const auto place = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const int64_t start = place(range->start.value_or(0));
    result.sizes = subshape(x.sizes, start, std::max(start, place(range->stop.value_or(rank))));
  }
  return result;
}

Outputs build_shape(Call& call) {
  const Value x = array_of(call);
  return KerasTensor{.value = cast(shape_of(x), to_dtype(call.text("dtype", "int32"))),
                     .sizes = x.shape()};
}

void check_part_count(int64_t count) {
  if (!is_within(Limit::kGraphNodes, count * 100))
    refuse_over(Limit::kGraphNodes, "it has too many outputs");
}

/// TensorFlow lists the parts' lengths, and Keras the places between them.
Outputs build_split(Call& call) {
  const Value x = array_of(call);
  const int64_t axis = call.integer("axis", 0);
  Ints sizes = call.integers("parts");
  if (call.option("parts").is_number()) {
    check_part_count(sizes[0]);
    return split(x, sizes[0], axis);
  }
  if (call.version().is_3()) {
    if (!std::ranges::is_sorted(sizes) || sizes.empty() || sizes[0] < 0)
      call.refuse_option("parts");
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
  }
  return split_sizes(x, sizes, axis);
}

Outputs build_unstack(Call& call) {
  const Value x = array_of(call);
  const int64_t axis = call.integer("axis", 0);
  check_part_count(x.shape()[axis]);
  return unstack(x, axis);
}

Outputs build_pad(Call& call) {
  std::vector<std::pair<int64_t, int64_t>> widths;
  const Ints numbers = to_ints(to_tensor(call.option("widths")));
  if (numbers.size() == 1) widths.emplace_back(numbers[0], numbers[0]);
  for (size_t i = 0; i + 1 < numbers.size(); i += 2)
    widths.emplace_back(numbers[i], numbers[i + 1]);
  const std::string mode = snake_case(call.text("mode", "constant"));
  if (!has_word("constant reflect symmetric", mode)) call.refuse_option("mode");
  if (mode == "constant")
    return pad(array_of(call), widths, {.value = call.number("constant_values", 0)});
  return pad(array_of(call), widths, {mode == "reflect" ? PadMode::kReflect : PadMode::kSymmetric});
}

Outputs build_swap_axes(Call& call) {
  const Value x = array_of(call);
  const int rank = core::known_rank(x, "swapping axes");
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[normalize_axis(call.integer("axis1", -1), rank)],
            order[normalize_axis(call.integer("axis2", -2), rank)]);
  return transpose(x, order);
}

Outputs build_take(Call& call) {
  const Value x = array_of(call);
  const bool is_flat = call.version().is_3() && !call.has("axis");
  if (call.integer("batch_dims", 0) != 0) call.refuse_option("batch_dims");
  return take(is_flat ? reshape(x, Shape{-1}) : x, call.tensor("indices").value,
              call.integer("axis", 0));
}

Outputs build_repeat(Call& call) {
  const Value x = array_of(call);
  return repeat(call.has("axis") ? x : reshape(x, Shape{-1}), call.count("repeats"),
                call.integer("axis", 0));
}

/// `x` in the argument `dtype`, if there is one.
Value in_stated_dtype(const Call& call, const Value& x) {
  return call.find("dtype") != nullptr ? cast(x, to_dtype(call.option("dtype"))) : x;
}

Outputs build_one_hot(Call& call) {
  if (call.integer("axis", -1) != -1) call.refuse_option("axis");
  if (call.flag("sparse")) call.refuse_option("sparse");
  return in_stated_dtype(call, one_hot(cast(array_of(call), i64), call.count("depth")));
}

Outputs build_resize(Call& call) {
  for (const char* name :
       {"preserve_aspect_ratio", "crop_to_aspect_ratio", "pad_to_aspect_ratio"}) {
    if (call.flag(name)) call.refuse_option(name);
  }
  const Value x = to_channels_last(call, array_of(call));
  const KerasTensor size = sizes_of(call, "size");
  const Value y =
      resize_images(x, size.value, call.text("method", "bilinear"), call.flag("antialias"));
  return from_channels_last(
      call, core::with_shape(y, {x.shape()[0], size.sizes[0], size.sizes[1], x.shape()[3]}));
}

Outputs build_depth_to_space(Call& call) {
  if (call.text("format", "NHWC") != "NHWC") call.refuse_option("format");
  const char* op = call.text("function").ends_with("space") ? "DepthToSpace" : "SpaceToDepth";
  return core::emit(op, {array_of(call)}, {{"block_size", call.count("block_size")}});
}

constexpr LayerKind array_operation(std::string_view names, std::string_view parameters,
                                    Outputs (*build)(Call&)) {
  return {names, "", build, false, parameters};
}

constexpr LayerKind kArrayOperations[] = {
    array_operation("get_item getitem", "x|tensor key|slice_spec", build_subscript),
    array_operation("tf.shape", "x|input dtype|out_type", build_shape),
    array_operation("reshape", "x|tensor shape|newshape", build_reshape),
    array_operation("broadcast_to", "x|input shape", build_broadcast),
    array_operation("tile", "x|input counts|repeats|multiples", build_tile),
    array_operation("split", "x|value parts|indices_or_sections|num_or_size_splits axis num",
                    build_split),
    array_operation("unstack", "x|value num axis", build_unstack),
    array_operation("pad", "x|tensor widths|pad_width|paddings mode constant_values", build_pad),
    array_operation("swapaxes tf.matrix_transpose", "x|a axis1 axis2", build_swap_axes),
    array_operation("keras.take tf.gather", "x|params indices validate_indices axis batch_dims",
                    build_take),
    array_operation("repeat", "x|input repeats axis", build_repeat),
    array_operation("one_hot", "x|indices depth|num_classes axis dtype sparse", build_one_hot),
    array_operation(
        "resize",
        "x|images size method|interpolation preserve_aspect_ratio antialias data_format "
        "crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value",
        build_resize),
    array_operation("tf.depth_to_space tf.space_to_depth", "x|input block_size format|data_format",
                    build_depth_to_space),
    array_operation("concatenate concat", "x|xs|values axis",
                    [](Call& call) -> Outputs {
                      return concatenate(arrays_of(call), call.integer("axis", 0));
                    }),
    array_operation(
        "stack", "x|values axis",
        [](Call& call) -> Outputs { return stack(arrays_of(call), call.integer("axis", 0)); }),
    array_operation(
        "expand_dims", "x|input axis",
        [](Call& call) -> Outputs { return expand_dims(array_of(call), call.integer("axis", 0)); }),
    array_operation(
        "squeeze", "x|input axis",
        [](Call& call) -> Outputs { return squeeze(array_of(call), call.integers("axis")); }),
    array_operation(
        "transpose", "x|a axes|perm conjugate",
        [](Call& call) -> Outputs { return transpose(array_of(call), call.integers("axes")); }),
    array_operation(
        "flip reverse", "x|tensor axis",
        [](Call& call) -> Outputs { return flip(array_of(call), call.integers("axis")); }),
    array_operation("cast identity convert_to_tensor copy", "x|input|value dtype",
                    [](Call& call) -> Outputs { return in_stated_dtype(call, array_of(call)); }),
    array_operation("stop_gradient", "x|input|variable",
                    [](Call& call) -> Outputs { return stop_gradient(array_of(call)); }),
    array_operation(
        "zeros_like", "x|input dtype",
        [](Call& call) -> Outputs { return in_stated_dtype(call, zeros_like(array_of(call))); }),
    array_operation(
        "ones_like", "x|input dtype",
        [](Call& call) -> Outputs { return in_stated_dtype(call, ones_like(array_of(call))); }),
};

}  // namespace

LayerTable array_operations() { return kArrayOperations; }

}  // namespace tenon::keras
