#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protos/signature_def.h"

namespace tenon::core {

/// How a graph restores its variables. The names are empty if it does not say.
struct Saver {
  std::string filename_tensor;
  std::string restore_op;
  std::string save_tensor;
};

/// A file in a SavedModel's assets folder, whose path is fed to `tensor`.
struct Asset {
  std::string tensor;
  std::string filename;
};

/// A graph, and what it takes to make it ready and to call it.
struct MetaGraph {
  Graph graph;
  Saver saver = {};
  std::vector<Asset> assets = {};
  /// What a SavedModel runs once its variables are restored.
  std::vector<std::string> init_ops = {};
  std::map<std::string, Signature> signatures = {};
  /// The collections that list nodes or tensors.
  std::map<std::string, std::vector<std::string>> collections = {};
  /// The MetaGraphDef that all this was read from, without its graph.
  std::string rest = {};
};

MetaGraph decode_meta_graph(std::string_view wire);

using Tags = std::vector<std::string>;

/// A MetaGraphDef's tags, as it lists them.
Tags decode_tags(std::string_view meta_graph);

/// The MetaGraphDefs in a SavedModel.
std::vector<std::string_view> split_saved_model(std::string_view wire);

/// The position of the set that has exactly the `wanted` tags. If there is no wish: of the only
/// set, else of {"serve"}. Throws with the choices.
size_t choose_tags(std::span<const Tags> tag_sets, const std::optional<Tags>& wanted);

}  // namespace tenon::core
