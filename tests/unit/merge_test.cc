#include <gmock/gmock.h>

#include <unistd.h>

#include <filesystem>

#include "base/disk.h"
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

/// Its outputs are `x * w`, `x * w + 1` and so on, under `keys`.
struct Scaler {
  explicit Scaler(float factor, const std::vector<std::string>& keys = {"y"})
      : x(graph.input("x", f32)), w(graph.variable("w", factor)), signature{{{"x", x}}} {
    int added = 0;
    for (const std::string& key : keys) signature.outputs[key] = x * w + added++;
  }
  operator ModelSpec() const { return {session, signature}; }

  Graph graph;
  Value x;
  Value w;
  SignatureValues signature;
  Session session{graph};
};

std::vector<float> run_on_ones(const Model& model) {
  TensorMap inputs;
  for (const auto& [key, info] : model.signatures().at("serving_default").inputs) {
    inputs.emplace(key, Tensor::scalar(1.0F));
  }
  std::vector<Tensor> outputs;
  for (const auto& [key, value] : model.run(inputs)) outputs.push_back(value);
  return scalars(outputs);
}

TEST(MergeModels, TrainingOneHalfChangesNeitherTheOtherNorTheOriginal) {
  const Scaler scaler(2);
  scaler.session.run({}, {}, {assign(scaler.w, 5)});
  const Model both = concatenate_models({scaler, scaler});
  EXPECT_THAT(run_on_ones(both), ElementsAre(5, 5));

  const Signature& signature = both.signatures().at("serving_default");
  const Value loss = both.graph().value(signature.outputs.at("graph_1_y").tensor);
  const Value step = minimize(loss, trainable_variables(loss), Sgd{.learning_rate = 1});
  both.session().run({{signature.inputs.at("graph_1_x").tensor, Tensor::scalar(1.0F)}}, {}, {step});
  EXPECT_THAT(run_on_ones(both), ElementsAre(5, 4));
  EXPECT_THAT(scalars(scaler.session.run({}, {scaler.w})), ElementsAre(5));
  EXPECT_THAT(run_on_ones(concatenate_models({both, scaler})), ElementsAre(5, 4, 5));
}

TEST(MergeModels, ChainsByConnectionThenByKeyThenByTheOneChoiceLeft) {
  const Scaler last(10);
  EXPECT_THAT(run_on_ones(chain_models({Scaler(2), last})), ElementsAre(20));
  const Scaler several(2, {"a", "x"});
  EXPECT_THAT(run_on_ones(chain_models({several, last})), ElementsAre(30));
  EXPECT_THAT(run_on_ones(chain_models({several, last}, {.connections = {{"a", "x"}}})),
              ElementsAre(20));
  EXPECT_THAT(([&] { chain_models({Scaler(2, {"a", "b"}), last}); }),
              ThrowsMessage<Error>(AllOf(HasSubstr("feeds 'x' ("), HasSubstr("has 'a' ("))));
  EXPECT_THAT(([&] { chain_models({several, last}, {.connections = {{"b", "x"}}}); }),
              ThrowsMessage<Error>(HasSubstr("no model with an output 'b'")));
  EXPECT_THAT([] { chain_models({}); }, ThrowsMessage<Error>(HasSubstr("no graphs")));
}

/// The model that the first release wrote, from memory, with a vocabulary of `words`.
Model with_vocabulary(const std::string& words) {
  std::map<std::string, std::string> files{{"assets/words.txt", words}};
  for (const std::string name :
       {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    files[name] = disk()->read(TENON_TEST_DATA "/written/saved_model/" + name);
  }
  return Model::from_memory(std::move(files));
}

TEST(MergeModels, KeepsAssetsOfOneNameApartThroughMergingAgainAndSaving) {
  const Model inner = concatenate_models(
      {{with_vocabulary("a\nb\n"), "lookup"}, {with_vocabulary("b\na\n"), "lookup"}});
  const Model merged = concatenate_models({inner, {with_vocabulary("c\nd\na\n"), "lookup"}});
  const std::string folder = testing::TempDir() + "tenon_merged_" + std::to_string(getpid());
  save_model(merged, folder);
  const Tensor words = Tensor::of({1}, std::vector<std::string>{"a"});
  for (const Model& model : {merged, Model::load(folder)}) {
    std::vector<int64_t> ids;
    for (const auto& [key, id] : model.run({{"graph_0_graph_0_words", words},
                                            {"graph_0_graph_1_words", words},
                                            {"graph_1_words", words}})) {
      ids.push_back(id.values<int64_t>()[0]);
    }
    EXPECT_THAT(ids, ElementsAre(0, 1, 2));
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tenon
