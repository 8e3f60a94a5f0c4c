// Ops that add a border to a tensor.
#include <numeric>

#include "ops/array/margins.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

Margins known_paddings(const OpContext& op) { return *read_margins(op, 1, "the paddings"); }

/// The paddings if they are known. If not, the output gets its rank alone.
std::optional<Margins> infer_paddings(Infer& op) {
  op.set_output(0, unknown_dims(margin_count(op, 1, op.shape(0).rank(), "the paddings")));
  return read_margins(op, 1, "the paddings");
}

void infer_pad(Infer& op) {
  if (op.input_count() > 2) expect_single(op, 2, "constant_values");
  if (const auto paddings = infer_paddings(op)) {
    op.set_output(0, padded_shape(op.shape(0), *paddings));
  }
}

void run_pad(Run& op) {
  if (op.output_shape(0) == op.shape(0)) return run_forward(op);
  const auto& [pad, zero] = op.prepared([&] {
    return std::pair(ConstantPad(op.shape(0), known_paddings(op)), Tensor(op.dtype(0), {}));
  });
  pad(op.input(0), op.input_count() > 2 ? op.input(2) : zero, op.output(0), op.threads());
}

void vjp_pad(Vjp& op) {
  op.set_gradient(0, [&] {
    const Value before = emit("Unpack", {op.input(1)}, {{"num", 2}, {"axis", 1}});
    return emit("Slice", {op.cotangent(0), before, sizes_of(op.input(0), before.dtype())});
  });
  if (op.input_count() > 2) set_padding_gradient(op);
}

/// How many elements at an edge the mirror image leaves out.
int64_t skipped_edge(const OpContext& op) {
  return op.attr<std::string>("mode") == "REFLECT" ? 1 : 0;
}

void check_mirrors(const OpContext& op, const Shape& inner, const Margins& paddings) {
  for (int axis = 0; axis < inner.rank(); ++axis) {
    const int64_t widest = std::max(paddings[axis].before, paddings[axis].after);
    require(inner[axis] == kUnknown || widest == 0 || widest <= inner[axis] - skipped_edge(op),
            "a padding of {} is too wide to mirror axis {} of {}", widest, axis, inner);
  }
}

class MirrorPad {
 public:
  MirrorPad(const OpContext& op, const Shape& inner, const Shape& padded)
      : inside_(Layout(inner), interior(padded, known_paddings(op))) {
    // Each axis mirrors all that is filled so far, the borders of the later axes included.
    Margins unfilled = known_paddings(op);
    const int64_t skipped = skipped_edge(op);
    for (int axis = inner.rank() - 1; axis >= 0; --axis) {
      const auto [before, after] = std::exchange(unfilled[axis], {});
      const auto mirror = [&](int64_t from, int64_t to, int64_t count) {
        if (count == 0) return;
        borders_.emplace_back(interior(padded, unfilled).slice(axis, from, count, -1),
                              interior(padded, unfilled).slice(axis, to, count));
      };
      const int64_t end = before + inner[axis];
      mirror(2 * before - 1 + skipped, 0, before);
      mirror(end - 1 - skipped, end, after);
    }
  }

  void operator()(const Tensor& input, Tensor& output, const Threads& threads) const {
    inside_(input, output, threads);
    for (const StridedCopy& border : borders_) border(output, output, threads);
  }

 private:
  StridedCopy inside_;
  std::vector<StridedCopy> borders_;
};

void infer_mirror_pad(Infer& op) {
  if (const auto paddings = infer_paddings(op)) {
    check_mirrors(op, op.shape(0), *paddings);
    op.set_output(0, padded_shape(op.shape(0), *paddings));
  }
}

void run_mirror_pad(Run& op) {
  const auto& pad = op.prepared([&] { return MirrorPad(op, op.shape(0), op.output_shape(0)); });
  pad(op.input(0), op.output(0), op.threads());
}

void infer_mirror_pad_gradient(Infer& op) {
  if (const auto paddings = infer_paddings(op)) {
    const Shape inner = cropped_shape(op.shape(0), *paddings);
    check_mirrors(op, inner, *paddings);
    op.set_output(0, inner);
  }
}

/// For each element of the padded tensor, the position of the one that it is an image of.
Tensor mirror_sources(const Run& op) {
  Tensor positions = uninitialized(DType::kInt64, op.output_shape(0));
  std::iota(positions.data<int64_t>(), positions.data<int64_t>() + positions.size(), int64_t{0});
  Tensor sources = uninitialized(DType::kInt64, op.shape(0));
  MirrorPad(op, positions.shape(), sources.shape())(positions, sources, op.threads());
  return sources;
}

void run_mirror_pad_gradient(Run& op) {
  const Tensor& sources = op.prepared([&] { return mirror_sources(op); });
  fill_zeros(op.output(0));
  visit_numeric(op.dtype(0), [&]<class T>() {
    const T* next = op.input(0).data<T>();
    T* sums = op.output(0).data<T>();
    for (const int64_t source : sources.values<int64_t>()) sums[source] += *next++;
  });
}

void vmap_pad(Vmap& op) {
  const Value& widths = op.shared(1);
  const Value all = emit("ConcatV2", {Tensor::zeros({1, 2}, widths.dtype()), widths, 0});
  op.apply({{0, op.batched(0)}, {1, all}});
}

}  // namespace

void register_pad_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Pad(input: T, paddings: Tpaddings) -> (output: T) "
                 "where T: type, Tpaddings: index = int32",
       .infer = infer_pad,
       .run = run_pad,
       .vjp = vjp_pad,
       .vmap = vmap_pad},
      {.schema = "PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T) "
                 "where T: type, Tpaddings: index = int32",
       .infer = infer_pad,
       .run = run_pad,
       .vjp = vjp_pad,
       .vmap = vmap_pad},
      {.schema = "MirrorPad(input: T, paddings: Tpaddings) -> (output: T) "
                 "where T: type, Tpaddings: index = int32, mode: 'REFLECT' | 'SYMMETRIC'",
       .infer = infer_mirror_pad,
       .run = run_mirror_pad,
       .vjp = [](Vjp& op) { transpose_as(op, "MirrorPadGrad"); },
       .vmap = vmap_pad},
      {.schema = "MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T) "
                 "where T: numeric, Tpaddings: index = int32, mode: 'REFLECT' | 'SYMMETRIC'",
       .infer = infer_mirror_pad_gradient,
       .run = run_mirror_pad_gradient,
       .vjp = [](Vjp& op) { transpose_as(op, "MirrorPad"); },
       .vmap = vmap_pad},
  });
}

}  // namespace tenon::core
