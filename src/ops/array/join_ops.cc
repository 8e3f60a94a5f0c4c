// Ops that join tensors along an axis, or cut one into pieces.
#include <algorithm>

#include "base/text.h"
#include "ops/array/moves.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// Lays out consecutive pieces along an axis of a tensor that is not empty.
class Pieces {
 public:
  Pieces(const Shape& whole, int64_t axis) : whole_(split_at(whole, axis)) {}

  /// Where in the whole the next piece lies, and that piece's own layout.
  std::pair<Layout, Layout> next(const Shape& piece) {
    const auto [outer, length, inner] = whole_;
    const int64_t width = piece.element_count() / outer;
    Layout place(Shape{outer, length * inner});
    place.slice(1, std::exchange(start_, start_ + width), width);
    return {std::move(place), Layout(Shape{outer, width})};
  }

 private:
  AxisSplit whole_;
  int64_t start_ = 0;
};

/// The inputs that hold the pieces.
struct InputRange {
  int begin;
  int end;
};

void join_inputs(Run& op, InputRange inputs, FunctionRef<int64_t()> axis) {
  const auto& copies = op.prepared([&] {
    Pieces pieces(op.output_shape(0), axis());
    std::vector<StridedCopy> planned;
    for (int i = inputs.begin; i < inputs.end; ++i) {
      const auto [place, piece] = pieces.next(op.shape(i));
      planned.emplace_back(piece, place);
    }
    return planned;
  });
  if (copies.size() == 1) {
    return op.set_output(0, op.take_input(inputs.begin).reshaped(op.output_shape(0)));
  }
  TextMeter meter(op.output(0));
  for (int i = inputs.begin; i < inputs.end; ++i) {
    meter.add_copies(op.input(i), 0, op.input(i).size());
    copies[i - inputs.begin](op.input(i), op.output(0), op.threads());
  }
}

void cut_input(Run& op, int input, FunctionRef<int64_t()> axis) {
  if (op.output_count() == 0) return;
  const auto& copies = op.prepared([&] {
    Pieces pieces(op.shape(input), axis());
    std::vector<StridedCopy> planned;
    planned.reserve(op.output_count());
    for (int i = 0; i < op.output_count(); ++i) {
      planned.emplace_back(pieces.next(op.output_shape(i)).first);
    }
    return planned;
  });
  for (int i = 0; i < op.output_count(); ++i) {
    if (op.needs_output(i)) select_into(op, i, op.input(input), copies[i]);
  }
}

void infer_concat(Infer& op, InputRange inputs, int axis_input) {
  require(inputs.begin < inputs.end, "there is nothing to concatenate");
  const std::optional<int64_t> given_axis = op.integer(axis_input);
  int rank = kUnknown;
  for (int i = inputs.begin; i < inputs.end; ++i) {
    rank = merge_dims(rank, op.shape(i).rank(), "the inputs' ranks");
  }
  Shape shape = unknown_dims(rank);
  if (given_axis && shape.has_rank()) {
    const int axis = normalize_axis(*given_axis, rank);
    int64_t length = 0;
    for (int i = inputs.begin; i < inputs.end; ++i) {
      Shape piece = op.shape(i);
      length = add_dims(length, piece[axis]);
      piece.set(axis, kUnknown);
      shape = merge(shape, piece, "the inputs' shapes apart from the axis");
    }
    shape.set(axis, length);
  }
  op.set_output(0, std::move(shape));
}

/// The sizes of the inputs along the axis.
Operand piece_lengths(const Vjp& op, InputRange inputs, const Value& axis) {
  if (const std::optional<Ints> known = known_ints(axis)) {
    Ints lengths;
    for (int i = inputs.begin; i < inputs.end; ++i)
      lengths.push_back(op.input(i).shape()[known->front()]);
    if (std::ranges::count(lengths, kUnknown) <= 1) return lengths;  // SplitV works out one.
  }
  const Value position = positive_axes(reshape(axis, Shape::scalar()), op.input(inputs.begin));
  std::vector<Value> lengths;
  for (int i = inputs.begin; i < inputs.end; ++i) {
    lengths.push_back(emit("GatherV2", {sizes_of(op.input(i)), position, 0}));
  }
  return stack(lengths);
}

void vjp_concat(Vjp& op, InputRange inputs, int axis_input) {
  const Value& axis = op.input(axis_input);
  const std::vector<Value> pieces = emit_all(
      "SplitV", {op.cotangent(0), piece_lengths(op, inputs, axis), cast(axis, DType::kInt32)},
      {{"num_split", inputs.end - inputs.begin}});
  for (int i = inputs.begin; i < inputs.end; ++i) op.set_gradient(i, pieces[i - inputs.begin]);
}

std::vector<Operand> cotangents_of(const Vjp& op) {
  std::vector<Operand> cotangents;
  cotangents.reserve(op.output_count());
  for (int i = 0; i < op.output_count(); ++i) cotangents.emplace_back(op.cotangent(i));
  return cotangents;
}

template <int kInput, int kAxisInput>
void vjp_split(Vjp& op) {
  if (op.output_count() == 1) return op.set_gradient(kInput, op.cotangent(0));
  std::vector<Operand> inputs = cotangents_of(op);
  inputs.emplace_back(op.input(kAxisInput));
  op.set_gradient(kInput, emit("ConcatV2", inputs));
}

/// For an op whose input `axis` is an axis of all its other inputs.
void batch_around_axis(Vmap& op, int axis) {
  Vmap::Inputs inputs;
  for (int i = 0; i < op.input_count(); ++i) {
    inputs[i] = i == axis ? op.shifted_axes(i) : op.batched(i);
  }
  op.apply(inputs);
}

void vmap_packing(Vmap& op) {
  Vmap::Inputs inputs;
  for (int i = 0; i < op.input_count(); ++i) inputs[i] = op.batched(i);
  op.apply(inputs, {{"axis", shifted(op.attr<int64_t>("axis"))}});
}

constexpr OpDef kConcat{
    .schema = "Concat(concat_dim: int32, values: N * T) -> (output: T) where N: int, T: type",
    .infer = [](Infer& op) { infer_concat(op, {1, op.input_count()}, 0); },
    .run = [](Run& op) { join_inputs(op, {1, op.input_count()}, [&] { return *op.integer(0); }); },
    .vjp = [](Vjp& op) { vjp_concat(op, {1, op.input_count()}, 0); },
    .vmap = [](Vmap& op) { batch_around_axis(op, 0); },
};

constexpr OpDef kConcatV2{
    .schema =
        "ConcatV2(values: N * T, axis: Tidx) -> (output: T) "
        "where N: int, T: type, Tidx: index = int32",
    .infer = [](Infer& op) { infer_concat(op, {0, op.input_count() - 1}, op.input_count() - 1); },
    .run =
        [](Run& op) {
          const int last = op.input_count() - 1;
          join_inputs(op, {0, last}, [&] { return *op.integer(last); });
        },
    .vjp = [](Vjp& op) { vjp_concat(op, {0, op.input_count() - 1}, op.input_count() - 1); },
    .vmap = [](Vmap& op) { batch_around_axis(op, op.input_count() - 1); },
};

void infer_pack(Infer& op) {
  require(op.input_count() > 0, "there is nothing to stack");
  Shape piece = Shape::unknown();
  for (int i = 0; i < op.input_count(); ++i) {
    piece = merge(piece, op.shape(i), "the inputs' shapes");
  }
  if (!piece.has_rank()) return;
  const int axis = normalize_axis(op.attr<int64_t>("axis"), piece.rank() + 1);
  op.set_output(0, with_axis(piece, axis, op.input_count()));
}

void vjp_pack(Vjp& op) {
  const std::vector<Value> pieces = emit_all(
      "Unpack", {op.cotangent(0)}, {{"num", op.input_count()}, {"axis", op.attr<int64_t>("axis")}});
  for (int i = 0; i < op.input_count(); ++i) op.set_gradient(i, pieces[i]);
}

constexpr OpDef kPack{
    .schema = "Pack(values: N * T) -> (output: T) where N: int, T: type, axis: int = 0",
    .infer = infer_pack,
    .run =
        [](Run& op) {
          join_inputs(op, {0, op.input_count()}, [&] { return op.attr<int64_t>("axis"); });
        },
    .vjp = vjp_pack,
    .vmap = vmap_packing,
};

void infer_unpack(Infer& op) {
  const Shape& shape = op.shape(0);
  if (!shape.has_rank()) return;
  const int axis = normalize_axis(op.attr<int64_t>("axis"), shape.rank());
  merge_dims(shape[axis], op.output_count(), "the axis's size and the number of outputs");
  const Shape piece = concat(subshape(shape, 0, axis), subshape(shape, axis + 1));
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, piece);
}

constexpr OpDef kUnpack{
    .schema = "Unpack(value: T) -> (output: num * T) where num: int, T: type, axis: int = 0",
    .infer = infer_unpack,
    .run = [](Run& op) { cut_input(op, 0, [&] { return op.attr<int64_t>("axis"); }); },
    .vjp = [](Vjp& op) { op.set_gradient(0, emit("Pack", cotangents_of(op), op.attrs({"axis"}))); },
    .vmap = vmap_packing,
};

/// `lengths` gives the pieces' sizes along the axis from the input's, any of which may be unknown.
void infer_pieces(Infer& op, int input, int axis_input, FunctionRef<Ints(int64_t)> lengths) {
  require(op.output_count() > 0, "num_split must be at least 1");
  Shape shape = op.shape(input);
  const std::optional<int64_t> given_axis = op.integer(axis_input);
  if (!given_axis || !shape.has_rank()) {
    for (int i = 0; i < op.output_count(); ++i) op.set_output(i, unknown_dims(shape.rank()));
    return;
  }
  const int axis = normalize_axis(*given_axis, shape.rank());
  int output = 0;
  for (const int64_t length : lengths(shape[axis])) {
    shape.set(axis, length);
    op.set_output(output++, shape);
  }
}

void infer_split(Infer& op) {
  infer_pieces(op, 1, 0, [count = op.output_count()](int64_t length) {
    if (length == kUnknown) return Ints(count, kUnknown);
    require(length % count == 0, "an axis of size {} does not split evenly into {} pieces", length,
            count);
    return Ints(count, length / count);
  });
}

constexpr OpDef kSplit{
    .schema =
        "Split(split_dim: int32, value: T) -> (output: num_split * T) "
        "where num_split: int, T: type",
    .infer = infer_split,
    .run = [](Run& op) { cut_input(op, 1, [&] { return *op.integer(0); }); },
    .vjp = vjp_split<1, 0>,
    .vmap = [](Vmap& op) { batch_around_axis(op, 0); },
};

/// `sizes`, with a -1 among them replaced by what the others leave of `length`.
Ints complete_sizes(Ints sizes, int64_t length) {
  const auto open = std::ranges::find(sizes, -1);
  int64_t total = 0;
  for (auto size = sizes.begin(); size != sizes.end(); ++size) {
    if (size == open) continue;
    if (*size < 0) fail("the sizes {} may have one -1, and no other negative", bracketed(sizes));
    total = add_dims(total, *size);
  }
  if (length == kUnknown) return sizes;
  if (open == sizes.end() ? total != length : total > length) {
    fail("the sizes {} do not add up to the axis's size, {}", bracketed(sizes), length);
  }
  if (open != sizes.end()) *open = length - total;
  return sizes;
}

void infer_split_by_sizes(Infer& op) {
  merge_dims(vector_length(op, 1, "size_splits"), op.output_count(),
             "the number of sizes and num_split");
  infer_pieces(op, 0, 2, [&](int64_t length) {
    const std::optional<Ints> sizes = op.ints(1);
    return sizes ? complete_sizes(*sizes, length) : Ints(op.output_count(), kUnknown);
  });
}

constexpr OpDef kSplitV{
    .schema =
        "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split * T) "
        "where num_split: int, T: type, Tlen: int8 | index = int64",
    .infer = infer_split_by_sizes,
    .run = [](Run& op) { cut_input(op, 0, [&] { return *op.integer(2); }); },
    .vjp = vjp_split<0, 2>,
    .vmap = vmap_along_axes,
};

}  // namespace

void register_join_ops(OpRegistry& registry) {
  registry.add({kConcat, kConcatV2, kPack, kUnpack, kSplit, kSplitV});
}

}  // namespace tenon::core
