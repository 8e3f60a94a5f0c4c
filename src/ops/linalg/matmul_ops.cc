// Matrix products.
#include <algorithm>

#include "ops/family.h"
#include "ops/linalg/product_shape.h"

namespace tenon::core {
namespace {

using kernels::Transposes;

Transposes transposes_of(const OpContext& op) {
  return {op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")};
}

Transposes adjoints_of(const OpContext& op) {
  return {op.attr<bool>("adj_x"), op.attr<bool>("adj_y")};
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

template <Batches kBatches>
constexpr OpDef batch_matmul(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) {
            op.set_output(0, product_shape(op.shape(0), op.shape(1), adjoints_of(op), kBatches));
          },
      .run = run_batch_matmul,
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
