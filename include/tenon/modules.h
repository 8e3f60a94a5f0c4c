// Layers that make and hold their own weights. Their arithmetic is that of tenon/layers.h, and
// their weights are laid out, and start, as Keras's do.
//
//   const Parameters parameters(graph, {.seed = 1});
//   const Dense hidden(parameters / "hidden", 784, 128), head(parameters / "head", 128, 10);
//   const Value logits = head(relu(hidden(images)));
//
// A layer is a struct of values, so one that is made empty can be given weights of your own.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/graph.h"
#include "tenon/initializers.h"
#include "tenon/layers.h"

namespace tenon {

struct ParameterOptions {
  /// With a seed, a weight's first values depend only on that and on its path.
  std::optional<std::int64_t> seed = {};
  DType dtype = f32;
};

/// Makes variables in a graph or an eager context, and keeps them by path, such as "head/kernel".
/// Copies are cheap and share the variables. One thread may use them at a time.
class Parameters {
 public:
  explicit Parameters(Graph graph, const ParameterOptions& options = {});

  /// The same variables, with this name before the paths of new ones.
  Parameters operator/(const std::string& name) const;
  /// Throws if the path is taken.
  Value add(const std::string& name, const Shape& shape, const Initializer& initializer,
            const VariableOptions& options = {}) const;
  /// Those under this path, by their whole paths, as `save_checkpoint` takes them.
  std::map<std::string, Value> variables() const;

 private:
  struct Store;

  std::shared_ptr<Store> store_;
  std::string prefix_;
};

struct WeightOptions {
  bool use_bias = true;
  /// For the kernel. If empty, `glorot_uniform`.
  Initializer initializer = {};
};

/// Works on the last axis.
struct Dense {
  Dense() = default;
  Dense(const Parameters& parameters, std::int64_t inputs, std::int64_t units,
        const WeightOptions& options = {});
  Value operator()(const Value& x) const;

  Value kernel;
  Value bias;
};

/// A convolution over as many spatial axes as `window` has sizes.
struct Conv {
  Conv() = default;
  Conv(const Parameters& parameters, std::int64_t inputs, std::int64_t filters,
       const std::vector<std::int64_t>& window, ConvOptions conv_options = {},
       const WeightOptions& options = {});
  Value operator()(const Value& x) const;

  Value kernel;
  Value bias;
  ConvOptions steps;
};

/// Looks up a row of `features` numbers for each id below `count`.
struct Embedding {
  Embedding() = default;
  /// An empty initializer is `uniform_initializer()`.
  Embedding(const Parameters& parameters, std::int64_t count, std::int64_t features,
            const Initializer& initializer = {});
  Value operator()(const Value& ids) const;

  Value table;
};

/// Normalises along the last axis.
struct LayerNorm {
  LayerNorm() = default;
  LayerNorm(const Parameters& parameters, std::int64_t features);
  Value operator()(const Value& x) const;

  Value scale;
  Value offset;
  double epsilon = 1e-3;
};

/// Normalises each feature of the last axis. The moving statistics are not trainable.
struct BatchNorm {
  BatchNorm() = default;
  BatchNorm(const Parameters& parameters, std::int64_t features);
  /// In training it uses the batch's statistics, and computing the result moves the kept ones
  /// towards those. Otherwise it uses the kept ones.
  Value operator()(const Value& x, bool training = false) const;

  Value scale;
  Value offset;
  Value moving_mean;
  Value moving_variance;
  /// The share of a kept statistic that stays at each step.
  double momentum = 0.99;
  double epsilon = 1e-3;
};

struct AttendOptions {
  /// What gives the keys and values. If it is not valid, the queries do.
  Value context = {};
  /// As in `AttentionOptions`.
  Value mask = {};
  /// Hides each query's future too.
  bool causal = false;
};

/// Attention with its four projections, on [batch, positions, features]. The heads share out the
/// features.
struct MultiHeadAttention {
  MultiHeadAttention() = default;
  MultiHeadAttention(const Parameters& parameters, std::int64_t features, std::int64_t head_count,
                     const WeightOptions& options = {});
  Value operator()(const Value& x, const AttendOptions& options = {}) const;

  Dense query;
  Dense key;
  Dense value;
  Dense output;
  std::int64_t heads = 1;
};

/// Runs along [batch, time, inputs], and gives what `recurrent` does: the output, and then the last
/// output and memory. Without an initial state it starts from zeros.
struct Lstm {
  Lstm() = default;
  Lstm(const Parameters& parameters, std::int64_t inputs, std::int64_t units);
  std::vector<Value> operator()(const Value& x, const std::vector<Value>& initial = {},
                                const RecurrentOptions& options = {}) const;

  CellWeights weights;
};

/// As `Lstm`, but its state is the output alone.
struct Gru {
  Gru() = default;
  Gru(const Parameters& parameters, std::int64_t inputs, std::int64_t units);
  std::vector<Value> operator()(const Value& x, const std::vector<Value>& initial = {},
                                const RecurrentOptions& options = {}) const;

  CellWeights weights;
};

}  // namespace tenon
