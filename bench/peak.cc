// Prints the float32 GFLOP/s that one core reaches when it does nothing but multiply and add.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Updates `value`, so that the work cannot be left out, and returns the number of operations.
double multiply_and_add(float& value) {
  constexpr int kSteps = 1 << 20;
  // Enough to hide the instruction's latency, and few enough to stay in registers.
  constexpr int kSums = HWY_ARCH_X86 ? 12 : 24;
  const hn::ScalableTag<float> tag;
  const auto term = hn::Set(tag, value);
  const auto factor = hn::Set(tag, 0.5F);
  std::array<hn::Vec<decltype(tag)>, kSums> sums;
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(tag, value + static_cast<float>(i));
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(sums[i], factor, term);
  }
  auto total = hn::Zero(tag);
  for (const auto& sum : sums) total = hn::Add(total, sum);
  value = hn::GetLane(hn::SumOfLanes(tag, total)) / (2.0F * kSums * hn::Lanes(tag));
  return 2.0 * kSteps * kSums * hn::Lanes(tag);
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_and_add);

double best_gflops() {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  float value = 1;
  for (const auto end = Clock::now() + std::chrono::milliseconds(500); Clock::now() < end;) {
    const auto start = Clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_and_add)(value);
    const std::chrono::duration<double, std::nano> time = Clock::now() - start;
    best = std::max(best, operations / time.count());
  }
  return best;
}

}  // namespace peak

int main() {
  std::cout << peak::best_gflops() << ' '
            << hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()) << '\n';
}
#endif
