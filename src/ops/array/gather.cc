#include "ops/array/gather.h"

#include <algorithm>

#include "ops/array/indices.h"
#include "ops/emit/graph_builder.h"
#include "ops/vjp_tools.h"
#include "tensor/text_meter.h"
#include "weights/packed_matrix.h"
#include "weights/weight.h"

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
  if (params.dtype() == DType::kString) {
    TextMeter meter(output);
    for (int64_t row = 0; row < output.size() / width; ++row) {
      const int64_t table = row / indices_per_batch_;
      const int64_t at = table / tables_per_batch_ * indices_per_batch_ + row % indices_per_batch_;
      meter.add_copies(params, (table * params_.length + rows[at]) * width, width);
    }
  }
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

void gather_rows(Weight& table, const Tensor& indices, Tensor& output, const Threads& threads) {
  if (output.size() == 0) return;
  const std::shared_ptr<const PackedMatrix> packed = table.only_form();
  if (!packed || packed->packing().raw_rows() != table.shape()[0]) {
    return Gather(table.shape(), indices.shape(), {})(table.keep_raw(), indices, output, threads);
  }
  const Indices rows(indices);
  rows.expect_below(table.shape()[0], "indices");
  const int64_t width = packed->packing().raw_columns();
  // Each element of a row may be in another cache line.
  threads.for_ranges(rows.size(), 4 * static_cast<double>(width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      kernels::unpack(packed->packing(), packed->panels().floats, {rows[i], rows[i] + 1},
                      output.data<float>() + i * width);
    }
  });
}

void gather_rows(const kernels::low_precision::Matrix& table, const Tensor& indices, Tensor& output,
                 const Threads& threads) {
  const Indices rows(indices);
  rows.expect_below(table.columns(), "indices");
  const int64_t width = table.depth();
  threads.for_ranges(rows.size(), static_cast<double>(width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      table.unpack_column(rows[i], output.data<float>() + i * width);
    }
  });
}

void vjp_gather(Vjp& op) {
  const Value& params = op.input(0);
  const Value sizes = sizes_of(params, DType::kInt64);
  const AttrValue* stated = op.node().find_attr("batch_dims");
  const int64_t batch_dims = stated != nullptr ? stated->get<int64_t>() : 0;
  const bool has_axis = op.input_count() == 3;  // Otherwise it is the first after the batch.
  if (has_axis ? known_ints(op.input(2)) == Ints{0} : batch_dims == 0) {
    const Value rows = emit("GatherV2", {sizes, 0, 0});
    return op.set_gradient(0, emit("UnsortedSegmentSum", {op.cotangent(0), op.input(1), rows}));
  }
  // Numbering the slices behind the axis, and gathering the numbers, tells where each came from.
  const Value axis = has_axis ? positive_axes(op.input(2), params)
                              : to_value(GraphBuilder::of(params), batch_dims, DType::kInt32);
  const Value leading = emit("Slice", {sizes, Ints{0}, reshape(axis + 1, Shape{1})});
  const Value sources =
      emit("GatherV2", {numbered(leading), op.input(1), axis}, {{"batch_dims", batch_dims}});
  const Value sums = emit("UnsortedSegmentSum", {op.cotangent(0), sources, prod(leading)});
  op.set_gradient(0, has_axis ? reshape_like(sums, params) : reshape(sums, sizes));
}

}  // namespace tenon::core
