// What optionals share with the elements of datasets: both are lists of tensors.
#pragma once

#include <vector>

#include "graph/op_context.h"

namespace tenon::core {

/// A variant scalar that holds an optional. No components means no value.
Tensor optional_of(std::vector<Tensor> components);

/// The outputs have the shapes in the attribute `output_shapes`.
void infer_components(Infer& op);
/// Checks the components against those outputs, and sets them. `what` is as in "the optional".
void output_components(Run& op, const std::vector<Tensor>& components, std::string_view what);

}  // namespace tenon::core
