// Joining the inputs of several requests along their first dimension, and dividing the outputs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "serve/scheduling/job.h"

namespace tenon::serve {

/// The first dimension that all its feeds have, or zero if it cannot be a part of a batch.
int64_t batch_rows(const Inference& inference);

/// Whether two inferences that have rows can be in one batch.
bool can_join(const Inference& a, const Inference& b);

/// Runs the jobs' inferences as one, and gives the outputs of each. Gives nothing if an output does
/// not have a row for each row of the inputs.
std::optional<std::vector<std::vector<Tensor>>> run_joined(std::span<const Job> jobs);

}  // namespace tenon::serve
