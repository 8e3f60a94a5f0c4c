// Between structured data and the tensors that a graph takes and gives.
#pragma once

#include <vector>

#include "graph/environment.h"
#include "tenon/computation.h"

namespace tenon {

/// A tensor for each leaf of the type, in which a sequence is a dataset. Throws, naming the part,
/// if the argument is not of that type.
std::vector<Tensor> flatten_argument(const Datum& argument, const Type& type);

/// The reverse, which reads the datasets to their ends. There must be a tensor for each leaf.
Datum assemble_result(const std::vector<Tensor>& leaves, const Type& type,
                      core::Environment& environment);

}  // namespace tenon
