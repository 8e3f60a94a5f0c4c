// Putting a model's files on the disk. Each function first writes all of them beside their places,
// and then changes from the old ones to the new in one step.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "codecs/checkpoint_v2.h"

namespace tenon::core {

/// `companions` lie in the checkpoint's folder, and are replaced together with it.
void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors,
                      std::span<const Replacement> companions = {});

/// The prefix of the checkpoint that goes with a graph's file: `path` without its ending.
std::string checkpoint_beside(std::string path);

/// A file, and the checkpoint beside it.
void write_with_checkpoint(const std::string& path, std::string_view content,
                           std::span<const SavedTensor> tensors);

/// Calls `fill` with an empty folder, which then takes the place of `folder`. Throws unless that is
/// missing, empty or a SavedModel. Files in it that are no part of a model stay.
void write_saved_model(const std::string& folder, FunctionRef<void(const std::string&)> fill);

}  // namespace tenon::core
