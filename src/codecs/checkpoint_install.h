// Putting a V2 checkpoint in the place of another.
#pragma once

#include <span>
#include <string>

#include "base/staging.h"
#include "codecs/checkpoint_index.h"

namespace tenon {

/// Moves the data files `shards` to `prefix`, and gives them `index`. At every moment `prefix`
/// names a whole checkpoint if it did before: the old one if this throws, and the new one if it
/// returns. On the disk, `companions` are replaced in the same step.
void install_checkpoint(FileSystem& files, const std::string& prefix, CheckpointIndex index,
                        std::span<const std::string> shards,
                        std::span<const Replacement> companions = {});

}  // namespace tenon
