// Drawing boxes, and choosing among boxes by overlaps that the graph has computed.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/polling.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

void infer_draw_boxes(Infer& op) {
  Shape images = with_rank(op.shape(0), 4, "the images");
  const int64_t channels = images[3];
  require(channels == kUnknown || channels == 1 || channels == 3 || channels == 4,
          "the images must have 1, 3 or 4 channels, but have {}", channels);
  images.set(
      0, merge(op.shape(1), {images[0], kUnknown, 4}, "the boxes' shape and the one needed")[0]);
  if (op.input_count() > 2) {
    const int64_t given = with_rank(op.shape(2), 2, "the colours")[1];
    require(given == kUnknown || given >= channels, "the colours have {} channels, but need {}",
            given, channels);
  }
  op.set_output(0, images);
}

/// The colours that the boxes take in turn, one in each row.
Tensor box_colors(const Run& op) {
  if (op.input_count() > 2 && op.input(2).size() > 0) return op.input(2);
  if (op.shape(0)[3] == 1) return Tensor::ones({1, 1});
  // Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
  return Tensor::of<float>(
      {10, 4}, {1,   1,   0, 1, 0,   0, 1, 1, 1, 0, 0,   1, 0, 1, 0, 1, 0.5, 0, 0.5, 1,
                0.5, 0.5, 0, 1, 0.5, 0, 0, 1, 0, 0, 0.5, 1, 0, 1, 1, 1, 1,   0, 1,   1});
}

void run_draw_boxes(Run& op) {
  const Shape& shape = op.shape(0);
  const int64_t boxes = op.shape(1)[1];
  const Tensor colors = box_colors(op);
  copy_elements(op.input(0), 0, op.output(0), 0, op.input(0).size());
  for (int64_t i = 0; i < shape[0] * boxes; ++i) {
    poll_interruption(shape[1] + shape[2]);
    const float* color = colors.data<float>() + i % boxes % colors.shape()[0] * colors.shape()[1];
    float* image = op.output(0).data<float>() + i / boxes * shape[1] * shape[2] * shape[3];
    std::array<float, 4> edges{};
    for (int side = 0; side < 4; ++side) {
      edges[side] = std::trunc(op.input(1).data<float>()[4 * i + side] *
                               static_cast<float>(shape[1 + side % 2] - 1));
    }
    if (!(edges[0] <= edges[2] && edges[1] <= edges[3])) continue;
    // An edge outside the image stays just outside, and is not drawn.
    const auto pixel = [&](int side) {
      return static_cast<int64_t>(
          std::clamp<double>(edges[side], -1, static_cast<double>(shape[1 + side % 2])));
    };
    const auto paint = [&](int64_t y, int64_t x) {
      if (y < 0 || y >= shape[1] || x < 0 || x >= shape[2]) return;
      std::copy_n(color, shape[3], image + (y * shape[2] + x) * shape[3]);
    };
    for (const int side : {0, 2}) {
      for (int64_t x = pixel(1); x <= pixel(3); ++x) paint(pixel(side), x);
      for (int64_t y = pixel(0); y <= pixel(2); ++y) paint(y, pixel(side + 1));
    }
  }
}

void infer_suppress_by_overlaps(Infer& op) {
  const int64_t count = with_rank(op.shape(1), 1, "the scores")[0];
  const Shape overlaps =
      merge(op.shape(0), {count, count}, "the overlaps' shape and the one needed");
  merge_dims(overlaps[0], overlaps[1], "the overlaps' numbers of rows and columns");
  for (const int input : {2, 3, 4}) with_rank(op.shape(input), 0, "a limit or threshold");
  op.set_output(0, {kUnknown});
}

void run_suppress_by_overlaps(Run& op) {
  const std::span<const float> scores = op.input(1).values<float>();
  const int64_t most = op.input(2).item<int32_t>();
  const auto most_overlap = op.input(3).item<float>();
  require(most >= 0, "max_output_size must not be negative, but is {}", most);
  Ints candidates;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > op.input(4).item<float>()) candidates.push_back(i);
  }
  std::ranges::sort(candidates, [&](int64_t a, int64_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
  });
  Ints chosen;
  for (const int64_t candidate : candidates) {
    if (std::ssize(chosen) == most) break;
    const float* overlaps = op.input(0).data<float>() + candidate * std::ssize(scores);
    if (std::ranges::none_of(chosen, [&](int64_t box) { return overlaps[box] > most_overlap; })) {
      chosen.push_back(candidate);
    }
  }
  op.set_output(0, from_ints(chosen, DType::kInt32));
}

}  // namespace

void register_box_ops(OpRegistry& registry) {
  registry.add({
      {"DrawBoundingBoxes(images: T, boxes: float32) -> (output: T) "
       "where T: float32 | float16 = float32",
       infer_draw_boxes, run_draw_boxes},
      {"DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32) -> (output: T) "
       "where T: float32 | float16 = float32",
       infer_draw_boxes, run_draw_boxes},
      {"NonMaxSuppressionWithOverlaps(overlaps: float32, scores: float32, max_output_size: int32, "
       "overlap_threshold: float32, score_threshold: float32) -> (selected_indices: int32)",
       infer_suppress_by_overlaps, run_suppress_by_overlaps},
  });
}

}  // namespace tenon::core
