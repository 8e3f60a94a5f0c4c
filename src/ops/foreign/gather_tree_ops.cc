// The last step of a beam search in TensorFlow Addons and tf.contrib: each beam follows its parents
// back from its end, to find the tokens that led there.
#include <algorithm>

#include "ops/family.h"

namespace tenon::core {
namespace {

void infer_gather_tree(Infer& op) {
  Shape shape = with_rank(merge(op.shape(0), op.shape(1), "the shapes of the tokens and parents"),
                          3, "the tokens");
  shape.set(1, merge_dims(shape[1], with_rank(op.shape(2), 1, "the lengths")[0],
                          "the numbers of examples and lengths"));
  with_rank(op.shape(3), 0, "the end token");
  op.set_output(0, shape);
}

void run_gather_tree(Run& op) {
  const Shape& shape = op.shape(0);
  const int64_t width = shape[2];
  const int64_t stride = shape[1] * width;
  const int32_t* tokens = op.input(0).data<int32_t>();
  const int32_t* parents = op.input(1).data<int32_t>();
  const auto end = op.input(3).item<int32_t>();
  const std::span beams = op.output(0).values<int32_t>();
  std::ranges::fill(beams, end);
  for (int64_t beam = 0; beam < stride; ++beam) {
    const int64_t length = std::min<int64_t>(shape[0], op.input(2).data<int32_t>()[beam / width]);
    int64_t parent = beam % width;
    for (int64_t t = length - 1; t >= 0; --t) {
      require(parent >= 0 && parent < width, "the parent {} is not in [0, {})", parent, width);
      const int64_t from = t * stride + beam / width * width + parent;
      beams[t * stride + beam] = tokens[from];
      parent = parents[from];
    }
    // Nothing but the end token follows the first one.
    for (int64_t t = 1; t < length; ++t) {
      if (beams[(t - 1) * stride + beam] == end) beams[t * stride + beam] = end;
    }
  }
}

}  // namespace

#define TENON_TREE                                                                         \
  "(step_ids: T, parent_ids: T, max_sequence_lengths: int32, end_token: T) -> (beams: T) " \
  "where T: int32"

void register_gather_tree_ops(OpRegistry& registry) {
  registry.add({
      {"Addons>GatherTree" TENON_TREE, infer_gather_tree, run_gather_tree},
      {"GatherTree" TENON_TREE, infer_gather_tree, run_gather_tree},
  });
}

}  // namespace tenon::core
