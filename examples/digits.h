// Synthetic digits for the examples that train: the glyphs of a tiny font, each drawn in a random
// place, size, slant and tilt, light on dark or dark on light, with noise.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <string_view>

#include "tenon/tensor.h"

namespace digits {

inline constexpr int kSide = 20;
inline constexpr int kClasses = 10;

struct Batch {
  /// float32[count, kSide, kSide, 1], from 0 to 1 in steps of 1/255.
  tenon::Tensor images;
  /// int32[count].
  tenon::Tensor labels;
};

/// An endless supply of new images, which show the digits from 0 to 9 in turn.
class Source {
 public:
  explicit Source(unsigned seed) : random_(seed) {}

  Batch next(std::int64_t count) {
    constexpr std::size_t kPixels = std::size_t{kSide} * kSide;
    Batch batch{{tenon::f32, {count, kSide, kSide, 1}}, {tenon::DType::kInt32, {count}}};
    std::span<float> canvas = batch.images.values<float>();
    for (std::int32_t& label : batch.labels.values<std::int32_t>()) {
      label = drawn_++ % kClasses;
      draw(label, canvas.first(kPixels));
      canvas = canvas.subspan(kPixels);
    }
    return batch;
  }

 private:
  static constexpr int kGlyphWidth = 5;
  static constexpr int kGlyphHeight = 7;
  static constexpr std::array<std::string_view, kGlyphHeight> kFont{
      ".###. ..#.. .###. ####. #..#. ##### ..##. ##### .###. .###.",
      "#...# .##.. #...# ....# #..#. #.... .#... ....# #...# #...#",
      "#...# #.#.. ....# ....# #..#. ####. #.... ...#. #...# #...#",
      "#...# ..#.. ..##. .###. ##### ....# ####. ..#.. .###. .####",
      "#...# ..#.. .#... ....# ...#. ....# #...# ..#.. #...# ....#",
      "#...# ..#.. #.... ....# ...#. #...# #...# .#... #...# ...#.",
      ".###. ..#.. ##### ####. ...#. .###. .###. .#... .###. .##..",
  };

  static float cell(int digit, int x, int y) {
    const bool is_inside = x >= 0 && x < kGlyphWidth && y >= 0 && y < kGlyphHeight;
    return is_inside && kFont[y][digit * (kGlyphWidth + 1) + x] == '#' ? 1 : 0;
  }

  /// The ink at any point of a glyph, blended from the four nearest cells.
  static float ink(int digit, float x, float y) {
    const float left = std::floor(x);
    const float top = std::floor(y);
    const auto blend_row = [&](int row) {
      const auto column = static_cast<int>(left);
      return std::lerp(cell(digit, column, row), cell(digit, column + 1, row), x - left);
    };
    const auto row = static_cast<int>(top);
    return std::lerp(blend_row(row), blend_row(row + 1), y - top);
  }

  float between(float low, float high) {
    return low +
           (high - low) * static_cast<float>(random_()) / static_cast<float>(std::mt19937::max());
  }

  void draw(int digit, std::span<float> canvas) {
    const float centre_x = between(6, 13);
    const float centre_y = between(7.5F, 11.5F);
    const float cell_width = between(1.5F, 2.3F);
    const float cell_height = between(1.6F, 2.2F);
    const float slant = between(-0.35F, 0.35F);
    const float tilt = between(-0.2F, 0.2F);
    const float strength = between(0.7F, 1.2F);
    const bool is_inverted = between(0, 1) < 0.5F;
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        const float x = static_cast<float>(column) - centre_x;
        const float y = static_cast<float>(row) - centre_y;
        const float shade = strength * ink(digit, (x + slant * y) / cell_width + 2,
                                           (y + tilt * x) / cell_height + 3);
        const float noisy = std::clamp(shade + between(-0.25F, 0.25F), 0.0F, 1.0F);
        canvas[row * kSide + column] = std::round(255 * (is_inverted ? 1 - noisy : noisy)) / 255;
      }
    }
  }

  std::mt19937 random_;
  int drawn_ = 0;
};

}  // namespace digits
