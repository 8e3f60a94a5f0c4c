// Timing a job.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "job.h"

namespace tenon::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The seconds that each of many warm runs took, in ascending order.
std::vector<double> time_runs(const Job& job);

/// The count, time and arithmetic of an average run, slowest first.
struct Profile {
  std::vector<core::StepRecord> by_node;
  /// These have no node's name.
  std::vector<core::StepRecord> by_op;
  double seconds = 0;
  double flops = 0;
};
Profile profile_runs(const Job& job);

/// How far an output is from the one that it should be.
struct Deviation {
  /// For floats, the L2 norm of the difference over that of the exact output. For other dtypes, the
  /// share of the elements that differ. Outputs of different shapes are 1 apart.
  double amount;
  bool counts_elements;
};
Deviation deviation(const Tensor& output, const Tensor& exact);

/// The most bytes that this process has held in memory, on a system that tells.
std::optional<int64_t> peak_memory();

}  // namespace tenon::cli
