#include "codecs/checkpoint_install.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/paths.h"

namespace tenon {
namespace {

using Kind = FileSystem::Kind;

/// The least count of shards, from `needed` on, under which the first `needed` names are free.
int64_t free_shard_count(const FileSystem& files, const std::string& prefix, int64_t needed) {
  for (int64_t count = needed;; ++count) {
    int64_t shard = 0;
    while (shard < needed && files.kind(shard_path(prefix, shard, count)) == Kind::kMissing)
      ++shard;
    if (shard == needed) return count;
  }
}

void replace_index(FileSystem& files, const std::string& prefix, const CheckpointIndex& index,
                   std::span<const Replacement> companions) {
  const std::string ending = index_path("");
  const StagedFile staged(files, index_path(prefix), ending);
  write_checkpoint_index(files, staged.path().substr(0, staged.path().size() - ending.size()),
                         index);
  if (companions.empty()) return files.rename(staged.path(), index_path(prefix));
  std::vector<Replacement> all{{staged.path(), index_path(prefix)}};
  all.insert(all.end(), companions.begin(), companions.end());
  replace_together(all);
}

/// Removes the data files of `prefix` that belong to another count of shards.
void remove_other_shards(FileSystem& files, const std::string& prefix, int64_t count) {
  const auto without_digits = [](std::string name) {
    std::ranges::replace_if(name, [](char c) { return c >= '0' && c <= '9'; }, '0');
    return name;
  };
  const std::string folder = parent_path(index_path(prefix));
  const std::string stem = base_name(prefix + '.');
  const std::string pattern = shard_path("", 0, 0).substr(1);
  const std::string kept = fmt::format("-of-{:05}", count);
  for (const std::string& name : files.list(folder)) {
    if (name.starts_with(stem) && without_digits(name.substr(stem.size())) == pattern &&
        !name.ends_with(kept)) {
      files.remove(join_path(folder, name));
    }
  }
}

}  // namespace

// Data and index cannot be renamed in one step. But the data files' names hold their count, and an
// index may count more files than it uses. So the new data first takes names that the old does not
// have, and an index that leads there makes the change. The usual names follow.
void install_checkpoint(FileSystem& files, const std::string& prefix, CheckpointIndex index,
                        std::span<const std::string> shards,
                        std::span<const Replacement> companions) {
  const int64_t count = std::ssize(shards);
  for (const std::string& path : {index_path(prefix), shard_path(prefix, 0, count)}) {
    if (files.kind(path) != Kind::kFolder) continue;
    fail(Code::kFailedPrecondition, "'{}' is a folder, not a file", path);
  }
  const int64_t first_count = index.shard_count = free_shard_count(files, prefix, count);
  const auto first_path = [&](int64_t shard) { return shard_path(prefix, shard, first_count); };
  int64_t moved = 0;
  try {
    for (; moved < count; ++moved) files.rename(shards[moved], first_path(moved));
    replace_index(files, prefix, index, companions);
  } catch (const std::exception&) {
    attempt([&] {
      while (moved-- > 0) files.rename(first_path(moved), shards[moved]);
    });
    throw;
  }
  attempt([&] {
    if (first_count != count) {
      for (int64_t shard = 0; shard < count; ++shard) {
        copy_file(files, first_path(shard), shard_path(prefix, shard, count));
      }
      index.shard_count = count;
      replace_index(files, prefix, index, {});
    }
    remove_other_shards(files, prefix, count);
  });
}

}  // namespace tenon
