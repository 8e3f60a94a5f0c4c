// Holds the float32 kernels, on each SIMD target, against the same graph in float64, which takes
// plain loops and the C library's functions. These need no TensorFlow, so they run on any CPU.
#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "api/handles.h"
#include "kernels/convert.h"
#include "kernels/microkernel.h"
#include "targets.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using Ints = std::vector<int64_t>;
using Values = std::vector<Value>;
using Limits32 = std::numeric_limits<float>;

/// A graph in one dtype. Its numbers are the same in any other.
class Trial {
 public:
  explicit Trial(DType dtype) : dtype_(dtype) {}

  bool is_reference() const { return dtype_ == f64; }

  Value input(const Shape& shape) { return input(shape, draw(shape)); }
  Value input(const Shape& shape, const std::vector<float>& numbers) {
    const std::string name = "input" + std::to_string(feeds_.size());
    feeds_[name] = tensor(shape, numbers);
    return graph_.input(name, dtype_, shape);
  }
  Value weights(const Shape& shape) { return graph_.constant(tensor(shape, draw(shape))); }
  Value variable(const Shape& shape) { return graph_.variable("v", tensor(shape, draw(shape))); }

  /// The gradients of `y`, under an arbitrary cotangent, and then `y` itself.
  Values with_gradients(const Value& y, const Values& xs) {
    Values results = vjp({y}, xs, {input(y.shape())});
    results.push_back(y);
    return results;
  }

  void run_first(const Value& effect) { effects_.push_back(effect); }
  /// Keeps a test from passing without the fused kernel that it is about.
  void expect_step(const std::string& op) { step_ = op; }

  std::vector<Tensor> run(const Values& values, int threads) const {
    const Session session(graph_, {.threads = threads});
    if (!effects_.empty()) session.run(feeds_, {}, effects_);
    std::vector<core::Feed> feeds;
    for (const auto& [name, value] : feeds_) feeds.push_back({name, value});
    const std::vector<std::string> fetches(values.begin(), values.end());
    std::vector<core::StepRecord> steps;
    std::vector<Tensor> results =
        Handles::unwrap(session).run({.feeds = feeds, .fetches = fetches, .profile = &steps});
    if (!is_reference() && !step_.empty()) {
      EXPECT_THAT(steps, testing::Contains(testing::Field(&core::StepRecord::op, step_)));
    }
    return results;
  }

 private:
  /// From -1 to 1.
  std::vector<float> draw(const Shape& shape) {
    std::vector<float> numbers(shape.element_count());
    for (float& number : numbers) number = static_cast<float>(random_() >> 7) * 0x1p-23F - 1;
    return numbers;
  }

  Tensor tensor(const Shape& shape, const std::vector<float>& numbers) const {
    if (!is_reference()) return Tensor::of(shape, numbers);
    return Tensor::of(shape, std::vector<double>(numbers.begin(), numbers.end()));
  }

  DType dtype_;
  Graph graph_;
  TensorMap feeds_;
  std::vector<std::string> effects_;
  std::string step_;
  std::minstd_rand random_;
};

/// The error allowed in an element, as shares of its own size and of the largest finite one's.
struct Tolerance {
  double of_element = 0;
  double of_largest = 0;
};

constexpr Tolerance kExact;
constexpr Tolerance kElementwise{.of_element = 1e-6};
constexpr Tolerance kSummed{.of_largest = 4e-6};

void expect_close(const Tensor& result, const Tensor& reference, Tolerance tolerance) {
  ASSERT_EQ(result.shape(), reference.shape());
  const std::span<const double> exact = reference.values<double>();
  double largest = 0;
  for (const double x : exact)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  // What is too small for a normal float is flushed to zero.
  const double floor = tolerance.of_largest * largest + Limits32::min();
  const auto* got = result.data<float>();
  for (size_t i = 0; i < exact.size(); ++i) {
    const auto wanted = static_cast<float>(exact[i]);
    if (got[i] == wanted || (std::isnan(got[i]) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) &&
        std::abs(got[i] - exact[i]) <= tolerance.of_element * std::abs(exact[i]) + floor) {
      continue;
    }
    FAIL() << "element " << i << " is " << got[i] << ", but should be " << exact[i];
  }
}

void check(Tolerance tolerance, const std::function<Values(Trial&)>& build) {
  Trial reference(f64);
  const std::vector<Tensor> wanted = reference.run(build(reference), 1);
  Trial trial(f32);
  const Values values = build(trial);
  for_each_target([&](int64_t) {
    for (const int threads : {1, 3}) {
      const std::vector<Tensor> results = trial.run(values, threads);
      for (size_t i = 0; i < results.size(); ++i) {
        SCOPED_TRACE(testing::Message()
                     << values[i].name() << " of " << to_string(wanted[i].shape()) << " with "
                     << threads << " threads");
        expect_close(results[i], wanted[i], tolerance);
      }
    }
  });
}

/// Special values, halves, the edges of the approximations' ranges, and a sweep of magnitudes.
std::vector<float> awkward_numbers() {
  std::vector<float> sizes{0, Limits32::infinity(), Limits32::max(), 1e-30F, 1e30F, 0.49999997F};
  sizes.insert(sizes.end(), {0.5F, 1, 1.5F, 2.5F, 3.9F, 6, 9, 87, 88.5F, 89, 4097, 8388609});
  for (int i = -40; i < 30; ++i) sizes.push_back(std::pow(1.37F, static_cast<float>(i)));
  std::vector<float> numbers{Limits32::quiet_NaN()};
  for (const float size : sizes) numbers.insert(numbers.end(), {size, -size});
  return numbers;
}

TEST(Kernels, TakeTheBestTargetUnlessHeldToAnother) {
  const int64_t chosen_lanes = kernels::microkernels().lanes;
  std::string names;
  for_each_target([&](int64_t target) {
    const int lanes = target == HWY_AVX3     ? 16
                      : target == HWY_AVX2   ? 8
                      : target == HWY_SCALAR ? 1
                                             : 4;
    EXPECT_EQ(kernels::microkernels().lanes, lanes);
    EXPECT_TRUE(!names.empty() || chosen_lanes == lanes);
    names += std::string(hwy::TargetName(target)) + " ";
  });
  EXPECT_NE(names, "");
  RecordProperty("targets", names);  // For tools/portability.py.
}

TEST(Kernels, FlushDenormalsOnEveryThread) {
  Trial trial(f32);
  constexpr int64_t kCount = 200'000;
  const Value tiny = trial.input({kCount}, std::vector<float>(kCount, 1e-20F));
  const Tensor squares = trial.run({square(tiny)}, 3)[0];
  EXPECT_EQ(std::ranges::count(squares.values<float>(), 0), kCount);
  const volatile float outside_a_run = 1e-20F;
  EXPECT_GT(outside_a_run * outside_a_run, 0);
}

TEST(Kernels, UnaryFunctions) {
  check(kElementwise, [](Trial& trial) {
    const std::vector<float> numbers = awkward_numbers();
    const Value x = trial.input({std::ssize(numbers)}, numbers);
    Values results;
    for (const char* op :
         {"Abs",  "Neg",   "Sign",      "Floor",      "Ceil",  "Round",    "Square",
          "Sqrt", "Rsqrt", "Exp",       "Reciprocal", "Expm1", "Log",      "Log1p",
          "Sin",  "Cos",   "Tanh",      "Erf",        "Erfc",  "Softplus", "Sigmoid",
          "Relu", "Relu6", "LeakyRelu", "Elu",        "Selu",  "Softsign"}) {
      results.push_back(raw_op(op, {x})[0]);
    }
    for (const double exponent : {3.0, 0.5, -0.5}) results.push_back(pow(x, exponent));
    return results;
  });
}

TEST(Kernels, BinaryFunctions) {
  check(kElementwise, [](Trial& trial) {
    std::vector<float> numbers = awkward_numbers();
    numbers.resize(37);
    // Every pair meets, both in a loop with a scalar and in one with two streams.
    const Value row = trial.input({37}, numbers);
    const Value column = trial.input({37, 1}, numbers);
    Values results;
    for (const auto& [a, b] :
         {std::pair(row, column), {column, row}, {row, broadcast_to(column, Shape{37, 37})}}) {
      for (const char* op :
           {"AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference"}) {
        results.push_back(raw_op(op, {a, b})[0]);
      }
      for (const char* op : {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"}) {
        results.push_back(where(raw_op(op, {a, b})[0], a, b));
      }
    }
    results.push_back(clip(row, -2, 3));
    return results;
  });
}

TEST(Kernels, GradientsOfActivations) {
  check(kSummed, [](Trial& trial) {
    const Value x = trial.input({67}) * 8;
    Values results;
    for (const Value& y : {relu(x), relu6(x), leaky_relu(x), softplus(x), sigmoid(x), tanh(x)}) {
      results.push_back(trial.with_gradients(y, {x})[0]);
    }
    return results;
  });
}

TEST(Kernels, Formulas) {
  check(kSummed, [](Trial& trial) {
    trial.expect_step("_Formula");
    const ReduceOptions rows{.axes = {-1}, .keep_dims = true};
    Values results;
    for (const int64_t length : {3, 19, 133}) {
      const Value x = trial.input({7, length}) * 5;
      const Value centred = x - mean(x, rows);
      results.push_back(centred * rsqrt(mean(square(centred), rows) + 0.1) *
                        trial.weights({length}));
      results.push_back(gelu(trial.input({7, length}) * 5));
      results.push_back(silu(trial.input({7, length}) * 100));
      const Values gates = split(trial.input({5, 2 * length}), 2, -1);
      results.push_back(sigmoid(gates[0]) * tanh(gates[1]));
    }
    return results;
  });
}

TEST(Kernels, Reductions) {
  check(kSummed, [](Trial& trial) {
    Values results;
    for (const Shape& shape : {Shape{2, 3}, Shape{9, 21}, Shape{70, 83}}) {
      const Value x = trial.input(shape);
      for (const ReduceOptions& along : {ReduceOptions{.axes = {0}}, {.axes = {1}}}) {
        results.insert(results.end(), {sum(x, along), mean(x, along), min(x, along), max(x, along),
                                       prod(x / 4 + 1, along)});
      }
      results.push_back(raw_op("L2Loss", {x})[0]);
    }
    return results;
  });
}

TEST(Kernels, ReductionsAndSoftmaxKeepNaNAndInfinities) {
  for (const float special : {Limits32::quiet_NaN(), Limits32::infinity(), -Limits32::infinity()}) {
    check(kSummed, [&](Trial& trial) {
      Values results;
      for (const int64_t length : {5, 69}) {
        std::vector<float> diagonal(length * length, 1);
        for (int64_t i = 0; i < length; ++i) diagonal[i * (length + 1)] = special;
        const Value x = trial.input({length, length}, diagonal);
        for (const ReduceOptions& along : {ReduceOptions{.axes = {0}}, {.axes = {1}}}) {
          results.insert(results.end(), {sum(x, along), min(x, along), max(x, along)});
        }
        results.push_back(softmax(x));
      }
      return results;
    });
  }
}

TEST(Kernels, Softmax) {
  check(kSummed, [](Trial& trial) {
    Values results;
    for (const Shape& shape : {Shape{70, 3}, {5, 15}, {5, 16}, {3, 37}, {2, 1100}}) {
      const Value x = trial.input(shape) * 8;
      results.insert(results.end(), {softmax(x), log_softmax(x)});
    }
    return results;
  });
}

TEST(Kernels, Products) {
  // Every height and width of tile, with and without a ragged edge, and several blocks of depth.
  for (const auto& [rows, depth, columns] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                                {1, 50, 130},
                                                                                {2, 7, 16},
                                                                                {3, 8, 35},
                                                                                {4, 13, 48},
                                                                                {5, 12, 64},
                                                                                {6, 16, 8},
                                                                                {7, 5, 12},
                                                                                {13, 1100, 21},
                                                                                {300, 9, 4},
                                                                                {37, 64, 150}}) {
    check(kSummed, [m = rows, k = depth, n = columns](Trial& trial) {
      const Value x = trial.input({m, k});
      const auto layer = [&] {
        const Value product = matmul(x, trial.weights({k, n}));
        return product + trial.weights({n});
      };
      const Value residual = flip(trial.input({m, n}));
      const Value left = trial.input({k, m});
      const Value right = trial.input({n, k});
      trial.expect_step("_FusedProduct");
      return Values{matmul(x, trial.input({k, n})),
                    matmul(left, right, {.transpose_a = true, .transpose_b = true}),
                    relu6(layer() + residual), gelu(layer())};
    });
  }
}

TEST(Kernels, ProductsOfFewColumns) {
  for (const int64_t columns : {1, 2, 3, 4, 7, 8}) {
    for (const int64_t depth : {131, 1100}) {
      check(kSummed, [&](Trial& trial) {
        const Value x = trial.input({59, depth});
        const Value layer = matmul(x, trial.weights({depth, columns})) + trial.weights({columns});
        return Values{relu6(layer + flip(trial.input({59, columns}))),
                      matmul(x, trial.input({columns, depth}), {.transpose_b = true})};
      });
    }
  }
}

TEST(Kernels, ProductsOfFewColumnsKeepNaNToItsRow) {
  check(kSummed, [](Trial& trial) {
    std::vector<float> numbers(20 * 67, 1);
    numbers[3 * 67] = Limits32::quiet_NaN();
    numbers[9 * 67 - 1] = Limits32::infinity();
    return Values{relu(matmul(trial.input({20, 67}, numbers), trial.weights({67, 1})))};
  });
}

TEST(Kernels, Attention) {
  check(kSummed, [](Trial& trial) {
    trial.expect_step("_Attention");
    const Value queries = trial.input({2, 3, 23, 10});
    const Value keys = trial.input({2, 3, 37, 10});
    const Value values = trial.input({2, 3, 37, 19});
    const Value scores = matmul(queries, keys, {.transpose_b = true}) * 0.5;
    return Values{matmul(softmax(scores + trial.input({23, 37})), values)};
  });
}

Value depthwise(const Value& x, const Value& filter, int64_t stride) {
  return raw_op("DepthwiseConv2dNative", {x, filter},
                {{"strides", Ints{1, stride, stride, 1}}, {"padding", std::string("SAME")}})[0];
}

/// Checks a layer with a bias, a residual and a clamp folded in, and then its gradients.
void check_layer(const Shape& image, const Shape& filter,
                 const std::function<Value(const Value&, const Value&)>& layer) {
  check(kSummed, [&](Trial& trial) {
    const Value x = trial.input(image);
    const Value y = layer(x, trial.weights(filter));
    const Value biased = y + trial.weights({y.shape()[-1]});
    // Unlike an input, a computed residual may be overwritten.
    return Values{relu(biased + flip(trial.input(y.shape())))};
  });
  check(kSummed, [&](Trial& trial) {
    const Values inputs{trial.input(image), trial.input(filter)};
    return trial.with_gradients(layer(inputs[0], inputs[1]), inputs);
  });
}

TEST(Kernels, Convolutions) {
  const auto with = [](const ConvOptions& options) {
    return [=](const Value& x, const Value& filter) { return conv(x, filter, options); };
  };
  check_layer({2, 9, 11, 3}, {3, 3, 3, 21}, with({.strides = {2}, .padding = Padding::kSame}));
  check_layer({1, 7, 8, 19}, {3, 2, 19, 5}, with({.padding = Padding::kSame}));
  check_layer({1, 4, 23, 9}, {3, 21, 9, 2}, with({.padding = Padding::kSame}));
  check_layer({2, 1, 150, 1}, {1, 70, 1, 1}, with({.strides = {2}, .padding = Padding::kSame}));
  check_layer({1, 6, 7, 120}, {2, 2, 40, 3}, with({}));
  check_layer({1, 5, 7, 32}, {1, 1, 32, 70}, with({}));
  check_layer({1, 9, 9, 5}, {3, 3, 5, 16}, with({.dilations = {2}}));
  check_layer({1, 4, 5, 6, 2}, {2, 3, 3, 2, 9}, with({.padding = Padding::kSame}));
}

TEST(Kernels, WinogradConvolution) {
  // winograd_test.cc shows that the method wins at this size.
  check(kSummed, [](Trial& trial) {
    const Value x = trial.input({1, 20, 20, 64});
    const Value y = conv(x, trial.weights({3, 3, 64, 64}), {.padding = Padding::kSame});
    return Values{relu(y + trial.weights({64}) + x)};
  });
}

TEST(Kernels, DepthwiseConvolutions) {
  for (const auto& [taps, stride, channels, multiplier] :
       std::vector<std::array<int64_t, 4>>{{3, 1, 21, 1},
                                           {3, 2, 32, 1},
                                           {5, 1, 16, 1},
                                           {5, 2, 19, 1},
                                           {7, 1, 17, 1},
                                           {2, 3, 18, 1},
                                           {3, 1, 3, 1},
                                           {3, 1, 5, 2}}) {
    check_layer({2, 6, 19, channels}, {taps, taps, channels, multiplier},
                [s = stride](const Value& x, const Value& w) { return depthwise(x, w, s); });
  }
}

TEST(Kernels, ChainInBands) {
  check(kSummed, [](Trial& trial) {
    trial.expect_step("_Chain");
    Value x = trial.input({1, 101, 97, 3});
    x = relu6(conv(x, trial.weights({1, 1, 3, 21})));
    x = relu6(depthwise(x, trial.weights({3, 3, 21, 1}), 2));
    return Values{conv(x, trial.weights({1, 1, 21, 5}))};
  });
}

TEST(Kernels, Pooling) {
  for (const int64_t channels : {3, 6, 21, 70}) {
    for (const auto pool : {max_pool, avg_pool}) {
      check(kSummed, [&](Trial& trial) {
        const Value x = trial.input({2, 7, 6, channels});
        return trial.with_gradients(pool(x, {3, 3}, {{2}, Padding::kSame}), {x});
      });
    }
  }
}

TEST(Kernels, BatchNorm) {
  for (const std::string format : {"NHWC", "NCHW"}) {
    check(kSummed, [&](Trial& trial) -> Values {
      const Value x = trial.input({2, 21, 3, 21});
      const Values given{trial.input({21}), trial.input({21}), trial.input({21}),
                         trial.input({21}) + 2};
      if (!trial.is_reference()) {
        return {raw_op("FusedBatchNormV3", {x, given[0], given[1], given[2], given[3]},
                       {{"is_training", false}, {"epsilon", 0.25}, {"data_format", format}})[0]};
      }
      const auto each = [&](int i) {
        return format == "NHWC" ? given[i] : reshape(given[i], Shape{21, 1, 1});
      };
      return {(x - each(2)) * rsqrt(each(3) + 0.25) * each(0) + each(1)};
    });
  }
}

TEST(Kernels, AdamStep) {
  check(kSummed, [](Trial& trial) {
    const Value weights = trial.variable({37});
    const Adam adam{.learning_rate = 0.5, .beta1 = 0.5, .beta2 = 0.75, .epsilon = 0.25};
    trial.run_first(apply_gradients({trial.input({37})}, {weights}, adam));
    return Values{weights};
  });
}

TEST(Kernels, Transposes) {
  check(kExact, [](Trial& trial) {
    Values results;
    for (const Shape& shape : {Shape{3, 50}, {4, 4}, {7, 9}, {13, 5}, {67, 131}}) {
      results.push_back(transpose(trial.input(shape)));
    }
    results.push_back(transpose(trial.input({2, 5, 7, 19}), {0, 3, 1, 2}));
    return results;
  });
}

// A quotient that is off by its last bit would put a value near a step's edge on the wrong side.
TEST(Kernels, SnapsToAGridAsDivisionDoes) {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 200; ++trial) {
    const float step = std::exp2(std::uniform_real_distribution<float>(-70, 70)(engine));
    const kernels::Grid grid{0, 255 * step, step, 0, false};
    std::vector<float> values;
    std::vector<float> wanted;
    for (int level = 0; level < 255; ++level) {
      const float edge = (static_cast<float>(level) + 0.5F) * step;
      for (const float x : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, grid.max)}) {
        values.push_back(x);
        wanted.push_back(std::floor(x / step + 0.5F) * step);
      }
    }
    for_each_target([&](int64_t) {
      std::vector<float> got(values.size());
      kernels::snap_to_grid(grid, values.data(), got.data(), std::ssize(values));
      EXPECT_EQ(got, wanted) << step;
    });
  }
}

/// Doubles the samples along an axis, with their means between them.
Value with_midpoints(const Value& x, int64_t axis) {
  Ints below;
  Ints above;
  for (int64_t i = 0; i < 2 * x.shape()[axis] - 1; ++i) {
    below.push_back(i / 2);
    above.push_back((i + 1) / 2);
  }
  return (take(x, below, axis) + take(x, above, axis)) / 2;
}

TEST(Kernels, BilinearResize) {
  for (const int64_t channels : {1, 3, 21}) {
    check(kSummed, [&](Trial& trial) -> Values {
      const Value x = trial.input({2, 5, 10, channels});
      if (trial.is_reference()) return {with_midpoints(with_midpoints(x, 1), 2)};
      return raw_op("ResizeBilinear", {x, Ints{9, 19}}, {{"align_corners", true}});
    });
  }
}

}  // namespace
}  // namespace tenon
