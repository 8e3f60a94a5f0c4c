// Non-maximum suppression: of boxes that overlap, keeping the one with the best score.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/polling.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

constexpr int kCorners = 4;

struct Box {
  /// From two opposite corners, as y, x, y, x.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

float intersection_over_union(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F);
  const float width = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return height * width / (a.area() + b.area() - height * width);
}

/// Boxes and their scores, each a fixed number of elements after the one before.
struct ScoredBoxes {
  const float* corners;
  const float* scores;
  int64_t count;
  int64_t corner_stride = kCorners;
  int64_t score_stride = 1;

  const float* corners_of(int64_t index) const { return corners + index * corner_stride; }
};

struct Suppression {
  int64_t limit;
  float iou_threshold;
  float score_threshold = std::numeric_limits<float>::lowest();
  /// If positive, overlaps lower a box's score instead of removing the box.
  float sigma = 0;
};

struct Candidate {
  int64_t index;
  float score;
  size_t compared = 0;  // The number of chosen boxes that the score already reflects.

  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

/// Weighs a candidate against the boxes chosen since it was last seen. False if it drops out.
bool survives(Candidate& candidate, const Box& box, std::span<const Box> chosen,
              const Suppression& rule) {
  // The latest boxes have the nearest scores, and so are the likeliest to overlap.
  for (size_t i = chosen.size(); i > candidate.compared; --i) {
    const float overlap = intersection_over_union(box, chosen[i - 1]);
    if (rule.sigma > 0) {
      candidate.score *= std::exp(-0.5F / rule.sigma * overlap * overlap);
      if (!(candidate.score > rule.score_threshold)) return false;
    } else if (overlap > rule.iou_threshold) {
      return false;
    }
  }
  candidate.compared = chosen.size();
  return true;
}

/// The boxes that are kept, best first.
std::vector<Candidate> suppress(const ScoredBoxes& boxes, const Suppression& rule) {
  std::vector<Candidate> heap;
  for (int64_t index = 0; index < boxes.count; ++index) {
    const float score = boxes.scores[index * boxes.score_stride];
    if (score > rule.score_threshold) heap.push_back({index, score});
  }
  std::make_heap(heap.begin(), heap.end());

  std::vector<Candidate> kept;
  std::vector<Box> kept_boxes;
  while (!heap.empty() && std::ssize(kept) < rule.limit) {
    std::pop_heap(heap.begin(), heap.end());
    Candidate best = heap.back();
    heap.pop_back();
    const float score = best.score;
    const Box box(boxes.corners_of(best.index));
    poll_interruption(std::ssize(kept) + 1);
    if (!survives(best, box, kept_boxes, rule)) continue;
    if (best.score == score) {
      kept.push_back(best);
      kept_boxes.push_back(box);
    } else {
      heap.push_back(best);
      std::push_heap(heap.begin(), heap.end());
    }
  }
  return kept;
}

void check_scalar_parameters(const Infer& op) {
  for (int input = 2; input < op.input_count(); ++input) {
    with_rank(op.shape(input), 0, op.node().def->signature().inputs[input].name);
  }
}

float checked_iou_threshold(float threshold) {
  require(threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, but is {}",
          threshold);
  return threshold;
}

bool pads_output(const OpContext& op) {
  return op.output_count() > 1 && op.attr<bool>("pad_to_max_output_size");
}

void infer_suppression(Infer& op) {
  require(compatible(op.shape(0), {kUnknown, kCorners}),
          "the boxes must have 4 columns, but the shape is {}", op.shape(0));
  merge_dims(op.shape(0)[0], with_rank(op.shape(1), 1, "the scores")[0],
             "the numbers of boxes and scores");
  check_scalar_parameters(op);
  const std::optional<int64_t> limit = op.integer(2);
  require(limit.value_or(0) >= 0, "max_output_size must not be negative, but is {}",
          limit.value_or(0));
  // After the indices, V5 gives the scores. V4 and V5 end with the count.
  const Shape chosen = {pads_output(op) ? limit.value_or(kUnknown) : kUnknown};
  op.set_output(0, chosen);
  if (op.output_count() == 3) op.set_output(1, chosen);
  if (op.output_count() > 1) op.set_output(op.output_count() - 1, Shape::scalar());
}

void run_suppression(Run& op) {
  const auto parameter = [&](int input) { return op.input(input).item<float>(); };
  Suppression rule{.limit = op.input(2).item<int32_t>(),
                   .iou_threshold = checked_iou_threshold(
                       op.input_count() > 3 ? parameter(3) : op.attr<float>("iou_threshold"))};
  if (op.input_count() > 4) rule.score_threshold = parameter(4);
  if (op.input_count() > 5) rule.sigma = parameter(5);
  require(rule.sigma >= 0, "soft_nms_sigma must not be negative, but is {}", rule.sigma);

  const std::vector<Candidate> kept =
      suppress({op.input(0).data<float>(), op.input(1).data<float>(), op.input(1).size()}, rule);
  const Shape shape = {pads_output(op) ? rule.limit : std::ssize(kept)};
  fill_zeros(op.allocate_output(0, shape));
  std::ranges::transform(kept, op.output(0).data<int32_t>(), &Candidate::index);
  if (op.output_count() == 3) {
    fill_zeros(op.allocate_output(1, shape));
    std::ranges::transform(kept, op.output(1).data<float>(), &Candidate::score);
  }
  if (op.output_count() > 1) {
    op.set_output(op.output_count() - 1, Tensor::scalar(static_cast<int32_t>(kept.size())));
  }
}

void infer_combined(Infer& op) {
  const Shape boxes = with_rank(op.shape(0), 4, "the boxes");
  const Shape scores = with_rank(op.shape(1), 3, "the scores");
  const int64_t classes = scores[2];
  const int64_t batch = merge(subshape(boxes, 0, 2), subshape(scores, 0, 2),
                              "the leading dimensions of the boxes and the scores")[0];
  merge_dims(boxes[3], kCorners, "the boxes' last dimension and the number of coordinates");
  if (boxes[2] != 1 && boxes[2] != kUnknown) {
    merge_dims(boxes[2], classes, "the numbers of classes in the boxes and the scores");
  }
  check_scalar_parameters(op);
  const auto limit = [&](int input, std::string_view name) {
    const std::optional<int64_t> value = op.integer(input);
    require(value.value_or(1) > 0, "{} must be positive, but is {}", name, value.value_or(1));
    return value.value_or(kUnknown);
  };
  const int64_t per_class = limit(2, "max_output_size_per_class");
  int64_t slots = limit(3, "max_total_size");
  // The minimum is unknown if either size is, since `kUnknown` is negative.
  if (op.attr<bool>("pad_per_class")) slots = std::min(slots, multiply_dims(per_class, classes));
  op.set_output(0, {batch, slots, kCorners});
  op.set_output(1, {batch, slots});
  op.set_output(2, {batch, slots});
  op.set_output(3, {batch});
}

struct Detection {
  const float* corners;
  float score;
  int64_t label;
};

/// What each class keeps of one image's boxes, best first.
std::vector<Detection> detect(const Run& op, int64_t image, const Suppression& rule) {
  const int64_t count = op.shape(1)[1];
  const int64_t classes = op.shape(1)[2];
  const int64_t variants = op.shape(0)[2];  // One box for all the classes, or one for each.
  if (count == 0) return {};
  const auto boxes_of = [&](int64_t label) {
    const int64_t first_box = image * count * variants + (variants > 1 ? label : 0);
    return ScoredBoxes{.corners = op.input(0).data<float>() + first_box * kCorners,
                       .scores = op.input(1).data<float>() + image * count * classes + label,
                       .count = count,
                       .corner_stride = variants * kCorners,
                       .score_stride = classes};
  };
  std::vector<std::vector<Candidate>> kept(classes);
  op.threads().for_ranges(classes, 20 * static_cast<double>(count),
                          [&](int64_t begin, int64_t end) {
                            for (int64_t label = begin; label < end; ++label)
                              kept[label] = suppress(boxes_of(label), rule);
                          });
  std::vector<Detection> detections;
  for (int64_t label = 0; label < classes; ++label) {
    for (const Candidate& candidate : kept[label]) {
      detections.push_back({boxes_of(label).corners_of(candidate.index), candidate.score, label});
    }
  }
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  return detections;
}

void run_combined(Run& op) {
  const Suppression rule{.limit = op.input(2).item<int32_t>(),
                         .iou_threshold = checked_iou_threshold(op.input(4).item<float>()),
                         .score_threshold = op.input(5).item<float>()};
  const bool clips = op.attr<bool>("clip_boxes");
  const int64_t slots = op.output_shape(1)[1];
  for (int output = 0; output < op.output_count(); ++output) fill_zeros(op.output(output));
  for (int64_t image = 0; image < op.shape(0)[0]; ++image) {
    const std::vector<Detection> detections = detect(op, image, rule);
    const int64_t count = std::min(slots, std::ssize(detections));
    op.output(3).data<int32_t>()[image] = static_cast<int32_t>(count);
    for (int64_t i = 0; i < count; ++i) {
      const Detection& detection = detections[i];
      const int64_t slot = image * slots + i;
      std::transform(detection.corners, detection.corners + kCorners,
                     op.output(0).data<float>() + slot * kCorners,
                     [&](float edge) { return clips ? std::clamp(edge, 0.0F, 1.0F) : edge; });
      op.output(1).data<float>()[slot] = detection.score;
      op.output(2).data<float>()[slot] = static_cast<float>(detection.label);
    }
  }
}

constexpr OpDef suppression(std::string_view schema) {
  return {.schema = schema, .infer = infer_suppression, .run = run_suppression};
}

constexpr OpDef kCombined{
    .schema =
        "CombinedNonMaxSuppression(boxes: float32, scores: float32, "
        "max_output_size_per_class: int32, max_total_size: int32, iou_threshold: float32, "
        "score_threshold: float32) -> (nmsed_boxes: float32, nmsed_scores: float32, "
        "nmsed_classes: float32, valid_detections: int32) "
        "where pad_per_class: bool = false, clip_boxes: bool = true",
    .infer = infer_combined,
    .run = run_combined,
};

}  // namespace

#define TYPES "T: float16 | float32 = float32, T_threshold: float16 | float32 = float32"

void register_suppression_ops(OpRegistry& registry) {
  registry.add({
      suppression("NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32) -> "
                  "(selected_indices: int32) where iou_threshold: float = 0.5"),
      suppression("NonMaxSuppressionV2(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: T_threshold) -> (selected_indices: int32) where " TYPES),
      suppression("NonMaxSuppressionV3(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: T_threshold, score_threshold: T_threshold) -> "
                  "(selected_indices: int32) where " TYPES),
      suppression("NonMaxSuppressionV4(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: T_threshold, score_threshold: T_threshold) -> "
                  "(selected_indices: int32, valid_outputs: int32) "
                  "where pad_to_max_output_size: bool = false, " TYPES),
      suppression("NonMaxSuppressionV5(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: T, score_threshold: T, soft_nms_sigma: T) -> "
                  "(selected_indices: int32, selected_scores: T, valid_outputs: int32) "
                  "where T: float16 | float32 = float32, pad_to_max_output_size: bool = false"),
      kCombined,
  });
}

}  // namespace tenon::core
