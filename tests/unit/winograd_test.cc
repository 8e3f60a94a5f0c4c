#include "kernels/winograd.h"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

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

TEST(ThreadedWinograd, EqualsTheDirectSumOrDeclines) {
  for (const Convolution& convolution :
       {square(1, 16, 16), square(7, 19, 45), square(13, 33, 17, 3), square(9, 17, 83),
        square(6, 47, 70)}) {
    for (const int thread_count : {1, 3}) {
      const Threads threads(thread_count);
      const int64_t outputs = convolution.output_channels;
      std::vector<float> input = integers(convolution.rows() * convolution.input_channels);
      const std::vector<float> filter = integers(convolution.depth() * outputs, 243);
      const std::vector<float> ones(outputs, 1);
      const Tensor packed = pack_for_winograd(convolution, filter.data(), ones.data(), threads);
      std::vector<float> got(convolution.rows() * outputs);
      std::vector<float> wanted = got;
      const auto run = [&] {
        return convolve_winograd(convolution, input.data(), packed.data<float>(), {}, got.data(),
                                 threads);
      };

      convolve(convolution, input.data(), {filter.data(), outputs}, {}, wanted.data(), threads);
      ASSERT_TRUE(run());
      EXPECT_EQ(got, wanted);

      input.back() = std::numeric_limits<float>::infinity();
      EXPECT_FALSE(run());
    }
  }
}

}  // namespace
}  // namespace tenon::kernels
