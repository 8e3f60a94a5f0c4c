#include <gmock/gmock.h>

#include "tenon/tenon.h"

namespace tenon {
namespace {

std::vector<std::string> ops_of(const Graph& graph) {
  std::vector<std::string> ops;
  for (const NodeInfo& node : graph.nodes()) ops.push_back(node.op);
  return ops;
}

TEST(Simplify, MakesASmallerGraphWithTheSameNames) {
  Graph graph;
  const Value x = graph.input("x", f32);
  const Value y = -(-x) * 1 + graph.constant(Tensor::scalar(2.0F)) * 3;
  const size_t size = graph.nodes().size();

  const Graph simple = simplify(graph, {y});
  EXPECT_THAT(ops_of(simple), testing::UnorderedElementsAre("Placeholder", "Const", "AddV2"));
  EXPECT_EQ(Session(simple).run({{"x", Tensor::ones({})}}, {y.name()})[0].item<float>(), 7);
  EXPECT_EQ(graph.nodes().size(), size);
}

TEST(Simplify, CutsAtAComputedInput) {
  Graph graph;
  const Value hidden = tanh(graph.input("x", f32, {kUnknown, 3}));
  const Graph simple = simplify(graph, {-hidden}, {.inputs = {hidden}});
  EXPECT_THAT(ops_of(simple), testing::ElementsAre("Placeholder", "Neg"));
  EXPECT_EQ(simple.value(hidden.name()).shape(), Shape({kUnknown, 3}));
}

TEST(Simplify, KeepsTheFirstValuesOfTheVariablesInUse) {
  Graph graph;
  const Value first = graph.variable("first", 2.0F);
  graph.variable("unused", 1.0F);
  const Value y = graph.variable("second", first * 3) + 1;

  const Graph simple = simplify(graph, {y});
  EXPECT_EQ(Session(simple).run({}, {y.name()})[0].item<float>(), 7);
  EXPECT_THROW(simple.value("unused"), Error);
}

}  // namespace
}  // namespace tenon
