#include "models/merge_models.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/confined_files.h"
#include "base/memory_files.h"
#include "base/paths.h"
#include "base/text.h"
#include "graph/node_sets.h"
#include "graph/op.h"
#include "models/signature.h"
#include "models/source_metadata.h"
#include "ops/forest/forest_resource.h"
#include "ops/registry.h"
#include "ops/state/table.h"
#include "ops/state/variable.h"
#include "protos/meta_graph_fields.h"
#include "tensor/tensors.h"
#include "transforms/merge.h"
#include "transforms/merge_names.h"
#include "transforms/needed_part.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

using Entries = std::vector<SignatureEntry>;
using Strings = std::vector<std::string>;

constexpr const char* kAssetFolder = "assets";

Strings each(std::span<const SignatureEntry> entries, std::string SignatureEntry::* member) {
  Strings texts;
  for (const SignatureEntry& entry : entries) texts.push_back(entry.*member);
  return texts;
}

/// The checkpoint's contents for a table whose op is unknown were never read.
void refuse_unread_state(const Graph& whole, const Saver& saver, const Graph& part) {
  const std::vector<bool> is_restored = ancestors(whole, {node_of(whole, saver.restore_op)});
  for (NodeId id = 0; id < whole.size(); ++id) {
    const Node& node = whole[id];
    if (is_restored[id] && node.def == nullptr && node.op.find("Table") != std::string::npos &&
        part.find(node.name) != kNoNode) {
      fail(Code::kUnimplemented, "{} would lose its contents, since its op is not supported",
           describe(node));
    }
  }
}

bool is_supported(const Graph& graph, std::span<const Output> roots) {
  std::vector<NodeId> nodes;
  for (const Output root : roots) {
    if (root.node == kNoNode) return false;
    nodes.push_back(root.node);
  }
  const std::vector<bool> is_needed = ancestors(graph, std::move(nodes));
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_known = node.def != nullptr || graph.functions.contains(node.op);
    if (is_needed[id] && (node.fault || !is_known)) return false;
  }
  return true;
}

/// Adds the nodes that fill a table with these contents, and gives the name of the last.
std::string add_import(Graph& graph, const std::string& table, const Table::Contents& contents) {
  const auto add = [&](Node node, std::string_view role) {
    node.name = fmt::format("merged_tables/{}/{}", table, role);
    return Output{graph.add(std::move(node)), 0};
  };
  const Output keys = add(make_constant(contents.keys), "keys");
  const Output values = add(make_constant(contents.values), "values");
  const NodeId id = graph.find(table);
  const char* op = graph[id].op == "HashTable" ? "InitializeTable" : "InitializeTableV2";
  const Attrs dtypes{{"Tkey", contents.keys.dtype()}, {"Tval", contents.values.dtype()}};
  return graph[add(make_node(op, {{id, 0}, keys, values}, dtypes), "import").node].name;
}

/// Hands on what one part's session and files hold.
class Source {
 public:
  Source(const ModelPart& part, size_t position)
      : part_(part),
        session_(*part.session),
        scope_(merged_scope(position)),
        contents_(contents_of(nullptr, part.session)) {}

  GraphSpec spec(std::span<const SignatureEntry> outputs) {
    GraphSpec spec{.graph = nullptr,
                   .inputs = each(part_.signature.inputs, &SignatureEntry::tensor),
                   .outputs = each(outputs, &SignatureEntry::tensor),
                   .name = part_.name};
    const Graph& graph = session_.graph();
    std::vector<Output> roots;
    for (const Strings* names : {&spec.inputs, &spec.outputs, &contents_.init_ops}) {
      for (const std::string& name : *names) roots.push_back(root_named(graph, name));
    }
    for (const auto& [key, signature] : part_.own_signatures) {
      std::vector<Output> ends;
      for (const Entries* entries : {&signature.inputs, &signature.outputs}) {
        for (const SignatureEntry& entry : *entries)
          ends.push_back(root_named(graph, entry.tensor));
      }
      if (!is_supported(graph, ends)) continue;
      roots.insert(roots.end(), ends.begin(), ends.end());
      own_signatures_.emplace(key, signature);
    }
    for (const AssetFile& asset : contents_.assets)
      roots.push_back(root_named(graph, asset.tensor));
    spec.graph = kept_ = std::make_shared<Graph>(
        part_.keeps_all_nodes ? copy_nodes(graph, std::vector<bool>(graph.size(), true))
                              : needed_part(graph, std::move(roots), false));
    if (const SourceMetadata* origin = source_metadata_of(&session_)) {
      refuse_unread_state(graph, origin->saver, *kept_);
    }
    return spec;
  }

  /// Tells `origin` of the part's set-up, files and checkpoint keys.
  void describe(Graph& merged, SourceMetadata& origin,
                const std::shared_ptr<FileSystem>& files) const {
    if (const SourceMetadata* own = source_metadata_of(&session_)) {
      origin.format = std::max(origin.format, own->format);
    }
    ModelContents& contents = origin.contents;
    for (const std::string& op : contents_.init_ops) {
      const NodeId id = node_of(merged, scoped(op));
      if (id != kNoNode) contents.init_ops.push_back(merged[id].name);
    }
    for (const auto& [key, names] : contents_.collections) {
      if (!part_.keeps_all_nodes || key == kMainOp || key == kLegacyInitOp) continue;
      for (const std::string& name : names) contents.collections[key].push_back(scoped(name));
    }
    for (const AssetFile& asset : contents_.assets) {
      const std::string path = new_path(asset);
      const bool is_copied = files->kind(path) != FileSystem::Kind::kMissing;
      if (asset.files && !is_copied) copy_asset(asset, *files, path);
      contents.assets.push_back(
          {scoped(asset.tensor), new_filename(asset), asset.files ? files : nullptr, path});
    }
    add_signatures(merged, contents.signatures);
    add_places(merged, *origin.places);
    keep_other_tables(merged, origin);
  }

  void copy_state(Resources& resources) const {
    session_.enter([](Environment&) {});  // This gives built variables their first values.
    for (const Node& node : *kept_) copy_resource(node, resources);
    for (const auto& [name, function] : kept_->functions) {
      for (const Node& node : function->body().nodes) copy_resource(node, resources);
    }
  }

 private:
  std::string scoped(std::string_view name) const { return fmt::format("{}/{}", scope_, name); }
  std::string new_filename(const AssetFile& asset) const { return scope_ + "_" + asset.filename; }
  std::string new_path(const AssetFile& asset) const {
    return join_path(kAssetFolder, new_filename(asset));
  }

  /// A joint in the middle of the part makes what follows it depend on another part's inputs.
  void add_signatures(const Graph& merged, std::map<std::string, Signature>& all) const {
    for (auto [key, signature] : own_signatures_) {
      std::vector<CutFeed> feeds;
      std::vector<Output> fetches;
      for (SignatureEntry& input : signature.inputs) {
        const Output tensor = merged.output_named(input.tensor = scoped(input.tensor));
        // Two keys may share a tensor.
        if (std::ranges::count(feeds, tensor, &CutFeed::tensor) > 0) continue;
        feeds.push_back({tensor, input.dtype});
      }
      for (SignatureEntry& output : signature.outputs) {
        fetches.push_back(merged.output_named(output.tensor = scoped(output.tensor)));
      }
      const auto is_foreign = [&](const Node& node) {
        return node.op != "_Arg" && !node.name.empty() && !node.name.starts_with(scoped(""));
      };
      if (std::ranges::any_of(cut(merged, feeds, fetches, {}).nodes, is_foreign)) continue;
      all.emplace(scope_ + "_" + key, std::move(signature));
    }
  }

  void add_places(const Graph& merged, StoredPlaces& all) const {
    const Graph& graph = session_.graph();
    StoredPlaces places = stored_places(session_);
    std::ranges::move(find_bindings(graph), std::back_inserter(places.variables));
    // The node that a saver assigns may be another name for the one that is kept.
    std::map<std::string, NodeId> variables;
    for (const Node& node : *kept_) {
      if (is_variable(node)) variables.emplace(variable_key(node), merged.find(scoped(node.name)));
    }
    for (Binding& binding : places.variables) {
      const auto kept = variables.extract(variable_key(graph[binding.variable]));
      if (kept.empty()) continue;
      binding.variable = kept.mapped();
      binding.source.key = scoped(binding.source.key);
      all.variables.push_back(std::move(binding));
    }
    for (const auto& [table, keys, values] : places.tables) {
      const NodeId id = merged.find(scoped(graph[table].name));
      if (id != kNoNode) all.tables.push_back({id, {scoped(keys.key)}, {scoped(values.key)}});
    }
  }

  /// A table that was filled by hand is in no checkpoint, and no set-up fills it. So that a save
  /// keeps it, a mutable one joins the checkpoint, and any other gets a set-up with its contents.
  void keep_other_tables(Graph& merged, SourceMetadata& origin) const {
    std::set<std::string> known;
    for (const TableBinding& binding : stored_places(session_).tables) {
      known.insert(table_key(session_.graph()[binding.table]));
    }
    for (const Node& node : *kept_) {
      if (node.def == nullptr || node.def->effect != Effect::kHandle || node.fault) continue;
      const auto table =
          std::static_pointer_cast<Table>(session_.resources().find(table_key(node)));
      if (!table || !table->is_initialized() || !known.insert(table_key(node)).second) continue;
      const std::string name = scoped(node.name);
      if (table->type().is_mutable) {
        origin.places->tables.push_back({merged.find(name), {name + "-keys"}, {name + "-values"}});
      } else if (contents_.init_ops.empty()) {
        origin.contents.init_ops.push_back(add_import(merged, name, table->contents()));
        origin.format = ModelFormat::kSavedModel;  // The one format whose set-up runs as it loads.
      }
    }
  }

  void copy_resource(const Node& node, Resources& resources) const {
    if (node.def == nullptr || node.def->effect != Effect::kHandle || node.fault) return;
    Node moved = node;
    move_into_scope(moved, scope_);
    if (is_variable(node)) {
      const auto variable =
          std::static_pointer_cast<Variable>(session_.resources().find(variable_key(node)));
      if (variable && variable->is_initialized()) {
        variable_for(moved, resources)->assign(follow_assets(variable->snapshot()));
      }
    } else if (const ObjectPtr table = session_.resources().find(table_key(node))) {
      resources.find_or_create(table_key(moved),
                               [&] { return static_cast<const Table&>(*table).copy(moved.name); });
    } else if (const ObjectPtr forest = session_.resources().find(forest_key(node))) {
      resources.find_or_create(forest_key(moved), [&] {
        return std::make_shared<ForestResource>(static_cast<ForestResource&>(*forest).forest());
      });
    }
  }

  /// A model's set-up may have left the path of an asset in a variable.
  Tensor follow_assets(Tensor value) const {
    if (value.dtype() != DType::kString || value.shape().rank() != 0) return value;
    for (const AssetFile& asset : contents_.assets) {
      const auto rest = path_within(asset.path, *value.data<std::string>());
      if (!rest) continue;
      return Tensor::scalar(rest->empty() ? new_path(asset) : join_path(new_path(asset), *rest));
    }
    return value;
  }

  const ModelPart& part_;
  Session& session_;
  std::string scope_;
  ModelContents contents_;
  std::shared_ptr<const Graph> kept_;
  std::map<std::string, Signature> own_signatures_;  // Those that Tenon can run.
};

class ModelMerger {
 public:
  /// The outputs of the first parts are those in `joints`, where it has them.
  ModelMerger(std::span<const ModelPart> parts, const Joints& joints) : parts_(parts) {
    for (size_t k = 0; k < parts.size(); ++k) sources_.emplace_back(parts[k], k);
    for_each_source([&](Source& source, size_t k) {
      specs_.push_back(source.spec(k < joints.size() ? joints[k] : parts[k].signature.outputs));
    });
  }

  std::span<const GraphSpec> specs() const { return specs_; }

  LoadedModel finish(const MergedGraph& merged, Signature signature, SessionConfig config) && {
    for (Entries* entries : {&signature.inputs, &signature.outputs}) {
      std::ranges::sort(*entries, {}, &SignatureEntry::key);
    }
    Graph& graph = *merged.graph;
    const auto origin = std::make_shared<SourceMetadata>();
    origin->places.emplace();
    const std::shared_ptr<FileSystem> files = memory_files();
    config.files = confined_files(files, {kAssetFolder});
    const auto session = std::make_shared<Session>(merged.graph, std::move(config));
    for_each_source([&](const Source& source, size_t) {
      source.describe(graph, *origin, files);
      source.copy_state(session->resources());
    });

    origin->node_count = graph.size();
    ModelContents& contents = origin->contents;
    Node& init = graph.edit(graph.find(merged.init_op));
    for (const std::string& op : contents.init_ops) init.controls.push_back(graph.find(op));
    if (!contents.init_ops.empty()) contents.init_ops = {init.name};
    if (origin->format == ModelFormat::kSavedModel) contents.tags = {"serve"};
    contents.signatures["serving_default"] = std::move(signature);
    attach_source_metadata(*session, origin);
    return {.format = origin->format,
            .path = {},
            .tags = contents.tags,
            .tag_sets = {},
            .signatures = contents.signatures,
            .graph = merged.graph,
            .session = session};
  }

 private:
  void for_each_source(FunctionRef<void(Source&, size_t)> work) {
    for (size_t k = 0; k < sources_.size(); ++k) {
      try {
        work(sources_[k], k);
      } catch (const Error&) {
        throw current_error(describe_graph(k, parts_[k].name));
      }
    }
  }

  std::span<const ModelPart> parts_;
  std::vector<Source> sources_;
  std::vector<GraphSpec> specs_;
};

void add_entries(Entries& merged, const Entries& entries, const NameMap& names,
                 const std::string& prefix) {
  for (const SignatureEntry& entry : entries) {
    merged.push_back({prefix + entry.key, names.at(entry.tensor), entry.dtype, entry.shape});
  }
}

/// Adds the mean of these tensors, and gives its name.
std::string add_mean(Graph& graph, const Strings& tensors, DType dtype, size_t position) {
  const auto add = [&](Node node, std::string_view role) {
    node.name = fmt::format("average_{}/{}", position, role);
    return Output{graph.add(std::move(node)), 0};
  };
  const int64_t count = std::ssize(tensors);
  // Each is divided first, since a sum of float16 could overflow.
  const Output divisor = add(make_constant(cast(Tensor::scalar(count), dtype)), "count");
  std::vector<Output> shares;
  for (const std::string& tensor : tensors) {
    shares.push_back(
        add(make_node("RealDiv", {graph.output_named(tensor), divisor}, {{"T", dtype}}),
            fmt::format("share_{}", shares.size())));
  }
  return graph.name_of(add(make_node("AddN", shares, {{"N", count}, {"T", dtype}}), "mean"));
}

}  // namespace

LoadedModel concatenate_models(std::span<const ModelPart> parts, SessionConfig config) {
  ModelMerger merger(parts, {});
  const MergedGraph merged = concatenate_graphs(merger.specs());
  Signature signature;
  for (size_t k = 0; k < parts.size(); ++k) {
    const std::string prefix = merged_scope(k) + "_";
    add_entries(signature.inputs, parts[k].signature.inputs, merged.input_names[k], prefix);
    add_entries(signature.outputs, parts[k].signature.outputs, merged.output_names[k], prefix);
  }
  return std::move(merger).finish(merged, std::move(signature), std::move(config));
}

LoadedModel chain_models(std::span<const ModelPart> parts, const Joints& joints,
                         SessionConfig config) {
  ModelMerger merger(parts, joints);
  const MergedGraph merged = chain_graphs(merger.specs());
  Signature signature;
  add_entries(signature.inputs, parts.front().signature.inputs, merged.input_names.front(), "");
  add_entries(signature.outputs, parts.back().signature.outputs, merged.output_names.back(), "");
  return std::move(merger).finish(merged, std::move(signature), std::move(config));
}

LoadedModel average_models(std::span<const ModelPart> parts, SessionConfig config) {
  ModelMerger merger(parts, {});
  const MergedGraph merged = concatenate_on_shared_inputs(merger.specs());
  Signature signature;
  add_entries(signature.inputs, parts[0].signature.inputs, merged.input_names[0], "");
  signature.outputs = parts[0].signature.outputs;
  for (const auto side : {&Signature::inputs, &Signature::outputs}) {
    for (size_t i = 0; SignatureEntry& entry : signature.*side) {
      for (const ModelPart& part : parts) {
        entry.shape = merge(entry.shape, (part.signature.*side)[i].shape,
                            fmt::format("the shapes of '{}'", entry.key));
      }
      ++i;
    }
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    Strings tensors;
    for (size_t k = 0; k < parts.size(); ++k) {
      tensors.push_back(merged.output_names[k].at(parts[k].signature.outputs[i].tensor));
    }
    signature.outputs[i].tensor = add_mean(*merged.graph, tensors, signature.outputs[i].dtype, i);
  }
  return std::move(merger).finish(merged, std::move(signature), std::move(config));
}

}  // namespace tenon::core
