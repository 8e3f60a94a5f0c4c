#include "kernels/philox.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

namespace tenon::kernels {
namespace {

constexpr int kFloatBits = 23;
constexpr double kCyclesPerUniformBlock = 50;
constexpr double kCyclesPerNormalBlock = 250;

// The numbers that one counter value makes.
template <class T>
constexpr int64_t kPerBlock = 16 / sizeof(T);

float next_float(Philox& stream, int bits) {
  const uint32_t steps = 1U << bits;
  return static_cast<float>(stream.next32() & (steps - 1)) / static_cast<float>(steps);
}

// The Box-Muller transform.
template <class T>
std::array<T, 2> next_normal_pair(Philox& stream) {
  const auto next_uniform = [&]() -> T {
    return std::is_same_v<T, float> ? next_float(stream, kFloatBits) : stream.next_double();
  };
  const T radius = std::sqrt(-2 * std::log(std::max(next_uniform(), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * next_uniform());
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

// Calls `fill(words, group)` for each block's worth of `out`. The groups' words start `stride`
// counter values apart.
template <class T, class Fill>
void fill_groups(const Philox& stream, uint64_t stride, std::span<T> out, double cycles_per_group,
                 const Threads& threads, const Fill& fill) {
  const int64_t size = std::ssize(out);
  threads.for_ranges(ceil_div(size, kPerBlock<T>), cycles_per_group,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t group = begin; group < end; ++group) {
                         Philox words = stream.skipped(group * stride);
                         const int64_t first = group * kPerBlock<T>;
                         fill(words, out.subspan(first, std::min(kPerBlock<T>, size - first)));
                       }
                     });
}

template <class T, class Draw>
void fill_each(const Philox& stream, std::span<T> out, const Threads& threads, const Draw& draw) {
  fill_groups(stream, 1, out, kCyclesPerUniformBlock, threads,
              [&](Philox& words, std::span<T> group) {
                for (T& value : group) value = draw(words);
              });
}

template <class T>
void fill_normal_of(const Philox& stream, bool truncated, std::span<T> out,
                    const Threads& threads) {
  // Redrawing takes an unknown number of words, so each number has 256 set aside.
  const uint64_t stride = truncated ? kPerBlock<T> * 256 / 4 : 1;
  fill_groups(stream, stride, out, kCyclesPerNormalBlock, threads,
              [&](Philox& words, std::span<T> group) {
                for (auto next = group.begin(); next != group.end();) {
                  for (const T value : next_normal_pair<T>(words)) {
                    if (next != group.end() && (!truncated || std::abs(value) < 2)) *next++ = value;
                  }
                }
              });
}

template <class T>
T in_range(T bits, T low, T range) {
  return low + (range == 0 ? bits : bits % range);
}

}  // namespace

void Philox::refill() {
  const auto low = [](uint64_t pair) { return static_cast<uint32_t>(pair); };
  const auto high = [](uint64_t pair) { return static_cast<uint32_t>(pair >> 32); };
  std::array<uint32_t, 4> words = {low(low_), high(low_), low(high_), high(high_)};
  std::array<uint32_t, 2> key = {low(key_), high(key_)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1],
             low(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  *this = skipped(1);
  block_ = words;
  used_ = 0;
}

double Philox::next_double() {
  const uint64_t high = next32() & 0xFFFFF;
  return static_cast<double>(high << 32 | next32()) * 0x1p-52;
}

void fill_uniform(const Philox& stream, int bits, std::span<float> out, const Threads& threads) {
  fill_each(stream, out, threads, [&](Philox& words) { return next_float(words, bits); });
}

void fill_uniform(const Philox& stream, std::span<double> out, const Threads& threads) {
  fill_each(stream, out, threads, [](Philox& words) { return words.next_double(); });
}

void fill_normal(const Philox& stream, bool truncated, std::span<float> out,
                 const Threads& threads) {
  fill_normal_of(stream, truncated, out, threads);
}

void fill_normal(const Philox& stream, bool truncated, std::span<double> out,
                 const Threads& threads) {
  fill_normal_of(stream, truncated, out, threads);
}

void fill_integers(const Philox& stream, uint32_t low, uint32_t range, std::span<uint32_t> out,
                   const Threads& threads) {
  fill_each(stream, out, threads,
            [&](Philox& words) { return in_range(words.next32(), low, range); });
}

void fill_integers(const Philox& stream, uint64_t low, uint64_t range, std::span<uint64_t> out,
                   const Threads& threads) {
  fill_each(stream, out, threads,
            [&](Philox& words) { return in_range(words.next64(), low, range); });
}

}  // namespace tenon::kernels
