// Single nodes that once read out of bounds, hung, or took memory past the limits. Some of those
// faults show only under the sanitizers.
#include <gmock/gmock.h>

#include "graph/node_types.h"
#include "ops/registry.h"
#include "runtime/session.h"
#include "tenon/limits.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

using testing::HasSubstr;

constexpr int64_t kVast = int64_t{1} << 40;
constexpr const char* kRuns = "it ran";

struct Row {
  std::string op;
  std::vector<Tensor> inputs;
  Attrs attrs;
  /// A part of the error's message, or `kRuns`.
  std::string outcome;
};

Tensor ints(const Ints& values) { return from_ints(values, i32); }
Tensor number(int32_t value) { return Tensor::scalar(value); }
Tensor zeros(const Shape& shape, DType dtype = f32) { return {dtype, shape}; }
Tensor long_text(const Shape& shape = {}) {
  return Tensor::scalar(std::string(100'000, 'a')).reshaped(shape);
}

/// Runs the node with its inputs constant, or with the first one fed.
std::string outcome_of(const Row& row, bool is_fed) {
  const auto graph = std::make_shared<Graph>();
  Node node = make_node(row.op, {}, row.attrs);
  node.name = "tested";
  std::vector<DType> dtypes;
  for (const Tensor& value : row.inputs) {
    Node constant = make_node("Const", {}, {{"dtype", value.dtype()}, {"value", value}});
    constant.name = std::to_string(graph->size());
    node.inputs.push_back({graph->add(std::move(constant)), 0});
    dtypes.push_back(value.dtype());
  }
  std::vector<Feed> feeds;
  if (is_fed) feeds.push_back({"0", row.inputs[0]});
  const std::vector<std::string> fetches{node.name};
  try {
    resolve_types(node, dtypes);
    graph->add(std::move(node));
    Session(graph, {.threads = 1}).run({.feeds = feeds, .fetches = fetches});
    return kRuns;
  } catch (const Error& error) {
    return error.what();
  }
}

void expect_outcomes(std::initializer_list<Row> rows) {
  set_limits({.tensor_bytes = 4 << 20, .memory_bytes = 64 << 20, .graph_nodes = 1000});
  for (const Row& row : rows) {
    for (const bool is_fed : {false, true}) {
      EXPECT_THAT(outcome_of(row, is_fed), HasSubstr(row.outcome)) << row.op;
    }
  }
  set_limits({});
}

Attrs window(const char* padding, Ints strides = {1, 1, 1, 1}, Ints dilations = {1, 1, 1, 1}) {
  return {
      {"padding", padding}, {"strides", std::move(strides)}, {"dilations", std::move(dilations)}};
}

TEST(HostileNode, AnEmptyTensorCannotHideAVastAxis) {
  const char* refusal = "though it has no elements";
  expect_outcomes({
      {"UniqueV2", {zeros({kVast, 0}), ints({0})}, {}, refusal},
      {"DenseToDenseSetOperation",
       {zeros({kVast, 0}, i32), zeros({kVast, 0}, i32)},
       {{"set_operation", "union"}},
       refusal},
      {"Neg", {zeros({kVast, 0})}, {}, kRuns},
  });
}

TEST(HostileNode, CopiesOfTextAreHeldToTheLimits) {
  const char* refusal = "a text of";
  const Tensor many = zeros({10'000}, i32);
  const Tensor blank = zeros({}, DType::kString);
  std::vector<Tensor> pieces(100, long_text());
  expect_outcomes({
      {"Fill", {ints({10'000}), long_text()}, {}, refusal},
      {"Fill", {ints({10}), long_text()}, {}, kRuns},
      {"Tile", {long_text({1, 1}), ints({100, 100})}, {}, refusal},
      {"PadV2",
       {blank.reshaped({1}), ints({0, 10'000}).reshaped({1, 2}), long_text()},
       {},
       refusal},
      {"OneHot", {many, number(1), long_text(), blank}, {}, refusal},
      {"Gather", {long_text({1}), many}, {}, refusal},
      {"GatherNd", {long_text({1}), many.reshaped({10'000, 1})}, {}, refusal},
      {"SelectV2", {zeros({10'000}, DType::kBool), blank, long_text()}, {}, refusal},
      {"Add", {zeros({10'000}, DType::kString), long_text()}, {}, refusal},
      {"Pack", pieces, {}, refusal},
  });
}

TEST(HostileNode, WorkingMemoryIsHeldToTheLimits) {
  const Tensor line = zeros({1, 1, 20'000, 1});
  const Tensor filter = zeros({1, 20'000, 1, 1});
  expect_outcomes({
      {"DepthwiseConv2dNative", {line, filter}, window("SAME"), "a line of patches"},
      {"Conv2DBackpropFilter",
       {line, ints({1, 20'000, 1, 1}), line},
       window("SAME"),
       "a line of patches"},
      {"CTCBeamSearchDecoder",
       {zeros({20, 1, 50}), ints({20})},
       {{"beam_width", kVast}, {"top_paths", 1}},
       "the beam"},
      {"Split", {number(0), zeros({0})}, {{"num_split", 1 << 20}}, "too many for one node"},
  });
}

}  // namespace
}  // namespace tenon::core
