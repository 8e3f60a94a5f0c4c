#pragma once

#include <optional>
#include <string>

#include "data/labels.h"
#include "job.h"

namespace tenon::cli {

/// Runs the job on each row of its table, a batch at a time, and prints or saves a row of results
/// for each. Returns what is left to print.
std::string score_table(const Job& job, const RunOptions& options,
                        const std::optional<Labels>& labels);

}  // namespace tenon::cli
