#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "graph/environment.h"
#include "graph/graph.h"
#include "kernels/philox.h"

namespace tenon::core {

/// How far each stateful random op of a session or an eager context has drawn. Safe to use from
/// many threads.
class RandomStreams : public Object {
 public:
  static constexpr std::string_view kKind = "random streams";
  std::string_view kind() const override { return kKind; }

  /// The blocks that each seeded op has used, by a key that starts with its seeds. A key of seeds
  /// alone stands for the other ops with those seeds, which have drawn nothing.
  using Positions = std::map<std::string, uint64_t>;

  /// One node's stream.
  struct Id {
    Id(const Node& node, DType dtype);

    uint64_t seed;
    uint64_t seed2;
    /// Empty if the node has no seed.
    std::string key;
  };

  RandomStreams();

  static RandomStreams& of(Resources& resources);

  /// The node's stream at its position, which then moves on by `blocks`.
  kernels::Philox reserve(const Id& id, uint64_t blocks);

  /// The positions of the ops that have drawn, and the seeds of all those in `graph`.
  Positions positions(const Graph& graph = {}) const;
  /// Ops that `positions` does not cover stay where they are.
  void seek(const Positions& positions);
  /// Starts every seeded op again.
  void rewind();

 private:
  mutable std::mutex mutex_;
  Positions positions_;
  // The ops without a seed take turns on one unpredictable stream.
  kernels::Philox unseeded_;
  uint64_t unseeded_position_ = 0;
};

}  // namespace tenon::core
