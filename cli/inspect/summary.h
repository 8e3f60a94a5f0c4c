// All that `tenon inspect` finds out about a model.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "inspect/census.h"
#include "interface.h"
#include "protos/computation_proto.h"

namespace tenon::cli {

struct Summary {
  /// The signature that the inputs and outputs are of, if any.
  std::string signature_key;
  std::vector<Endpoint> inputs;
  /// With the shapes that can be inferred.
  std::vector<Endpoint> outputs;
  Census census;
  Needs needs;
  /// The ops that must run once before the outputs can be computed.
  std::vector<core::NodeId> init_ops;
  /// A shell command that runs the model. A typed computation has none, but has a type.
  std::string run_line;
  std::string type;
};

Summary summarize(const core::LoadedModel& model, const ModelOptions& options);
/// `model` holds the computation's graph.
Summary summarize(const core::LoadedModel& model, const core::ComputationProto& computation);

}  // namespace tenon::cli
