#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Key;
using testing::ThrowsMessage;

// sum = x + y, negated = -x, and text = the content of the file that `path` names.
constexpr const char* kNodes = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
  node { name: "y" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "sum" op: "AddV2" input: ["x", "y"] attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "negated" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "path" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
  node { name: "text" op: "ReadFile" input: "path" }
)";

constexpr const char* kCounter = R"(
  node { name: "count" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "shape" value { shape {} } } }
  node { name: "start" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "reset" op: "Assign" input: ["count", "start"]
         attr { key: "T" value { type: DT_INT32 } } }
)";

std::string saved_model_text() {
  return std::string("meta_graphs { meta_info_def { tags: 'serve' } graph_def {") + kNodes + R"(}
    signature_def { key: "serving_default" value {
      inputs { key: "left" value { name: "x:0" } }
      inputs { key: "right" value { name: "y:0" } }
      outputs { key: "total" value { name: "sum:0" } } } }
    signature_def { key: "negate" value {
      inputs { key: "value" value { name: "x:0" } }
      outputs { key: "result" value { name: "negated:0" } } } }
    asset_file_def { tensor_info { name: "path:0" } filename: "words.txt" } })";
}

Model model_in_memory() {
  return Model::from_memory({{"saved_model.pbtxt", saved_model_text()},
                             {"assets/words.txt", "one two"},
                             {"notes.txt", "private"}});
}

Tensor row(float first, float second) { return Tensor::of<float>({1, 2}, {first, second}); }

std::string read_through(const Model& model, const std::string& path) {
  return model.session().run({{"path", Tensor::scalar(path)}}, {"text"})[0].item<std::string>();
}

auto fails_with(const std::string& part) { return ThrowsMessage<Error>(HasSubstr(part)); }

TEST(Graph, ListsItsNodes) {
  EXPECT_THAT(Graph::parse(kCounter).nodes(),
              ElementsAre(FieldsAre("count", "VariableV2"), FieldsAre("start", "Placeholder"),
                          FieldsAre("reset", "Assign")));
}

TEST(Graph, ParsesBinary) {
  EXPECT_THAT(Graph::parse("\n\t\n\1a\x12\4NoOp").nodes(), ElementsAre(FieldsAre("a", "NoOp")));
  EXPECT_THAT([] { Graph::parse("\n\t\n\1a\x12\4No"); }, fails_with("ends in the middle"));
}

TEST(Graph, RefusesWhatIsNoGraph) {
  EXPECT_THAT([] { Graph::parse(""); }, fails_with("empty"));
  EXPECT_THAT([] { Graph::parse("node { name: x }"); }, fails_with("line 1, column 14"));
  EXPECT_THAT([] { Graph::load("no/such/graph.pb"); }, fails_with("does not exist"));
}

TEST(Session, FetchesInOrderAndOutlivesItsGraph) {
  const Session session(Graph::parse(kNodes));
  const auto results = session.run({{"x", row(1, 2)}, {"y:0", row(10, 20)}}, {"sum:0", "negated"});
  ASSERT_EQ(results.size(), 2U);
  EXPECT_THAT(floats(results[0]), ElementsAre(11, 22));
  EXPECT_THAT(floats(results[1]), ElementsAre(-1, -2));
  EXPECT_EQ(session.graph().nodes().size(), 6U);
}

TEST(Session, ChecksFeedShapesUnlessToldNotTo) {
  const Graph graph = Graph::parse(kNodes);
  const TensorMap feeds = {{"x", Tensor::scalar(3.0F)}};
  EXPECT_THAT([&] { Session(graph).run(feeds, {"negated"}); }, fails_with("'x"));
  EXPECT_EQ(Session(graph, {.check_feed_shapes = false}).run(feeds, {"negated"})[0].item<float>(),
            -3);
}

TEST(Session, RefusesBadArguments) {
  const Graph graph = Graph::parse(kNodes);
  EXPECT_THAT([&] { Session(graph, {.threads = -1}); }, fails_with("threads"));
  EXPECT_THAT([&] { Session(graph).run({{"x", Tensor()}}, {"negated"}); }, fails_with("'x"));
}

TEST(Session, SharesStateWithItsCopiesOnly) {
  const Graph graph = Graph::parse(kCounter);
  const Session session(graph);
  Session(session).run({{"start", Tensor::scalar(7)}}, {}, {"reset"});
  EXPECT_EQ(session.run({}, {"count"})[0].item<int32_t>(), 7);
  EXPECT_THAT([&] { Session(graph).run({}, {"count"}); }, fails_with("has no value"));
}

TEST(Model, DescribesItsSignatures) {
  const Model model = model_in_memory();
  EXPECT_THAT(model.signatures(), ElementsAre(Key("negate"), Key("serving_default")));
  EXPECT_THAT(model.signatures().at("negate").inputs.at("value"),
              FieldsAre("x:0", DType::kFloat32, Shape{kUnknown, 2}));
}

TEST(Model, RunsSignatures) {
  const Model model = model_in_memory();
  EXPECT_THAT(floats(model.run({{"left", row(1, 2)}, {"right", row(3, 4)}}).at("total")),
              ElementsAre(4, 6));
  EXPECT_THAT(floats(model.run("negate", {{"value", row(1, 2)}}).at("result")),
              ElementsAre(-1, -2));
}

TEST(Model, ListsTheChoicesForAWrongName) {
  const Model model = model_in_memory();
  EXPECT_THAT([&] { model.run("negat", {}); },
              ThrowsMessage<Error>(
                  AllOf(HasSubstr("'serving_default'"), HasSubstr("did you mean 'negate'"))));
  EXPECT_THAT([&] { model.run({{"rihgt", row(1, 2)}}); }, fails_with("did you mean 'right'"));
  EXPECT_THAT([&] { model.run({{"left", row(1, 2)}}); }, fails_with("called without 'right'"));
  EXPECT_THAT([&] { model.run("negate", {{"value", Tensor::zeros({1, 3})}}); },
              fails_with("given float32[1,3] for 'value'"));
}

TEST(Model, OfAPlainGraphRunsThroughItsSession) {
  const Model model = Model::from_memory({{"any name", kNodes}});
  EXPECT_THAT([&] { model.run({}); }, fails_with("no signatures"));
  EXPECT_THAT(floats(model.session().run({{"x", row(1, 2)}}, {"negated"})[0]), ElementsAre(-1, -2));
}

TEST(Model, ReadsOnlyItsAssets) {
  const Model model = model_in_memory();
  EXPECT_EQ(read_through(model, "assets/words.txt"), "one two");
  EXPECT_THAT([&] { read_through(model, "notes.txt"); }, fails_with("reads only its own"));
  EXPECT_THAT([&] { read_through(model, "assets/../notes.txt"); },
              fails_with("reads only its own"));
}

TEST(Model, OutlivesItsFiles) {
  const std::string folder = testing::TempDir() + "tenon_model_" + std::to_string(getpid());
  std::filesystem::create_directories(folder + "/assets");
  std::ofstream(folder + "/saved_model.pbtxt") << saved_model_text();
  std::ofstream(folder + "/assets/words.txt") << "one two";
  const Model model = Model::load(folder, {.tags = {{"serve"}}});
  std::filesystem::remove_all(folder);
  EXPECT_EQ(read_through(model, folder + "/assets/words.txt"), "one two");
  EXPECT_THAT(floats(model.run("negate", {{"value", row(1, 2)}}).at("result")),
              ElementsAre(-1, -2));
}

}  // namespace
}  // namespace tenon
