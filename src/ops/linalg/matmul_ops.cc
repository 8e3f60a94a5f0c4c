// Matrix products.
#include <algorithm>

#include "ops/family.h"
#include "ops/linalg/product_shape.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

using kernels::Transposes;

Transposes transposes_of(const OpContext& op) {
  return {op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")};
}

Transposes adjoints_of(const OpContext& op) {
  return {op.attr<bool>("adj_x"), op.attr<bool>("adj_y")};
}

/// The gradient of one factor of a product, before any broadcasting is undone.
Value factor_gradient(int input, const Value& other, const Value& dy, Transposes given) {
  if (input == 0) {
    return given.a ? matmul(other, dy, {.transpose_a = given.b, .transpose_b = true})
                   : matmul(dy, other, {.transpose_b = !given.b});
  }
  return given.b ? matmul(dy, other, {.transpose_a = true, .transpose_b = given.a})
                 : matmul(other, dy, {.transpose_a = !given.a});
}

void vjp_matmul(Vjp& op) {
  const Transposes given{op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")};
  for (const int i : {0, 1}) {
    op.set_gradient(i, [&] { return factor_gradient(i, op.input(1 - i), op.cotangent(0), given); });
  }
}

/// With a shared operand, an Einsum makes one large product of the examples' small ones.
void vmap_matmul(Vmap& op) {
  const MatmulOptions options{op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")};
  if (op.is_batched(0) && op.is_batched(1)) {
    return op.set_output(0, matmul(op.input(0), op.input(1), options));
  }
  const std::string equation =
      fmt::format("{}{},{}{}->bij", op.is_batched(0) ? "b" : "", options.transpose_a ? "ki" : "ik",
                  op.is_batched(1) ? "b" : "", options.transpose_b ? "jk" : "kj");
  op.set_output(0, emit("Einsum", {op.input(0), op.input(1)}, {{"equation", equation}}));
}

template <Batches kBatches>
void vmap_batch_matmul(Vmap& op) {
  kBatches == Batches::kEqual ? vmap_all_inputs(op) : op.apply(aligned_inputs(op));
}

constexpr OpDef kMatMul{
    .schema =
        "MatMul(a: T, b: T) -> (product: T) where transpose_a: bool = false, "
        "transpose_b: bool = false, T: numeric, grad_a: bool = false, grad_b: bool = false",
    .infer =
        [](Infer& op) {
          op.set_output(0,
                        product_shape(op.shape(0), op.shape(1), transposes_of(op), Batches::kNone));
        },
    .run =
        [](Run& op) {
          kernels::matmul(op.input(0), op.input(1), op.prepared([&] { return transposes_of(op); }),
                          op.output(0), op.threads());
        },
    .vjp = vjp_matmul,
    .vmap = vmap_matmul,
};

/// An input in the output's dtype, conjugated if it is to be an adjoint.
Tensor batch_operand(Run& op, int input, bool is_adjoint) {
  Tensor operand = cast(op.input(input), op.output_dtype(0));
  if (!is_adjoint || !kComplex.contains(operand.dtype())) return operand;
  Tensor conjugate = op.temporary(operand.dtype(), operand.shape());
  visit_types<complex64, complex128>(operand.dtype(), [&]<class T>() {
    std::ranges::transform(operand.values<T>(), conjugate.data<T>(),
                           [](T value) { return std::conj(value); });
  });
  return conjugate;
}

void run_batch_matmul(Run& op) {
  const Transposes adjoints = op.prepared([&] { return adjoints_of(op); });
  kernels::matmul(batch_operand(op, 0, adjoints.a), batch_operand(op, 1, adjoints.b), adjoints,
                  op.output(0), op.threads());
}

Value batch_factor_gradient(const Vjp& op, int input, Batches batches) {
  const Transposes given{op.attr<bool>("adj_x"), op.attr<bool>("adj_y")};
  const Value dy = op.cotangent(0);
  const Value other = cast(op.input(1 - input), dy.dtype());
  const Shape shape = op.input(input).shape();
  // For weights that the whole batch shares, one tall product does the summing as well.
  if (input == 1 && !given.a && shape.rank() == 2 && shape.element_count() > 0) {
    return factor_gradient(input, reshape(other, Shape{kUnknown, shape[given.b ? 1 : 0]}),
                           reshape(dy, Shape{kUnknown, shape[given.b ? 0 : 1]}), given);
  }
  const Value gradient = factor_gradient(input, other, dy, given);
  const bool is_shared = batches == Batches::kBroadcast &&
                         may_widen(subshape(other.shape(), 0, -2), subshape(shape, 0, -2));
  return is_shared ? unbroadcast(gradient, op.input(input)) : gradient;
}

template <Batches kBatches>
void vjp_batch_matmul(Vjp& op) {
  for (const int i : {0, 1}) {
    op.set_gradient(
        i, [&] { return cast(batch_factor_gradient(op, i, kBatches), op.input(i).dtype()); });
  }
}

template <Batches kBatches>
constexpr OpDef batch_matmul(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) {
            op.set_output(0, product_shape(op.shape(0), op.shape(1), adjoints_of(op), kBatches));
          },
      .run = run_batch_matmul,
      .vjp = vjp_batch_matmul<kBatches>,
      .vmap = vmap_batch_matmul<kBatches>,
  };
}

}  // namespace

#define TENON_ADJOINTS \
  "adj_x: bool = false, adj_y: bool = false, grad_x: bool = false, grad_y: bool = false"

void register_matmul_ops(OpRegistry& registry) {
  registry.add({
      kMatMul,
      batch_matmul<Batches::kEqual>(
          "BatchMatMul(x: T, y: T) -> (output: T) where T: numeric, " TENON_ADJOINTS),
      batch_matmul<Batches::kBroadcast>(
          "BatchMatMulV2(x: T, y: T) -> (output: T) where T: numeric, " TENON_ADJOINTS),
      batch_matmul<Batches::kBroadcast>(
          "BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout) "
          "where Ta: numeric, Tb: numeric, Tout: numeric, " TENON_ADJOINTS),
  });
}

}  // namespace tenon::core
