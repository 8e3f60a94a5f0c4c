// Ops that read or write a regular part of a tensor.
#include <algorithm>
#include <bit>

#include "ops/array/moves.h"
#include "ops/array/slice_assignment.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// The positions that a slice takes along one axis.
struct Range {
  int64_t begin = 0;
  int64_t count = kUnknown;
  int64_t step = 1;
};

/// A slice, as far as it is known.
struct Slicing {
  std::vector<Range> ranges = {};  // One for each axis of the sliced tensor.
  Shape shape = Shape::scalar();   // The result's, with new axes and without shrunk ones.

  void keep(const Range& range) {
    ranges.push_back(range);
    shape.push_back(range.count);
  }

  Layout layout(const Shape& whole) const {
    Layout layout(whole);
    int axis = 0;
    for (const auto& [begin, count, step] : ranges) layout.slice(axis++, begin, count, step);
    return layout;
  }
};

Slicing plain_slicing(const OpContext& op) {
  const int64_t given = merge_dims(vector_length(op, 1, "begin"), vector_length(op, 2, "size"),
                                   "the lengths of begin and size");
  const int64_t rank =
      merge_dims(op.shape(0).rank(), given, "the input's rank and the length of begin");
  const std::optional<Ints> begins = op.ints(1);
  const std::optional<Ints> sizes = op.ints(2);
  if (!sizes) return {.shape = unknown_dims(rank)};

  Slicing slicing;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t length = op.shape(0)[axis];
    const int64_t begin = begins ? (*begins)[axis] : 0;
    const int64_t size = (*sizes)[axis];
    const bool fits = length == kUnknown || (begin <= length && size <= length - begin);
    require(begin >= 0 && size >= -1 && fits,
            "a slice of size {} from {} is out of range for axis {} of {}", size, begin, axis,
            op.shape(0));
    const bool knows_rest = begins && length != kUnknown;
    slicing.keep({begin, size == -1 && knows_rest ? length - begin : size});
  }
  return slicing;
}

Layout slice_layout(const OpContext& op) { return plain_slicing(op).layout(op.shape(0)); }

/// Python's `begin:end:step` on an axis, where an end that is not given is the axis's own.
Range python_range(int64_t length, std::optional<int64_t> begin, std::optional<int64_t> end,
                   int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto position = [&](std::optional<int64_t> given, int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + length : *given, lowest, highest) : otherwise;
  };
  const int64_t first = position(begin, step > 0 ? lowest : highest);
  const int64_t distance = position(end, step > 0 ? highest : lowest) - first;
  if (distance == 0 || (distance < 0) != (step < 0)) return {.count = 0};
  return {first, distance / step + (distance % step != 0 ? 1 : 0), step};
}

/// The entries of a Python subscript such as `[1, 2:-1, ..., None]`: inputs 1 to 3, and the masks.
class Subscript {
 public:
  explicit Subscript(const OpContext& op)
      : begins_(op.ints(1)), ends_(op.ints(2)), steps_(op.ints(3)) {
    for (const auto& [input, name] : {std::pair(1, "begin"), {2, "end"}, {3, "strides"}}) {
      count_ = merge_dims(count_, vector_length(op, input, name),
                          "the lengths of begin, end and strides");
    }
    require(count_ <= kMostEntries, "a slice may have {} entries, but has {}", kMostEntries,
            count_);
    const auto mask = [&](std::string_view name) {
      return static_cast<uint32_t>(op.attr<int64_t>(name));
    };
    const uint32_t ellipses = mask("ellipsis_mask");
    require(std::popcount(ellipses) <= 1, "a slice may have only one ellipsis");
    const uint64_t entries = (uint64_t{1} << std::max<int64_t>(count_, 0)) - 1;
    ellipsis_ = ellipses & entries;
    new_axes_ = mask("new_axis_mask") & entries & ~ellipsis_;
    open_begins_ = mask("begin_mask");
    open_ends_ = mask("end_mask");
    shrunk_ = mask("shrink_axis_mask");
  }

  Slicing apply(const Shape& shape) const {
    if (count_ == kUnknown || !shape.has_rank()) return {.shape = Shape::unknown()};
    const int64_t indexed = count_ - std::popcount(ellipsis_ | new_axes_);
    require(indexed <= shape.rank(), "a slice of {} axes is out of range for the shape {}", indexed,
            shape);

    Slicing slicing;
    slicing.ranges.reserve(shape.rank());
    const auto next_axis = [&] { return static_cast<int>(slicing.ranges.size()); };
    const auto keep_whole = [&](int64_t count) {
      for (; count > 0; --count) slicing.keep({.count = shape[next_axis()]});
    };
    for (int entry = 0; entry < count_; ++entry) {
      if (has(ellipsis_, entry)) {
        keep_whole(shape.rank() - indexed);
      } else if (has(new_axes_, entry)) {
        slicing.shape.push_back(1);
      } else if (has(shrunk_, entry)) {
        slicing.ranges.push_back(single(entry, shape, next_axis()));
      } else {
        slicing.keep(range(entry, shape[next_axis()]));
      }
    }
    keep_whole(shape.rank() - next_axis());
    return slicing;
  }

 private:
  static constexpr int64_t kMostEntries = 32;

  static bool has(uint32_t mask, int entry) { return (mask >> entry & 1) != 0; }

  Range single(int entry, const Shape& shape, int axis) const {
    if (steps_) {
      require((*steps_)[entry] > 0, "strides[{}] is {}, but a single index needs a positive stride",
              entry, (*steps_)[entry]);
    }
    const int64_t length = shape[axis];
    if (!begins_ || length == kUnknown) return {};
    const int64_t index = (*begins_)[entry];
    require(index >= -length && index < length,
            "index {} is out of range [{}, {}) for axis {} of {}", index, -length, length, axis,
            shape);
    return {.begin = index < 0 ? index + length : index, .count = 1};
  }

  Range range(int entry, int64_t length) const {
    if (!steps_) return {};
    require((*steps_)[entry] != 0, "strides[{}] must not be zero", entry);
    const bool has_begin = !has(open_begins_, entry);
    const bool has_end = !has(open_ends_, entry);
    if (length == kUnknown || (has_begin && !begins_) || (has_end && !ends_)) return {};
    return python_range(length, has_begin ? std::optional((*begins_)[entry]) : std::nullopt,
                        has_end ? std::optional((*ends_)[entry]) : std::nullopt, (*steps_)[entry]);
  }

  std::optional<Ints> begins_;
  std::optional<Ints> ends_;
  std::optional<Ints> steps_;
  int64_t count_ = kUnknown;
  uint32_t ellipsis_;
  uint32_t new_axes_;
  uint32_t open_begins_;
  uint32_t open_ends_;
  uint32_t shrunk_;
};

Layout strided_layout(const OpContext& op) {
  return Subscript(op).apply(op.shape(0)).layout(op.shape(0));
}

/// The shape of the value to assign, without the leading ones that exceed the slice's rank.
Shape assigned_shape(const OpContext& op, const Shape& slice) {
  const Shape& value = op.shape(4);
  const int extra = std::max(value.rank() - slice.rank(), 0);
  bool fits = true;
  for (int axis = 0; axis < value.rank(); ++axis) {
    fits &= value[axis] == 1 || (axis >= extra && value[axis] == slice[axis - value.rank()]);
  }
  require(fits, "the value's shape {} does not broadcast to the slice's, {}", value, slice);
  return subshape(value, extra);
}

void infer_slice_update(Infer& op) {
  const Shape slice = Subscript(op).apply(op.shape(0)).shape;
  if (slice.is_known() && op.shape(4).is_known()) assigned_shape(op, slice);
  op.set_output(0, op.shape(0));
}

void run_slice_update(Run& op) {
  const auto& assign = op.prepared([&] { return slice_assignment(op, op.shape(0)); });
  assign(op.input(4), output_from_input(op), op.threads());
}

void infer_slice_gradient(Infer& op) {
  vector_length(op, 0, "the shape");
  const Shape whole = op.as_shape(0);
  merge(Subscript(op).apply(whole).shape, op.shape(4), "the shapes of the slice and of dy");
  op.set_output(0, whole);
}

void run_slice_gradient(Run& op) {
  const auto& place = op.prepared([&] {
    const Shape& whole = op.output_shape(0);
    return StridedCopy(Layout(op.shape(4)), Subscript(op).apply(whole).layout(whole));
  });
  fill_zeros(op.output(0));
  place(op.input(4), op.output(0), op.threads());
}

void vjp_slice(Vjp& op) {
  const Value& before = op.input(1);
  const Value after =
      sizes_of(op.input(0), before.dtype()) - sizes_of(op.output(0), before.dtype()) - before;
  op.set_gradient(0, emit("Pad", {op.cotangent(0), stack({before, after}, 1)}));
}

/// The op `name` with the node's subscript.
Value subscripted(const Vjp& op, std::string_view name, const Value& whole,
                  const Value& part = {}) {
  std::vector<Operand> inputs{whole, op.input(1), op.input(2), op.input(3)};
  if (part.is_valid()) inputs.emplace_back(part);
  return emit(name, inputs, settings(op));
}

void vjp_strided_slice(Vjp& op) {
  const Value sizes = sizes_of(op.input(0), op.input(1).dtype());
  op.set_gradient(0, subscripted(op, "StridedSliceGrad", sizes, op.cotangent(0)));
}

void vjp_slice_update(Vjp& op) {
  const Value dy = op.cotangent(0);
  const Value zeros = zeros_like(op.input(4));
  op.set_gradient(0, [&] { return subscripted(op, op.node().op, dy, zeros); });
  op.set_gradient(4, [&] {
    const Value part = subscripted(op, "StridedSlice", dy);
    // The value may have more axes than the slice, which adding zeros brings in.
    const bool has_axes = zeros.shape().has_rank() && zeros.shape().rank() <= part.shape().rank();
    return unbroadcast(has_axes ? part : part + zeros, op.input(4));
  });
}

void vjp_slice_gradient(Vjp& op) {
  op.set_gradient(4, subscripted(op, "StridedSlice", op.cotangent(0)));
}

void vmap_slice(Vmap& op) {
  op.apply({{0, op.batched(0)}, {1, Vmap::prepend(0, op.shared(1))}, {2, op.batched_sizes(2)}});
}

/// Applies the op to `inputs`, with a subscript that starts by taking all the examples.
void batch_subscript(Vmap& op, Vmap::Inputs inputs) {
  batch_only_if(op.shape(1)[0] != kUnknown && op.shape(1)[0] < 31);  // A mask needs a spare bit.
  for (const int bounds : {1, 2, 3}) inputs[bounds] = Vmap::prepend(1, op.shared(bounds));
  const auto moved = [&](std::string_view mask) {
    return (op.attr<int64_t>(mask) << 1) & INT32_MAX;
  };
  op.apply(inputs, {{"begin_mask", moved("begin_mask") | 1},
                    {"end_mask", moved("end_mask") | 1},
                    {"ellipsis_mask", moved("ellipsis_mask")},
                    {"new_axis_mask", moved("new_axis_mask")},
                    {"shrink_axis_mask", moved("shrink_axis_mask")}});
}

void vmap_slice_update(Vmap& op) {
  Value update = op.input(4);
  if (op.is_batched(4)) {
    const auto count = [&](std::string_view mask) {
      return std::popcount(static_cast<uint32_t>(op.attr<int64_t>(mask)));
    };
    const int slice_rank = op.rank(0) + count("new_axis_mask") - count("shrink_axis_mask");
    batch_only_if(op.rank(4) <= slice_rank);
    update = widen_examples(update, slice_rank);
  }
  batch_subscript(op, {{0, op.batched(0)}, {4, update}});
}

}  // namespace

StridedCopy slice_assignment(const OpContext& op, const Shape& whole) {
  const Slicing slicing = Subscript(op).apply(whole);
  return {broadcast_layout(assigned_shape(op, slicing.shape), slicing.shape),
          slicing.layout(whole)};
}

#define TENON_SLICE_ATTRS                                                         \
  "where T: type, Index: int16 | index, begin_mask: int = 0, end_mask: int = 0, " \
  "ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0"

void register_slice_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Slice(input: T, begin: Index, size: Index) -> (output: T) "
                 "where T: type, Index: index",
       .infer = [](Infer& op) { op.set_output(0, plain_slicing(op).shape); },
       .run = run_selection<slice_layout>,
       .vjp = vjp_slice,
       .vmap = vmap_slice},
      {.schema = "StridedSlice(input: T, begin: Index, end: Index, strides: Index) "
                 "-> (output: T) " TENON_SLICE_ATTRS,
       .infer = [](Infer& op) { op.set_output(0, Subscript(op).apply(op.shape(0)).shape); },
       .run = run_selection<strided_layout>,
       .vjp = vjp_strided_slice,
       .vmap = [](Vmap& op) { batch_subscript(op, {{0, op.batched(0)}}); }},
      {.schema = "TensorStridedSliceUpdate(input: T, begin: Index, end: Index, strides: Index, "
                 "value: T) -> (output: T) " TENON_SLICE_ATTRS,
       .infer = infer_slice_update,
       .run = run_slice_update,
       .may_overwrite = {0},
       .vjp = vjp_slice_update,
       .vmap = vmap_slice_update},
      {.schema = "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) "
                 "-> (output: T) " TENON_SLICE_ATTRS,
       .infer = infer_slice_gradient,
       .run = run_slice_gradient,
       .vjp = vjp_slice_gradient,
       .vmap =
           [](Vmap& op) { batch_subscript(op, {{0, op.batched_sizes(0)}, {4, op.batched(4)}}); }},
  });
}

}  // namespace tenon::core
