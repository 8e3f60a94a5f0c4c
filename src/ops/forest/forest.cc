#include "ops/forest/forest.h"

#include <algorithm>
#include <cmath>

namespace tenon::core {
namespace {

constexpr int32_t kMissingCategory = -1;

bool is_member(const Forest& forest, const Forest::Node& node, int32_t category, int64_t count) {
  return std::binary_search(forest.members.begin() + node.begin, forest.members.begin() + node.end,
                            category < kMissingCategory || category >= count ? 0 : category);
}

std::span<const int32_t> set_of(const ForestExample& example, uint32_t feature) {
  return {example.set_items + example.set_splits[feature],
          example.set_items + example.set_splits[feature + 1]};
}

bool is_missing(const Forest::Node& node, const ForestExample& example) {
  switch (node.group) {
    case Forest::Group::kNumber: return std::isnan(example.numbers[node.feature]);
    case Forest::Group::kBoolean: return std::isnan(example.booleans[node.feature]);
    case Forest::Group::kCategory: return example.categories[node.feature] == kMissingCategory;
    case Forest::Group::kSet: break;
  }
  const std::span<const int32_t> items = set_of(example, node.feature);
  return !items.empty() && items.front() == kMissingCategory;
}

float weighted_sum(const Forest& forest, const Forest::Node& node, const ForestExample& example) {
  float sum = 0;
  for (uint32_t i = node.begin; i < node.end; ++i) {
    const Forest::Term& term = forest.terms[i];
    const float value = example.numbers[term.feature];
    sum += term.weight * (std::isnan(value) ? term.if_missing : value);
  }
  return sum;
}

bool passes(const Forest& forest, const Forest::Node& node, const ForestExample& example) {
  using enum Forest::Test;
  if (node.test == kAtLeast) [[likely]] {
    const float value = example.numbers[node.feature];
    return std::isnan(value) ? node.passes_if_missing : value >= node.threshold;
  }
  if (node.test == kOblique) return weighted_sum(forest, node, example) >= node.threshold;
  if (is_missing(node, example)) return node.test == kIsMissing || node.passes_if_missing;
  switch (node.test) {
    case kIsTrue: return example.booleans[node.feature] >= 0.5F;
    case kIsAmong:
      return is_member(forest, node, example.categories[node.feature],
                       forest.category_counts[node.feature]);
    case kOverlaps:
      return std::ranges::any_of(set_of(example, node.feature), [&](int32_t item) {
        return is_member(forest, node, item, forest.set_category_counts[node.feature]);
      });
    default: return false;
  }
}

void softmax(std::span<double> values) {
  const double largest = std::ranges::max(values);
  double total = 0;
  for (double& value : values) total += value = std::exp(value - largest);
  for (double& value : values) value /= total;
}

}  // namespace

const Forest::Node& Forest::find_leaf(const ForestExample& example, uint32_t root) const {
  const Node* node = &nodes[root];
  while (node->test != Test::kLeaf) {
    node = passes(*this, *node, example) ? &nodes[node->passed] : node + 1;
  }
  return *node;
}

void Forest::predict(const ForestExample& example, std::span<double> sums,
                     float* predictions) const {
  std::ranges::copy(initial_sums, sums.begin());
  for (const uint32_t root : roots) {
    const Node& leaf = find_leaf(example, root);
    double* sum = &sums[leaf.feature];
    for (uint32_t i = leaf.begin; i < leaf.end; ++i) *sum++ += leaf_values[i];
  }
  if (averages) {
    for (double& sum : sums) sum /= static_cast<double>(roots.size());
  }
  constexpr double kLargestExponent = 19;  // As in Yggdrasil.
  switch (activation) {
    case Activation::kNone: break;
    case Activation::kSigmoid:
      *predictions++ = static_cast<float>(1 / (1 + std::exp(sums[0])));
      sums[0] = 1 / (1 + std::exp(-sums[0]));
      break;
    case Activation::kSoftmax: softmax(sums); break;
    case Activation::kExp:
      sums[0] = std::exp(std::clamp(sums[0], -kLargestExponent, kLargestExponent));
      break;
  }
  for (const double sum : sums) *predictions++ = static_cast<float>(sum);
}

}  // namespace tenon::core
