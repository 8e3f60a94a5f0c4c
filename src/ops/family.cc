#include "ops/family.h"

namespace tenon::core {

void infer_same_shape(Infer& op) { op.set_output(0, op.shape(0)); }

void infer_broadcast(Infer& op) {
  Shape shape = op.shape(0);
  for (int i = 1; i < op.input_count(); ++i) shape = broadcast(shape, op.shape(i));
  op.set_output(0, std::move(shape));
}

void infer_scalars(Infer& op) {
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, Shape::scalar());
}

void infer_forward(Infer& op) { op.forward(0, 0); }

void run_forward(Run& op) { op.set_output(0, op.take_input(0)); }

}  // namespace tenon::core
