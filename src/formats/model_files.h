// Putting a model's files on the disk. Each function first writes all of them beside their places,
// so a failure leaves the old ones whole.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "codecs/checkpoint_v2.h"

namespace tenon::core {

/// Whenever this is interrupted, `prefix` names either the old checkpoint or the new one.
void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors);

/// A file, and a checkpoint beside it whose prefix is `path` without its ending.
void write_with_checkpoint(const std::string& path, std::string_view content,
                           std::span<const SavedTensor> tensors);

/// Calls `fill` with an empty folder, which then takes the place of `folder`. Throws unless that is
/// missing, empty or a SavedModel. Files in it that are no part of a model stay.
void write_saved_model(const std::string& folder, FunctionRef<void(const std::string&)> fill);

}  // namespace tenon::core
