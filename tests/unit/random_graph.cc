// No expression here draws twice, since compilers evaluate arguments in different orders.
#include "random_graph.h"

#include <cmath>
#include <string>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using Values = std::vector<Value>;
using Numbers = std::vector<int64_t>;

constexpr int64_t kInputChannels = 4;
constexpr int kDeepestNesting = 2;

int64_t channels_of(const Value& x) { return x.shape()[-1]; }

bool has_shape_of(const Value& a, const Value& b) { return a.shape() == b.shape(); }

Shape images(int64_t height, int64_t width, int64_t channels) {
  return {kUnknown, height, width, channels};
}

/// Every layer takes a batch of images and gives another.
class Generator {
 public:
  Generator(unsigned seed, Graph graph, Value dial)
      : dice_(seed), graph_(std::move(graph)), dial_(std::move(dial)) {}

  Dice& dice() { return dice_; }

  /// Appends layers to `scope`. Most read the last, which lets them fuse with it.
  void extend(Values& scope, int64_t count) {
    using Layer = Value (Generator::*)(const Value&, const Values&);
    std::vector<Layer> kinds{
        &Generator::dense,       &Generator::dense,         &Generator::convolution,
        &Generator::convolution, &Generator::depthwise,     &Generator::affine,
        &Generator::affine,      &Generator::activation,    &Generator::activation,
        &Generator::combination, &Generator::combination,   &Generator::normalization,
        &Generator::attention,   &Generator::rearrangement, &Generator::idle};
    if (depth_ < kDeepestNesting) {
      kinds.insert(kinds.end(), {&Generator::branch, &Generator::loop, &Generator::recurrence,
                                 &Generator::call});
    }
    if (depth_ == 0) kinds.push_back(&Generator::dataflow_branch);
    for (int64_t i = 0; i < count; ++i) {
      const Value x = dice_.one_in(6) ? dice_.pick(scope) : scope.back();
      const Layer layer = dice_.pick(kinds);
      scope.push_back((this->*layer)(x, scope));
    }
  }

  /// Something of the shape of `model` that depends on all of `x`.
  Value shaped_as(const Value& model, const Value& x) {
    if (has_shape_of(x, model)) return x;
    return model + product(mean(x, {.axes = {1, 2}, .keep_dims = true}), channels_of(model));
  }

 private:
  Value parameter(const Tensor& tensor) {
    if (!dice_.one_in(3)) return graph_.constant(tensor);
    return graph_.variable("weight_" + std::to_string(++variable_count_), tensor);
  }

  Value weights(const Shape& shape, int64_t terms) {
    return parameter(dice_.tensor(shape, 1.5 / std::sqrt(static_cast<double>(terms))));
  }

  Value factors(const Shape& shape) { return parameter(dice_.tensor(shape, 0.25, 1)); }

  int64_t some_channels() { return dice_.pick<int64_t>({1, 3, 4, 4, 8, 17, 32}); }

  Value product(const Value& x, int64_t columns) {
    const int64_t depth = channels_of(x);
    const bool transposes = dice_.one_in(4);
    return matmul(x, weights(transposes ? Shape{columns, depth} : Shape{depth, columns}, depth),
                  {.transpose_b = transposes});
  }

  Value dense(const Value& x, const Values& /*scope*/) {
    const Shape& shape = x.shape();
    const int64_t columns = some_channels();
    switch (dice_.below(3)) {
      case 0: return product(x, columns);
      case 1:
        return reshape(product(reshape(x, {kUnknown, shape[3]}), columns),
                       images(shape[1], shape[2], columns));
      default:
        return raw_op("Einsum", {x, weights({shape[3], columns}, shape[3])},
                      {{"equation", std::string("bhwc,cd->bhwd")}})[0];
    }
  }

  Value convolution(const Value& x, const Values& /*scope*/) {
    const int64_t size = dice_.pick<int64_t>({1, 1, 2, 3, 3});
    const int64_t columns = dice_.one_in(2) ? channels_of(x) : some_channels();
    const Value filter =
        weights({size, size, channels_of(x), columns}, size * size * channels_of(x));
    const int64_t stride = dice_.one_in(4) ? 2 : 1;
    if (dice_.one_in(3)) return conv(padded(x), filter, {.strides = {stride}});
    return conv(x, filter, {.strides = {stride}, .padding = Padding::kSame});
  }

  static Value padded(const Value& x) { return pad(x, {{0, 0}, {1, 1}, {1, 1}, {0, 0}}); }

  Value depthwise(const Value& x, const Values& /*scope*/) {
    const int64_t multiplier = channels_of(x) < 8 && dice_.one_in(3) ? 2 : 1;
    return raw_op("DepthwiseConv2dNative", {x, weights({3, 3, channels_of(x), multiplier}, 9)},
                  {{"strides", Numbers{1, 1, 1, 1}}, {"padding", std::string("SAME")}})[0];
  }

  Value affine(const Value& x, const Values& /*scope*/) {
    const Shape row{channels_of(x)};
    const Value operand = factors(dice_.pick<Shape>({row, row, Shape::scalar(), {1, 1, row[0]}}));
    switch (dice_.below(7)) {
      case 0: return x * operand;
      case 1: return x / operand;
      case 2: return x - operand;
      case 3: return operand - x;
      case 4: return operand + x;
      case 5: return raw_op("BiasAdd", {x, weights(row, 4)})[0];
      default:
        // The items of a braced list are evaluated in order.
        return raw_op("FusedBatchNormV3",
                      {x, factors(row), weights(row, 4), weights(row, 4), factors(row)},
                      {{"is_training", false}})[0];
    }
  }

  Value activation(const Value& x, const Values& /*scope*/) {
    switch (dice_.below(10)) {
      case 0: return relu(x);
      case 1: return relu6(x);
      case 2: return minimum(maximum(x, -0.5), 0.75);
      case 3: return gelu(x);
      case 4: return silu(x);
      case 5: return leaky_relu(x);
      case 6: return sqrt(square(x) + 1) - abs(x);
      case 7: return exp(-softplus(x));
      case 8: return max_pool(padded(relu(x)), {3, 3}, {.strides = {1}});
      default: return tanh(x);
    }
  }

  Value combination(const Value& x, const Values& scope) {
    Values partners = scope;
    std::erase_if(partners, [&](const Value& value) { return !has_shape_of(value, x); });
    const Value other = dice_.pick(partners);
    switch (dice_.below(5)) {
      case 0: return x * sigmoid(other);
      case 1: return maximum(x, other);
      case 2: return (x - other) / 2;
      case 3: return other + x;
      default: return x + other;
    }
  }

  Value normalization(const Value& x, const Values& /*scope*/) {
    const ReduceOptions rows{.axes = {-1}, .keep_dims = true};
    switch (dice_.below(4)) {
      case 0: return softmax(tanh(x));
      case 1: return x - max(x, rows) + sum(x, rows) / channels_of(x);
      case 2: return x * sigmoid(mean(x, {.axes = {1, 2}, .keep_dims = true}));
      default: {
        const Value centred = x - mean(x, rows);
        return centred * rsqrt(mean(square(centred), rows) + 0.25);
      }
    }
  }

  /// An image's columns are the heads.
  Value attention(const Value& x, const Values& /*scope*/) {
    const auto heads = [](const Value& value) { return transpose(value, {0, 2, 1, 3}); };
    const Value queries = heads(tanh(product(x, 4)));
    const Value keys = transpose(tanh(product(x, 4)), {0, 2, 3, 1});
    Value scores = matmul(queries, keys) * 0.5;
    if (dice_.one_in(2)) scores = scores + weights({x.shape()[1], x.shape()[1]}, 1);
    const Value shares = dice_.one_in(3) ? scores / x.shape()[1] : softmax(scores);
    return heads(matmul(shares, heads(x)));
  }

  Value rearrangement(const Value& x, const Values& /*scope*/) {
    const Shape& shape = x.shape();
    switch (dice_.below(4)) {
      case 0: return transpose(x, {0, 2, 1, 3});
      case 1: return reshape(x, images(shape[2], shape[1], shape[3]));
      case 2: return shape[3] <= 8 ? concatenate({x, -x}, 3) : slice(x, {kEllipsis, Slice{1, 7}});
      default: {
        const Values gates = split(product(x, 2 * shape[3]), 2, -1);
        return sigmoid(gates[0]) * tanh(gates[1]);
      }
    }
  }

  /// Work that simplifying can drop, share or fold.
  Value idle(const Value& x, const Values& /*scope*/) {
    switch (dice_.below(5)) {
      case 0: return -(-x) * 1;
      case 1: return transpose(transpose(x, {0, 3, 1, 2}), {0, 2, 3, 1});
      case 2: return reshape(reshape(x, {kUnknown}), x.shape());
      case 3: return sin(x) + sin(x);
      default: return x * cos(weights({channels_of(x)}, 1));
    }
  }

  /// Layers inside a function, which may capture what is in `scope`. It gives the shape of `x`.
  Value block(const Value& x, Values scope) {
    ++depth_;
    scope.push_back(x);
    extend(scope, 1 + dice_.below(3));
    --depth_;
    return shaped_as(x, scope.back());
  }

  Value predicate() { return dial_ > dice_.pick<double>({-0.4, 0, 0.4}); }

  Value branch(const Value& x, const Values& scope) {
    const auto side = [&] { return block(x, scope); };
    const Value known = graph_.constant(Tensor::scalar(dice_.one_in(2)));
    return cond(dice_.one_in(4) ? known : predicate(), side, side)[0];
  }

  Value dataflow_branch(const Value& x, const Values& /*scope*/) {
    const Values sides = raw_op("Switch", {x, predicate()});
    return raw_op("Merge", {relu(product(sides[0], channels_of(x))), -sides[1]})[0];
  }

  /// Takes no, one or two steps.
  Value loop(const Value& x, const Values& scope) {
    const Value steps = cast((dial_ + 1) * 1.5, i32);
    return while_loop([&](const Value& i, const Value& /*state*/) { return i < steps; },
                      [&](const Value& i, const Value& state) {
                        const Value steady = tanh(product(x, channels_of(x)));
                        return Values{i + 1, tanh(block(state, scope) + steady)};
                      },
                      {0, x})[1];
  }

  /// A recurrent cell that goes down the rows.
  Value recurrence(const Value& x, const Values& /*scope*/) {
    const Shape& shape = x.shape();
    const Value rows = reshape(transpose(x, {1, 0, 2, 3}), {shape[1], kUnknown, shape[3]});
    const bool joins = dice_.one_in(2);
    const auto cell = [&](const Value& state, const Value& row) {
      if (joins) return tanh(product(concatenate({row, state}, 1), shape[3]));
      const Value of_row = product(row, shape[3]);
      return tanh(of_row + product(state, shape[3]) / 2);
    };
    const Value states = running_fold(cell, {sum(rows, {.axes = {0}}) / shape[1]}, {rows})[0];
    return transpose(reshape(states, {shape[1], kUnknown, shape[2], shape[3]}), {1, 0, 2, 3});
  }

  Value call(const Value& x, const Values& scope) {
    const Function function = trace("block", {{f32, x.shape()}},
                                    [&](const Value& argument) { return block(argument, scope); });
    return dice_.one_in(2) ? function(function(x)) : function(x);
  }

  Dice dice_;
  Graph graph_;
  Value dial_;
  int depth_ = 0;
  int variable_count_ = 0;
};

}  // namespace

Tensor Dice::tensor(const Shape& shape, double spread, double centre) {
  Tensor tensor = Tensor::zeros(shape);
  for (float& element : tensor.values<float>()) {
    element = static_cast<float>(centre + spread * static_cast<double>(below(2001) - 1000) / 1000);
  }
  return tensor;
}

RandomGraph::RandomGraph(unsigned seed, int64_t side) {
  const Shape shape = images(side, side, kInputChannels);
  inputs = {graph.input("x", f32, shape), graph.input("y", f32, shape),
            graph.input("dial", f32, Shape::scalar())};
  Generator generator(seed, graph, inputs[2]);
  Dice& dice = generator.dice();
  layers = {inputs[1], inputs[0] * graph.variable("gain", 1.0)};
  generator.extend(layers, 8 + dice.below(10));
  layers.erase(layers.begin());
  outputs = {generator.shaped_as(inputs[0], layers.back()), dice.pick(layers)};

  const Value factor = 1 + tanh(mean(outputs[0]) + 0.5) / 8;
  Values assignments;
  for (const Value& variable : graph.variables()) {
    if (!assignments.empty() && dice.one_in(2)) continue;
    assignments.push_back(assign(variable, variable * factor));
  }
  update = group(assignments);
}

TensorMap RandomGraph::feeds(Dice& dice, int64_t batch) const {
  TensorMap tensors;
  for (const Value& input : inputs) {
    Shape shape = input.shape();
    if (shape.rank() > 0) shape.set(0, batch);
    tensors[input.name()] = dice.tensor(shape);
  }
  return tensors;
}

}  // namespace tenon
