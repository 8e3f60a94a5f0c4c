#include <gmock/gmock.h>
#include <malloc.h>

#include <thread>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

std::vector<float> floats(const Value& value) { return floats(to_tensor(value)); }

Tensor numbers(std::initializer_list<float> values) {
  return Tensor::of({std::ssize(values)}, values);
}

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
    return floats(concatenate({first, random_normal(eager, {2}, {.seed = 5})}));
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

TEST(ThreadedTape, MustHaveSeenTheComputation) {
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
Value loss_of(const Graph& graph, const std::vector<Value>& weights) {
  const Value images = sin(reshape(cast(arange(graph, 0, 72), f32), Shape{2, 6, 6, 1}));
  const Value features = max_pool(relu(conv(images, weights[0])), {2, 2});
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

TEST(EagerFunction, SeesAndChangesWhatItCaptured) {
  const Eager eager;
  const Value scale = eager.constant(numbers({1, 10}));
  const Value total = eager.variable("total", numbers({0, 0}));
  const Function add = trace("add", {{f32, {}}}, [&](const Value& x) {
    assign(total, total + scale * x);
    return sum(total);
  });
  EXPECT_THAT(floats(total), ElementsAre(0, 0));
  EXPECT_THAT(floats(add(1)), ElementsAre(11));
  assign(total, 2 * total);
  EXPECT_THAT(floats(add(2)), ElementsAre(44));
  const Tape tape;
  EXPECT_THAT(floats(add(1)), ElementsAre(55));
  EXPECT_THAT(floats(total), ElementsAre(5, 50));
}

TEST(EagerFunction, ALibraryHoldsThemByName) {
  const Eager eager;
  const Function inner = trace("inner", {{f32}}, [](const Value& x) { return x * x; });
  const Function outer = trace("outer", {{f32}}, [&](const Value& x) { return inner(x) + 1; });
  const auto call = [&] { return eager.call(outer.name(), {3})[0]; };
  EXPECT_THAT(call, refuses("no function named"));
  EXPECT_THAT([&] { eager.add_function("signature {}"); }, refuses("cannot be read"));
  EXPECT_EQ(eager.add_function(outer.serialize()), outer.name());
  EXPECT_TRUE(eager.has_function(outer.name()));
  EXPECT_THAT(call, refuses(inner.name()));
  eager.add_function(outer);
  EXPECT_THAT(floats(call()), ElementsAre(10));
  eager.remove_function(inner.name());
  EXPECT_FALSE(eager.has_function(inner.name()));
  EXPECT_THAT(call, refuses(inner.name()));
  EXPECT_THAT([&] { eager.remove_function(inner.name()); }, refuses("no function named"));
  EXPECT_THAT(floats(eager.call(outer, {2})[0]), ElementsAre(5));
}

TEST(EagerFunction, GradientsFollowCallsBranchesAndLoops) {
  const Eager eager;
  const Value w = eager.variable("w", 2.0);
  const Function power = trace("power", {{f32, {}}}, [&](const Value& x) {
    return while_loop(
        [](const Value& y) { return y < 20; },
        [&](const Value& y) { return cond(y < 5, [&] { return y * w; }, [&] { return y * x; }); },
        {x})[0];
  });
  const Value x = eager.constant(Tensor::scalar(3.0F));
  EXPECT_THAT(floats(power(x)), ElementsAre(54));
  const Tape tape;
  const Value y = power(x);  // x * w * x * x
  const std::vector<Value> slopes = gradients(y, {x, w});
  EXPECT_THAT(floats(stack({y, slopes[0], slopes[1]})), ElementsAre(54, 54, 27));
  EXPECT_THAT(floats(stack(gradients(slopes[0], {x, w}))), ElementsAre(36, 27));
  EXPECT_EQ(trainable_variables(y).size(), 1);
}

TEST(EagerFunction, GradientsFollowAScan) {
  const Value x = Eager().constant(numbers({2, 3, 4}));
  const Tape tape;
  const auto step = [](const Value& a, const Value& b) { return std::vector{a * b, a * b}; };
  const std::vector<Value> given = scan(step, {1}, {x});
  EXPECT_THAT(floats(given.at(0)), ElementsAre(24));
  const Value& products = given.at(1);
  EXPECT_THAT(floats(products), ElementsAre(2, 6, 24));
  EXPECT_THAT(floats(gradient(products, x)), ElementsAre(16, 10, 6));
}

TEST(EagerFunction, AGradientUsesTheDrawThatWasMade) {
  const Function noisy =
      trace("noisy", {{f32, {4}}}, [](const Value& x) { return x * random_uniform(shape_of(x)); });
  const Value x = ones(Eager(), {4});
  const Tape tape;
  const Value y = noisy(x);
  EXPECT_EQ(floats(gradient(y, x)), floats(y));
}

TEST(EagerFunction, ATracedStepSharesTheOptimizersMemory) {
  const Eager eager;
  const Adam adam{.learning_rate = 0.1};
  const auto train = [&](const Value& w) { minimize(sum(w * w * w), {w}, adam); };
  const Value plain = eager.variable("w", numbers({1, 2}));
  const Value mixed = eager.variable("w", numbers({1, 2}));
  const Function step = trace("step", {}, [&] { train(mixed); });
  for (int i = 0; i < 4; ++i) {
    if (i % 2 == 0) step();
    const Tape tape;
    if (i % 2 != 0) train(mixed);
    train(plain);
  }
  EXPECT_THAT(floats(mixed), Pointwise(FloatNear(1e-6F), floats(plain)));
}

TEST(Tape, ALoopsMemoryStaysFlat) {
  const Eager eager({.threads = 1});
  Value state = ones(eager, {64});
  const Adam adam;
  const auto bytes_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      const Value v = eager.variable("v", state);
      const Tape tape;
      const Value loss = sum(tanh(v * state) + random_uniform(eager, {64}));
      minimize(loss, {v}, adam);
      state = state - 0.001 * gradient(loss, state);
    }
    return mallinfo2().uordblks;
  };
  const size_t warm = bytes_after(50);
  EXPECT_LE(bytes_after(1000), warm + 8000);
}

TEST(ThreadedTape, IsEachThreadsOwn) {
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
