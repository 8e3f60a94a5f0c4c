#include <gmock/gmock.h>

#include "api/handles.h"
#include "ops/state/variable.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::string> names(const std::vector<Value>& values) {
  return {values.begin(), values.end()};
}

TEST(Train, NestsTheModesOfDifferentiation) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const Value y = x * x * x;
  const Value slope = gradient(y, x);                            // 3 x^2
  const Value curvature = jvp({slope}, {x}, {ones_like(x)})[0];  // 6 x
  const auto results = Session(graph).run({{x, Tensor::scalar(5.0F)}}, {slope, curvature});
  EXPECT_EQ(results[0].item<float>(), 75);
  EXPECT_EQ(results[1].item<float>(), 30);
}

TEST(Train, AppliesGivenGradientsAtAFedRate) {
  Graph graph;
  const Value rate = graph.input("rate", f32, Shape::scalar());
  const Value a = graph.variable("a", 1.0);
  const Value b = graph.variable("b", Tensor::scalar(10.0));
  // Each is the other's gradient, so a change that came too early would show.
  const Value step = apply_gradients({cast(b, f32), cast(a, f64)}, {a, b}, Sgd{rate});
  const Session session(graph);
  EXPECT_EQ(session.run({{rate, Tensor::scalar(0.5F)}}, {a}, {step})[0].item<float>(), 1);
  const std::vector<Tensor> after = session.run({}, {a, b});
  EXPECT_EQ(after[0].item<float>(), -4);
  EXPECT_EQ(after[1].item<double>(), 9.5);
}

TEST(Train, ChangesVariablesInPlace) {
  Graph graph;
  const Value w = graph.variable("w", Tensor::ones({8, 8}));
  // As in a loaded model, the loss has a read of its own.
  const Value read = raw_op("ReadVariableOp", {graph.value("w")}, {{"dtype", f32}})[0];
  const Value loss = sum(tanh(matmul(read, reshape(read, {8, -1}))));
  const Value step = minimize(loss, {w}, Adam{});
  const Session session(graph);
  core::Session& state = Handles::unwrap(session);
  const auto variable =
      core::variable_for(state.graph()[state.graph().find("w")], state.resources());
  const auto address_after_step = [&] {
    session.run({}, {loss}, {step});
    return static_cast<const void*>(variable->snapshot().data<float>());
  };
  // A copy is made while the old value lives, so it would be elsewhere.
  const void* first = address_after_step();
  EXPECT_EQ(address_after_step(), first);
}

TEST(Train, ListsOnlyTheTrainableVariablesThatALossVariesWith) {
  Graph graph;
  const Value weight = graph.variable("weight", 1.0);
  const Value fixed = graph.variable("fixed", 2.0, {.trainable = false});
  const Value stopped = graph.variable("stopped", 3.0);
  const Value count = graph.variable("count", 4);
  const Value loss = weight * fixed * stop_gradient(stopped) * cast(count, f32);
  minimize(loss, {weight}, Momentum{});
  EXPECT_THAT(names(trainable_variables(loss)), ElementsAre("weight/Read:0"));
  EXPECT_THAT(names(graph.variables()),
              ElementsAre("weight/Read:0", "fixed/Read:0", "stopped/Read:0", "count/Read:0",
                          "weight/velocity/Read:0"));
}

TEST(Train, RefusesWhatCannotBeTrained) {
  Graph graph;
  const Value w = graph.variable("w", Tensor::ones({2}));
  const Value loss = sum(w);
  const auto refused = [](const char* reason) { return ThrowsMessage<Error>(HasSubstr(reason)); };
  EXPECT_THAT([&] { minimize(loss, {}, Sgd{}); }, refused("no variable"));
  EXPECT_THAT([&] { minimize(loss, {w, w}, Sgd{}); }, refused("given twice"));
  EXPECT_THAT([&] { minimize(loss, {loss}, Sgd{}); }, refused("not a floating-point variable"));
  EXPECT_THAT([&] { minimize(loss, {w}, Sgd{w}); }, refused("the learning rate"));
  EXPECT_THAT([&] { minimize(loss, {w}, Adam{.beta2 = 1}); }, refused("beta2 must be"));
  EXPECT_THAT([&] { apply_gradients({loss}, {w}, Sgd{}); }, refused("must be float32[2]"));
}

}  // namespace
}  // namespace tenon
