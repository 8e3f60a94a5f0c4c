#include "protos/meta_graph.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "codecs/wire_writer.h"
#include "protos/graph_def.h"
#include "protos/meta_graph_fields.h"
#include "protos/signature_def.h"
#include "protos/trainable.h"

namespace tenon::core {
namespace {

using Collections = std::map<std::string, std::vector<std::string>>;

/// The collections whose items are in the list with the number `list`.
Collections decode_collections(std::string_view meta_graph, uint32_t list) {
  Collections collections;
  for_each_bytes(meta_graph, meta_graph_field::kCollection, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    for_each_bytes(
        find_bytes(entry.value, list), collection_field::kListItem,
        [&](std::string_view item) { collections[std::string(entry.key)].emplace_back(item); });
  });
  return collections;
}

std::vector<Asset> decode_assets(std::string_view meta_graph) {
  std::vector<Asset> assets;
  const auto add = [&](std::string_view wire) {
    const std::string_view info = find_bytes(wire, asset_field::kTensorInfo);
    assets.push_back({std::string(find_bytes(info, asset_field::kTensorName)),
                      std::string(find_bytes(wire, asset_field::kFilename))});
  };
  for_each_bytes(meta_graph, meta_graph_field::kAsset, add);
  if (!assets.empty()) return assets;
  Collections collections = decode_collections(meta_graph, collection_field::kAnys);
  for (const std::string& any : collections[kAssetsCollection]) {
    add(find_bytes(any, collection_field::kAnyValue));
  }
  return assets;
}

/// Each generation of writers has its own place for them. The newest that is there counts.
std::vector<std::string> find_init_ops(const Collections& collections,
                                       const std::map<std::string, Signature>& signatures) {
  const auto signature = signatures.find(kInitSignature);
  if (signature != signatures.end() && !signature->second.outputs.empty()) {
    return {signature->second.outputs.front().tensor};
  }
  for (const char* key : {kMainOp, kLegacyInitOp, kTableInitializers}) {
    if (collections.contains(key)) return collections.at(key);
  }
  return {};
}

std::string braced(const Tags& tags) { return "{" + join(tags, ",") + "}"; }

}  // namespace

MetaGraph decode_meta_graph(std::string_view wire) {
  const std::string_view saver = find_bytes(wire, meta_graph_field::kSaver);
  MetaGraph meta{
      .graph = decode_graph_def(find_bytes(wire, meta_graph_field::kGraph),
                                find_bytes(wire, meta_graph_field::kObjectGraph)),
      .saver = {std::string(find_bytes(saver, saver_field::kFilenameTensor)),
                std::string(find_bytes(saver, saver_field::kRestoreOp)),
                std::string(find_bytes(saver, saver_field::kSaveTensor))},
      .assets = decode_assets(wire),
      .collections = decode_collections(wire, collection_field::kNodes),
      .rest = WireWriter()
                  .fields(wire, [](uint32_t number) { return number != meta_graph_field::kGraph; })
                  .take(),
  };
  for_each_bytes(wire, meta_graph_field::kSignature, [&](std::string_view signature) {
    const MapEntry entry = decode_map_entry(signature);
    meta.signatures[std::string(entry.key)] = decode_signature_def(entry.value, meta.graph);
  });
  mark_untrainable_variables(wire, meta.graph);
  meta.init_ops = find_init_ops(meta.collections, meta.signatures);
  meta.signatures.erase(kInitSignature);
  meta.signatures.erase(kTrainSignature);
  return meta;
}

Tags decode_tags(std::string_view meta_graph) {
  Tags tags;
  for_each_bytes(find_bytes(meta_graph, meta_graph_field::kInfo), info_field::kTag,
                 [&](std::string_view tag) { tags.emplace_back(tag); });
  return tags;
}

std::vector<std::string_view> split_saved_model(std::string_view wire) {
  std::vector<std::string_view> meta_graphs;
  for_each_bytes(wire, saved_model_field::kMetaGraph,
                 [&](std::string_view meta_graph) { meta_graphs.push_back(meta_graph); });
  require(!meta_graphs.empty(), "the SavedModel holds no graph");
  return meta_graphs;
}

size_t choose_tags(std::span<const Tags> tag_sets, const std::optional<Tags>& wanted) {
  if (!wanted && tag_sets.size() == 1) return 0;
  const auto as_set = [](const Tags& tags) { return std::set(tags.begin(), tags.end()); };
  const auto found = std::ranges::find(tag_sets, as_set(wanted.value_or(Tags{"serve"})), as_set);
  if (found != tag_sets.end()) return found - tag_sets.begin();

  std::vector<std::string> choices;
  for (const Tags& tags : tag_sets) choices.push_back(braced(tags));
  if (!wanted) fail("it holds several graphs; give the tags of one: {}", join(choices, ", "));
  fail(Code::kNotFound, "no graph has exactly the tags {}; the tag sets are {}", braced(*wanted),
       join(choices, ", "));
}

}  // namespace tenon::core
