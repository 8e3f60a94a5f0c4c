// What sessions and eager contexts share in running ops and calls that stand alone.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/body.h"
#include "graph/function.h"

namespace tenon::core {

std::vector<DType> dtypes_of(std::span<const Tensor> tensors);

/// A StatefulPartitionedCall of a function of `library`, whose inputs are still to be set.
Node make_call(const FunctionAttr& function, std::vector<DType> arguments,
               const FunctionLibrary& library);

/// A body that hands its arguments to `node`, and gives its outputs.
Body body_around(Node node, std::span<const DType> arguments, size_t output_count);

/// Counts one level of recursion on this thread, for as long as it lives. Throws at too many.
class NestedCall {
 public:
  explicit NestedCall(const FunctionAttr& function);
  ~NestedCall();
  NestedCall(const NestedCall&) = delete;
  NestedCall& operator=(const NestedCall&) = delete;
};

/// Calls `work` in the floating-point mode that ops need, and under a `ForkGuard`. Whatever goes
/// wrong becomes an `Error`.
void run_guarded(FunctionRef<void()> work);

}  // namespace tenon::core
