// A run that is given its inputs, and asked for its outputs, in several steps.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/session.h"

namespace tenon::c_api {

/// Each step runs what its fetches need, and keeps the tensors that later steps will read, so that
/// no random op draws again and no write is repeated. Threads take turns at it.
class PartialRun {
 public:
  /// Takes the names of all that the steps will feed and fetch, and of the nodes to run for their
  /// effects. It copies the part of the graph that those need.
  PartialRun(const core::Graph& graph, std::span<const std::string> feeds,
             std::span<const std::string> fetches, std::span<const std::string> targets);

  /// Also runs each target whose inputs have now been fed. A step that fails changes nothing here.
  std::vector<Tensor> step(core::Session& session, std::span<const core::Feed> feeds,
                           std::span<const std::string> fetches);

  /// Whether all has been fed and fetched.
  bool is_finished();

 private:
  using Place = std::pair<core::NodeId, int32_t>;

  struct Progress {
    std::set<Place> unfed;
    std::set<Place> unfetched;
    std::vector<core::NodeId> targets;
    /// What was fed, and what was computed and will be needed again.
    std::map<Place, Tensor> values;
  };

  struct Need {
    std::vector<bool> nodes;
    /// The tensors at which the walk stopped.
    std::set<Place> inputs;
  };

  Place place_named(std::string_view name) const;
  Need need_of(std::vector<Place> tensors, std::vector<core::NodeId> targets,
               FunctionRef<bool(Place)> is_given) const;
  std::vector<Place> tensors_to_keep(const Progress& next, const Need& now) const;
  void refuse_repeats(const Need& now) const;
  void note_finished(const Need& now);

  std::mutex mutex_;
  core::Graph graph_;
  /// A tensor in a dataflow branch or loop cannot be kept.
  std::vector<bool> is_nested_;
  std::vector<bool> has_run_;
  Progress progress_;
};

}  // namespace tenon::c_api
