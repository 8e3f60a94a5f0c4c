// Gathering along an axis, for the ops that do it to a tensor or to a variable.
#pragma once

#include "base/threads.h"
#include "tensor/tensors.h"

namespace tenon {
class Weight;
namespace kernels::low_precision {
class Matrix;
}
}  // namespace tenon

namespace tenon::core {

class Vjp;

/// The first `batch_dims` axes are common to the tensor and its indices. Both numbers may count
/// from the end: `axis` of the tensor's, and `batch_dims` of the indices'.
struct GatherAxes {
  int64_t axis = 0;
  int64_t batch_dims = 0;
};

/// The result's shape, as far as it is known. Throws if the shapes and axes do not fit together.
Shape gathered_shape(const Shape& params, const Shape& indices, GatherAxes axes);

/// A plan for known shapes that `gathered_shape` accepts.
class Gather {
 public:
  Gather(const Shape& params, const Shape& indices, GatherAxes axes);

  /// Throws for an index that is out of range.
  void operator()(const Tensor& params, const Tensor& indices, Tensor& output,
                  const Threads& threads) const;

 private:
  AxisSplit params_;
  int64_t tables_per_batch_;
  int64_t indices_per_batch_;
};

/// Gathers along the first axis of a weight, in whichever form that is held. So a language model's
/// embeddings, which its last product also reads, need no raw copy.
void gather_rows(Weight& table, const Tensor& indices, Tensor& output, const Threads& threads);
/// The same for a table in bfloat16 or int8, whose rows are the matrix's columns.
void gather_rows(const kernels::low_precision::Matrix& table, const Tensor& indices, Tensor& output,
                 const Threads& threads);

/// The derivative of Gather, GatherV2 and ResourceGather. It is dense: zero in what was not read.
void vjp_gather(Vjp& op);

}  // namespace tenon::core
