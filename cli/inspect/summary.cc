#include "inspect/summary.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "graph/node_sets.h"
#include "layout.h"
#include "models/endpoints.h"
#include "transforms/infer_shapes.h"

namespace tenon::cli {
namespace {

/// Past this, the run line names only the first output.
constexpr size_t kMostOutputsToRun = 8;

/// One for each tensor, since a signature may have two keys for one.
std::vector<Endpoint> distinct_inputs(const Summary& summary) {
  std::set<std::pair<core::NodeId, int32_t>> seen;
  std::vector<Endpoint> inputs;
  for (const Endpoint& input : summary.inputs) {
    if (seen.emplace(input.tensor.node, input.tensor.index).second) inputs.push_back(input);
  }
  return inputs;
}

void infer_outputs(const core::Graph& graph, Summary& summary) {
  std::vector<core::ShapedFeed> feeds;
  for (const Endpoint& input : distinct_inputs(summary))
    feeds.push_back({input.tensor, input.shape});

  std::vector<core::Fact> facts;
  try {
    facts = core::infer_shapes(graph, feeds, tensors_of(summary.outputs));
  } catch (const Error&) {
    return;  // A model that cannot run is still described, with the shapes that it declares.
  }
  for (size_t i = 0; i < facts.size(); ++i) {
    Endpoint& output = summary.outputs[i];
    const Shape& inferred = facts[i].shape;
    output.shape =
        compatible(inferred, output.shape) ? merge(inferred, output.shape, "the shapes") : inferred;
    if (output.dtype == DType::kInvalid) output.dtype = facts[i].dtype;
  }
}

/// Adds what follows from the summary's inputs and outputs.
void examine(const core::Graph& graph, Summary& summary) {
  infer_outputs(graph, summary);
  summary.census = take_census(graph);
  const std::vector<core::Output> fed = tensors_of(summary.inputs);
  std::vector<bool> needed = ancestors(graph, nodes_of(summary.outputs), fed);
  summary.init_ops = table_initializers(graph, needed);
  for (const core::Output tensor : fed) needed[tensor.node] = false;
  summary.needs = needs_of(graph, needed);
}

std::string file_name_for(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name + ".npy";
}

std::string run_line(const core::LoadedModel& model, const ModelOptions& options,
                     const Summary& summary) {
  std::string line = "tenon run " + shell_word(options.path);
  const auto add = [&](std::string_view flag, const std::string& word) {
    line += fmt::format(" {} {}", flag, shell_word(word));
  };
  const bool needs_checkpoint = std::ranges::any_of(summary.needs.ops, is_variable_op);
  if (!options.checkpoint.empty()) {
    add("--checkpoint", options.checkpoint);
  } else if (needs_checkpoint && model.format == core::ModelFormat::kGraphDef) {
    add("--checkpoint", "CHECKPOINT");
  }
  if (options.tags) add("--tags", *options.tags);
  if (summary.signature_key != Interface(model, "").signature_key())
    add("--signature", summary.signature_key);
  if (!is_self_contained(model.format)) {
    for (const core::NodeId id : summary.init_ops) add("--init", (*model.graph)[id].name);
  }
  for (const Endpoint& input : distinct_inputs(summary)) {
    // A pipeline's own data is what the model was trained on, so the line feeds that input too.
    if (input.is_optional && has_default((*model.graph)[input.tensor.node])) continue;
    add("-i", input.name + "=" + file_name_for(input.name));
  }
  if (summary.signature_key.empty()) {
    const size_t count = summary.outputs.size() > kMostOutputsToRun ? 1 : summary.outputs.size();
    for (size_t i = 0; i < count; ++i) add("-o", summary.outputs[i].name);
  }
  return line;
}

}  // namespace

Summary summarize(const core::LoadedModel& model, const ModelOptions& options) {
  Summary summary;
  summary.signature_key = Interface(model, options.signature).signature_key();
  if (summary.signature_key.empty() && !model.signatures.empty()) {
    summary.signature_key = model.signatures.begin()->first;
  }
  const Interface interface(model, summary.signature_key);
  summary.outputs = interface.default_outputs();
  summary.inputs = interface.open_inputs(nodes_of(summary.outputs), {});
  examine(*model.graph, summary);
  summary.run_line = run_line(model, options, summary);
  return summary;
}

Summary summarize(const core::LoadedModel& model, const core::ComputationProto& computation) {
  Summary summary;
  summary.type = to_string(computation.type);
  const Interface interface(model, "");
  for (const auto& name : computation.inputs) summary.inputs.push_back(interface.input(name));
  for (const auto& name : computation.outputs) summary.outputs.push_back(interface.output(name));
  examine(*model.graph, summary);
  return summary;
}

}  // namespace tenon::cli
