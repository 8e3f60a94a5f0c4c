// Holds each microkernel that this processor has against the float32 convolution.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/low_precision/product.h"
#include "targets.h"

namespace tenon::kernels {
namespace {

using low_precision::Microkernel;
using Numbers = std::vector<float>;

void for_each_microkernel(const std::function<void(const Microkernel&)>& visit) {
  for_each_target([&](int64_t) {
    for (const Precision precision : {Precision::kBFloat16, Precision::kInt8}) {
      for (const Microkernel* kernel : low_precision::microkernels(precision)) {
        SCOPED_TRACE(testing::Message() << kernel->name << ' ' << to_string(precision));
        visit(*kernel);
      }
    }
  });
}

Convolution matrix_product(int64_t rows, int64_t depth, int64_t columns) {
  return {{1, {WindowAxis{}, WindowAxis{.input = rows, .output = rows}}}, depth, columns, 1};
}

Numbers draw_integers(int64_t count, int low, int high) {
  std::mt19937 engine(count);
  Numbers values(count);
  for (float& value : values)
    value = static_cast<float>(low + static_cast<int>(engine() % (high - low + 1)));
  return values;
}

Numbers draw_normal(int64_t count) {
  std::mt19937 engine(count);
  std::normal_distribution<float> normal;
  Numbers values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

/// Weights in a microkernel's form, from a matrix that is stored either way and read in bands.
class Rounded {
 public:
  Rounded(Precision precision, const Microkernel* kernel, const Numbers& raw, int64_t columns,
          bool is_transposed = false)
      : matrix(precision, kernel, std::ssize(raw) / columns, columns), memory_(matrix.bytes() / 4) {
    const int64_t depth = matrix.depth();
    Numbers stored = raw;
    for (int64_t i = 0; is_transposed && i < depth * columns; ++i) {
      stored[i % columns * depth + i / columns] = raw[i];
    }
    const int64_t width = is_transposed ? depth : columns;
    const int64_t height = depth * columns / width;
    const auto read = [&](int64_t band_rows, FunctionRef<void(Range, const float*)> take) {
      for (int64_t row = 0; row < height; row += band_rows) {
        take({row, std::min(height, row + band_rows)}, stored.data() + row * width);
      }
    };
    matrix.pack(read, is_transposed, memory_.data());
  }

  Numbers convolve(const Convolution& convolution, const Numbers& input,
                   const Epilogue& epilogue = {}, int threads = 1) const {
    Numbers out(convolution.rows() * convolution.output_channels);
    low_precision::convolve(convolution, input.data(), matrix, epilogue, out.data(),
                            Threads(threads));
    return out;
  }

  low_precision::Matrix matrix;

 private:
  std::vector<uint32_t> memory_;
};

Numbers in_float32(const Convolution& convolution, const Numbers& input, const Numbers& filter,
                   const Epilogue& epilogue = {}) {
  Numbers out(convolution.rows() * convolution.output_channels);
  convolve(convolution, input.data(), Matrix{filter.data(), convolution.output_channels}, epilogue,
           out.data(), Threads(1));
  return out;
}

double relative_error(const Numbers& got, const Numbers& wanted) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    errors += std::pow(double{got[i]} - wanted[i], 2);
    squares += std::pow(double{wanted[i]}, 2);
  }
  return std::sqrt(errors / squares);
}

// Each pixel spans 255 steps and each column reaches 127, so no precision has anything to round.
TEST(ThreadedLowPrecision, IsExactOnNumbersThatItCanHold) {
  const WindowAxis same{.input = 5, .output = 5, .size = 3, .pad_before = 1};
  const WindowAxis strided{.input = 6, .output = 3, .stride = 2};
  const WindowAxis dilated{
      .input = 6, .output = 4, .size = 2, .stride = 2, .dilation = 3, .pad_before = 4};
  const WindowAxis margin{.input = 2, .output = 4, .pad_before = 1};
  const WindowAxis halved{.input = 8, .output = 4, .size = 3, .stride = 2};
  const WindowAxis spread{.input = 7, .output = 7, .size = 2, .dilation = 3, .pad_before = 1};
  const WindowAxis valid{.input = 10, .output = 3, .size = 3, .stride = 3};
  int turn = 0;
  for (const Convolution& convolution :
       {matrix_product(1, 16, 16), matrix_product(7, 67, 83), matrix_product(35, 18, 270),
        matrix_product(2, 700, 100), Convolution{{2, {WindowAxis{}, same, same}}, 5, 17, 1},
        Convolution{{1, {WindowAxis{}, strided, strided}}, 21, 33, 1},
        Convolution{{2, {margin, strided, dilated}}, 9, 16, 1},
        // With whole tiles of channels, AMX reads the windows where they lie.
        Convolution{{3, {WindowAxis{}, same, same}}, 64, 33, 1},
        Convolution{{2, {WindowAxis{}, halved, halved}}, 64, 16, 1},
        Convolution{{2, {WindowAxis{}, spread, valid}}, 64, 16, 1},
        Convolution{{1, {WindowAxis{}, valid, spread}}, 64, 16, 1}}) {
    const int64_t channels = convolution.input_channels;
    const int64_t columns = convolution.output_channels;
    Numbers input = draw_integers(
        convolution.window.batch * convolution.window.input_pixels() * channels, -100, 155);
    for (size_t at = 0; at < input.size(); at += channels) {
      input[at] = -100;
      input[at + 1] = 155;
    }
    Numbers filter = draw_integers(convolution.depth() * columns, -63, 63);
    std::fill_n(filter.begin(), columns, -127.0F);
    std::fill_n(filter.begin() + columns, columns, 0.0F);
    const Numbers bias = draw_integers(columns, -9999, 9999);
    const Numbers scales = draw_integers(columns, -2, 2);
    const Numbers residual = draw_integers(convolution.rows() * columns, -9999, 9999);
    const Epilogue epilogue{bias.data(), residual.data(), {-3e4F, 4e4F}, nullptr, scales.data()};
    const Numbers wanted = in_float32(convolution, input, filter, epilogue);
    for_each_microkernel([&](const Microkernel& kernel) {
      const Rounded weights(kernel.precision, &kernel, filter, columns, ++turn % 2 == 0);
      const Numbers got = weights.convolve(convolution, input, epilogue, turn % 3 + 1);
      for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], 0.25) << i;
    });
  }
}

TEST(ThreadedLowPrecision, FindsTheWindowsOfAnyGeometry) {
  std::mt19937 engine(1);
  const auto draw = [&](int low, int high) -> int64_t {
    return low + static_cast<int>(engine() % (high - low + 1));
  };
  const auto draw_axis = [&] {
    WindowAxis axis{.input = draw(1, 14), .size = draw(1, 4), .stride = draw(1, 3)};
    axis.dilation = axis.stride == 1 ? draw(1, 3) : 1;
    axis.pad_before = draw(0, 3);
    const int64_t room =
        axis.input + axis.pad_before + draw(0, 3) - (axis.size - 1) * axis.dilation;
    axis.output = std::max<int64_t>(1, ceil_div(room, axis.stride));
    return axis;
  };
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t channels = trial % 3 == 0 ? draw(2, 40) : 64;
    const Convolution convolution{
        {draw(1, 3), {WindowAxis{}, draw_axis(), draw_axis()}}, channels, 16, 1};
    Numbers input = draw_integers(
        convolution.window.batch * convolution.window.input_pixels() * channels, -100, 155);
    for (size_t at = 0; at < input.size(); at += channels) {
      input[at] = -100;
      input[at + 1] = 155;
    }
    Numbers filter = draw_integers(convolution.depth() * 16, -63, 63);
    std::fill_n(filter.begin(), 16, -127.0F);
    std::fill_n(filter.begin() + 16, 16, 0.0F);
    const Numbers wanted = in_float32(convolution, input, filter);
    for (const Precision precision : {Precision::kBFloat16, Precision::kInt8}) {
      for (const Microkernel* kernel : low_precision::microkernels(precision)) {
        const Numbers got =
            Rounded(precision, kernel, filter, 16).convolve(convolution, input, {}, trial % 2 + 1);
        for (size_t i = 0; i < got.size(); ++i) {
          ASSERT_NEAR(got[i], wanted[i], 0.25) << trial << ' ' << kernel->name << ' ' << i;
        }
      }
    }
  }
}

// Small integers stay exact in bfloat16, and so do these sums of them.
TEST(ThreadedLowPrecision, ReadsAndWritesBFloat16) {
  const auto rounded = [](const Numbers& values) {
    std::vector<uint16_t> halves;
    for (const float value : values) halves.push_back(std::bit_cast<uint32_t>(value) >> 16);
    return halves;
  };
  const WindowAxis same{.input = 6, .output = 6, .size = 3, .pad_before = 1};
  for (const Convolution& convolution : {matrix_product(99, 64, 115), matrix_product(3, 17, 16),
                                         Convolution{{2, {WindowAxis{}, same, same}}, 32, 50, 1},
                                         Convolution{{2, {WindowAxis{}, same, same}}, 5, 17, 1}}) {
    const int64_t columns = convolution.output_channels;
    const Numbers input = draw_integers(convolution.rows() * convolution.input_channels, -2, 2);
    const Numbers filter = draw_integers(convolution.depth() * columns, -1, 1);
    const Numbers residual = draw_integers(convolution.rows() * columns, -50, 50);
    const Numbers wanted = in_float32(convolution, input, filter, {.residual = residual.data()});
    for_each_microkernel([&](const Microkernel& kernel) {
      if (kernel.left != low_precision::LeftFormat::kBFloat16) return;
      const std::vector<uint16_t> halves = rounded(input);
      std::vector<uint16_t> out = rounded(residual);
      auto* const in_place = reinterpret_cast<float*>(out.data());
      low_precision::convolve(convolution, {reinterpret_cast<const float*>(halves.data()), true},
                              Rounded(kernel.precision, &kernel, filter, columns).matrix,
                              {.residual = in_place, .has_rounded_residual = true},
                              {in_place, true}, Threads(2));
      EXPECT_EQ(out, rounded(wanted));
    });
  }
}

TEST(LowPrecision, RoundsOrdinaryNumbersAsLittleAsItsBitsAllow) {
  const Convolution product = matrix_product(9, 96, 40);
  const Numbers input = draw_normal(9 * 96);
  const Numbers filter = draw_normal(96 * 40);
  const Numbers wanted = in_float32(product, input, filter);
  for_each_microkernel([&](const Microkernel& kernel) {
    const Numbers got = Rounded(kernel.precision, &kernel, filter, 40).convolve(product, input);
    EXPECT_LT(relative_error(got, wanted), kernel.precision == Precision::kInt8 ? 0.012 : 0.003);
  });
}

TEST(LowPrecision, DoesNotOverflowOnTheLargestIntegers) {
  const Convolution product = matrix_product(1, 4096, 16);
  const Numbers input(4096, 3.0F);
  for_each_microkernel([&](const Microkernel& kernel) {
    const Rounded weights(kernel.precision, &kernel, Numbers(size_t{4096} * 16, -0.5F), 16);
    EXPECT_NEAR(weights.convolve(product, input)[0], -6144, 50);
  });
}

// Language models have a few channels that are far larger than the rest, and that count for little.
TEST(LowPrecision, KeepsTheSmallValuesBesideAnOutlier) {
  constexpr int64_t kRows = 40;
  constexpr int64_t kDepth = 200;
  const Convolution product = matrix_product(kRows, kDepth, 20);
  Numbers input = draw_normal(kRows * kDepth);
  for (int64_t row = 1; row < kRows; ++row) input[row * kDepth] = row % 2 == 0 ? 500 : -500;
  Numbers filter = draw_normal(kDepth * 20);
  std::fill_n(filter.begin(), 20, 0.0F);
  const Numbers wanted = in_float32(product, input, filter);
  for_each_microkernel([&](const Microkernel& kernel) {
    const Numbers got = Rounded(kernel.precision, &kernel, filter, 20).convolve(product, input);
    EXPECT_LT(relative_error(got, wanted), 0.012);
  });
}

TEST(LowPrecision, GivesARowTheSameResultInAnyBatch) {
  const WindowAxis same{.input = 3, .output = 3, .size = 3, .pad_before = 1};
  for (const Window& window : {Window{}, Window{1, {WindowAxis{}, same, same}}}) {
    const Convolution alone{window, 24, 16, 1};
    Convolution batch = alone;
    batch.window.batch = 4;
    const int64_t size = window.input_pixels() * 24;
    Numbers inputs = draw_normal(4 * size);
    inputs[0] = 1e30F;
    inputs[size] = std::nanf("");
    inputs[2 * size] = INFINITY;
    const Numbers filter = draw_normal(alone.depth() * 16);
    for_each_microkernel([&](const Microkernel& kernel) {
      const Rounded weights(kernel.precision, &kernel, filter, 16);
      const Numbers all = weights.convolve(batch, inputs);
      const Numbers last = weights.convolve(alone, {inputs.end() - size, inputs.end()});
      EXPECT_EQ(Numbers(all.end() - std::ssize(last), all.end()), last);
      EXPECT_TRUE(std::isfinite(all[0]));
      EXPECT_TRUE(std::isnan(all[last.size()]));
      EXPECT_FALSE(std::isfinite(all[2 * last.size()]));
    });
  }
}

TEST(LowPrecision, GivesATablesRowsBack) {
  Numbers raw = draw_normal(19 * 70);
  raw[3] = std::nanf("");
  const auto check = [&](Precision precision, const Microkernel* kernel) {
    const Rounded table(precision, kernel, raw, 70, true);
    Numbers row(19);
    for (const int64_t column : {0, 33, 69}) {
      table.matrix.unpack_column(column, row.data());
      for (int64_t k = 0; k < 19; ++k) EXPECT_NEAR(row[k], raw[k * 70 + column], 0.02);
    }
    table.matrix.unpack_column(3, row.data());
    EXPECT_TRUE(std::isnan(row[0]));
  };
  check(Precision::kBFloat16, nullptr);
  check(Precision::kInt8, nullptr);
  for_each_microkernel([&](const Microkernel& kernel) { check(kernel.precision, &kernel); });
}

}  // namespace
}  // namespace tenon::kernels
