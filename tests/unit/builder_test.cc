#include <gmock/gmock.h>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <class T = float>
std::vector<T> elements(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

TEST(Builder, BuildsAndRunsAnExpression) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const Value y = graph.input("y", f32, Shape::scalar());
  const Value z = 2 * (matmul(x, Tensor::ones({3, 3})) + y) + 1;
  const Tensor result =
      Session(graph).run({{x, Tensor::ones({3, 3})}, {y, Tensor::ones({})}}, {z})[0];
  EXPECT_EQ(result.shape(), Shape({3, 3}));
  EXPECT_THAT(elements(result), Each(9));
}

TEST(Builder, InfersShapesAndReportsAMismatchAtTheCall) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 3});
  EXPECT_EQ(matmul(x, Tensor::ones({3})).shape(), Shape({kUnknown}));
  EXPECT_EQ(sum(x, {.axes = {0}, .keep_dims = true}).shape(), Shape({1, 3}));
  EXPECT_THAT([&] { matmul(x, Tensor::ones({4, 5})); },
              ThrowsMessage<Error>(HasSubstr("MatMul of float32[?,3], float32[4,5]")));
}

TEST(Builder, PromotesDTypesAsNumPyDoes) {
  Graph graph;
  const Value single = graph.input("single", f32);
  const Value whole = graph.input("whole", i32);
  const Value byte = graph.input("byte", DType::kUInt8);
  EXPECT_EQ((single * 0.5).dtype(), f32);
  EXPECT_EQ((single + Tensor::ones({}, f64)).dtype(), f64);
  EXPECT_EQ((whole + 1).dtype(), i32);
  EXPECT_EQ((whole * 0.5).dtype(), f64);
  EXPECT_EQ((whole / whole).dtype(), f64);
  EXPECT_EQ((whole + single).dtype(), f64);
  EXPECT_EQ((byte + single).dtype(), f32);
  EXPECT_EQ((byte + Tensor::ones({}, DType::kInt8)).dtype(), DType::kInt16);
  EXPECT_THAT([&] { byte + 300; }, ThrowsMessage<Error>(HasSubstr("300")));
}

TEST(Builder, AddsAnyOpByName) {
  Graph graph;
  const Value x = graph.constant(Tensor::of<float>({3}, {1, 2, 3}));
  const Value sums = raw_op("Cumsum", {x, 0}, {{"exclusive", true}})[0];
  EXPECT_EQ(elements(Session(graph).run({}, {sums})[0]), std::vector<float>({0, 1, 3}));
  EXPECT_THAT([&] { raw_op("CumSum", {x, 0}); }, ThrowsMessage<Error>(HasSubstr("'Cumsum'")));
  EXPECT_THAT([&] { raw_op("Cumsum", {x, 0}, {{"exclusiv", true}}); },
              ThrowsMessage<Error>(HasSubstr("did you mean 'exclusive'")));
}

TEST(Builder, RefusesMisuse) {
  Graph graph;
  const Value x = graph.input("x", f32, {2});
  EXPECT_THAT([&] { x + Graph().input("y", f32); },
              ThrowsMessage<Error>(HasSubstr("another graph")));
  EXPECT_THAT([&] { graph.input("x", f32); }, ThrowsMessage<Error>(HasSubstr("named 'x'")));
  EXPECT_THAT([&] { graph.input("a b", f32); }, ThrowsMessage<Error>(HasSubstr("cannot name")));
  EXPECT_THAT([&] { x + Value(); }, ThrowsMessage<Error>(HasSubstr("empty")));
  EXPECT_THAT([&] { assign(x, 1); }, ThrowsMessage<Error>(HasSubstr("not a variable")));
  EXPECT_THAT([&] { graph.variable("v", x * 2); }, ThrowsMessage<Error>(HasSubstr("input 'x'")));
}

TEST(Builder, EachSessionKeepsItsOwnVariables) {
  Graph graph;
  const Value count = graph.variable("count", 10.0);
  const Session session(graph);
  const Value step = assign(count, count + 1);
  EXPECT_EQ(session.run({}, {count}, {step})[0].item<float>(), 10);
  const Value later = graph.variable("later", count * 2);
  EXPECT_EQ(session.run({}, {later})[0].item<float>(), 22);
  EXPECT_EQ(Session(graph).run({}, {later})[0].item<float>(), 20);
}

TEST(Gradient, AnOpWithoutOneIsAnError) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const Value blocked = raw_op("PreventGradient", {x})[0];
  EXPECT_THAT(
      [&] { gradient(blocked, x); },
      ThrowsMessage<Error>(AllOf(HasSubstr("(PreventGradient)"), HasSubstr("no gradient"))));
  const Value stopped = gradient(stop_gradient(blocked), x);
  EXPECT_THAT(elements(Session(graph).run({{x, Tensor::ones({2})}}, {stopped})[0]), Each(0));
}

}  // namespace
}  // namespace tenon
