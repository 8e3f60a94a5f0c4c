#include "convert.h"

#include <algorithm>
#include <cctype>

#include "base/disk.h"
#include "base/fail.h"
#include "base/text.h"
#include "commands.h"
#include "graph/node_sets.h"
#include "interface.h"
#include "layout.h"
#include "models/endpoints.h"
#include "models/write.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "readers/open_model.h"
#include "transforms/extract.h"
#include "transforms/freeze.h"
#include "transforms/infer_shapes.h"
#include "transforms/simplify.h"

namespace tenon::cli {
namespace {

using core::ModelFormat;
using core::Node;
using core::NodeId;
using Names = std::vector<std::string>;

bool is_table(const Node& node) { return node.op.find("HashTable") != std::string::npos; }

template <class Predicate>
Names names_where(const core::Graph& graph, const Predicate& holds) {
  Names names;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (holds(id)) names.push_back(graph[id].name);
  }
  return names;
}

/// "the variable 'w'" or "the variables 'w' and 'b'".
std::string listed(std::string_view noun, const Names& names) {
  constexpr size_t kMostNames = 3;
  return fmt::format("the {}{} {}", noun, names.size() == 1 ? "" : "s",
                     quoted_list(names, kMostNames));
}

class Converter {
 public:
  Converter(const ConvertOptions& options, core::WriteRequest request, core::LoadedModel model)
      : options_(options),
        request_(std::move(request)),
        model_(std::move(model)),
        interface_(model_, options.model.signature),
        contents_(core::contents_of(model_)) {}

  std::string run() && {
    const bool has_signature = !model_.signatures.empty();
    const bool cuts = options_.freeze || options_.optimize || names_endpoints() ||
                      (writes(ModelFormat::kGraphDef) && !interface_.signature_key().empty());
    const bool needs_signature = writes(ModelFormat::kSavedModel) && !has_signature;
    if (model_.format == ModelFormat::kMetaGraph && writes(ModelFormat::kSavedModel)) {
      fill_tables_on_load();
    }
    const bool is_new = model_.path.empty();
    if (cuts || needs_signature || is_new) choose_endpoints();
    if (is_new && writes(ModelFormat::kSavedModel)) refuse_missing_values();
    if (cuts) cut();
    if (!writes(ModelFormat::kSavedModel)) refuse_losing_tables();
    if (writes(ModelFormat::kGraphDef)) refuse_losing_values();
    if (cuts || needs_signature) {
      refuse_missing_values();
      if (has_signature || needs_signature) replace_signatures();
    }
    contents_.keeps_other_graphs = !names_endpoints();
    refuse_losing_in_place();
    core::write_model(contents_, request_);
    return report();
  }

 private:
  const core::Graph& graph() const { return *contents_.graph; }
  bool writes(ModelFormat format) const { return request_.format == format; }
  bool names_endpoints() const { return !options_.inputs.empty() || !options_.outputs.empty(); }

  bool has_value(const Node& variable) const {
    return core::variable_for(variable, model_.session->resources())->is_initialized();
  }

  std::vector<NodeId> roots() const {
    std::vector<NodeId> nodes = targets_;
    for (const Endpoint& output : outputs_) nodes.push_back(output.tensor.node);
    return nodes;
  }

  static void add_once(std::vector<Endpoint>& endpoints, Endpoint added) {
    if (added.name.ends_with(":0")) added.name.resize(added.name.size() - 2);
    if (std::ranges::count(endpoints, added.name, &Endpoint::name) == 0) endpoints.push_back(added);
  }

  /// A MetaGraph lists what fills its tables, but loaders run only a SavedModel's init ops.
  void fill_tables_on_load() {
    const auto listed_ops = contents_.collections.find("table_initializer");
    if (contents_.init_ops.empty() && listed_ops != contents_.collections.end()) {
      contents_.init_ops = listed_ops->second;
    }
  }

  void choose_endpoints() {
    if (options_.outputs.empty()) outputs_ = interface_.required_outputs();
    for (const std::string& name : options_.outputs) {
      if (interface_.is_target(name)) {
        targets_.push_back(graph().node_named(name));
      } else {
        add_once(outputs_, interface_.output(name));
      }
    }

    for (const std::string& name : options_.inputs) add_once(inputs_, interface_.input(name));
    if (!names_endpoints() && !interface_.signature_key().empty()) {
      for (const auto& entry : model_.signatures.at(interface_.signature_key()).inputs) {
        add_once(inputs_, interface_.input(entry.key));
      }
    }
    // A signature cannot say that an input is optional.
    for (const Endpoint& input :
         interface_.without_defaults(interface_.open_inputs(roots(), inputs_))) {
      add_once(inputs_, input);
    }
  }

  core::Extract extract(const core::Boundary& boundary) const try {
    return core::extract(graph(), boundary, [&](core::Body body, core::FunctionLibrary& library) {
      if (options_.freeze) body = freeze(std::move(body), library, model_.session->resources());
      return options_.optimize ? simplify(std::move(body), library) : std::move(body);
    });
  } catch (const Error& error) {
    if (error.code() != Code::kFailedPrecondition) throw;
    fail(error.code(), "{}; name the model's checkpoint with --checkpoint", error.what());
  }

  /// Replaces the graph with the part that the endpoints need.
  void cut() {
    core::Boundary boundary{tensors_of(inputs_), tensors_of(outputs_), targets_};
    core::Extract part = extract(boundary);
    if (std::ranges::none_of(part.graph, is_table)) {
      contents_.init_ops.clear();
    } else {
      include_table_setup(boundary);
      part = extract(boundary);
    }
    for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].tensor = part.boundary.inputs[i];
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].tensor = part.boundary.outputs[i];
    for (size_t i = 0; i < targets_.size(); ++i) targets_[i] = part.boundary.targets[i];
    if (writes(ModelFormat::kGraphDef) && !interface_.signature_key().empty()) {
      name_by_keys(part.graph);
    }
    contents_.graph = std::make_shared<core::Graph>(std::move(part.graph));
  }

  void include_table_setup(core::Boundary& boundary) const {
    std::vector<NodeId> setup;
    for (const std::string& op : contents_.init_ops) setup.push_back(graph().node_named(op));
    boundary.targets.insert(boundary.targets.end(), setup.begin(), setup.end());
    // A loader feeds these, so their values must not be folded into anything.
    const std::vector<bool> is_needed = ancestors(graph(), setup);
    for (const core::AssetFile& asset : contents_.assets) {
      const NodeId id = core::node_of(graph(), asset.tensor);
      if (id != core::kNoNode && is_needed[id]) boundary.inputs.push_back({id, 0});
    }
  }

  /// A GraphDef has no signature, so its keys become further names of their tensors.
  void name_by_keys(core::Graph& part) {
    const auto is_free = [&](const std::string& key) {
      return core::is_valid_node_name(key) && part.find(key) == core::kNoNode;
    };
    for (Endpoint& input : inputs_) {
      Node& old = part.edit(input.tensor.node);
      if (!is_free(input.name) || !core::is_placeholder(old)) continue;
      Node placeholder = old;
      placeholder.name = input.name;
      input.tensor = {part.add(std::move(placeholder)), 0};
      old.op = "Identity";
      old.def = core::builtin_ops().find(old.op);
      old.inputs = {input.tensor};
      old.attrs = {{"T", input.dtype}};
    }
    for (Endpoint& output : outputs_) {
      if (!is_free(output.name) || output.dtype == DType::kInvalid) continue;
      Node alias = core::make_node("Identity", {output.tensor}, {{"T", output.dtype}});
      alias.name = output.name;
      output.tensor = {part.add(std::move(alias)), 0};
    }
  }

  void refuse_losing_values() const {
    const Names lost = names_where(graph(), [&](NodeId id) {
      return core::is_variable(graph()[id]) && has_value(graph()[id]);
    });
    if (lost.empty()) return;
    if (options_.freeze) {
      fail(
          "the outputs change {}, which a GraphDef cannot hold; choose other outputs with "
          "--output, or convert to a SavedModel folder or a .meta file",
          listed("variable", lost));
    }
    fail(
        "a GraphDef cannot hold the values of {}; add --freeze, or convert to a SavedModel folder "
        "or a .meta file",
        listed("variable", lost));
  }

  void refuse_losing_tables() const {
    if (!core::is_self_contained(model_.format)) return;
    const Names lost = names_where(graph(), [&](NodeId id) { return is_table(graph()[id]); });
    if (lost.empty()) return;
    fail("only a SavedModel can fill {}; convert to a folder instead", listed("table", lost));
  }

  /// The outputs must be able to run in what is written, unless the user has kept ops to set it up.
  void refuse_missing_values() const {
    if (!targets_.empty()) return;
    const std::vector<bool> is_needed = ancestors(graph(), roots(), tensors_of(inputs_));
    std::vector<bool> is_assigned(graph().size());
    for (NodeId id = 0; id < graph().size(); ++id) {
      const Node& node = graph()[id];
      const bool assigns = node.op == "Assign" || node.op == "AssignVariableOp";
      if (is_needed[id] && assigns && !node.inputs.empty()) is_assigned[node.inputs[0].node] = true;
    }
    const Names variables = names_where(graph(), [&](NodeId id) {
      return is_needed[id] && !is_assigned[id] && core::is_variable(graph()[id]) &&
             !has_value(graph()[id]);
    });
    if (!variables.empty()) {
      fail(
          "there is no value for {}; name a checkpoint with --checkpoint, or keep the op that "
          "initialises the model with --output",
          listed("variable", variables));
    }
    const Names empty_tables = names_where(graph(), [&](NodeId id) {
      return is_needed[id] && graph()[id].op.starts_with("HashTable");
    });
    if (!empty_tables.empty() && contents_.init_ops.empty()) {
      fail("nothing would fill {}; keep the op that initialises the model with --output",
           listed("table", empty_tables));
    }
  }

  std::vector<core::SignatureEntry> entries_for(const std::vector<Endpoint>& endpoints) const {
    const std::vector<core::Fact> facts = core::infer_shapes(graph(), {}, tensors_of(endpoints));
    std::map<std::string, core::SignatureEntry> by_key;
    for (size_t i = 0; i < endpoints.size(); ++i) {
      const Endpoint& endpoint = endpoints[i];
      by_key[endpoint.name] = {endpoint.name, graph().name_of(endpoint.tensor), endpoint.dtype,
                               endpoint.shape.has_rank() ? endpoint.shape : facts[i].shape};
    }
    std::vector<core::SignatureEntry> entries;
    for (const auto& [key, entry] : by_key) entries.push_back(entry);
    return entries;
  }

  void replace_signatures() {
    const std::string& key = interface_.signature_key();
    contents_.signatures = {
        {key.empty() ? "serving_default" : key, {entries_for(inputs_), entries_for(outputs_)}}};
  }

  Rows rows_for(std::span<const Endpoint> endpoints) const {
    Rows rows;
    for (const Endpoint& endpoint : endpoints) {
      rows.push_back({endpoint.name, graph().name_of(endpoint.tensor)});
    }
    return rows;
  }

  Names dropped_signatures() const {
    Names dropped = signature_keys(model_);
    std::erase_if(dropped,
                  [&](const std::string& key) { return contents_.signatures.contains(key); });
    return dropped;
  }

  /// Each as its tags, with commas between them.
  Names dropped_graphs() const {
    Names dropped;
    if (writes(ModelFormat::kSavedModel) && contents_.keeps_other_graphs) return dropped;
    for (const std::vector<std::string>& tags : model_.tag_sets) {
      if (tags != model_.tags) dropped.push_back(join(tags, ","));
    }
    return dropped;
  }

  /// What is left out of a copy is still in the original. Over the original, the user must have
  /// chosen what to keep.
  void refuse_losing_in_place() const {
    if (model_.path.empty() || disk()->real_path(model_.path) != disk()->real_path(request_.path)) {
      return;
    }
    if (const Names lost = dropped_graphs(); !lost.empty()) {
      fail("this would delete {} from '{}'; write the part that you chose to another path",
           listed("graph", lost), request_.path);
    }
    const Names lost = dropped_signatures();
    if (lost.empty() || names_endpoints() || !options_.model.signature.empty()) return;
    fail(
        "this would delete {} from '{}'; write to another path, or name the one to keep with "
        "--signature",
        listed("signature", lost), request_.path);
  }

  std::string report() const {
    Rows facts{{"Wrote", request_.path}, {"Format", format_name(request_.format)}};
    if (const Names dropped = dropped_signatures(); !dropped.empty()) {
      facts.push_back({"Left out", listed("signature", dropped)});
    }
    if (const Names dropped = dropped_graphs(); !dropped.empty()) {
      facts.push_back({"Left out", listed("graph", dropped)});
    }
    const Names changed =
        names_where(graph(), [&](NodeId id) { return core::is_variable(graph()[id]); });
    if (options_.freeze && !changed.empty()) {
      facts.push_back({"Not frozen", listed("variable", changed) + ", which the model changes"});
    }
    return table(facts, "<<") + section("Inputs", rows_for(inputs_), "<<") +
           section("Outputs", rows_for(outputs_), "<<");
  }

  const ConvertOptions& options_;
  core::WriteRequest request_;
  core::LoadedModel model_;
  Interface interface_;
  core::ModelContents contents_;
  // These refer to `graph()`, and are empty if the model is written as it is.
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
  std::vector<NodeId> targets_;
};

}  // namespace

core::WriteRequest request_for(const std::string& path) {
  if (path.ends_with(".meta.pbtxt")) return {path, ModelFormat::kMetaGraph, true};
  if (path.ends_with(".meta")) return {path, ModelFormat::kMetaGraph};
  if (path.ends_with(".pbtxt")) return {path, ModelFormat::kGraphDef, true};
  if (path.ends_with(".pb")) return {path, ModelFormat::kGraphDef};
  const size_t dot = path.find_last_of("./");
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  const bool has_ending = dot != std::string::npos && path[dot] == '.' && dot + 1 < path.size() &&
                          std::ranges::all_of(path.substr(dot + 1), is_letter);
  if (path.empty() || has_ending) {
    throw UsageError("'" + path +
                     "' names no format; end it in .pb, .pbtxt, .meta or .meta.pbtxt, or in / for "
                     "a SavedModel");
  }
  return {path, ModelFormat::kSavedModel};
}

std::string write_new_model(core::LoadedModel model, const ConvertOptions& options) {
  return Converter(options, request_for(options.destination), std::move(model)).run();
}

std::string execute(const ConvertOptions& options) {
  const core::WriteRequest request = request_for(options.destination);
  return Converter(options, request, core::open_model(model_request(options.model))).run();
}

}  // namespace tenon::cli
