#include "kernels/bands.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/packing.h"

namespace tenon::kernels {
namespace {

/// Expands 12 channels to 72, filters each, and projects them back.
std::vector<BandedLayer> inverted_residual(int64_t side) {
  const WindowAxis point{.input = side, .output = side};
  const WindowAxis same{.input = side, .output = side, .size = 3, .pad_before = 1};
  const Window pointwise{1, {WindowAxis{}, point, point}};
  return {{{pointwise, 12, 72, 1}, false, Precision::kFloat32},
          {{{1, {WindowAxis{}, same, same}}, 72, 72, 72}, true, Precision::kFloat32},
          {{pointwise, 72, 12, 1}, false, Precision::kFloat32}};
}

std::vector<float> small_integers(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * i % 13 % 3 - 1);
  return values;
}

TEST(Bands, AreForResultsThatWouldLeaveTheCache) {
  EXPECT_EQ(count_banded(inverted_residual(50), 1), 3);
  EXPECT_EQ(count_banded(inverted_residual(7), 1), 1);
}

TEST(ThreadedBands, GiveWhatTheLayersGiveInTurn) {
  std::vector<BandedLayer> layers = inverted_residual(50);
  const std::vector<float> input = small_integers(int64_t{50} * 50 * 12);
  std::vector<float> wanted = input;
  std::vector<std::vector<float>> packed;
  for (BandedLayer& layer : layers) {
    const Convolution& convolution = layer.convolution;
    const int64_t channels = convolution.output_channels;
    const Packing packing =
        layer.is_depthwise ? Packing::by_rows(convolution.depth(), channels)
                           : Packing::for_products(layer.precision, convolution.depth(), channels);
    float* const panels = packed.emplace_back(packing.size()).data();
    pack(packing, small_integers(convolution.depth() * channels).data(), panels, Threads(1));
    layer.weights = {panels};
    std::vector<float> out(convolution.rows() * channels);
    if (layer.is_depthwise) {
      convolve_depthwise(convolution.window, channels, wanted.data(), panels, {}, out.data(),
                         Threads(1));
    } else {
      convolve(convolution, wanted.data(), layer.weights, {}, out.data(), Threads(1));
    }
    wanted = out;
  }
  for (const int threads : {1, 3}) {
    std::vector<float> got(wanted.size());
    run_in_bands(layers, input.data(), got.data(), Threads(threads));
    EXPECT_EQ(got, wanted);
  }
}

}  // namespace
}  // namespace tenon::kernels
