#include "transforms/merge.h"

#include "api/handles.h"
#include "base/fail.h"
#include "models/merge_joints.h"
#include "models/merge_models.h"
#include "models/signature.h"
#include "tenon/merge.h"

namespace tenon {
namespace {

std::vector<core::GraphSpec> to_core(const std::vector<GraphSpec>& graphs) {
  std::vector<core::GraphSpec> specs;
  for (const GraphSpec& spec : graphs) {
    check_origin(spec.init_op, spec.graph);
    specs.push_back({nodes_of(spec.graph, "merging"), spec.init_op,
                     names_in(spec.graph, spec.inputs), names_in(spec.graph, spec.outputs)});
  }
  return specs;
}

std::vector<core::ModelPart> to_core(const std::vector<ModelSpec>& models) {
  std::vector<core::ModelPart> parts;
  for (const ModelSpec& spec : models) parts.push_back(Handles::unwrap(spec));
  return parts;
}

MergedGraph from_core(core::MergedGraph merged) {
  return {{Handles::wrap(std::move(merged.graph)), std::move(merged.init_op), merged.inputs,
           merged.outputs},
          std::move(merged.input_names),
          std::move(merged.output_names)};
}

}  // namespace

MergedGraph concatenate_graphs(const std::vector<GraphSpec>& graphs) try {
  return from_core(core::concatenate_graphs(to_core(graphs)));
} catch (const std::exception&) {
  throw current_error({});
}

MergedGraph chain_graphs(const std::vector<GraphSpec>& graphs) try {
  return from_core(core::chain_graphs(to_core(graphs)));
} catch (const std::exception&) {
  throw current_error({});
}

ModelSpec::ModelSpec(const Model& model, std::string_view signature) {
  const core::LoadedModel& loaded = Handles::unwrap(model);
  part_ = std::make_shared<core::ModelPart>(core::ModelPart{
      loaded.session, loaded.signatures.at(core::choose_signature(loaded, signature)), loaded.path,
      false, loaded.signatures});
}

ModelSpec::ModelSpec(const Session& session, const SignatureValues& signature)
    : part_(std::make_shared<core::ModelPart>(
          core::ModelPart{{std::make_shared<Session>(session), &Handles::unwrap(session)},
                          signature_of(Handles::unwrap(session.graph()), signature)})) {}

const core::ModelPart& Handles::unwrap(const ModelSpec& spec) { return *spec.part_; }

Model concatenate_models(const std::vector<ModelSpec>& models, const SessionOptions& options) try {
  return Handles::wrap(core::concatenate_models(to_core(models), to_config(options)));
} catch (const std::exception&) {
  throw current_error({});
}

Model average_models(const std::vector<ModelSpec>& models, const SessionOptions& options) try {
  std::vector<core::ModelPart> parts = to_core(models);
  core::align_signatures(parts);
  return Handles::wrap(core::average_models(parts, to_config(options)));
} catch (const std::exception&) {
  throw current_error({});
}

Model chain_models(const std::vector<ModelSpec>& models, const ChainOptions& options) try {
  const std::vector<core::ModelPart> parts = to_core(models);
  std::vector<core::Connection> connections;
  for (const auto& [output, input] : options.connections) connections.push_back({output, input});
  return Handles::wrap(
      core::chain_models(parts, core::find_joints(parts, connections), to_config(options.session)));
} catch (const std::exception&) {
  throw current_error({});
}

}  // namespace tenon
