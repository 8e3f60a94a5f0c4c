// Ops that find where values are, or where they belong.
#include <algorithm>
#include <bit>
#include <cstring>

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

constexpr uint64_t kEachByte = 0x0101010101010101;

/// Calls `visit(first, word)` for eight flags at a time. Each byte of `word` is 0 or 1.
template <class Visit>
void for_each_word(const Tensor& mask, const Visit& visit) {
  constexpr uint64_t kLowBits = 0x7F * kEachByte;
  const bool* const flags = mask.data<bool>();
  for (int64_t first = 0, size = mask.size(); first < size; first += 8) {
    uint64_t word = 0;
    first + 8 <= size ? std::memcpy(&word, flags + first, 8)
                      : std::memcpy(&word, flags + first, size - first);
    visit(first, (((word & kLowBits) + kLowBits) | word) >> 7 & kEachByte);
  }
}

void run_where(Run& op) {
  const Tensor mask = nonzero_mask(op.input(0));
  int64_t count = 0;
  for_each_word(
      mask, [&](int64_t, uint64_t word) { count += static_cast<int64_t>(word * kEachByte >> 56); });
  const int rank = mask.rank();
  int64_t* position = op.allocate_output(0, {count, rank}).data<int64_t>();
  if (rank == 0) return;
  // Only the first element that is found in a row needs divisions.
  const int64_t width = mask.shape()[-1];
  int64_t row_end = 0;
  for_each_word(mask, [&](int64_t first, uint64_t word) {
    for (; word != 0; word &= word - 1, position += rank) {
      const int64_t at = first + std::countr_zero(word) / 8;
      if (at >= row_end) {
        unravel(at, mask.shape().dims(), position);
        row_end = at - position[rank - 1] + width;
        continue;
      }
      for (int axis = 0; axis + 1 < rank; ++axis) position[axis] = position[axis - rank];
      position[rank - 1] = at - (row_end - width);
    }
  });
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

/// Bisects the row for each value. Several searches go in step and without
/// branches, so that they wait for memory together.
template <class T>
void find_bounds(std::span<const T> row, std::span<const T> values, bool upper, int64_t* places) {
  constexpr size_t kAtOnce = 16;
  for (size_t first = 0; first < values.size(); first += kAtOnce, places += kAtOnce) {
    const std::span<const T> some = values.subspan(first, std::min(kAtOnce, values.size() - first));
    std::fill_n(places, some.size(), 0);
    for (int64_t length = std::ssize(row); length > 0; length /= 2) {
      const int64_t step = length - length / 2;
      for (size_t i = 0; i < some.size(); ++i) {
        const T other = row[places[i] + length / 2];
        const bool comes_before = upper ? !(some[i] < other) : other < some[i];
        places[i] += step & -static_cast<int64_t>(comes_before);
      }
    }
  }
}

void run_bound(Run& op, bool upper) {
  const int64_t length = op.shape(0)[1];
  const int64_t per_row = op.shape(1)[1];
  Tensor places = op.temporary(DType::kInt64, op.shape(1));
  int64_t* place = places.data<int64_t>();
  visit_real(op.dtype(0), [&]<class T>() {
    for (int64_t row = 0; row < op.shape(1)[0]; ++row) {
      find_bounds(op.input(0).values<T>().subspan(row * length, length),
                  op.input(1).values<T>().subspan(row * per_row, per_row), upper,
                  place + row * per_row);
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
