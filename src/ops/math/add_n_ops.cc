// The sum of any number of tensors of one shape.
#include "ops/math/elementwise.h"
#include "ops/state/variant.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// Adds a block of all the inputs at a time. Only the last addition writes to the output, which may
/// therefore be any of the inputs.
void add_range(const Run& op, const ElementKernel& add, void* output, int64_t begin, int64_t end) {
  alignas(64) std::array<std::byte, 4096> partial;
  const auto size = static_cast<int64_t>(element_size(op.dtype(0)));
  const int64_t block = std::ssize(partial) / size;
  for (; begin < end; begin += block) {
    const int64_t offset = begin * size;
    const void* sum = storage<std::byte>(op.input(0)) + offset;
    for (int i = 1; i < op.input_count(); ++i) {
      const std::array<const void*, 2> terms{sum, storage<std::byte>(op.input(i)) + offset};
      void* to =
          i + 1 < op.input_count() ? partial.data() : static_cast<std::byte*>(output) + offset;
      add.loop(terms.data(), to, std::min(block, end - begin), 0);
      sum = to;
    }
  }
}

void run_add_variants(Run& op) {
  Tensor sum = op.input(0);
  for (int i = 1; i < op.input_count(); ++i) sum = add_variants(sum, op.input(i));
  op.set_output(0, std::move(sum));
}

void run_add_n(Run& op) {
  if (op.input_count() == 1) return run_forward(op);
  if (op.dtype(0) == DType::kVariant) return run_add_variants(op);
  const ElementKernel& add = op.prepared([&] { return add_kernel(op.dtype(0)); });
  Tensor& sum = op.output(0);
  op.threads().for_ranges(
      sum.size(), static_cast<double>(add.cycles) * (op.input_count() - 1),
      [&](int64_t begin, int64_t end) { add_range(op, add, raw_data(sum), begin, end); });
}

void vjp_add_n(Vjp& op) {
  for (int i = 0; i < op.input_count(); ++i) op.set_gradient(i, op.cotangent(0));
}

}  // namespace

void register_add_n_ops(OpRegistry& registry) {
  registry.add({.schema = "AddN(inputs: N * T) -> (sum: T) where N: int, T: numeric | variant",
                .infer = infer_equal_shapes,
                .run = run_add_n,
                .may_overwrite = {0, 1, 2, 3},
                .vjp = vjp_add_n,
                .vmap = vmap_all_inputs});
}

}  // namespace tenon::core
