// Reductions over groups of rows.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "base/polling.h"
#include "kernels/binary.h"
#include "ops/array/indices.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/math/scalars.h"
#include "ops/sparse/rows.h"
#include "ops/vmap.h"
#include "tenon/indexing.h"

namespace tenon::core {
namespace {

enum class Reduction : uint8_t { kSum, kMean, kSqrtN, kProd, kMin, kMax };

/// A row of the data, and the row of the result that it goes into.
struct RowPair {
  int64_t from;
  int64_t into;
};

// Arithmetic on rows of one dtype, so that the loops over segments need not be templates.
struct RowMath {
  void (*combine)(Reduction reduction, const Tensor& from, Tensor& into, int64_t width,
                  std::span<const RowPair> pairs);
  // Completes a row into which `count` rows were combined.
  void (*finish)(Reduction reduction, Tensor& rows, int64_t offset, int64_t width, int64_t count);
};

template <class T>
void combine_rows(Reduction reduction, const Tensor& from, Tensor& into, int64_t width,
                  std::span<const RowPair> pairs) {
  const T* const rows = storage<T>(from);
  T* const totals = storage<T>(into);
  if constexpr (std::is_same_v<T, float>) {
    constexpr int64_t kWorthACall = 8;
    if (width >= kWorthACall) {
      const auto function = reduction == Reduction::kMin    ? kernels::Binary::kMinimum
                            : reduction == Reduction::kMax  ? kernels::Binary::kMaximum
                            : reduction == Reduction::kProd ? kernels::Binary::kMul
                                                            : kernels::Binary::kAdd;
      const kernels::ElementLoop loop = kernels::binary_kernel(function).loop;
      for (const RowPair pair : pairs) {
        const void* operands[] = {totals + pair.into * width, rows + pair.from * width};
        loop(operands, totals + pair.into * width, width, 0);
      }
      return;
    }
  }
  const auto apply = [&](const auto& combine) {
    if (width == 1) {
      for (const RowPair pair : pairs)
        totals[pair.into] = combine(totals[pair.into], rows[pair.from]);
      return;
    }
    for (const RowPair pair : pairs) {
      T* const total = totals + pair.into * width;
      std::transform(total, total + width, rows + pair.from * width, total, combine);
    }
  };
  if constexpr (!kIsComplex<T>) {
    if (reduction == Reduction::kMin) return apply(Smaller());
    if (reduction == Reduction::kMax) return apply(Larger());
  }
  reduction == Reduction::kProd ? apply(std::multiplies<T>()) : apply(std::plus<T>());
}

template <class T>
void finish_row(Reduction reduction, Tensor& rows, int64_t offset, int64_t width, int64_t count) {
  for (T& total : std::span(storage<T>(rows) + offset, width)) {
    if constexpr (std::is_integral_v<T>) {
      total = static_cast<T>(total / count);
    } else {
      total /= static_cast<T>(reduction == Reduction::kMean ? count : std::sqrt(count));
    }
  }
}

RowMath row_math(DType dtype) {
  return visit_numeric(dtype, []<class T>() { return RowMath{combine_rows<T>, finish_row<T>}; });
}

/// Gathers pairs of rows and combines many at once, since a call costs more than a short row does.
class RowCombiner {
 public:
  RowCombiner(Reduction reduction, const Tensor& from, Tensor& into, int64_t width)
      : math_(row_math(from.dtype())),
        reduction_(reduction),
        from_(from),
        into_(into),
        width_(width) {}

  /// Adds `pair_of(i)` for each `i` in a range, unless it goes into a negative row.
  template <class PairOf>
  void add(int64_t begin, int64_t end, const PairOf& pair_of) {
    while (begin < end) {
      int count = count_;
      for (; begin < end && count < std::ssize(pairs_); ++begin) {
        const RowPair pair = pair_of(begin);
        if (pair.into >= 0) pairs_[count++] = pair;
      }
      count_ = count;
      if (count == std::ssize(pairs_)) flush();
    }
  }

  void flush() {
    poll_interruption(count_ * width_);
    math_.combine(reduction_, from_, into_, width_, std::span(pairs_).first(count_));
    count_ = 0;
  }

  /// Completes a row into which `count` rows went.
  void finish(int64_t row, int64_t count) {
    if (reduction_ != Reduction::kMean && reduction_ != Reduction::kSqrtN) return;
    flush();
    math_.finish(reduction_, into_, row * width_, width_, count);
  }

 private:
  RowMath math_;
  Reduction reduction_;
  const Tensor& from_;
  Tensor& into_;
  int64_t width_;
  std::array<RowPair, 128> pairs_;
  int count_ = 0;
};

// The value of a segment that has no rows. Sorted segments have 0 in place of the extremes.
Tensor identity_of(Reduction reduction, DType dtype) {
  if (reduction != Reduction::kMin && reduction != Reduction::kMax) {
    return Tensor::scalar<int32_t>(reduction == Reduction::kProd ? 1 : 0);
  }
  const bool wants_lowest = reduction == Reduction::kMax;
  if (kHalves.contains(dtype)) {
    const float largest = dtype == DType::kFloat16 ? 0x1.FFCp15F : 0x1.FEp127F;
    return Tensor::scalar(wants_lowest ? -largest : largest);
  }
  return visit_real(dtype, [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    return Tensor::scalar(wants_lowest ? Limits::lowest() : Limits::max());
  });
}

// Reduces the runs of equal `ids` into `count` segments, or into as many as the last id implies.
// `row_of` gives the row of the data that each id is for.
void reduce_sorted(Run& op, Reduction reduction, const Ints& ids, std::optional<int64_t> count,
                   FunctionRef<int64_t(int64_t)> row_of) {
  const auto drop = std::is_sorted_until(ids.begin(), ids.end());
  if (drop != ids.end()) fail("the segment ids must be sorted, but {} follows {}", *drop, drop[-1]);
  if (!ids.empty()) {
    require(ids.front() >= 0, "the segment ids must not be negative, but one is {}", ids.front());
    if (!count) count = add_dims(ids.back(), 1);
    require(ids.back() < *count, "the segment id {} is not in [0, {})", ids.back(), *count);
  }
  const Tensor& data = op.input(0);
  Tensor& output = op.allocate_output(0, with_rows(data.shape(), count.value_or(0)));
  const Reduction of_empty = reduction == Reduction::kProd ? reduction : Reduction::kSum;
  fill_with(output, cast(identity_of(of_empty, data.dtype()), data.dtype()));

  const int64_t width = subshape(data.shape(), 1).element_count();
  RowCombiner combiner(reduction, data, output, width);
  for (int64_t first = 0, next = 0; first < std::ssize(ids); first = next) {
    copy_elements(data, row_of(first) * width, output, ids[first] * width, width);
    while (next < std::ssize(ids) && ids[next] == ids[first]) ++next;
    combiner.add(first + 1, next, [&](int64_t i) { return RowPair{row_of(i), ids[first]}; });
    combiner.finish(ids[first], next - first);
  }
  combiner.flush();
}

int64_t segment_count(const OpContext& op, int input) {
  const std::optional<int64_t> count = op.integer(input);
  require(count.value_or(0) >= 0, "the number of segments must not be negative, but is {}",
          count.value_or(0));
  return count.value_or(kUnknown);
}

void infer_sorted(Infer& op) {
  const Shape& data = with_rank_at_least(op.shape(0), 1, "the data");
  merge_dims(data[0], with_rank(op.shape(1), 1, "the segment ids")[0],
             "the numbers of rows and segment ids");
  op.set_output(0, with_rows(data, kUnknown));
}

void run_sorted(Run& op, Reduction reduction) {
  reduce_sorted(op, reduction, to_ints(op.input(1)), std::nullopt, [](int64_t i) { return i; });
}

void infer_sparse(Infer& op) {
  merge(with_rank(op.shape(1), 1, "the indices"), op.shape(2),
        "the shapes of the indices and the segment ids");
  op.set_output(0, with_rows(with_rank_at_least(op.shape(0), 1, "the data"),
                             op.input_count() > 3 ? segment_count(op, 3) : kUnknown));
}

void run_sparse(Run& op, Reduction reduction) {
  const Ints rows = checked_rows(op.input(1), op.shape(0)[0]);
  const auto count = op.input_count() > 3 ? std::optional(op.output_shape(0)[0]) : std::nullopt;
  reduce_sorted(op, reduction, to_ints(op.input(2)), count, [&](int64_t i) { return rows[i]; });
}

void infer_unsorted(Infer& op) {
  const int64_t count = segment_count(op, 2);
  const Shape& data = op.shape(0);
  const Shape& ids = op.shape(1);
  if (!ids.has_rank()) return;
  require(compatible(subshape(data, 0, ids.rank()), ids),
          "the data's shape {} must start with the segment ids' shape {}", data, ids);
  op.set_output(0, concat({count}, subshape(data, ids.rank())));
}

void run_unsorted(Run& op, Reduction reduction) {
  Tensor& output = op.output(0);
  const DType dtype = output.dtype();
  const bool is_half = kHalves.contains(dtype);
  const Tensor data = is_half ? cast(op.input(0), DType::kFloat32) : op.input(0);
  Tensor totals = is_half ? op.temporary(DType::kFloat32, output.shape()) : output;
  fill_with(totals, cast(identity_of(reduction, dtype), data.dtype()));

  const int64_t count = output.shape()[0];
  const int64_t width = output.size() / count;
  const Indices ids(op.input(1));
  RowCombiner combiner(reduction, data, totals, width);
  combiner.add(0, ids.size(), [&ids, count](int64_t i) {
    const int64_t id = ids[i];
    if (id >= count) fail("the segment id {} is not in [0, {})", ids[i], int64_t{count});
    return RowPair{i, id};
  });
  combiner.flush();
  if (is_half) convert_elements(totals, output);
}

/// Which segment of the node's output each row belongs to. Rows with a negative id are in none.
class Segments {
 public:
  Segments(const Vjp& op, int ids, bool may_drop)
      : ids_(op.input(ids)), output_(op.output(0)), may_drop_(may_drop) {
    if (ids_.dtype() == DType::kInt16) ids_ = cast(ids_, DType::kInt32);
  }

  Value reduce(std::string_view op, const Value& rows) const {
    return emit(op, {rows, ids_, size_along(output_, 0)});
  }
  Value total(const Value& rows) const { return reduce("UnsortedSegmentSum", rows); }
  /// The number of rows in each segment, or 1 if it has none.
  Value sizes() const {
    return aligned_with(maximum(total(cast(ones_like(ids_), output_.dtype())), 1), output_);
  }
  /// For each row, its segment's entry, or zeros.
  Value spread(const Value& entries) const {
    if (!may_drop_) return emit("GatherV2", {entries, ids_, 0});
    const Value rows = emit("GatherV2", {entries, maximum(ids_, 0), 0});
    return where(aligned_with(ids_ >= 0, rows), rows, 0);
  }

 private:
  Value ids_;
  Value output_;
  bool may_drop_;
};

// A zero's gradient is the product of the other rows, which division cannot recover.
Value gradient_of_product(const Vjp& op, const Segments& segments) {
  const Value& x = op.input(0);
  const Value dy = op.cotangent(0);
  const Value is_zero = equal(x, 0);
  const Value nonzero = where(is_zero, 1, x);
  const Value has_one_zero = equal(segments.total(cast(is_zero, DType::kInt32)), 1);
  const Value others = where(has_one_zero, segments.reduce("UnsortedSegmentProd", nonzero), 0);
  return where(is_zero, segments.spread(dy * others), segments.spread(dy * op.output(0)) / nonzero);
}

Value gradient_of_rows(const Vjp& op, Reduction reduction, const Segments& segments) {
  const Value dy = op.cotangent(0);
  if (reduction == Reduction::kSum) return segments.spread(dy);
  if (reduction == Reduction::kMean) return segments.spread(dy / segments.sizes());
  if (reduction == Reduction::kSqrtN) return segments.spread(dy / sqrt(segments.sizes()));
  if (reduction == Reduction::kProd) return gradient_of_product(op, segments);
  // Rows that tie for the extreme share its gradient.
  const Value is_extreme = equal(op.input(0), segments.spread(op.output(0)));
  const Value ties = maximum(segments.total(cast(is_extreme, dy.dtype())), 1);
  return where(is_extreme, segments.spread(dy / ties), 0);
}

template <Reduction Kind, bool kMayDrop>
void vjp_segments(Vjp& op) {
  op.set_gradient(0, gradient_of_rows(op, Kind, Segments(op, 1, kMayDrop)));
}

template <Reduction Kind>
void vjp_sparse(Vjp& op) {
  const Value rows = gradient_of_rows(op, Kind, Segments(op, 2, false));
  op.set_gradient(0, emit("UnsortedSegmentSum", {rows, op.input(1), size_along(op.input(0), 0)}));
}

template <Reduction Kind>
constexpr OpDef sorted(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_sorted,
          .run = [](Run& op) { run_sorted(op, Kind); },
          .vjp = vjp_segments<Kind, false>};
}

template <Reduction Kind>
constexpr OpDef sparse(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_sparse,
          .run = [](Run& op) { run_sparse(op, Kind); },
          .vjp = vjp_sparse<Kind>};
}

/// Each example gets segments of its own. An id that is negative or too large stays so.
void vmap_unsorted(Vmap& op) {
  const Value ids = cast(op.batched(1), i64);
  const Value count = reshape(cast(op.shared(2), i64), Shape::scalar());
  const Value total = count * op.size().operand();
  const Value moved = ids + example_numbers(op, ids) * count;
  const Value segments = where(ids < 0, ids, where(ids < count, moved, total));
  const Value all = emit(op.node().op, {op.batched(0), segments, total});
  const Value rows = slice(emit("Shape", {all}, {{"out_type", i64}}), {Slice{1}});
  op.set_output(0, reshape(all, Vmap::prepend(op.size().operand(), Vmap::prepend(count, rows))));
}

// An empty segment has the half type's own extreme, which float32's would not round to.
template <Reduction Kind>
constexpr OpDef unsorted(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_unsorted,
          .run = [](Run& op) { run_unsorted(op, Kind); },
          .native_halves = true,
          .vjp = vjp_segments<Kind, true>,
          .vmap = vmap_unsorted};
}

}  // namespace

void register_segment_ops(OpRegistry& registry) {
  using enum Reduction;
  registry.add({
      sorted<kSum>("SegmentSum(data: T, segment_ids: Tindices) -> (output: T) "
                   "where T: numeric, Tindices: index"),
      sorted<kMean>("SegmentMean(data: T, segment_ids: Tindices) -> (output: T) "
                    "where T: numeric, Tindices: index"),
      sorted<kProd>("SegmentProd(data: T, segment_ids: Tindices) -> (output: T) "
                    "where T: numeric, Tindices: index"),
      sorted<kMin>("SegmentMin(data: T, segment_ids: Tindices) -> (output: T) "
                   "where T: real, Tindices: index"),
      sorted<kMax>("SegmentMax(data: T, segment_ids: Tindices) -> (output: T) "
                   "where T: real, Tindices: index"),
      unsorted<kSum>(
          "UnsortedSegmentSum(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
          "(output: T) where T: numeric, Tindices: int16 | index, Tnumsegments: index = int32"),
      unsorted<kProd>(
          "UnsortedSegmentProd(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
          "(output: T) where T: numeric, Tindices: index, Tnumsegments: index = int32"),
      unsorted<kMin>(
          "UnsortedSegmentMin(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
          "(output: T) where T: real, Tindices: index, Tnumsegments: index = int32"),
      unsorted<kMax>(
          "UnsortedSegmentMax(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
          "(output: T) where T: real, Tindices: index, Tnumsegments: index = int32"),
      sparse<kSum>(
          "SparseSegmentSum(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
          "where T: real, Tidx: index = int32, Tsegmentids: index = int32, "
          "sparse_gradient: bool = false"),
      sparse<kSum>(
          "SparseSegmentSumWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
          "num_segments: Tnumsegments) -> (output: T) where T: real, Tidx: index = int32, "
          "Tnumsegments: index = int32, Tsegmentids: index = int32, sparse_gradient: bool = false"),
      sparse<kMean>(
          "SparseSegmentMean(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
          "where T: floating, Tidx: index = int32, Tsegmentids: index = int32, "
          "sparse_gradient: bool = false"),
      sparse<kMean>(
          "SparseSegmentMeanWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
          "num_segments: Tnumsegments) -> (output: T) where T: floating, Tidx: index = int32, "
          "Tnumsegments: index = int32, Tsegmentids: index = int32, sparse_gradient: bool = false"),
      sparse<kSqrtN>(
          "SparseSegmentSqrtN(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
          "where T: floating, Tidx: index = int32, Tsegmentids: index = int32, "
          "sparse_gradient: bool = false"),
      sparse<kSqrtN>(
          "SparseSegmentSqrtNWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
          "num_segments: Tnumsegments) -> (output: T) where T: floating, Tidx: index = int32, "
          "Tnumsegments: index = int32, Tsegmentids: index = int32, sparse_gradient: bool = false"),
  });
}

}  // namespace tenon::core
