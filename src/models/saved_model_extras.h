// What a SavedModel holds besides the graph that was loaded from it. Running needs none of that,
// but a save must not lose it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "codecs/checkpoint_v2.h"
#include "protos/meta_graph.h"

namespace tenon::core {

/// The folder in which people keep files of their own, such as TensorFlow Serving's warm-up
/// requests.
inline constexpr const char* kExtraAssets = "assets.extra";

/// Reads nothing until a save asks. It holds files open, so they may be replaced or removed by
/// then.
class SavedModelExtras {
 public:
  /// `file` is the saved_model.pb, and `graph_tags` has the tags of each graph in it.
  SavedModelExtras(const std::shared_ptr<FileSystem>& files, const std::string& file,
                   std::vector<Tags> graph_tags, size_t loaded_graph);

  /// The tags of the other graphs, but for one that a graph with `tags` takes the place of.
  std::vector<Tags> other_tags(const Tags& tags) const;
  /// A SavedModel of those graphs and of `meta_graph`, which has `tags`, in their old order.
  std::string encode_with_other_graphs(std::string_view meta_graph, const Tags& tags) const;
  /// Adds what the model's checkpoint has under other keys, since all the graphs share it.
  void add_other_tensors(std::vector<SavedTensor>& tensors) const;

  /// Whether `folder` is the one that the model was loaded from.
  bool is_home(const FileSystem& files, const std::string& folder) const;
  /// Copies the files of the folder `part`, such as "assets", into the SavedModel `folder`, unless
  /// they are there already or among `left_out`, which is relative to the part.
  void copy_part(const std::string& part, FileSystem& files, const std::string& folder,
                 const std::set<std::string>& left_out = {}) const;
  /// False if the part could not be listed, or has a link that leads out of the model.
  bool can_copy(const std::string& part) const { return !parts_.at(part).failure; }

 private:
  struct Part {
    /// The real path of each file, by its path in the part.
    std::map<std::string, std::string> files;
    std::optional<Error> failure;
  };

  bool is_kept(size_t graph, const Tags& tags) const;

  std::string file_;
  std::string folder_;
  std::vector<Tags> graph_tags_;
  size_t loaded_graph_;
  std::optional<std::string> checkpoint_;
  std::optional<Error> checkpoint_failure_;
  std::map<std::string, Part> parts_;
  std::shared_ptr<FileSystem> files_;
};

/// Adds the tensors of a checkpoint whose keys `tensors` lacks.
void add_stored_tensors(const FileSystem& files, const std::string& prefix,
                        std::vector<SavedTensor>& tensors);

}  // namespace tenon::core
