// Ops that write slices into a tensor by index. Updates apply in order, so of two that assign to
// one place the later counts.
#include <algorithm>

#include "ops/array/indices.h"
#include "ops/array/moves.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// Combines `count` elements of `updates`, from `from` on, into those of `target` from `to` on.
using Combine = void (*)(const void* updates, int64_t from, void* target, int64_t to,
                         int64_t count);

template <class T, class Update>
void combine(const void* updates, int64_t from, void* target, int64_t to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Update::apply(static_cast<T*>(target)[to + i], static_cast<const T*>(updates)[from + i]);
  }
}

struct Assign {
  static void apply(auto& value, const auto& update) { value = update; }
  static Combine choose(DType dtype) {
    return visit_storage(dtype, []<class T>() -> Combine { return combine<T, Assign>; });
  }
};

struct Add {
  static void apply(auto& value, const auto& update) { value += update; }
  static Combine choose(DType dtype) {
    if (dtype == DType::kBool) return combine<bool, Add>;
    if (dtype == DType::kString) return combine<std::string, Add>;
    return visit_numeric(dtype, []<class T>() -> Combine { return combine<T, Add>; });
  }
};

struct Subtract {
  static void apply(auto& value, const auto& update) { value -= update; }
  static Combine choose(DType dtype) {
    return visit_numeric(dtype, []<class T>() -> Combine { return combine<T, Subtract>; });
  }
};

template <bool kKeepsLarger>
struct Extreme {
  static void apply(auto& value, const auto& update) {
    value = kKeepsLarger ? std::max(value, update) : std::min(value, update);
  }
  static Combine choose(DType dtype) {
    if (dtype == DType::kBool) return combine<bool, Extreme>;
    return visit_real(dtype, []<class T>() -> Combine { return combine<T, Extreme>; });
  }
};

/// The updates are the input after the indices.
void infer_scatter(Infer& op, const Shape& target, int indices_input) {
  merge(SliceFinder::slices_shape(with_rank_at_least(target, 1, "the output"),
                                  op.shape(indices_input)),
        op.shape(indices_input + 1), "the shapes of the indexed slices and of the updates");
  require(target.element_count() != 0 || op.shape(indices_input + 1).element_count() <= 0,
          "every index is out of range for the empty shape {}", target);
  op.set_output(0, target);
}

void scatter(Run& op, Tensor& target, int indices_input, Combine update) {
  const auto& slices =
      op.prepared([&] { return SliceFinder(op, target.shape(), op.shape(indices_input)); });
  const Indices indices(op.input(indices_input));
  const void* updates = raw_data(op.input(indices_input + 1));
  void* elements = raw_data(target);
  for (int64_t slice = 0; slice < slices.count(); ++slice) {
    const int64_t start = slices.find(indices, slice);
    if (start >= 0) update(updates, slice * slices.width(), elements, start, slices.width());
  }
}

/// The slices of `whole` that the updates went to.
Value updated_slices(const Vjp& op, const Value& whole, int indices_input = 1) {
  const Value& indices = op.input(indices_input);
  const bool is_index = kIndex.contains(indices.dtype());
  return emit("GatherNd", {whole, is_index ? indices : cast(indices, DType::kInt32)}, settings(op));
}

/// As in TensorFlow, an update that a later one replaces gets the gradient too.
void vjp_assign(Vjp& op) {
  const Value dy = op.cotangent(0);
  op.set_gradient(0, [&] {
    return emit(op.node().op, {dy, op.input(1), zeros_like(op.input(2))}, settings(op));
  });
  op.set_gradient(2, [&] { return updated_slices(op, dy); });
}

void vjp_add(Vjp& op) {
  vjp_forward(op);
  op.set_gradient(2, [&] { return updated_slices(op, op.cotangent(0)); });
}

void vjp_subtract(Vjp& op) {
  vjp_forward(op);
  op.set_gradient(2, [&] { return -updated_slices(op, op.cotangent(0)); });
}

/// Equal extremes share the gradient evenly.
void vjp_extreme(Vjp& op) {
  const Value& y = op.output(0);
  const Value kept = cast(equal(op.input(0), y), y.dtype());
  const Value taken = cast(equal(op.input(2), updated_slices(op, y)), y.dtype());
  const Value share =
      op.cotangent(0) / emit("TensorScatterAdd", {kept, op.input(1), taken}, settings(op));
  op.set_gradient(0, [&] { return share * kept; });
  op.set_gradient(2, [&] { return updated_slices(op, share) * taken; });
}

constexpr OpDef kScatterNd{
    .schema =
        "ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T) where "
        "T: numeric | bool | string, Tindices: int16 | index, bad_indices_policy: string = ''",
    .infer = [](Infer& op) { infer_scatter(op, op.as_shape(2), 0); },
    .run =
        [](Run& op) {
          fill_zeros(op.output(0));
          scatter(op, op.output(0), 0, Add::choose(op.output_dtype(0)));
        },
    .vjp = [](Vjp& op) { op.set_gradient(1, updated_slices(op, op.cotangent(0), 0)); },
    .vmap =
        [](Vmap& op) {
          op.apply(
              {{0, coordinates_in_batch(op, 0)}, {1, op.batched(1)}, {2, op.batched_sizes(2)}});
        },
};

template <class Update>
constexpr OpDef tensor_scatter(std::string_view schema, VjpRule vjp) {
  return {
      .schema = schema,
      .infer = [](Infer& op) { infer_scatter(op, op.shape(0), 1); },
      .run = [](Run& op) { scatter(op, output_from_input(op), 1, Update::choose(op.dtype(0))); },
      .may_overwrite = {0},
      .vjp = vjp,
      .vmap =
          [](Vmap& op) {
            op.apply({{0, op.batched(0)}, {1, coordinates_in_batch(op, 1)}, {2, op.batched(2)}});
          },
  };
}

}  // namespace

#define TENON_TENSOR_SCATTER(name, dtypes)                                          \
  name "(tensor: T, indices: Tindices, updates: T) -> (output: T) where T: " dtypes \
       ", Tindices: int16 | uint16 | index, bad_indices_policy: string = ''"

void register_scatter_ops(OpRegistry& registry) {
  registry.add({
      kScatterNd,
      tensor_scatter<Assign>(TENON_TENSOR_SCATTER("TensorScatterUpdate", "type"), vjp_assign),
      tensor_scatter<Add>(TENON_TENSOR_SCATTER("TensorScatterAdd", "numeric | bool"), vjp_add),
      tensor_scatter<Subtract>(TENON_TENSOR_SCATTER("TensorScatterSub", "numeric"), vjp_subtract),
      tensor_scatter<Extreme<false>>(TENON_TENSOR_SCATTER("TensorScatterMin", "real | bool"),
                                     vjp_extreme),
      tensor_scatter<Extreme<true>>(TENON_TENSOR_SCATTER("TensorScatterMax", "real | bool"),
                                    vjp_extreme),
  });
}

}  // namespace tenon::core
