#include <gmock/gmock.h>
#include <malloc.h>

#include <thread>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

std::vector<float> floats(const Value& value) { return floats(to_tensor(value)); }

Tensor numbers(std::initializer_list<float> values) {
  return Tensor::of({std::ssize(values)}, values);
}

auto refuses(const std::string& part) { return ThrowsMessage<Error>(HasSubstr(part)); }

TEST(Eager, ComputesAtOnce) {
  const Eager eager;
  Tensor given = numbers({3, 0, 4});
  const Value x = eager.constant(given);
  given.data<float>()[0] = 9;
  to_tensor(x).data<float>()[1] = 9;
  EXPECT_THAT(floats(2 * x + ones(eager, {3})), ElementsAre(7, 1, 9));
  EXPECT_EQ(raw_op("Where", {x > 0})[0].shape(), Shape({2, 1}));
  EXPECT_THAT(floats(host_callback(x, [](const Tensor& t) { return t; })), ElementsAre(3, 0, 4));
  EXPECT_TRUE(is_eager(x));
}

TEST(Eager, ValuesOutliveTheirContext) {
  const Value x = Eager().variable("x", numbers({1, 2}));
  EXPECT_THAT(floats(x * x), ElementsAre(1, 4));
}

TEST(Eager, SaysWhatCannotBeDone) {
  const Eager eager;
  const Value x = eager.constant(numbers({1, 2}));
  const Value of_graph = Graph().input("input", f32);
  EXPECT_FALSE(is_eager(of_graph));
  EXPECT_THAT([&] { x + numbers({1, 2, 3}); }, refuses("float32[2], float32[3]"));
  EXPECT_THAT([&] { x + of_graph; }, refuses("another graph"));
  EXPECT_THAT([&] { of_graph + x; }, refuses("an eager context"));
  EXPECT_THAT([&] { x + Eager().constant(numbers({1})); }, refuses("an eager context"));
  EXPECT_THAT([&] { to_tensor(of_graph); }, refuses("has no tensor"));
  EXPECT_THAT([&] { to_tensor(group({x})); }, refuses("is an effect"));
  EXPECT_THAT([&] { assign(x, 1); }, refuses("not a variable"));
  EXPECT_THAT([&] { Evaluator({x}); }, refuses("is eager"));
  EXPECT_THAT([&] { raw_op("Nag", {x}); }, refuses("did you mean"));
  EXPECT_THAT([&] { eager.raw_op("ReadFile", {Tensor::scalar(std::string(__FILE__))}); },
              refuses("ReadFile"));
}

TEST(Eager, AVariableIsReadWhereItIsUsed) {
  const Eager eager;
  const Value v = eager.variable("v", numbers({1, 2}));
  const Value twin = eager.variable("v", v);
  const Value before = v + 0;
  assign(v, v * 10);
  EXPECT_THAT(floats(v), ElementsAre(10, 20));
  EXPECT_THAT(floats(before), ElementsAre(1, 2));
  EXPECT_THAT(floats(twin), ElementsAre(1, 2));
  EXPECT_THAT([&] { assign(v, numbers({1})); }, refuses("[2] and [1]"));
}

TEST(Eager, ASeedGivesOneSequence) {
  const auto two_draws = [] {
    const Eager eager;
    const Value first = random_normal(eager, {2}, {.seed = 5});
    return floats(concat({first, random_normal(eager, {2}, {.seed = 5})}));
  };
  const std::vector<float> drawn = two_draws();
  EXPECT_NE(drawn[0], drawn[2]);
  EXPECT_EQ(two_draws(), drawn);
}

TEST(Tape, GivesDerivativesOfAnyOrder) {
  const Value x = Eager().constant(numbers({1, 2}));
  const Tape tape;
  const Value y = x * x * x;
  const Value slope = gradient(y, x);
  const Value curvature = gradient(slope, x);
  EXPECT_THAT(floats(slope), ElementsAre(3, 12));
  EXPECT_THAT(floats(curvature), ElementsAre(6, 12));
  EXPECT_THAT(floats(gradient(gradient(curvature, x), x)), ElementsAre(0, 0));
  EXPECT_THAT(floats(jvp({y}, {x}, {x})[0]), ElementsAre(3, 24));
}

TEST(Tape, UsesWhatAVariableHeldAtEachRead) {
  const Eager eager;
  const Value v = eager.variable("v", 3.0);
  const Value unused = eager.variable("v", 1.0);
  const Value frozen = eager.variable("frozen", 2.0, {.trainable = false});
  const Tape tape;
  const Value first = v * v;
  assign(v, 5);
  const Value y = first + frozen * v * v;
  assign(v, 100);
  EXPECT_THAT(floats(stack(gradients(y, {v, unused, first}))), ElementsAre(26, 0, 1));
  const std::vector<Value> trainable = trainable_variables(y);
  ASSERT_EQ(trainable.size(), 1);
  assign(trainable[0], 7);
  EXPECT_THAT(floats(v), ElementsAre(7));
}

TEST(Tape, MustHaveSeenTheComputation) {
  const Value x = Eager().constant(numbers({1}));
  const Value early = x * x;
  EXPECT_THAT([&] { gradient(early, x); }, refuses("make a Tape"));
  const Tape outer;
  EXPECT_THAT([&] { gradient(early, x); }, refuses("make a Tape"));
  Value y;
  std::thread([&] { y = x * x; }).join();
  EXPECT_THAT([&] { gradient(y, x); }, refuses("make a Tape"));
  {
    const Tape inner;
    y = x * x;
  }
  EXPECT_THAT(floats(gradient(y, x)), ElementsAre(2));
}

/// A small network's loss, written once for graphs and eager code.
Value loss_of(Graph graph, const std::vector<Value>& weights) {
  const Value images = sin(reshape(cast(arange(graph, 0, 72), f32), Shape{2, 6, 6, 1}));
  const Value features = max_pool2d(relu(conv2d(images, weights[0])), {.window = {2, 2}});
  const Value logits = matmul(reshape(features, Shape{2, -1}), weights[1]);
  return -mean(log_softmax(logits) * one_hot(arange(graph, 0, 2), 3));
}

std::vector<Value> weights_in(Graph graph) {
  const auto weights = [&](const std::string& name, const Shape& shape) {
    const Value steps = cast(arange(graph, 0, shape.element_count()), f32);
    return graph.variable(name, reshape(cos(steps), shape));
  };
  return {weights("filter", {3, 3, 1, 2}), weights("dense", {8, 3})};
}

TEST(Tape, TrainsAsAGraphDoes) {
  for (const Optimizer& optimizer :
       {Optimizer(Sgd()), {Momentum()}, {Adagrad()}, {RmsProp()}, {Adam{.learning_rate = 0.1}}}) {
    const Graph graph;
    const std::vector<Value> expected = weights_in(graph);
    const Value step = minimize(loss_of(graph, expected), expected, optimizer);
    const Session session(graph);
    const Eager eager;
    const std::vector<Value> weights = weights_in(eager);
    for (int i = 0; i < 4; ++i) {
      session.run({}, {}, {step});
      const Tape tape;
      const Value loss = loss_of(eager, weights);
      minimize(loss, trainable_variables(loss), optimizer);
    }
    for (size_t i = 0; i < weights.size(); ++i) {
      EXPECT_THAT(floats(weights[i]),
                  Pointwise(FloatNear(1e-4F), floats(session.run({}, {expected[i]})[0])));
    }
  }
}

TEST(Tape, ALoopsMemoryStaysFlat) {
  const Eager eager({.threads = 1});
  Value state = ones(eager, {64});
  const auto bytes_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      const Value v = eager.variable("v", state);
      const Tape tape;
      const Value loss = sum(tanh(v * state) + random_uniform(eager, {64}));
      minimize(loss, {v}, Adam());
      state = state - 0.001 * gradient(loss, state);
    }
    return mallinfo2().uordblks;
  };
  const size_t warm = bytes_after(50);
  EXPECT_LE(bytes_after(1000), warm + 8000);
}

TEST(Tape, EachThreadHasItsOwn) {
  const Eager eager;
  const Value v = eager.variable("v", 2.0);
  std::vector<std::jthread> threads;
  for (const float scale : {1.0F, 2.0F, 3.0F}) {
    threads.emplace_back([&v, scale] {
      for (int i = 0; i < 200; ++i) {
        const Tape tape;
        ASSERT_THAT(floats(gradient(scale * v * v, v)), ElementsAre(4 * scale));
      }
    });
  }
}

}  // namespace
}  // namespace tenon
