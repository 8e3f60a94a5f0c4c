#include "ops/array/gather.h"

#include <algorithm>

#include "ops/array/indices.h"

namespace tenon::core {
namespace {

GatherAxes normalized(GatherAxes axes, const Shape& params, const Shape& indices) {
  const int axis = normalize_axis(axes.axis, params.rank());
  const int64_t batch_dims = axes.batch_dims + (axes.batch_dims < 0 ? indices.rank() : 0);
  const int most = std::min(axis, indices.rank());
  require(batch_dims >= 0 && batch_dims <= most,
          "batch_dims {} is out of range for axis {} and indices of rank {}", axes.batch_dims, axis,
          indices.rank());
  return {axis, batch_dims};
}

}  // namespace

Shape gathered_shape(const Shape& params, const Shape& indices, GatherAxes axes) {
  if (!params.has_rank() || !indices.has_rank()) return Shape::unknown();
  const auto [axis, batch_dims] = normalized(axes, params, indices);
  const Shape batch = merge(subshape(params, 0, batch_dims), subshape(indices, 0, batch_dims),
                            "the batch dimensions of params and indices");
  return concat(concat(batch, subshape(params, batch_dims, axis)),
                concat(subshape(indices, batch_dims), subshape(params, axis + 1)));
}

Gather::Gather(const Shape& params, const Shape& indices, GatherAxes axes) {
  const auto [axis, batch_dims] = normalized(axes, params, indices);
  params_ = split_at(params, axis);
  tables_per_batch_ = subshape(params, batch_dims, axis).element_count();
  indices_per_batch_ = subshape(indices, batch_dims).element_count();
}

void Gather::operator()(const Tensor& params, const Tensor& indices, Tensor& output,
                        const Threads& threads) const {
  if (output.size() == 0) return;
  const Indices rows(indices);
  rows.expect_below(params_.length, "indices");
  const int64_t width = params_.inner;
  visit_storage(params.dtype(), [&]<class T>() {
    const auto copy_rows = [&](int64_t begin, int64_t end) {
      T* to = storage<T>(output) + begin * width;
      for (int64_t table = begin / indices_per_batch_; begin < end; ++table) {
        const T* from = storage<T>(params) + table * params_.length * width;
        const int64_t done = begin - table * indices_per_batch_;
        const int64_t count = std::min(indices_per_batch_ - done, end - begin);
        const int64_t first = table / tables_per_batch_ * indices_per_batch_ + done;
        if (width == 1) {
          for (int64_t i = first; i < first + count; ++i) *to++ = from[rows[i]];
        } else {
          for (int64_t i = first; i < first + count; ++i) {
            to = std::copy_n(from + rows[i] * width, width, to);
          }
        }
        begin += count;
      }
    };
    threads.for_ranges(output.size() / width, 4 + static_cast<double>(width * sizeof(T)) / 8,
                       copy_rows);
  });
}

}  // namespace tenon::core
