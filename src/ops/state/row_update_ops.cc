// Ops that put rows into a tensor. TensorFlow's change their input's very buffer, which other
// readers may then see. These do so only if nothing else reads it, so DeepCopy need not copy.
#include "ops/array/indices.h"
#include "ops/array/moves.h"
#include "ops/sparse/rows.h"
#include "ops/state/update.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void infer_row_update(Infer& op) {
  const Shape whole = with_rank_at_least(op.shape(0), 1, "the tensor");
  merge(concat(with_rank(op.shape(1), 1, "the indices"), subshape(whole, 1)), op.shape(2),
        "the shapes of the indexed rows and of the updates");
  op.set_output(0, whole);
}

// As in TensorFlow, an index that is out of range wraps around.
void update_rows(Run& op, Update how) {
  Tensor& whole = output_from_input(op);
  const int64_t rows = whole.shape()[0];
  const int64_t width = whole.size() / rows;
  const Indices indices(op.input(1));
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t row = (indices[i] % rows + rows) % rows;
    update_elements(how, op.input(2), i * width, whole, row * width, width);
  }
}

template <Update kHow>
constexpr OpDef updating_rows(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_row_update,
          .run = [](Run& op) { update_rows(op, kHow); },
          .may_overwrite = {0}};
}

void infer_parallel_concat(Infer& op) {
  const Shape whole = with_rank_at_least(op.attr<Shape>("shape"), 1, "the attribute 'shape'");
  require(whole.is_known() && whole[0] == op.input_count(), "{} rows cannot make the shape {}",
          op.input_count(), whole);
  for (int i = 0; i < op.input_count(); ++i) {
    merge(op.shape(i), with_rows(whole, 1), "the shapes of an input and of a row of the output");
  }
  op.set_output(0, whole);
}

void run_parallel_concat(Run& op) {
  const int64_t width = op.input(0).size();
  TextMeter meter(op.output(0));
  for (int i = 0; i < op.input_count(); ++i)
    meter.copy(op.input(i), 0, op.output(0), i * width, width);
}

}  // namespace

void register_row_update_ops(OpRegistry& registry) {
  registry.add({
      updating_rows<Update::kReplace>(
          "InplaceUpdate(x: T, i: int32, v: T) -> (y: T) where T: type"),
      updating_rows<Update::kAdd>("InplaceAdd(x: T, i: int32, v: T) -> (y: T) where T: numeric"),
      updating_rows<Update::kSubtract>(
          "InplaceSub(x: T, i: int32, v: T) -> (y: T) where T: numeric"),
      {"DeepCopy(x: T) -> (y: T) where T: type", infer_forward, run_forward},
      {"ParallelConcat(values: N * T) -> (output: T) where N: int, T: type, shape: shape",
       infer_parallel_concat, run_parallel_concat},
  });
}

}  // namespace tenon::core
