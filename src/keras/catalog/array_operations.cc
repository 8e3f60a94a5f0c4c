// The operations that rearrange: what `x[:, 1:]` or `tf.concat` leaves in a model.
#include <numeric>

#include "api/handles.h"
#include "base/limits.h"
#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/linalg.h"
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

/// The array and the axis of an operation that flattens it unless it is given one.
std::pair<Value, int64_t> along_axis(const Call& call) {
  if (call.has("axis")) return {array_of(call), call.integer("axis", 0)};
  return {reshape(array_of(call), Shape{-1}), 0};
}

Outputs build_top_k(Call& call) {
  return core::emit_all(Handles::unwrap(call.graph()), "TopKV2",
                        {array_of(call), call.integer("k", 1)});
}

template <bool kGivesPositions>
Outputs build_sort(Call& call) {
  const auto [x, axis] = call.version().is_3()
                             ? along_axis(call)
                             : std::pair(array_of(call), call.integer("axis", -1));
  const Value rows = move_axis(x, static_cast<int>(axis), -1);
  Value keys = rows;
  if (call.text("direction", "ASCENDING") == "ASCENDING") {
    keys = kFloating.contains(x.dtype()) ? -rows : core::emit("Invert", {rows});
  }
  const Value positions = core::emit_all(Handles::unwrap(call.graph()), "TopKV2",
                                         {keys, core::Extent(rows, -1).operand()})[1];
  return move_axis(kGivesPositions ? positions : take_along_axis(rows, positions, -1), -1,
                   static_cast<int>(axis));
}

Outputs build_roll(Call& call) {
  const Ints axes = call.integers("axis");
  Ints shifts = call.integers("shift");
  if (axes.empty()) call.refuse_option("axis");
  if (shifts.size() == 1) shifts.resize(axes.size(), int64_t{shifts[0]});
  return core::emit("Roll", {array_of(call), shifts, axes});
}

Outputs build_slice(Call& call) {
  const KerasTensor size = sizes_of(call, "size");
  return core::with_shape(
      core::emit("Slice", {array_of(call), sizes_of(call, "begin").value, size.value}), size.sizes);
}

/// `value` throughout the shape that the first argument gives.
Value filled(const Call& call, const Value& value) {
  const KerasTensor shape = sizes_of(call, "shape");
  return core::with_shape(broadcast_to(value, shape.value), shape.sizes);
}

template <int kValue>
Outputs build_uniform_array(Call& call) {
  return filled(call, full(call.graph(), {}, kValue, to_dtype(call.text("dtype", "float32"))));
}

Outputs build_range(Call& call) {
  const Value first = array_of(call);
  const auto number = [&](const char* name, int fallback) {
    return call.find(name) != nullptr ? call.tensor(name).value
                                      : full(call.graph(), {}, fallback, first.dtype());
  };
  std::vector<Value> bounds{first, number("limit", 0), number("delta", 1)};
  if (call.find("limit") == nullptr) std::swap(bounds[0], bounds[1]);
  const auto is_real = [](const Value& x) { return kFloating.contains(x.dtype()); };
  const DType dtype = std::ranges::any_of(bounds, is_real) ? f32 : first.dtype();
  for (Value& bound : bounds) bound = in_stated_dtype(call, cast(bound, dtype));
  return core::emit("Range", {bounds[0], bounds[1], bounds[2]});
}

Outputs build_difference(Call& call) {
  Value x = array_of(call);
  const int64_t count = call.integer("n", 1);
  check_part_count(count);
  std::vector<Index> later(
      normalize_axis(call.integer("axis", -1), core::known_rank(x, "a difference")) + 1, Slice{});
  std::vector<Index> earlier = later;
  later.back() = Slice{1};
  earlier.back() = Slice{{}, -1};
  for (int64_t i = 0; i < count; ++i) x = slice(x, later) - slice(x, earlier);
  return x;
}

constexpr LayerKind kArrayOperations[] = {
    operation_kind("get_item getitem", "x|tensor key|slice_spec", build_subscript),
    operation_kind("tf.shape", "x|input dtype|out_type", build_shape),
    operation_kind("reshape", "x|tensor shape|newshape", build_reshape),
    operation_kind("broadcast_to", "x|input shape", build_broadcast),
    operation_kind("tile", "x|input counts|repeats|multiples", build_tile),
    operation_kind("split", "x|value parts|indices_or_sections|num_or_size_splits axis num",
                   build_split),
    operation_kind("unstack", "x|value num axis", build_unstack),
    operation_kind("pad", "x|tensor widths|pad_width|paddings mode constant_values", build_pad),
    operation_kind("swapaxes tf.matrix_transpose", "x|a axis1 axis2", build_swap_axes),
    operation_kind("keras.take tf.gather", "x|params indices validate_indices axis batch_dims",
                   build_take),
    operation_kind("repeat", "x|input repeats axis", build_repeat),
    operation_kind("one_hot", "x|indices depth|num_classes axis dtype sparse", build_one_hot),
    operation_kind("resize",
                   "x|images size method|interpolation preserve_aspect_ratio antialias data_format "
                   "crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value",
                   build_resize),
    operation_kind("tf.depth_to_space tf.space_to_depth", "x|input block_size format|data_format",
                   build_depth_to_space),
    operation_kind("concatenate concat", "x|xs|values axis",
                   [](Call& call) -> Outputs {
                     return concatenate(arrays_of(call), call.integer("axis", 0));
                   }),
    operation_kind(
        "stack", "x|values axis",
        [](Call& call) -> Outputs { return stack(arrays_of(call), call.integer("axis", 0)); }),
    operation_kind(
        "expand_dims", "x|input axis",
        [](Call& call) -> Outputs { return expand_dims(array_of(call), call.integer("axis", 0)); }),
    operation_kind(
        "squeeze", "x|input axis",
        [](Call& call) -> Outputs { return squeeze(array_of(call), call.integers("axis")); }),
    operation_kind(
        "transpose", "x|a axes|perm conjugate",
        [](Call& call) -> Outputs { return transpose(array_of(call), call.integers("axes")); }),
    operation_kind(
        "flip reverse", "x|tensor axis",
        [](Call& call) -> Outputs { return flip(array_of(call), call.integers("axis")); }),
    operation_kind("cast identity convert_to_tensor copy", "x|input|value dtype",
                   [](Call& call) -> Outputs { return in_stated_dtype(call, array_of(call)); }),
    operation_kind("stop_gradient", "x|input|variable",
                   [](Call& call) -> Outputs { return stop_gradient(array_of(call)); }),
    operation_kind(
        "zeros_like", "x|input dtype",
        [](Call& call) -> Outputs { return in_stated_dtype(call, zeros_like(array_of(call))); }),
    operation_kind(
        "ones_like", "x|input dtype",
        [](Call& call) -> Outputs { return in_stated_dtype(call, ones_like(array_of(call))); }),
    operation_kind("keras.full_like", "x value|fill_value dtype",
                   [](Call& call) -> Outputs {
                     const Value zeros = in_stated_dtype(call, zeros_like(array_of(call)));
                     return zeros + cast(call.tensor("value").value, zeros.dtype());
                   }),
    operation_kind("tf.zeros", "shape dtype", build_uniform_array<0>),
    operation_kind("tf.ones", "shape dtype", build_uniform_array<1>),
    operation_kind("tf.fill", "shape|dims value",
                   [](Call& call) -> Outputs { return filled(call, call.tensor("value").value); }),
    operation_kind("tf.range", "x|start limit delta dtype", build_range),
    operation_kind("tf.ensure_shape", "x shape",
                   [](Call& call) -> Outputs {
                     return core::with_shape(array_of(call), to_sizes(call.option("shape")));
                   }),
    operation_kind("top_k", "x|input k sorted is_stable", build_top_k),
    operation_kind("sort", "x|values axis direction", build_sort<false>),
    operation_kind("argsort", "x|values axis direction stable", build_sort<true>),
    operation_kind("roll", "x|input shift axis", build_roll),
    operation_kind("slice", "x|inputs|input_ begin|start_indices size|shape", build_slice),
    operation_kind("keras.diff", "x|a n axis", build_difference),
    operation_kind("keras.ravel", "x",
                   [](Call& call) -> Outputs { return reshape(array_of(call), Shape{-1}); }),
    operation_kind("keras.take_along_axis", "x indices axis",
                   [](Call& call) -> Outputs {
                     const auto [x, axis] = along_axis(call);
                     return take_along_axis(x, call.tensor("indices").value, axis);
                   }),
    operation_kind("keras.moveaxis", "x source destination",
                   [](Call& call) -> Outputs {
                     return move_axis(array_of(call), static_cast<int>(call.integer("source", 0)),
                                      static_cast<int>(call.integer("destination", 0)));
                   }),
    operation_kind("keras.hstack", "x|xs",
                   [](Call& call) -> Outputs {
                     const std::vector<Value> parts = arrays_of(call);
                     return concatenate(parts, core::known_rank(parts[0], "hstack") == 1 ? 0 : 1);
                   }),
    operation_kind(
        "keras.tril", "x k",
        [](Call& call) -> Outputs { return tril(array_of(call), call.integer("k", 0)); }),
    operation_kind(
        "keras.triu", "x k",
        [](Call& call) -> Outputs { return triu(array_of(call), call.integer("k", 0)); }),
    operation_kind("tf.band_part", "x|input num_lower num_upper",
                   [](Call& call) -> Outputs {
                     return core::emit("MatrixBandPart",
                                       {array_of(call), call.integer("num_lower", 0),
                                        call.integer("num_upper", 0)});
                   }),
};

}  // namespace

LayerTable array_operations() { return kArrayOperations; }

}  // namespace tenon::keras
