#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "codecs/wire_writer.h"
#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Save : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  std::string path(const char* name) const { return folder / name; }

  /// Everything under the folder, hidden or not, with the content of each file.
  std::map<std::string, std::string> snapshot() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      std::ostringstream content;
      if (entry.is_regular_file()) content << std::ifstream(entry.path()).rdbuf();
      files[entry.path()] = content.str();
    }
    return files;
  }

  void save_everything() const {
    save_checkpoint(session, path("checkpoint"));
    save_meta_graph(graph, path("graph.meta"), {.session = session});
    save_model(session, path("model"), options);
  }

  const fs::path folder = fs::temp_directory_path() / ("tenon-save-" + std::to_string(getpid()));
  Graph graph;
  const Value x = graph.input("x", f32, Shape::scalar());
  // Its checkpoint is much larger than its graph.
  const Value weight = graph.variable("weight", Tensor::ones({4096}));
  const Value y = x * weight;
  const Value doubling = assign(weight, weight * 2);
  const Session session{graph};
  const SavedModelOptions options{.signatures = {{"serving_default", {{{"x", x}}, {{"y", y}}}}}};
};

TEST_F(Save, LeavesTheGraphAsItWas) {
  const size_t before = graph.nodes().size();
  save_everything();
  EXPECT_EQ(graph.nodes().size(), before);
}

TEST_F(Save, RestoresOverValuesAndKeepsVariablesThatTheCheckpointLacks) {
  session.run({}, {}, {doubling});
  save_checkpoint(session, path("checkpoint"));
  const Value later = graph.variable("later", 7);
  const Session fresh(graph);
  restore_checkpoint(fresh, path("checkpoint"));
  EXPECT_THAT(floats(fresh.run({}, {weight})[0]), Each(2));
  EXPECT_THAT(floats(fresh.run({}, {cast(later, f32)})[0]), ElementsAre(7));
}

TEST_F(Save, RestoresNothingIfOneVariableDoesNotFit) {
  Graph other;
  other.variable("weight", Tensor::zeros({4096}));
  other.variable("bias", Tensor::zeros({2}));
  save_checkpoint(Session(other), path("other"));
  graph.variable("bias", Tensor::zeros({3}));
  EXPECT_THAT([&] { restore_checkpoint(session, path("other")); },
              ThrowsMessage<Error>(HasSubstr("'bias'")));
  EXPECT_THAT(floats(session.run({}, {weight})[0]), Each(1));
}

TEST_F(Save, LeavesOnlyItsOwnFilesWhenItWritesAgain) {
  save_everything();
  const auto first = snapshot();
  save_everything();
  EXPECT_EQ(snapshot(), first);
}

TEST_F(Save, LeavesTheOldFilesWholeWhenAWriteFails) {
  save_everything();
  const auto before = snapshot();
  session.run({}, {}, {doubling});
  graph.input("more", f32);

  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {8192, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<std::function<void()>> saves{
      [&] { save_checkpoint(session, path("checkpoint")); },
      [&] { save_meta_graph(graph, path("graph.meta"), {.session = session}); },
      [&] { save_model(session, path("model"), options); }};
  std::vector<Code> codes;
  setrlimit(RLIMIT_FSIZE, &small);
  for (const auto& save : saves) {
    try {
      save();
    } catch (const Error& error) {
      codes.push_back(error.code());
    }
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(codes, std::vector(3, Code::kResourceExhausted));
  EXPECT_EQ(snapshot(), before);
}

TEST_F(Save, RefusesAHostCallbackUnlessNoSignatureNeedsIt) {
  const Value called = host_callback(x, [](const Tensor& given) { return given; });
  const std::string node = called.name().substr(0, called.name().find(':'));
  EXPECT_THAT([&] { save_graph(graph, path("graph.pb")); },
              ThrowsMessage<Error>(AllOf(HasSubstr(node), HasSubstr("only in Tenon"))));
  EXPECT_TRUE(snapshot().empty());
  save_model(session, path("model"), options);
  EXPECT_THAT(floats(Model::load(path("model")).run({{"x", Tensor::scalar(3.0F)}}).at("y")),
              Each(3));
}

TEST_F(Save, RefusesSignaturesThatCannotBeCalled) {
  const auto saving = [&](const SignatureValues& values) {
    return [=, this] { save_model(session, path("model"), {.signatures = {{"s", values}}}); };
  };
  EXPECT_THAT(saving({.outputs = {{"y", y}}}), ThrowsMessage<Error>(HasSubstr("need 'x'")));
  EXPECT_THAT(saving({.inputs = {{"x", x}}}), ThrowsMessage<Error>(HasSubstr("no outputs")));
  EXPECT_THAT(saving({.outputs = {{"y", doubling}}}), ThrowsMessage<Error>(HasSubstr("effect")));
  EXPECT_THAT(saving({.outputs = {{"y", Graph().input("z", f32)}}}),
              ThrowsMessage<Error>(HasSubstr("another graph")));
  EXPECT_THAT([&] { save_model(session, path("model"), {}); },
              ThrowsMessage<Error>(HasSubstr("needs a signature")));
}

TEST(WireWriter, RefusesAMessageOverTwoGigabytes) {
  // The pages are never touched, so they take no memory.
  constexpr size_t kSize = size_t{1} << 31;
  const auto bytes = std::make_unique_for_overwrite<char[]>(kSize);
  EXPECT_THAT([&] { WireWriter().bytes(1, {bytes.get(), kSize}); },
              ThrowsMessage<Error>(HasSubstr("larger than 2 GB")));
}

}  // namespace
}  // namespace tenon
