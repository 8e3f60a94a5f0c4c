// V1 checkpoints: sorted tables, each of which lists its slices and holds them as TensorProtos.
#pragma once

#include <span>
#include <string>

#include "codecs/checkpoint.h"
#include "codecs/checkpoint_v2.h"

namespace tenon {

CheckpointEntries open_v1_checkpoint(const FileSystem& files, std::span<const std::string> paths);

/// The bytes of a checkpoint that is one file.
std::string encode_v1_checkpoint(std::span<const SavedTensor> tensors);

}  // namespace tenon
