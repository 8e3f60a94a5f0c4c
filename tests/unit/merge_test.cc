#include <gmock/gmock.h>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

std::vector<float> scalars(const std::vector<Tensor>& tensors) {
  std::vector<float> values;
  for (const Tensor& tensor : tensors) values.push_back(tensor.values<float>()[0]);
  return values;
}

/// y = x * w + 1, where the variable w starts from `factor`.
GraphSpec affine(float factor, const Shape& shape = Shape::unknown()) {
  Graph graph;
  named(graph.input("x", f32, shape) * graph.variable("w", factor) + 1, "y");
  return {.graph = graph, .inputs = {"x"}, .outputs = {"y:0"}};
}

TEST(Merge, ConcatenatesInOrderAndMapsNamesAsTheyWereGiven) {
  const GraphSpec twice = affine(2);
  const size_t size = twice.graph.nodes().size();
  const MergedGraph merged = concatenate_graphs({twice, affine(3), twice});
  EXPECT_THAT(merged.inputs, ElementsAre("graph_0/x:0", "graph_1/x:0", "graph_2/x:0"));
  EXPECT_THAT(merged.input_names[1], ElementsAre(Pair("x", "graph_1/x:0")));
  EXPECT_THAT(merged.output_names[2], ElementsAre(Pair("y:0", "graph_2/y:0")));
  TensorMap feeds;
  for (const std::string& input : merged.inputs) {
    feeds.emplace(input, Tensor::scalar(static_cast<float>(feeds.size() + 1)));
  }
  EXPECT_THAT(scalars(Session(merged.graph).run(feeds, merged.outputs)), ElementsAre(3, 7, 7));
  EXPECT_EQ(twice.graph.nodes().size(), size);
}

TEST(Merge, ChainsInTheOrderThatDataFlowsAndMergesResultsAgain) {
  const MergedGraph inner = chain_graphs({affine(2), affine(10)});
  const MergedGraph merged = chain_graphs({inner, inner, affine(-1)});
  EXPECT_THAT(merged.inputs, ElementsAre("graph_0/graph_0/x:0"));
  EXPECT_EQ(merged.graph.variables().size(), 5);
  EXPECT_THAT(
      scalars(
          Session(merged.graph).run({{merged.inputs[0], Tensor::scalar(1.0F)}}, merged.outputs)),
      ElementsAre(-630));
}

TEST(Merge, TheInitOpResetsBuiltVariablesInTheirOrder) {
  Graph graph;
  const Value first = graph.variable("first", 2.0F);
  const Value second = graph.variable("second", first * 10);
  graph.variable("third", first + second);
  const MergedGraph inner = concatenate_graphs({{graph}, {graph}});
  const MergedGraph merged = concatenate_graphs({inner});
  const Session session(merged.graph);
  std::vector<std::string> names;
  for (const Value& variable : merged.graph.variables()) {
    names.push_back(variable.name());
    session.run({}, {}, {assign(variable, -1)});
  }
  session.run({}, {}, {merged.init_op});
  EXPECT_THAT(scalars(session.run({}, names)), ElementsAre(2, 20, 22, 2, 20, 22));
}

TEST(Merge, AMismatchNamesBothGraphsAndBothTensors) {
  const auto refuses = [](const std::vector<GraphSpec>& graphs, const auto& message) {
    EXPECT_THAT([&] { chain_graphs(graphs); }, ThrowsMessage<Error>(message));
  };
  // The shape passes through a graph that takes any.
  refuses({affine(1, {2}), affine(1), affine(1, {3})},
          "the output 'y:0' of graph 1 is float32[2], but the input 'x' of graph 2 must be "
          "float32[3]");
  GraphSpec counter{.graph = {}, .inputs = {"n"}};
  counter.graph.input("n", DType::kInt32);
  refuses({affine(1), counter}, AllOf(HasSubstr("float32"), HasSubstr("'n' of graph 1")));
  refuses({counter, affine(1)},
          AllOf(HasSubstr("graph 0 are none"), HasSubstr("inputs of graph 1 are 'x'")));
  refuses({affine(1), {affine(1).graph, "", {"z"}}}, HasSubstr("graph 1: the graph has no node"));
  refuses({concatenate_graphs({affine(1), affine(1)}), {affine(1).graph, "", {"x", "x:0"}}},
          HasSubstr("fed twice"));
  refuses({}, HasSubstr("no graphs"));
}

}  // namespace
}  // namespace tenon
