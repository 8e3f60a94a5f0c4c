// Prints the float32 GFLOP/s that one core reaches when it does nothing but multiply and add. With
// the argument "memory", it prints the GB/s at which one core reads what fits no cache.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>

#include "weights/weight_arena.h"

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

/// Reads several streams at once, which keeps more of the memory's lines under way than one does.
float add_up(const float* values, int64_t count) {
  constexpr int kStreams = 4;
  const hn::ScalableTag<float> tag;
  const int64_t length = count / kStreams;
  std::array<hn::Vec<decltype(tag)>, kStreams> sums;
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (int64_t at = 0; at < length; at += static_cast<int64_t>(hn::Lanes(tag))) {
    for (int i = 0; i < kStreams; ++i) {
      sums[i] = hn::Add(sums[i], hn::LoadU(tag, values + i * length + at));
    }
  }
  auto total = hn::Zero(tag);
  for (const auto& sum : sums) total = hn::Add(total, sum);
  return hn::GetLane(hn::SumOfLanes(tag, total));
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_and_add);

HWY_EXPORT(add_up);

/// The most units a nanosecond of any call of `work`, which gives the units that it has done.
template <class Work>
double best_rate(const Work& work) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::milliseconds(500); Clock::now() < end;) {
    const auto start = Clock::now();
    const double units = work();
    const std::chrono::duration<double, std::nano> time = Clock::now() - start;
    best = std::max(best, units / time.count());
  }
  return best;
}

double best_gflops() {
  float value = 1;
  return best_rate([&] { return HWY_DYNAMIC_DISPATCH(multiply_and_add)(value); });
}

/// On huge pages, as weights are.
double best_gigabytes() {
  tenon::Tensor memory = tenon::allocate_weight(tenon::f32, {int64_t{128} << 20});
  std::ranges::fill(memory.values<float>(), 0.0F);
  return best_rate([&] {
    *memory.data<float>() = HWY_DYNAMIC_DISPATCH(add_up)(memory.data<float>(), memory.size());
    return static_cast<double>(memory.bytes().size());
  });
}

}  // namespace peak

int main(int argc, char** /*argv*/) {
  std::cout << (argc > 1 ? peak::best_gigabytes() : peak::best_gflops()) << ' '
            << hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()) << '\n';
}
#endif
