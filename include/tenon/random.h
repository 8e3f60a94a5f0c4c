// Random values, which are drawn anew at each run. With a seed, every session draws the same
// sequence, and so does TensorFlow from the exported graph. Two values with one seed draw alike.
//
// A shape is a fully known `Shape`, or an integer vector such as `shape_of` gives. Parameters
// broadcast against it.
#pragma once

#include <cstdint>
#include <optional>

#include "tenon/graph.h"
#include "tenon/value.h"

namespace tenon {

struct UniformOptions {
  Operand low = 0;
  /// Excluded.
  Operand high = 1;
  /// Floating-point, or int32 or int64 with scalar bounds.
  DType dtype = f32;
  std::optional<std::int64_t> seed = {};
};

Value random_uniform(Graph graph, const Shape& shape, const UniformOptions& options = {});
Value random_uniform(const Value& shape, const UniformOptions& options = {});

struct NormalOptions {
  Operand mean = 0;
  Operand stddev = 1;
  DType dtype = f32;
  std::optional<std::int64_t> seed = {};
};

Value random_normal(Graph graph, const Shape& shape, const NormalOptions& options = {});
Value random_normal(const Value& shape, const NormalOptions& options = {});

struct BernoulliOptions {
  /// Of a one. The other elements are zeros.
  Operand probability = 0.5;
  DType dtype = f32;
  std::optional<std::int64_t> seed = {};
};

Value random_bernoulli(Graph graph, const Shape& shape, const BernoulliOptions& options = {});
Value random_bernoulli(const Value& shape, const BernoulliOptions& options = {});

struct ChoiceOptions {
  std::int64_t axis = 0;
  /// Whether a slice may be drawn more than once.
  bool replace = true;
  std::optional<std::int64_t> seed = {};
};

/// `count` slices of `x` along an axis, each as likely as any other.
Value random_choice(const Value& x, std::int64_t count, const ChoiceOptions& options = {});

}  // namespace tenon
