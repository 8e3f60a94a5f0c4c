// V1 checkpoints: sorted tables, each of which lists its slices and holds them as TensorProtos.
#pragma once

#include <span>
#include <string>

#include "codecs/checkpoint.h"

namespace tenon {

CheckpointEntries open_v1_checkpoint(const FileSystem& files, std::span<const std::string> paths);

}  // namespace tenon
