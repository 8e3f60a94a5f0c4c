#include "protos/meta_graph_writer.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/fail.h"
#include "codecs/wire_writer.h"
#include "graph/node_sets.h"
#include "ops/state/variable.h"
#include "protos/graph_def.h"
#include "protos/meta_graph_fields.h"
#include "protos/signature_def.h"

namespace tenon::core {
namespace {

using Strings = std::vector<std::string>;

constexpr std::array<std::string_view, 7> kVariableCollections{
    "variables",   "trainable_variables", "local_variables",         "model_variables",
    "global_step", "metric_variables",    "moving_average_variables"};
/// These hold messages that name many nodes, and an import fails if one of those is gone.
constexpr std::array<std::string_view, 5> kFragileCollections{
    "cond_context", "while_context", "queue_runners", "savers", kAssetsCollection};

bool is_among(std::span<const std::string_view> keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

std::string encode_list(uint32_t kind, const Strings& items) {
  WireWriter list;
  for (const std::string& item : items) list.bytes(collection_field::kListItem, item);
  return WireWriter().bytes(kind, list.take()).take();
}

std::string encode_variable(const VariableDef& def) {
  WireWriter wire;
  wire.bytes(variable_field::kVariable, def.variable)
      .bytes(variable_field::kInitializer, def.initializer)
      .bytes(variable_field::kSnapshot, def.snapshot);
  if (def.is_resource) wire.integer(variable_field::kIsResource, 1);
  if (!def.initial_value.empty()) wire.bytes(variable_field::kInitialValue, def.initial_value);
  if (def.is_trainable) wire.integer(variable_field::kIsTrainable, 1);
  return wire.take();
}

std::string encode_saver(const Saver& saver) {
  // The defaults of TensorFlow's Saver, which would otherwise read these as zeros.
  constexpr int kMostKept = 5;
  constexpr float kHoursBetweenKept = 10000;
  return WireWriter()
      .bytes(saver_field::kFilenameTensor, saver.filename_tensor)
      .bytes(saver_field::kSaveTensor, saver.save_tensor)
      .bytes(saver_field::kRestoreOp, saver.restore_op)
      .integer(saver_field::kMostKept, kMostKept)
      .float32(saver_field::kHoursBetweenKept, kHoursBetweenKept)
      .integer(saver_field::kVersion, 2)
      .take();
}

class MetaGraphEncoder {
 public:
  MetaGraphEncoder(const MetaGraph& meta, const MetaGraphExtras& extras)
      : meta_(meta), graph_(meta.graph), extras_(extras) {}

  std::string encode() && {
    add_info();
    wire_.bytes(meta_graph_field::kGraph, encode_graph_def(graph_));
    if (extras_.has_original_saver) {
      copy(meta_graph_field::kSaver);
    } else if (!meta_.saver.restore_op.empty()) {
      wire_.bytes(meta_graph_field::kSaver, encode_saver(meta_.saver));
    }
    add_collections();
    add_signatures();
    add_assets();
    if (extras_.is_unchanged) copy(meta_graph_field::kObjectGraph);
    return wire_.take();
  }

 private:
  void copy(uint32_t wanted) {
    wire_.fields(meta_.rest, [&](uint32_t number) { return number == wanted; });
  }

  std::map<std::string_view, std::string_view> original_map(uint32_t number) const {
    std::map<std::string_view, std::string_view> entries;
    for_each_bytes(meta_.rest, number, [&](std::string_view wire) {
      const MapEntry entry = decode_map_entry(wire);
      entries[entry.key] = entry.value;
    });
    return entries;
  }

  void add_info() {
    WireWriter info;
    const std::string_view original = find_bytes(meta_.rest, meta_graph_field::kInfo);
    info.fields(original, [](uint32_t number) {
      return number != info_field::kTag && number != info_field::kWriterVersion;
    });
    // TensorFlow reads old variables by this number, and refuses one such as "0.12.head".
    std::string_view version = find_bytes(original, info_field::kWriterVersion);
    version = version.substr(0, version.find_first_not_of("0123456789."));
    if (version.ends_with('.')) version.remove_suffix(1);
    if (!version.empty()) info.bytes(info_field::kWriterVersion, version);
    for (const std::string& tag : extras_.tags) info.bytes(info_field::kTag, tag);
    wire_.bytes(meta_graph_field::kInfo, info.take());
  }

  bool still_fits(std::string_view variable_def) const {
    if (extras_.has_original_nodes) return true;
    for (const uint32_t number :
         {variable_field::kInitializer, variable_field::kSnapshot, variable_field::kInitialValue}) {
      const std::string_view name = find_bytes(variable_def, number);
      if (!name.empty() && node_of(graph_, name) == kNoNode) return false;
    }
    const NodeId variable = node_of(graph_, find_bytes(variable_def, variable_field::kVariable));
    return variable != kNoNode && is_variable(graph_[variable]);
  }

  void add_collections() {
    std::map<std::string, std::string> collections;
    std::map<std::string, Strings> variables;
    std::set<std::string_view> listed;
    for (const auto& [key, collection] : original_map(meta_graph_field::kCollection)) {
      if (!find_bytes(collection, collection_field::kNodes).empty()) continue;
      if (!is_among(kVariableCollections, key)) {
        const bool fits = key == "savers" || key == kAssetsCollection ? extras_.is_unchanged
                                                                      : extras_.has_original_nodes;
        if (fits || !is_among(kFragileCollections, key)) collections.emplace(key, collection);
        continue;
      }
      Strings& defs = variables[std::string(key)];
      for_each_bytes(find_bytes(collection, collection_field::kBytes), collection_field::kListItem,
                     [&](std::string_view def) {
                       if (!still_fits(def)) return;
                       defs.emplace_back(def);
                       listed.insert(find_bytes(def, variable_field::kVariable));
                     });
    }
    for (const VariableDef& def : extras_.variables) {
      if (listed.contains(def.variable)) continue;
      variables["variables"].push_back(encode_variable(def));
      if (def.is_trainable) variables["trainable_variables"].push_back(encode_variable(def));
    }
    for (const auto& [key, defs] : variables) {
      if (!defs.empty()) collections[key] = encode_list(collection_field::kBytes, defs);
    }
    for (const auto& [key, names] : meta_.collections) {
      if (names.empty()) continue;
      require(variables[key].empty(), "the collection '{}' is made from the variables", key);
      collections[key] = encode_list(collection_field::kNodes, names);
    }
    for (const auto& [key, collection] : collections) {
      wire_.map_entry(meta_graph_field::kCollection, key, collection);
    }
  }

  void add_signatures() {
    auto originals = original_map(meta_graph_field::kSignature);
    for (const char* key : {kInitSignature, kTrainSignature}) {
      if (extras_.is_unchanged && originals.contains(key)) {
        wire_.map_entry(meta_graph_field::kSignature, key, originals[key]);
      }
    }
    for (const auto& [key, signature] : meta_.signatures) {
      wire_.map_entry(meta_graph_field::kSignature, key,
                      encode_signature_def(signature, originals[key]));
    }
  }

  void add_assets() {
    for (const Asset& asset : meta_.assets) {
      const std::string info = WireWriter().bytes(asset_field::kTensorName, asset.tensor).take();
      wire_.bytes(meta_graph_field::kAsset, WireWriter()
                                                .bytes(asset_field::kTensorInfo, info)
                                                .bytes(asset_field::kFilename, asset.filename)
                                                .take());
    }
  }

  const MetaGraph& meta_;
  const Graph& graph_;
  const MetaGraphExtras& extras_;
  WireWriter wire_;
};

}  // namespace

std::string encode_meta_graph(const MetaGraph& meta, const MetaGraphExtras& extras) {
  return MetaGraphEncoder(meta, extras).encode();
}

std::string encode_saved_model(std::span<const std::string_view> meta_graphs) {
  WireWriter wire;
  wire.integer(saved_model_field::kSchemaVersion, 1);
  for (const std::string_view graph : meta_graphs) wire.bytes(saved_model_field::kMetaGraph, graph);
  return wire.take();
}

}  // namespace tenon::core
