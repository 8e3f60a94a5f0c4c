// All that `tenon inspect` finds out about a model.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "inspect/census.h"
#include "interface.h"

namespace tenon::cli {

struct Summary {
  /// The signature that the inputs and outputs are of, if any.
  std::string signature_key;
  std::vector<Endpoint> inputs;
  /// With the shapes that can be inferred.
  std::vector<Endpoint> outputs;
  Census census;
  std::set<std::string> needed_ops;
  /// A shell command that runs the model.
  std::string run_line;
};

Summary summarize(const core::LoadedModel& model, const ModelOptions& options);

}  // namespace tenon::cli
