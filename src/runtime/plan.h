#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/body.h"

namespace tenon::core {

/// Each tensor of a plan has a slot. An empty slot is a dead tensor, or one that is not there yet.
using Slot = int32_t;
inline constexpr Slot kNoSlot = -1;

/// A stretch of one of a program's arrays.
struct Range {
  int32_t first = 0;
  int32_t count = 0;
};

struct Step {
  enum class Kind : uint8_t {
    kOp,
    kForward,  // Identity, Enter and NextIteration.
    kSwitch,
    kMerge,
    kExit,
    kLoopCond,
    kGate,  // NoOp.
    kTrigger,
    kLoopBegin,
    kLoopEnd,
  };

  Kind kind;
  /// For kLoopEnd, its kLoopBegin.
  int32_t loop_begin = 0;
  /// Null for the two ends of a loop.
  const Node* node = nullptr;
  Range inputs = {};
  /// Slots themselves, since a node's outputs lie side by side.
  Range outputs = {};
  /// Steps that must have been live. For kLoopBegin the loop's Exits; for kLoopEnd its
  /// NextIterations.
  Range guards = {};
  /// For kLoopEnd, the Enters that guard steps of the first iteration and are dead in later ones.
  Range expiring = {};
  /// Slots that nothing reads after this step.
  Range releases = {};
};

/// Steps in the order in which they run.
struct Program {
  std::vector<Step> steps;
  std::vector<Slot> inputs;
  std::unique_ptr<bool[]> is_last_use;  // Beside `inputs`.
  std::vector<int32_t> guards;
  std::vector<Slot> releases;
};

/// All that is fixed about running one body. It never changes, so many threads may use it.
struct Plan {
  std::vector<Node> nodes;
  /// Computes the weights. Its results are kept until one of `variables` is assigned.
  Program setup;
  Program main;

  Slot slot_count = 0;
  std::unique_ptr<bool[]> is_needed;  // For each slot, whether anything reads it.
  /// `kNoSlot` for an argument that nothing needs.
  std::vector<Slot> arguments;
  std::vector<Output> results;
  std::vector<Slot> result_slots;
  /// The slots that `setup` fills for `main`.
  std::vector<Slot> weights;
  /// The `_Weight` nodes.
  std::vector<const Node*> variables;
  bool has_writes = false;
};

/// The plan for a body that is lowered and checked.
Plan make_plan(Body body, size_t argument_count);

}  // namespace tenon::core
