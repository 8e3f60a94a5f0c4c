// A decision forest, ready to predict.
#pragma once

#include <span>
#include <string>

#include "base/counted.h"

namespace tenon::core {

/// One example's features, in the four groups that the inference ops take. NaN and -1 mean that a
/// value is missing.
struct ForestExample {
  const float* numbers;
  const float* booleans;
  const int32_t* categories;
  /// Set `i` has the items from `set_splits[i]` up to `set_splits[i + 1]`.
  const int32_t* set_items;
  const int64_t* set_splits;
};

struct Forest {
  /// Where a feature is in a `ForestExample`.
  enum class Group : uint8_t { kNumber, kBoolean, kCategory, kSet };
  enum class Test : uint8_t { kLeaf, kAtLeast, kIsTrue, kIsAmong, kOverlaps, kOblique, kIsMissing };
  /// What turns the sums of the leaves' values into predictions.
  enum class Activation : uint8_t { kNone, kSigmoid, kSoftmax, kExp };

  /// A tree's nodes are in preorder. The child for a failed test is the next node.
  struct Node {
    Test test = Test::kLeaf;
    Group group = Group::kNumber;
    bool passes_if_missing = false;
    /// Its place in its group. For a leaf, the first sum to which its values are added.
    uint32_t feature = 0;
    /// The child for a passed test. For a leaf, its number within its tree.
    uint32_t passed = 0;
    float threshold = 0;
    /// The node's share of `leaf_values`, `members` or `terms`.
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  /// One summand of an oblique test, which compares a weighted sum of numbers with the threshold.
  struct Term {
    uint32_t feature;
    float weight;
    float if_missing;
  };

  /// Fills `predictions`, which has an element for each of `column_names`. `sums` is scratch space
  /// with an element for each of `initial_sums`.
  void predict(const ForestExample& example, std::span<double> sums, float* predictions) const;
  const Node& find_leaf(const ForestExample& example, uint32_t root) const;

  CountedVector<uint32_t> roots;
  CountedVector<Node> nodes;
  CountedVector<float> leaf_values;
  /// Each node's are sorted.
  CountedVector<int32_t> members;
  CountedVector<Term> terms;

  int64_t number_count = 0;
  int64_t boolean_count = 0;
  /// For each feature, how many categories it has. Any other counts as 0, which is the unknown one.
  CountedVector<int64_t> category_counts;
  CountedVector<int64_t> set_category_counts;

  CountedVector<double> initial_sums;
  /// Whether the sums are divided by the number of trees, as in a random forest.
  bool averages = false;
  /// A sigmoid gives both classes' probabilities from one sum.
  Activation activation = Activation::kNone;
  /// The names of a classifier's classes.
  CountedVector<std::string> column_names;
};

}  // namespace tenon::core
