// Ops that find where values are, or where they belong.
#include <algorithm>

#include "ops/family.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

Tensor nonzero_mask(const Tensor& tensor) {
  if (!kComplex.contains(tensor.dtype())) return cast(tensor, DType::kBool);
  const Tensor wide = cast(tensor, DType::kComplex128);
  Tensor mask = uninitialized(DType::kBool, tensor.shape());
  std::transform(wide.data<complex128>(), wide.data<complex128>() + wide.size(), mask.data<bool>(),
                 [](complex128 value) { return value != 0.0; });
  return mask;
}

void run_where(Run& op) {
  const Tensor mask = nonzero_mask(op.input(0));
  const std::span<const bool> flags = mask.values<bool>();
  const int64_t count = std::count(flags.begin(), flags.end(), true);
  int64_t* position = op.allocate_output(0, {count, mask.rank()}).data<int64_t>();
  for (int64_t i = 0; i < mask.size(); ++i) {
    if (!flags[i]) continue;
    unravel(i, mask.shape().dims(), position);
    position += mask.rank();
  }
}

constexpr OpDef kWhere{
    .schema = "Where(input: T) -> (index: int64) where T: numeric | bool = bool",
    .infer = [](Infer& op) { op.set_output(0, {kUnknown, op.shape(0).rank()}); },
    .run = run_where,
};

void infer_bucketize(Infer& op) {
  const auto& boundaries = op.attr<std::vector<float>>("boundaries");
  require(std::is_sorted(boundaries.begin(), boundaries.end()), "the boundaries must be sorted");
  infer_same_shape(op);
}

void run_bucketize(Run& op) {
  const auto& boundaries = op.attr<std::vector<float>>("boundaries");
  int32_t* bucket = op.output(0).data<int32_t>();
  visit_types<float, double, int32_t, int64_t>(op.dtype(0), [&]<class T>() {
    for (const T value : op.input(0).values<T>()) {
      *bucket++ =
          std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin();
    }
  });
}

constexpr OpDef kBucketize{
    .schema =
        "Bucketize(input: T) -> (output: int32) "
        "where T: index | float32 | float64, boundaries: list(float)",
    .infer = infer_bucketize,
    .run = run_bucketize,
};

void infer_bound(Infer& op) {
  const Shape sorted = with_rank(op.shape(0), 2, "the sorted input");
  const Shape values = with_rank(op.shape(1), 2, "the values");
  op.set_output(0, {merge_dims(sorted[0], values[0], "the inputs' numbers of rows"), values[1]});
}

void run_bound(Run& op, bool upper) {
  const int64_t length = op.shape(0)[1];
  const int64_t per_row = op.shape(1)[1];
  Tensor places = op.temporary(DType::kInt64, op.shape(1));
  int64_t* place = places.data<int64_t>();
  visit_real(op.dtype(0), [&]<class T>() {
    const T* sorted = op.input(0).data<T>();
    const T* values = op.input(1).data<T>();
    for (int64_t i = 0; i < places.size(); ++i) {
      const T* row = sorted + i / per_row * length;
      const auto comes_before = [&](T other) {
        return upper ? !(values[i] < other) : other < values[i];
      };
      place[i] = std::partition_point(row, row + length, comes_before) - row;
    }
  });
  convert_elements(places, op.output(0));
}

}  // namespace

void register_search_ops(OpRegistry& registry) {
  registry.add({
      kWhere,
      kBucketize,
      {"LowerBound(sorted_inputs: T, values: T) -> (output: out_type) "
       "where T: real, out_type: index = int32",
       infer_bound, [](Run& op) { run_bound(op, false); }},
      {"UpperBound(sorted_inputs: T, values: T) -> (output: out_type) "
       "where T: real, out_type: index = int32",
       infer_bound, [](Run& op) { run_bound(op, true); }},
  });
}

}  // namespace tenon::core
