// What a file of ops includes: the op interface, and the rules that many ops share.
//
// A file `NAME_ops.cc` defines `void register_NAME_ops(OpRegistry&)`, which the build finds.
#pragma once

#include "base/fail.h"
#include "graph/op.h"
#include "graph/op_context.h"
#include "tensor/tensors.h"

namespace tenon::core {

/// Output 0 has the shape of input 0.
void infer_same_shape(Infer& op);
/// Output 0 has the shape to which all the inputs broadcast.
void infer_broadcast(Infer& op);
/// Every output is a scalar.
void infer_scalars(Infer& op);
/// Output 0 is input 0.
void infer_forward(Infer& op);
void run_forward(Run& op);

}  // namespace tenon::core
