#pragma once

#include <span>
#include <string>

#include "base/threads.h"
#include "codecs/checkpoint.h"
#include "models/restore_plan.h"
#include "runtime/session.h"

namespace tenon::core {

struct RestoreRequest {
  const FileSystem& files;
  std::string prefix;
  const RestorePlan& plan;
  /// What the plan's steps need: the prefix, and the paths of assets.
  std::span<const Feed> feeds;
  Threads threads;
  /// Whether it is an error for the checkpoint to have none of the graph's variables.
  bool is_needed = true;
  TensorMemory memory = TensorMemory::kOwn;
};

/// Fills the session's variables as the plan says, and those that it leaves out by their names.
/// One that the checkpoint lacks stays without a value.
void restore_variables(Session& session, const RestoreRequest& request);

}  // namespace tenon::core
