#include "models/saved_model_extras.h"

#include <algorithm>

#include "base/confined_files.h"
#include "base/fail.h"
#include "base/paths.h"
#include "base/pinned_files.h"
#include "codecs/checkpoint.h"
#include "models/checkpoint_path.h"
#include "models/proto_file.h"
#include "models/write.h"
#include "protos/meta_graph_writer.h"

namespace tenon::core {
namespace {

// Each open file takes a descriptor. Any further ones must still be there when the model is saved.
constexpr size_t kMostPinnedFiles = 32;

std::map<std::string, std::string> files_below(const FileSystem& files, const std::string& folder) {
  std::map<std::string, std::string> found;
  if (files.kind(folder) != FileSystem::Kind::kFolder) return found;
  for (std::vector<std::string> pending = files.list(folder); !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const std::string path = join_path(folder, name);
    const FileSystem::Kind kind = files.kind(path);
    if (kind == FileSystem::Kind::kFile) found[name] = files.real_path(path);
    if (kind != FileSystem::Kind::kFolder) continue;
    for (const std::string& inner : files.list(path)) pending.push_back(join_path(name, inner));
  }
  return found;
}

}  // namespace

SavedModelExtras::SavedModelExtras(const std::shared_ptr<FileSystem>& files,
                                   const std::string& file, std::vector<Tags> graph_tags,
                                   size_t loaded_graph)
    : file_(file),
      folder_(files->real_path(parent_path(file))),
      graph_tags_(std::move(graph_tags)),
      loaded_graph_(loaded_graph),
      files_(files) {
  size_t pinned_count = 0;
  for (const char* name : {"assets", kExtraAssets, "debug"}) {
    Part& part = parts_[name];
    try {
      const std::string folder = join_path(parent_path(file), name);
      if (files->kind(folder) == FileSystem::Kind::kMissing) continue;
      check_links(*files, file, {&folder, 1});
      part.files = files_below(*files, folder);
      std::vector<std::string> pinned;
      for (const auto& [inner, path] : part.files) {
        if (pinned_count++ < kMostPinnedFiles) pinned.push_back(path);
      }
      files_ = pinned_files(files_, pinned);
    } catch (const Error& error) {
      part.failure = error;
    }
  }
  if (graph_tags_.size() == 1) return;
  std::vector<std::string> pinned;
  checkpoint_ = checkpoint_at(*files, join_path(parent_path(file), "variables/variables"));
  if (checkpoint_) pinned = checkpoint_paths(*files, *checkpoint_);
  try {
    check_links(*files, file, pinned);
  } catch (const Error& error) {
    checkpoint_failure_ = error;  // The model may have been given another checkpoint.
    pinned.clear();
  }
  pinned.push_back(file);
  files_ = pinned_files(files_, pinned);
}

bool SavedModelExtras::is_kept(size_t graph, const Tags& tags) const {
  const Tags& own = graph_tags_[graph];
  return graph != loaded_graph_ &&
         std::set(own.begin(), own.end()) != std::set(tags.begin(), tags.end());
}

std::vector<Tags> SavedModelExtras::other_tags(const Tags& tags) const {
  std::vector<Tags> others;
  for (size_t i = 0; i < graph_tags_.size(); ++i) {
    if (is_kept(i, tags)) others.push_back(graph_tags_[i]);
  }
  return others;
}

std::string SavedModelExtras::encode_with_other_graphs(std::string_view meta_graph,
                                                       const Tags& tags) const {
  const ProtoFile file(*files_, file_);
  const std::vector<std::string_view> stored = split_saved_model(file.wire());
  if (!std::ranges::equal(stored, graph_tags_, {}, decode_tags)) {
    fail(Code::kDataLoss, "'{}' was overwritten, so the model's other graphs are gone", file_);
  }
  std::vector<std::string_view> graphs;
  for (size_t i = 0; i < stored.size(); ++i) {
    if (i == loaded_graph_) graphs.push_back(meta_graph);
    if (is_kept(i, tags)) graphs.push_back(stored[i]);
  }
  return encode_saved_model(graphs);
}

void SavedModelExtras::add_other_tensors(std::vector<SavedTensor>& tensors) const {
  if (checkpoint_failure_) throw Error(*checkpoint_failure_);
  if (checkpoint_) add_stored_tensors(*files_, *checkpoint_, tensors);
}

bool SavedModelExtras::is_home(const FileSystem& files, const std::string& folder) const {
  return files.real_path(folder) == folder_;
}

void SavedModelExtras::copy_part(const std::string& part, FileSystem& files,
                                 const std::string& folder,
                                 const std::set<std::string>& left_out) const {
  const Part& held = parts_.at(part);
  if (held.failure) throw Error(*held.failure);
  for (const auto& [name, path] : held.files) {
    const std::string target = join_path(join_path(folder, part), name);
    if (left_out.contains(name) || files.kind(target) != FileSystem::Kind::kMissing) continue;
    copy_asset({.tensor = "", .filename = name, .files = files_, .path = path}, files, target);
  }
}

void add_stored_tensors(const FileSystem& files, const std::string& prefix,
                        std::vector<SavedTensor>& tensors) {
  std::set<std::string> keys;
  for (const SavedTensor& tensor : tensors) keys.insert(tensor.name);
  const Checkpoint checkpoint(files, prefix);
  for (const auto& [key, entry] : checkpoint.entries()) {
    if (!keys.contains(key)) tensors.push_back({key, checkpoint.read(key)});
  }
}

}  // namespace tenon::core
