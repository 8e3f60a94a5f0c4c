// What the ops on variables share. Each serves both a resource handle and a reference.
#pragma once

#include "ops/family.h"
#include "ops/state/variable.h"

namespace tenon::core {

inline Variable& variable_at(const Run& op, int input) {
  return object_of<Variable>(op.input(input));
}

/// What is known of the variable's shape before the graph runs. Unknown while it runs.
inline Shape variable_shape(const Infer& op, int input) {
  return op.dtype(input) == DType::kResource ? op.held_shape(input) : op.shape(input);
}

/// An op on a reference passes the reference on. Its twin on a resource has no output.
inline void infer_reference(Infer& op) {
  if (op.output_count() > 0) op.set_output(0, variable_shape(op, 0));
}
inline void pass_reference(Run& op) {
  if (op.output_count() > 0 && op.needs_output(0)) op.set_output(0, op.input(0));
}

}  // namespace tenon::core
