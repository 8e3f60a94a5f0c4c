#include "kernels/winograd.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "kernels/packing.h"

namespace tenon::kernels {
namespace {

Convolution square(int64_t size, int64_t inputs, int64_t outputs, int64_t batch = 1) {
  const WindowAxis axis{.input = size, .output = size, .size = 3, .pad_before = 1};
  return {{batch, {WindowAxis{}, axis, axis}}, inputs, outputs, 1};
}

/// Both methods are exact on small integers, if the filter's are multiples of its transform's
/// divisors.
std::vector<float> integers(int64_t count, int factor = 1) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * i % 11 % 3 - 1) * factor);
  return values;
}

TEST(Winograd, WinsWithEnoughPixelsAndChannels) {
  EXPECT_TRUE(winograd_wins(square(20, 64, 64)));
  EXPECT_FALSE(winograd_wins(square(100, 3, 64)));
  EXPECT_FALSE(winograd_wins(square(3, 256, 256)));
  Convolution strided = square(20, 64, 64);
  strided.window.axes[2].stride = 2;
  EXPECT_FALSE(winograd_wins(strided));
}

/// The result of Winograd's method, and that of the direct sum.
std::pair<std::vector<float>, std::vector<float>> both_ways(const Convolution& convolution,
                                                            const std::vector<float>& input,
                                                            const std::vector<float>& filter,
                                                            const Epilogue& epilogue,
                                                            const Threads& threads) {
  const int64_t outputs = convolution.output_channels;
  const auto packing = Packing::for_products(Precision::kFloat32, convolution.depth(), outputs);
  std::vector<float> panels(packing.size());
  pack(packing, filter.data(), panels.data(), threads);
  std::vector<float> points(winograd_filter_size(convolution));
  pack_for_winograd(convolution, Panels{panels.data()}, points.data(), threads);
  std::vector<float> got(convolution.rows() * outputs);
  std::vector<float> wanted = got;
  convolve_winograd(convolution, input.data(), points.data(), Panels{panels.data()}, epilogue,
                    got.data(), threads);
  convolve(convolution, input.data(), Matrix{filter.data(), outputs}, epilogue, wanted.data(),
           threads);
  return {got, wanted};
}

TEST(ThreadedWinograd, EqualsTheDirectSum) {
  for (const Convolution& convolution :
       {square(1, 16, 16), square(7, 19, 45), square(13, 33, 17, 3), square(9, 17, 83),
        square(6, 47, 70)}) {
    for (const int thread_count : {1, 3}) {
      const auto [got, wanted] =
          both_ways(convolution, integers(convolution.rows() * convolution.input_channels),
                    integers(convolution.depth() * convolution.output_channels, 243), {},
                    Threads(thread_count));
      EXPECT_EQ(got, wanted);
    }
  }
}

TEST(ThreadedWinograd, KeepsAnOutlierToTheOutputsThatReadIt) {
  constexpr int64_t kSide = 11;
  constexpr int64_t kChannels = 19;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Convolution convolution = square(kSide, kChannels, kChannels, 2);
  std::mt19937 engine(1);
  const auto random = [&](int64_t count, float spread) {
    std::vector<float> values(count);
    for (float& value : values) value = spread * (static_cast<float>(engine() % 2001) / 1000 - 1);
    return values;
  };
  const std::vector<float> scales = random(kChannels, 2);
  const std::vector<float> bias = random(kChannels, 1);
  const std::vector<float> residual = random(convolution.rows() * kChannels, 1);
  const Epilogue epilogue{bias.data(), residual.data(), {.low = -1}, nullptr, scales.data()};
  int64_t turn = 0;
  for (const float outlier : {300.0F, -9999.0F, 1e6F, 1e9F, -3e37F, kInfinity, std::nanf("")}) {
    for (int64_t pixel = 0; pixel < kSide * kSide; pixel += 5, ++turn) {
      std::vector<float> filter = random(convolution.depth() * kChannels, 0.15F);
      // With a single tap, an outlier may reach no output of a tile that it is in.
      for (int64_t i = 0; turn % 2 == 0 && i < std::ssize(filter); ++i) {
        if (i / (kChannels * kChannels) != turn % 9) filter[i] = 0;
      }
      std::vector<float> input = random(convolution.rows() * kChannels, 1);
      input[pixel * kChannels + turn % kChannels] = outlier;
      const auto [got, wanted] =
          both_ways(convolution, input, filter, epilogue, Threads(turn % 3 == 0 ? 3 : 1));
      for (size_t i = 0; i < got.size(); ++i) {
        if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
        ASSERT_NEAR(got[i], wanted[i], 2e-5 * std::max(1.0F, std::abs(wanted[i])))
            << outlier << " at pixel " << pixel << ", output " << i;
      }
    }
  }
}

}  // namespace
}  // namespace tenon::kernels
