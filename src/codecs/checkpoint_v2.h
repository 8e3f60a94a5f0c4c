// V2 checkpoints, or tensor bundles: an index, and data files of raw tensors.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/staging.h"
#include "codecs/checkpoint.h"

namespace tenon {

/// A data file that cannot be opened is reported only when a tensor in it is read.
CheckpointEntries open_v2_checkpoint(const FileSystem& files, const std::string& prefix,
                                     TensorMemory memory);

/// A tensor to save: a whole variable, or the slice of one that `part` describes.
struct SavedTensor {
  std::string name;
  Tensor tensor;
  std::optional<SliceSpec> part = {};
};

/// Writes a checkpoint with one data file, and puts it in place as `install_checkpoint` does.
void save_checkpoint(FileSystem& files, const std::string& prefix,
                     std::span<const SavedTensor> tensors,
                     std::span<const Replacement> companions = {});

/// Makes one checkpoint of several, by moving their data files and replacing their indexes.
void merge_checkpoints(FileSystem& files, std::span<const std::string> prefixes,
                       const std::string& merged_prefix);

}  // namespace tenon
