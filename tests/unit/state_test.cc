// What must neither be lost nor leak from one place to another: gradients, updates of variables,
// optimisers' state, and the graph that a value belongs to.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;

float number_in(const Value& value) { return to_tensor(value).item<float>(); }

TEST(ValueNames, ASessionRefusesAnotherGraphsValues) {
  Graph own;
  Graph other;
  const Value x = own.input("x", f32);
  const Value y = x * 2;
  const Value other_x = other.input("x", f32);
  const Value other_y = other_x * 3;
  const Session session(own);
  const Tensor one = Tensor::scalar(1.0F);
  const TensorMap foreign_feeds{{other_x, one}};
  expect_refused("another graph", [&] { session.run({{x, one}}, {other_y}); });
  expect_refused("another graph", [&] { session.run({{x, one}}, std::vector{other_y}); });
  expect_refused("another graph", [&] { session.run({{x, one}}, {}, {other_y}); });
  expect_refused("another graph", [&] { session.run(foreign_feeds, {y}); });
  expect_refused("eager", [&] { session.run({}, {Eager().constant(one)}); });
  EXPECT_THAT(floats(session.run({{other_x.name(), one}}, {other_y.name()})[0]), ElementsAre(2));

  const GraphSpec mixed{.graph = own, .inputs = {x}, .outputs = {other_y}};
  expect_refused("another graph", [&] { concatenate_graphs({mixed}); });
  const Type scalar = Type::tensor(f32, Shape::scalar());
  expect_refused("another graph", [&] { Computation(mixed, Type::function(scalar, scalar)); });
  const Model model = concatenate_models({ModelSpec(session, {{{"x", x}}, {{"y", y}}})});
  expect_refused("another graph", [&] { model.run(foreign_feeds); });
}

TEST(OptimizerState, BelongsToTheOptimizerAndItsCopies) {
  const Eager eager;
  const Value w = eager.variable("w", 0.0);
  const Value one = ones(eager, {});
  const Momentum first{.learning_rate = 1, .momentum = 0.5};
  apply_gradients({one}, {w}, first);
  apply_gradients({one}, {w}, Optimizer(first));
  EXPECT_EQ(number_in(w), -2.5);
  apply_gradients({one}, {w}, Momentum{.learning_rate = 1, .momentum = 0.5});
  EXPECT_EQ(number_in(w), -3.5);
  expect_refused("second temporary", [&] { apply_gradients({one}, {w}, Momentum{}); });
  EXPECT_EQ(number_in(w), -3.5);
}

TEST(WriteOrder, AnAssignmentBesideAStepIsRefused) {
  Graph graph;
  const Value w = graph.variable("w", 8.0);
  const Value step = minimize(w, {w}, Sgd{1});
  const Value decay = assign(w, w / 2);
  const Session session(graph);
  expect_refused("one update would be lost", [&] { session.run({}, {}, {group({step, decay})}); });
  expect_refused("one update would be lost", [&] { session.run({}, {}, {decay, step}); });
  const Function both = trace("both", {}, [&] {
    minimize(w, {w}, Sgd{1});
    assign(w, w / 2);
  });
  session.run({}, {}, {both()});
  EXPECT_THAT(floats(session.run({}, {w})[0]), ElementsAre(3.5));
}

TEST(Variables, ABuilderWithNothingToDoStillReadsThem) {
  const Eager eager;
  const Value w = eager.variable("w", Tensor::of<int32_t>({1, 1, 1}, {1}));
  const std::vector<Value> readings{
      cast(w, i32),
      floor(w),
      ceil(w),
      round(w),
      concatenate({w}),
      slice(w, {}),
      repeat(w, 1, 0),
      upsample(w, {1}),
      from_function(eager, {1, 1, 1}, [&](const std::vector<Value>&) { return w; })};
  assign(w, w + 1);
  for (const Value& reading : readings) EXPECT_EQ(to_tensor(reading).item<int32_t>(), 1);
}

TEST(Variables, AnImplicitConversionChangesNoInteger) {
  Graph graph;
  const Value n = graph.variable("n", Tensor::scalar(int32_t{0}));
  expect_refused("cannot be held in int32", [&] { assign(n, Tensor::scalar(1.5F)); });
  expect_refused("cannot be held in int32", [&] { assign(n, Tensor::scalar(int64_t{1} << 40)); });
  expect_refused("cannot be held in uint64",
                 [&] { assign(graph.variable("u", Tensor::scalar(uint64_t{0})), -1); });
  const Value x = graph.input("x", f32, Shape::scalar());
  const Value store = assign(n, x);
  const Session session(graph);
  session.run({{x, Tensor::scalar(3.0F)}}, {}, {store});
  expect_refused("int32 cannot hold",
                 [&] { session.run({{x, Tensor::scalar(1.5F)}}, {}, {store}); });
  EXPECT_EQ(session.run({}, {n})[0].item<int32_t>(), 3);
}

TEST(Tape, NumbersThatLeaveItAndComeBackAreAnError) {
  const Eager eager;
  const Value x = eager.constant(Tensor::scalar(3.0F));
  const Value other = eager.constant(Tensor::scalar(5.0F));
  const Tape tape;
  const Value y = x * x * number_in(stop_gradient(x));
  const Value cut = other * x * number_in(y);
  expect_refused("cuts the gradient", [&] { gradient(cut, x); });
  EXPECT_EQ(number_in(gradient(y, x)), 18);
  EXPECT_EQ(number_in(gradient(cut, other)), 81);
}

TEST(ThreadedTape, WorkOnAnotherThreadIsNotTakenForAConstant) {
  const Value x = Eager().constant(Tensor::scalar(3.0F));
  const Tape tape;
  const Value y = x * x;
  Value elsewhere;
  std::thread([&] { elsewhere = y * y; }).join();
  expect_refused("cuts the gradient", [&] { gradient(elsewhere + x, x); });
}

TEST(Tape, FollowsAModel) {
  Graph graph;
  const Value in = graph.input("in", f32, Shape::scalar());
  const Value out = graph.variable("w", 4.0) * in * in;
  const Model model = chain_models({ModelSpec(Session(graph), {{{"x", in}}, {{"y", out}}})});
  const Value x = Eager().constant(Tensor::scalar(3.0F));
  const Tape tape;
  EXPECT_EQ(number_in(gradient(model.call({{"", x}}).begin()->second, x)), 24);
}

}  // namespace
}  // namespace tenon
