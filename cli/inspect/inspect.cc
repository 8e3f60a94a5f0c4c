#include <algorithm>
#include <functional>

#include "base/disk.h"
#include "base/paths.h"
#include "base/text.h"
#include "codecs/checkpoint.h"
#include "commands.h"
#include "inspect/summary.h"
#include "json.h"
#include "layout.h"
#include "models/checkpoint_path.h"
#include "models/find_model.h"
#include "models/foreign_files.h"
#include "ops/state/variable.h"
#include "protos/graph_def.h"
#include "readers/open_model.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

using core::LoadedModel;

constexpr size_t kMostRows = 40;

const char* kind_of(const LoadedModel& model, const Summary& summary) {
  return summary.type.empty() ? format_name(model.format) : "Computation";
}

Json entries_json(std::span<const core::SignatureEntry> entries) {
  Json list = Json::array();
  for (const core::SignatureEntry& entry : entries) {
    list.emplace_back(tensor_json(entry.key, entry.dtype, entry.shape))["tensor"] = entry.tensor;
  }
  return list;
}

Json endpoints_json(const LoadedModel& model, std::span<const Endpoint> endpoints) {
  std::vector<core::SignatureEntry> entries;
  for (const Endpoint& endpoint : endpoints) {
    entries.push_back(
        {endpoint.name, model.graph->name_of(endpoint.tensor), endpoint.dtype, endpoint.shape});
  }
  return entries_json(entries);
}

Json parameters_json(const Parameters& parameters) {
  return {{"tensors", parameters.tensors},
          {"elements", parameters.elements},
          {"bytes", parameters.bytes}};
}

/// What a checkpoint holds. It has no path if there is none.
struct Stored {
  std::string path;
  std::vector<core::SignatureEntry> variables;
};

Stored read_stored(const std::string& prefix) {
  Stored stored{prefix, {}};
  const Checkpoint checkpoint(*disk(), prefix);
  for (const auto& [name, entry] : checkpoint.entries()) {
    stored.variables.push_back({name, "", entry.dtype, entry.shape});
  }
  return stored;
}

/// For a model whose reader has matched its variables with its file's weights.
Stored declared_variables(const LoadedModel& model) {
  Stored stored{model.path, {}};
  for (const core::Node& node : *model.graph) {
    if (!core::is_variable(node)) continue;
    stored.variables.push_back(
        {node.name, "", node.attr<DType>("dtype"), core::declared_variable_shape(node)});
  }
  return stored;
}

/// That of --checkpoint, or the model's own, whose damage only counts as a fault.
Stored stored_for(const LoadedModel& model, const ModelOptions& options, Census& census) {
  if (model.format == core::ModelFormat::kKeras) return declared_variables(model);
  if (!options.checkpoint.empty()) {
    return read_stored(core::find_checkpoint(*disk(), options.checkpoint));
  }
  const bool is_saved_model = model.format == core::ModelFormat::kSavedModel;
  if (!is_saved_model && !model.path.ends_with(".meta")) return {};
  try {
    const std::optional<std::string> prefix = core::checkpoint_at(
        *disk(), is_saved_model ? join_path(model.path, "variables/variables") : model.path);
    if (prefix) return read_stored(*prefix);
  } catch (const Error& error) {
    census.faults.emplace_back(error.what());
  }
  return {};
}

/// The checkpoint that `path` means, unless it means a model.
std::optional<std::string> checkpoint_alone(const std::string& path) {
  const std::shared_ptr<FileSystem> files = disk();
  if (path.ends_with(".meta")) return std::nullopt;
  if (files->kind(path) != FileSystem::Kind::kFolder) {
    const bool is_state_file = base_name(path) == "checkpoint";
    return is_state_file ? core::find_checkpoint(*files, path) : core::checkpoint_at(*files, path);
  }
  try {
    core::find_model_file(*files, path);
  } catch (const Error&) {
    if (!core::checkpoints_in(*files, path).empty()) return core::find_checkpoint(*files, path);
  }
  return std::nullopt;
}

Json variables_json(const Stored& stored) {
  Json list = Json::array();
  for (const core::SignatureEntry& variable : stored.variables) {
    list.push_back(tensor_json(variable.key, variable.dtype, variable.shape));
  }
  return list;
}

std::string variables_text(const Stored& stored, bool lists_all) {
  constexpr size_t kMostVariables = 10;
  Rows rows;
  for (const core::SignatureEntry& variable : stored.variables) {
    rows.push_back({variable.key, describe(variable.dtype, variable.shape)});
  }
  const bool is_cut = !lists_all && rows.size() > kMostVariables;
  return section(is_cut ? "Variables (--variables lists all)" : "Variables", std::move(rows), "<<",
                 is_cut ? kMostVariables : SIZE_MAX);
}

std::string describe_checkpoint(const Stored& stored, bool wants_json) {
  if (wants_json) {
    return json_text({{"path", stored.path},
                      {"format", "Checkpoint"},
                      {"checkpoint", stored.path},
                      {"variables", variables_json(stored)}});
  }
  const Rows facts{{"Checkpoint", stored.path},
                   {"Variables", with_commas(stored.variables.size())}};
  return table(facts, "<<") + variables_text(stored, true);
}

std::string as_json(const LoadedModel& model, const Summary& summary, const Stored& stored,
                    bool lists_nodes) {
  const Census& census = summary.census;
  Json json = Json::object();
  json["path"] = model.path;
  json["format"] = kind_of(model, summary);
  if (!summary.type.empty()) json["type"] = summary.type;
  json["encoding"] = model.is_text ? "text" : "binary";
  json["tags"] = model.tags;
  json["tag_sets"] = model.tag_sets;
  Json::object_t signatures;  // Appending to it searches nothing, unlike a subscript.
  for (const auto& [key, signature] : model.signatures) {
    signatures.emplace_back(key, Json{{"inputs", entries_json(signature.inputs)},
                                      {"outputs", entries_json(signature.outputs)}});
  }
  json["signatures"] = std::move(signatures);
  json["signature"] = summary.signature_key.empty() ? Json() : Json(summary.signature_key);
  json["inputs"] = endpoints_json(model, summary.inputs);
  for (size_t i = 0; i < summary.inputs.size(); ++i) {
    json["inputs"][i]["optional"] = summary.inputs[i].is_optional;
  }
  json["outputs"] = endpoints_json(model, summary.outputs);
  json["node_count"] = model.graph->size();
  json["function_count"] = model.graph->functions.size();
  json["ops"] = Json::object_t(census.op_counts.begin(), census.op_counts.end());
  json["parameters"] = {{"variables", parameters_json(census.variables)},
                        {"constants", parameters_json(census.constants)}};
  json["checkpoint"] = stored.path.empty() ? Json() : Json(stored.path);
  json["variables"] = variables_json(stored);
  if (const auto& counts = census.module_op_counts; !counts.empty()) {
    json["stablehlo_ops"] = Json::object_t(counts.begin(), counts.end());
  }
  json["unsupported_ops"] = Json::array();
  for (const std::string& op : census.unsupported_ops) {
    json["unsupported_ops"].push_back({{"name", op}, {"needed", summary.needs.ops.contains(op)}});
  }
  json["unsupported_dtypes"] = Json::array();
  for (const auto& use : census.unsupported_dtypes) {
    json["unsupported_dtypes"].push_back(
        {{"op", use.op},
         {"dtype", to_string(use.dtype)},
         {"needed", summary.needs.unsupported_dtypes.contains(use)}});
  }
  json["faults"] = census.faults;
  json["run"] = summary.run_line.empty() ? Json() : Json(summary.run_line);
  if (lists_nodes) {
    Json& nodes = json["nodes"] = Json::array();
    for (const core::Node& node : *model.graph) {
      nodes.push_back({{"name", node.name}, {"op", node.op}});
    }
  }
  return json_text(json);
}

std::string parameters_text(const Parameters& parameters, std::string_view noun) {
  return fmt::format("{} in {} ({})", with_commas(parameters.elements),
                     counted(parameters.tensors, noun), byte_size(parameters.bytes));
}

std::string overview(const LoadedModel& model, const Summary& summary, const Stored& stored) {
  const Census& census = summary.census;
  Rows rows{{"Model", model.path},
            {"Format", kind_of(model, summary) + std::string(model.is_text ? ", as text" : "")}};
  if (!summary.type.empty()) rows.push_back({"Type", summary.type});
  const auto add = [&](std::string_view label, std::span<const std::string> parts) {
    if (!parts.empty()) rows.push_back({std::string(label), join(parts, ", ")});
  };
  std::vector<std::string> tag_sets;
  for (const auto& tags : model.tag_sets) tag_sets.push_back(shell_word(join(tags, ",")));
  add("Tags", model.tags);
  if (tag_sets.size() > 1) add("Tag sets", tag_sets);
  add("Signatures", signature_keys(model));

  std::vector<std::string> nodes{with_commas(model.graph->size())};
  if (const size_t functions = model.graph->functions.size(); functions > 0) {
    nodes.push_back(fmt::format("and {} in {}", with_commas(census.function_nodes),
                                counted(functions, "function")));
  }
  add("Nodes", nodes);
  std::vector<std::string> sizes;
  if (census.variables.tensors > 0) sizes.push_back(parameters_text(census.variables, "variable"));
  if (census.constants.tensors > 0) sizes.push_back(parameters_text(census.constants, "constant"));
  add("Parameters", sizes);
  if (!stored.path.empty()) rows.push_back({"Checkpoint", stored.path});
  return table(rows, "<<");
}

Rows endpoint_rows(std::span<const Endpoint> endpoints) {
  Rows rows;
  for (const Endpoint& endpoint : endpoints) {
    const std::string dtype = endpoint.dtype == DType::kInvalid ? "?" : to_string(endpoint.dtype);
    rows.push_back(
        {endpoint.name, dtype + to_string(endpoint.shape), endpoint.is_optional ? "optional" : ""});
  }
  return rows;
}

Rows count_rows(const std::map<std::string, int64_t>& op_counts) {
  using Count = std::pair<std::string, int64_t>;
  std::vector<Count> counts(op_counts.begin(), op_counts.end());
  std::ranges::stable_sort(counts, std::greater(), &Count::second);
  Rows rows;
  for (const auto& [op, count] : counts) rows.push_back({with_commas(count), op});
  return rows;
}

std::string ops_text(const Summary& summary) {
  Rows unsupported;
  for (const std::string& op : summary.census.unsupported_ops) {
    unsupported.push_back({op, summary.needs.ops.contains(op) ? "" : "not needed for the outputs"});
  }
  Rows dtypes;
  for (const auto& use : summary.census.unsupported_dtypes) {
    dtypes.push_back(
        {fmt::format("{} of {}", use.op, use.dtype),
         summary.needs.unsupported_dtypes.contains(use) ? "" : "not needed for the outputs"});
  }
  return section("Ops", count_rows(summary.census.op_counts), "><") +
         section("Ops in StableHLO modules", count_rows(summary.census.module_op_counts), "><") +
         section("Unsupported ops", unsupported, "<<") +
         section("Unsupported dtypes", dtypes, "<<");
}

std::string as_text(const LoadedModel& model, const Summary& summary, const Stored& stored,
                    const InspectOptions& options) {
  std::string text = overview(model, summary, stored);
  const std::string of = summary.signature_key.empty() ? "" : " of " + summary.signature_key;
  text += section("Inputs" + of, endpoint_rows(summary.inputs), "<<<", kMostRows);
  text += section("Outputs" + of, endpoint_rows(summary.outputs), "<<<", kMostRows);
  text += variables_text(stored, options.variables);
  text += ops_text(summary);
  Rows faults;
  for (const std::string& fault : summary.census.faults) faults.push_back({fault});
  text += section("Faults", faults, "<", kMostRows);
  if (options.nodes) {
    Rows nodes;
    for (const core::Node& node : *model.graph) nodes.push_back({node.name, node.op});
    text += section("Nodes", std::move(nodes), "<<");
  }
  return summary.run_line.empty() ? text : text + section("To run it", {{summary.run_line}}, "<");
}

std::string describe_model(const LoadedModel& model, const Summary& summary, const Stored& stored,
                           const InspectOptions& options) {
  return options.json ? as_json(model, summary, stored, options.nodes)
                      : as_text(model, summary, stored, options);
}

bool holds_computation(const std::string& path) {
  return disk()->kind(path) == FileSystem::Kind::kFile &&
         core::starts_computation(core::read_head(*disk()->open(path)));
}

std::string describe_computation(const InspectOptions& options) try {
  const std::string bytes = disk()->read(options.model.path);
  const core::ComputationProto computation = core::decode_computation(bytes);
  LoadedModel model;
  model.path = options.model.path;
  model.graph = std::make_shared<core::Graph>(core::decode_graph_def(computation.graph_def));
  return describe_model(model, summarize(model, computation), {}, options);
} catch (const Error&) {
  throw current_error(fmt::format("'{}'", options.model.path));
}

}  // namespace

std::string execute(const InspectOptions& options) {
  core::ModelRequest request = model_request(options.model);
  request.initialize = false;
  LoadedModel model;
  try {
    model = core::open_model(request);
  } catch (const Error&) {
    if (holds_computation(request.path)) return describe_computation(options);
    const std::optional<std::string> prefix = checkpoint_alone(request.path);
    if (!prefix) throw;
    return describe_checkpoint(read_stored(*prefix), options.json);
  }
  Summary summary = summarize(model, options.model);
  const Stored stored = stored_for(model, options.model, summary.census);
  return describe_model(model, summary, stored, options);
}

}  // namespace tenon::cli
