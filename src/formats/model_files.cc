#include "formats/model_files.h"

#include <algorithm>
#include <array>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "base/staging.h"
#include "codecs/checkpoint_index.h"
#include "formats/origin.h"

namespace tenon::core {
namespace {

using Kind = FileSystem::Kind;

/// What describes a SavedModel, and would be wrong for the next one.
constexpr std::array<std::string_view, 7> kModelParts{
    "saved_model.pb", "saved_model.pbtxt", "variables",   "assets",
    "debug",          "fingerprint.pb",    kKerasMetadata};

void refuse_folder(const FileSystem& files, const std::string& path) {
  if (files.kind(path) != Kind::kFolder) return;
  fail(Code::kFailedPrecondition, "'{}' is a folder, not a file", path);
}

/// Zero if there is no sound checkpoint.
int64_t count_shards(const FileSystem& files, const std::string& prefix) {
  try {
    return read_checkpoint_index(files, prefix).shard_count;
  } catch (const Error&) {
    return 0;
  }
}

void move_checkpoint(FileSystem& files, const std::string& staged, const std::string& prefix) {
  const std::string data = shard_path(staged, 0, 1);
  refuse_folder(files, index_path(prefix));
  refuse_folder(files, shard_path(prefix, 0, 1));
  int64_t stale_shards = count_shards(files, prefix);
  // Two renames would for a moment pair the old index with the new data. So an index that counts
  // two shards first leads readers to that data under another name.
  if (stale_shards == 1 && link_file(data, shard_path(prefix, 0, 2))) {
    CheckpointIndex bridge = read_checkpoint_index(files, staged);
    stale_shards = bridge.shard_count = 2;
    write_checkpoint_index(files, prefix, bridge);
    sync_folder(parent_path(prefix));
  }
  files.rename(data, shard_path(prefix, 0, 1));
  files.rename(index_path(staged), index_path(prefix));
  sync_folder(parent_path(prefix));
  for (int64_t shard = 0; stale_shards > 1 && shard < stale_shards; ++shard) {
    const std::string stale = shard_path(prefix, shard, stale_shards);
    if (files.kind(stale) != Kind::kFile) break;
    files.remove(stale);
  }
}

std::string without_ending(std::string path) {
  for (const std::string_view ending : {".pbtxt", ".txt", ".pb", ".meta"}) {
    if (path.ends_with(ending)) path.resize(path.size() - ending.size());
  }
  return path;
}

void check_replaceable(const FileSystem& files, const std::string& folder) {
  if (files.kind(folder) == Kind::kFile) {
    fail(Code::kFailedPrecondition, "it is a file, and a SavedModel is a folder");
  }
  const auto has = [&](const char* name) {
    return files.kind(join_path(folder, name)) == Kind::kFile;
  };
  if (!has("saved_model.pb") && !has("saved_model.pbtxt") && !files.list(folder).empty()) {
    fail(Code::kFailedPrecondition,
         "the folder is not a SavedModel, so it is not replaced; name a new or empty folder");
  }
  if (folder == real_path(".")) {
    fail(Code::kFailedPrecondition, "the working folder cannot be replaced; work from outside it");
  }
}

void sync_tree(const FileSystem& files, const std::string& root) {
  for (std::vector<std::string> pending{root}; !pending.empty();) {
    const std::string folder = std::move(pending.back());
    pending.pop_back();
    sync_folder(folder);
    for (const std::string& name : files.list(folder)) {
      std::string path = join_path(folder, name);
      if (files.kind(path) == Kind::kFolder) pending.push_back(std::move(path));
    }
  }
}

}  // namespace

void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors) {
  require(!prefix.empty() && !prefix.ends_with('/'),
          "a checkpoint's prefix ends in a name, as in 'run/model', but '{}' does not", prefix);
  const std::shared_ptr<FileSystem> files = disk();
  const StagingFolder staging(prefix);
  const std::string staged = join_path(staging.path(), "variables");
  save_checkpoint(*files, staged, tensors);
  move_checkpoint(*files, staged, prefix);
}

void write_with_checkpoint(const std::string& path, std::string_view content,
                           std::span<const SavedTensor> tensors) {
  const std::shared_ptr<FileSystem> files = disk();
  refuse_folder(*files, path);
  const StagingFolder staging(path);
  const std::string staged = join_path(staging.path(), "graph");
  files->write(staged, {&content, 1});
  write_checkpoint(without_ending(path), tensors);
  files->rename(staged, path);
  sync_folder(parent_path(path));
}

void write_saved_model(const std::string& folder, FunctionRef<void(const std::string&)> fill) {
  const std::shared_ptr<FileSystem> files = disk();
  const bool exists = files->kind(folder) != Kind::kMissing;
  const std::string target = real_path(folder);
  if (exists) check_replaceable(*files, target);
  StagingFolder staging(target);
  const std::string staged = staging.path();
  fill(staged);
  sync_tree(*files, staged);
  if (!exists) {
    files->rename(staged, target);
    return sync_folder(parent_path(target));
  }

  exchange_folders(staged, target);
  sync_folder(parent_path(target));
  try {
    for (const std::string& name : files->list(staged)) {
      if (std::ranges::find(kModelParts, name) != kModelParts.end()) continue;
      files->rename(join_path(staged, name), join_path(target, name));
    }
  } catch (const Error&) {
    staging.keep();
    throw current_error("the model is in place, but not the other files of its folder");
  }
}

}  // namespace tenon::core
