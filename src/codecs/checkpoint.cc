#include "codecs/checkpoint.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/paths.h"
#include "base/text.h"
#include "codecs/checkpoint_index.h"
#include "codecs/checkpoint_v1.h"
#include "codecs/checkpoint_v2.h"
#include "codecs/sorted_table.h"
#include "kernels/strided_copy.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

bool is_file(const FileSystem& files, const std::string& path) {
  return files.kind(path) == FileSystem::Kind::kFile;
}

// Only the last name in the path is a pattern, and only if no file has that very name.
std::vector<std::string> matching_files(const FileSystem& files, const std::string& path) {
  if (is_file(files, path)) return {path};
  const std::string pattern = base_name(path);
  if (pattern.find_first_of("?*[") == std::string::npos) return {};
  const std::string folder = parent_path(path);
  std::vector<std::string> matches;
  for (const std::string& name : files.list(folder)) {
    const std::string match = join_path(folder, name);
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 && is_file(files, match)) {
      matches.push_back(match);
    }
  }
  return matches;
}

bool names_v2_file(const std::string& path) {
  return path.ends_with(".index") || base_name(path).find(".data-0") != std::string::npos;
}

CheckpointEntries open_entries(const FileSystem& files, const std::string& prefix,
                               TensorMemory memory) {
  if (is_file(files, index_path(prefix))) return open_v2_checkpoint(files, prefix, memory);
  require(!names_v2_file(prefix), "'{}' is one file of a checkpoint; give its prefix, '{}'", prefix,
          prefix.substr(0, prefix.rfind('.')));
  const std::vector<std::string> paths = matching_files(files, prefix);
  if (paths.empty()) {
    fail(Code::kNotFound,
         "there is no checkpoint at '{}': found neither '{}' nor a V1 checkpoint of that name",
         prefix, index_path(prefix));
  }
  return open_v1_checkpoint(files, paths);
}

// A slice in which every length is spelt out.
struct Box {
  Ints start;
  Shape shape;

  friend bool operator==(const Box&, const Box&) = default;
};

Box box_of(const TensorSlice& slice, const Shape& whole) {
  Box box = {{}, slice_shape(slice, whole)};
  for (const Extent& extent : slice) box.start.push_back(extent.start);
  return box;
}

Box overlap(const Box& a, const Box& b) {
  Box box;
  for (int axis = 0; axis < a.shape.rank(); ++axis) {
    const int64_t start = std::max(a.start[axis], b.start[axis]);
    const int64_t end = std::min(a.start[axis] + a.shape[axis], b.start[axis] + b.shape[axis]);
    box.start.push_back(start);
    box.shape.push_back(std::max<int64_t>(end - start, 0));
  }
  return box;
}

kernels::Layout layout_within(const Box& outer, const Box& inner) {
  kernels::Layout layout(outer.shape);
  for (int axis = 0; axis < outer.shape.rank(); ++axis) {
    layout.slice(axis, inner.start[axis] - outer.start[axis], inner.shape[axis]);
  }
  return layout;
}

bool intersect(const Box& a, const Box& b) {
  for (size_t axis = 0; axis < a.start.size(); ++axis) {
    if (a.start[axis] >= b.start[axis] + b.shape.dims()[axis]) return false;
    if (b.start[axis] >= a.start[axis] + a.shape.dims()[axis]) return false;
  }
  return true;
}

// A stored piece, and what is wanted of it.
struct Share {
  const CheckpointEntry::Piece* piece;
  Box stored;
  Box wanted;
};

void check_exact_cover(std::span<const Share> shares, const Box& wanted) {
  int64_t covered = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    for (const Share& earlier : shares.first(i)) {
      if (intersect(earlier.wanted, shares[i].wanted)) {
        fail(Code::kDataLoss, "its stored slices overlap");
      }
    }
    covered = add_dims(covered, shares[i].wanted.shape.element_count());
  }
  if (covered != wanted.shape.element_count()) {
    fail(Code::kDataLoss, "its stored slices hold {} elements where {} are needed", covered,
         wanted.shape.element_count());
  }
}

Tensor assemble(const CheckpointEntry& entry, const TensorSlice& slice) {
  if (!entry.shape.is_known()) fail(Code::kDataLoss, "its shape is stored as {}", entry.shape);
  const Box wanted = box_of(slice, entry.shape);
  std::vector<Share> shares;
  for (const CheckpointEntry::Piece& piece : entry.pieces) {
    Box stored = box_of(piece.slice, entry.shape);
    if (stored == wanted) return piece.load(entry.dtype, stored.shape);
    Box shared = overlap(stored, wanted);
    if (shared.shape.element_count() == 0) continue;
    shares.push_back({&piece, std::move(stored), std::move(shared)});
  }
  check_exact_cover(shares, wanted);

  // Its pages stay untouched until a piece has shown that its data is there.
  Tensor result = uninitialized(entry.dtype, wanted.shape);
  for (const auto& [piece, stored, shared] : shares) {
    const kernels::StridedCopy copy(layout_within(stored, shared), layout_within(wanted, shared));
    copy(piece->load(entry.dtype, stored.shape), result, Threads());
  }
  return result;
}

}  // namespace

Checkpoint::Checkpoint(const FileSystem& files, std::string prefix, TensorMemory memory)
    : prefix_(std::move(prefix)), entries_(open_entries(files, prefix_, memory)) {}

const CheckpointEntry& Checkpoint::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found != entries_.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [known, entry] : entries_) names.push_back(known);
  fail(Code::kNotFound, "the checkpoint '{}' has no variable '{}'{}", prefix_, name,
       suggest(name, names));
}

Tensor Checkpoint::read(std::string_view name) const {
  return read(name, TensorSlice(entry(name).shape.dims().size()));
}

Tensor Checkpoint::read(std::string_view name, const TensorSlice& slice) const {
  const CheckpointEntry& found = entry(name);
  try {
    return assemble(found, slice);
  } catch (const std::exception&) {
    throw current_error(fmt::format("variable '{}' of checkpoint '{}'", name, prefix_));
  }
}

bool is_checkpoint(const FileSystem& files, const std::string& prefix) {
  if (is_file(files, index_path(prefix))) return true;
  if (names_v2_file(prefix)) return false;
  const std::vector<std::string> paths = matching_files(files, prefix);
  return !paths.empty() && SortedTable::recognizes(*files.open(paths.front()));
}

std::vector<std::string> checkpoint_paths(const FileSystem& files, const std::string& prefix) {
  std::set<std::string> paths = {index_path(prefix)};
  if (is_file(files, index_path(prefix))) {
    const CheckpointIndex index = read_checkpoint_index(files, prefix);
    std::set<int64_t> shards;
    for (const auto& [key, record] : index.records) shards.insert(record.shard);
    for (const int64_t shard : shards) paths.insert(shard_path(prefix, shard, index.shard_count));
  } else if (files.kind(prefix) != FileSystem::Kind::kFolder) {
    paths.insert(prefix);
    for (const std::string& path : matching_files(files, prefix)) paths.insert(path);
  }
  return {paths.begin(), paths.end()};
}

}  // namespace tenon
