#include "measurement.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <map>

#include "base/function_ref.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

using core::StepRecord;

constexpr double kWarmUpSeconds = 0.1;
constexpr double kTimedSeconds = 0.5;
constexpr int kLeastRuns = 5;

/// Returns how often `action` was called.
int64_t repeat(double seconds, int least_count, FunctionRef<void()> action) {
  int64_t count = 0;
  for (const Stopwatch watch; count < least_count || watch.seconds() < seconds; ++count) action();
  return count;
}

/// Steps, summed by node and op.
class StepTotals {
 public:
  void add(const std::string& node, const StepRecord& step) {
    StepRecord& total = totals_[{node, step.op}];
    total.count += step.count;
    total.seconds += step.seconds;
    total.flops += step.flops;
  }

  std::vector<StepRecord> averages(int64_t runs) const {
    std::vector<StepRecord> steps;
    for (const auto& [key, total] : totals_) {
      if (total.count == 0) continue;
      steps.push_back({key.first, key.second, ceil_div(total.count, runs), total.seconds / runs,
                       total.flops / runs});
    }
    std::ranges::sort(steps, std::greater(), &StepRecord::seconds);
    return steps;
  }

 private:
  std::map<std::pair<std::string, std::string>, StepRecord> totals_;
};

}  // namespace

std::vector<double> time_runs(const Job& job) {
  repeat(kWarmUpSeconds, 1, [&] { job.run(); });
  std::vector<double> times;
  repeat(kTimedSeconds, kLeastRuns, [&] {
    const Stopwatch watch;
    job.run();
    times.push_back(watch.seconds());
  });
  std::ranges::sort(times);
  return times;
}

Profile profile_runs(const Job& job) {
  StepTotals by_node;
  StepTotals by_op;
  double seconds = 0;
  double flops = 0;
  const int64_t runs = repeat(kTimedSeconds, kLeastRuns, [&] {
    std::vector<StepRecord> steps;
    job.run(&steps);
    for (const StepRecord& step : steps) {
      by_node.add(step.node, step);
      by_op.add("", step);
      seconds += step.seconds;
      flops += step.flops;
    }
  });
  return {by_node.averages(runs), by_op.averages(runs), seconds / runs, flops / runs};
}

Deviation deviation(const Tensor& output, const Tensor& exact) {
  const bool is_float = kFloating.contains(exact.dtype());
  if (output.shape() != exact.shape()) return {1, !is_float};
  if (exact.size() == 0 || kObjects.contains(exact.dtype())) return {0, !is_float};
  if (!is_float) {
    int64_t different = 0;
    visit_storage(exact.dtype(), [&]<class T>() {
      for (int64_t i = 0; i < exact.size(); ++i) {
        different += storage<T>(output)[i] != storage<T>(exact)[i] ? 1 : 0;
      }
    });
    return {static_cast<double>(different) / static_cast<double>(exact.size()), true};
  }
  const Tensor found = cast(output, DType::kFloat64);
  const Tensor wanted = cast(exact, DType::kFloat64);
  double errors = 0;
  double squares = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    const double a = found.data<double>()[i];
    const double b = wanted.data<double>()[i];
    if (a != b && !(std::isnan(a) && std::isnan(b))) errors += (a - b) * (a - b);
    if (std::isfinite(b)) squares += b * b;
  }
  return {errors == 0 ? 0 : std::sqrt(errors / squares), false};
}

// getrusage would not do: its figure starts from that of the process that launched this one.
std::optional<int64_t> peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

}  // namespace tenon::cli
