#include <gmock/gmock.h>

#include <random>

#include "expectations.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

float number(Evaluator& eval, const Value& value) { return eval.value(value).item<float>(); }

std::vector<int64_t> runs(const Evaluator& eval, const std::vector<Value>& values) {
  std::vector<int64_t> counts;
  counts.reserve(values.size());
  for (const Value& value : values) counts.push_back(eval.status(value).runs);
  return counts;
}

/// Counts what truly ran, whatever the evaluator believes.
Value counted(const Value& x, int& calls) {
  return host_callback(x, [&calls](const Tensor& tensor) {
    ++calls;
    return tensor;
  });
}

struct Evaluating : testing::Test {
  Graph graph;
  Value x = graph.input("x", f32);
  Value y = graph.input("y", f32, Shape::scalar());
};

TEST_F(Evaluating, RunsOnlyDescendantsAgain) {
  int above = 0;
  int below = 0;
  const Value product = matmul(counted(x, above), Tensor::ones({3, 3}));
  const Value sum = product + y;
  const Value z = 2 * counted(sum, below) + 1;
  Evaluator eval({z});
  eval.assign(x, Tensor::ones({3, 3}));
  eval.assign(y, 3.0F);
  EXPECT_THAT(floats(eval.value(z)), Each(13));
  eval.assign(y, 1);
  EXPECT_TRUE(eval.status(product).is_valid);
  EXPECT_FALSE(eval.status(z).is_valid);
  EXPECT_THAT(floats(eval.value(z)), Each(9));
  EXPECT_THAT(floats(eval.evaluate()[0]), Each(9));
  EXPECT_THAT(runs(eval, {product, sum, z}), ElementsAre(1, 2, 2));
  EXPECT_EQ(std::pair(above, below), std::pair(1, 2));
  eval.assign(x, Tensor::zeros({1, 3}));
  EXPECT_THAT(floats(eval.value(z)), ElementsAre(3, 3, 3));
  EXPECT_THAT(runs(eval, {product, sum, z}), ElementsAre(2, 3, 3));
  EXPECT_EQ(std::pair(above, below), std::pair(2, 3));
}

TEST_F(Evaluating, ComputesOnlyWhatIsAskedForAndConstantsOnce) {
  const Value constant = exp(graph.constant(Tensor::scalar(0.0F)));
  const Value left = x * constant;
  const Value right = y + constant;
  Evaluator eval({left, right});
  eval.assign(y, 2);
  EXPECT_EQ(number(eval, right), 3);
  EXPECT_THAT(runs(eval, {constant, left, right}), ElementsAre(1, 0, 1));
  eval.assign(x, right);
  EXPECT_EQ(number(eval, left), 3);
  EXPECT_THAT(runs(eval, {constant, left, right}), ElementsAre(1, 1, 1));
}

TEST_F(Evaluating, NamesWhatCannotBeAssignedOrRead) {
  const Value one = graph.constant(Tensor::scalar(1.0F));
  const Value z = named(y + one, "z");
  const Value count = graph.input("count", DType::kInt32);
  Evaluator eval({z});
  EXPECT_THAT([&] { eval.value(z); }, refuses("the input 'y' has not been assigned"));
  EXPECT_THAT([&] { eval.assign(one, 2); },
              refuses("'Const' cannot be assigned: it is a constant"));
  EXPECT_THAT([&] { eval.assign(z, 2); }, refuses("'z' cannot be assigned"));
  EXPECT_THAT([&] { eval.assign(y, Tensor::ones({2})); },
              refuses("'y' must be float32[], but was given float32[2]"));
  EXPECT_THAT([&] { eval.assign(y, Tensor::scalar(1.0)); }, refuses("was given float64[]"));
  EXPECT_THAT([&] { eval.assign(y, Tensor()); }, refuses("'y:0' was given no tensor"));
  EXPECT_THAT([&] { eval.assign(count, 0.5); }, refuses("0.5 cannot be held in int32"));
  EXPECT_THAT([&] { eval.value(Graph().input("other", f32)); }, refuses("another graph"));
  EXPECT_THAT([&] { Evaluator(std::vector<Value>()); }, refuses("at least one output"));
  eval.assign(y, 2);
  EXPECT_EQ(number(eval, z), 3);
}

TEST_F(Evaluating, PropagatesShapesAndOutlivesAMismatch) {
  const Value product = named(matmul(tanh(x), Tensor::ones({3, 5})), "product");
  Evaluator eval({product});
  EXPECT_FALSE(eval.status(product).shape.is_known());
  eval.assign(x, Tensor::ones({2, 3}));
  EXPECT_EQ(eval.status(product).shape, Shape({2, 5}));
  EXPECT_EQ(eval.status(product).runs, 0);
  eval.assign(x, Tensor::ones({2, 4}));
  EXPECT_THAT([&] { eval.value(product); }, refuses("float32[2,4]"));
  EXPECT_FALSE(eval.status(product).is_valid);
  eval.assign(x, Tensor::ones({7, 3}));
  EXPECT_EQ(eval.value(product).shape(), Shape({7, 5}));
}

TEST_F(Evaluating, DrawsAgainAtEachEvaluationAndNotBetween) {
  const Value noise = random_uniform(graph, {16}, {.seed = 1});
  const Value steady = exp(y);
  const Value twice = 2 * noise;
  const Value shifted = noise + steady;
  Evaluator eval({twice, shifted});
  eval.assign(y, 0);
  const std::vector<float> first = floats(eval.value(twice));
  EXPECT_EQ(floats(eval.value(shifted))[0], first[0] / 2 + 1);
  EXPECT_EQ(floats(eval.value(noise))[0], first[0] / 2);
  const std::vector<float> second = floats(eval.evaluate()[0]);
  EXPECT_NE(second, first);
  EXPECT_EQ(floats(eval.value(shifted))[0], second[0] / 2 + 1);
  EXPECT_EQ(eval.status(steady).runs, 1);
}

TEST_F(Evaluating, FeedsOutputsBackAllAtOnce) {
  const Value b = graph.variable("b", 1.0);
  const Value next = y + b;
  Evaluator eval({next});
  eval.assign(y, 0);
  eval.feed_back(b, y);
  eval.feed_back(next, b);
  std::vector<float> fibonacci(6);
  for (float& term : fibonacci) term = eval.step()[0].item<float>();
  EXPECT_THAT(fibonacci, ElementsAre(1, 2, 3, 5, 8, 13));
  EXPECT_THAT([&] { eval.feed_back(next, y); }, refuses("'y:0' is fed back already"));
  EXPECT_THAT([&] { eval.feed_back(y > 0, x); }, refuses("cannot feed it: that is bool[]"));
}

TEST_F(Evaluating, SharesVariablesWithASession) {
  const Value w = graph.variable("w", 2.0);
  const Value squared = square(w);
  const Value z = squared + y;
  const Value grow = assign(w, w + 1);
  const Session session(graph);
  Evaluator eval({z}, session);
  eval.assign(y, 1);
  EXPECT_EQ(number(eval, z), 5);
  eval.assign(y, 2);
  EXPECT_EQ(number(eval, z), 6);
  EXPECT_EQ(eval.status(squared).runs, 1);
  session.run({}, {}, {grow});
  EXPECT_FALSE(eval.status(z).is_valid);
  EXPECT_EQ(number(eval, z), 11);
  eval.assign(w, 5);
  EXPECT_EQ(session.run({}, {squared})[0].item<float>(), 25);

  Evaluator separate({squared, grow});
  EXPECT_EQ(separate.evaluate()[0].item<float>(), 4);
  EXPECT_EQ(separate.evaluate()[0].item<float>(), 9);
  EXPECT_EQ(number(separate, w), 4);
  EXPECT_EQ(number(eval, w), 5);
}

TEST_F(Evaluating, KeepsAFrozenValueUntilItIsUnfrozen) {
  const Value doubled = 2 * x;
  const Value z = -doubled + y;
  Evaluator eval({z});
  eval.assign(x, 1);
  eval.assign(y, 0);
  eval.freeze(doubled);
  EXPECT_EQ(number(eval, z), -2);
  eval.assign(x, 5);
  EXPECT_TRUE(eval.status(z).is_valid && eval.status(doubled).is_frozen);
  eval.assign(y, 1);
  EXPECT_EQ(number(eval, z), -1);
  eval.unfreeze(doubled);
  EXPECT_EQ(number(eval, z), -9);
  eval.freeze(x);
  EXPECT_THAT([&] { eval.assign(x, 2); }, refuses("'x' cannot be assigned: it is frozen"));
}

TEST_F(Evaluating, RecyclesIntermediatesUnlessTheyAreKept) {
  std::vector<Value> chain{x};
  for (int i = 0; i < 8; ++i) chain.push_back(tan(chain.back()));
  const Tensor input = Tensor::ones({1024});
  Evaluator eval({chain[8]});
  eval.assign(x, input);
  eval.evaluate();
  EXPECT_EQ(eval.activation_bytes(), input.bytes().size());
  EXPECT_EQ(eval.status(chain[2]).block, 0);
  EXPECT_EQ(eval.describe(chain[3]),
            "#4 Tan_2:0 (Tan) float32[1024], invalid, recycled, block 0, 1 run");
  const std::vector<float> recomputed = floats(eval.value(chain[3]));
  EXPECT_THAT(runs(eval, {chain[3], chain[4]}), ElementsAre(2, 1));

  for (const Value& value : chain) eval.keep(value);
  eval.assign(x, input);
  eval.evaluate();
  EXPECT_EQ(eval.activation_bytes(), 8 * input.bytes().size());
  EXPECT_NE(eval.status(chain[2]).block, eval.status(chain[3]).block);
  EXPECT_EQ(floats(eval.value(chain[3])), recomputed);
  EXPECT_EQ(eval.status(chain[3]).runs, 3);
}

TEST_F(Evaluating, FusesExceptAcrossAKeptValue) {
  const Value image = graph.input("image", f32, {1, 4, 4, 2});
  const Value features = conv(image, Tensor::full({1, 1, 2, 8}, -1));
  const Value z = relu(features);
  for (const bool keeps : {false, true}) {
    Evaluator eval({z});
    if (keeps) eval.keep(features);
    eval.assign(image, Tensor::ones(image.shape()));
    EXPECT_THAT(floats(eval.value(z)), Each(0));
    EXPECT_EQ(eval.status(features).block.has_value(), keeps);
    EXPECT_THAT(floats(eval.value(features)), Each(-2));
  }
}

TEST_F(Evaluating, SharesNoTensorWithTheUser) {
  const Value z = -x;
  Evaluator eval({z});
  Tensor given = Tensor::ones({4});
  eval.assign(x, given);
  given.values<float>()[0] = 7;
  Tensor first = eval.value(z);
  first.values<float>()[1] = 7;
  EXPECT_THAT(floats(eval.value(z)), Each(-1));
  eval.assign(x, Tensor::zeros({4}));
  eval.value(z);
  EXPECT_THAT(floats(given), ElementsAre(7, 1, 1, 1));
  EXPECT_THAT(floats(first), ElementsAre(-1, 7, -1, -1));
}

TEST_F(Evaluating, TakesHalvesDefaultsAndLaterNodes) {
  const Value half = graph.input("half", DType::kFloat16);
  const Value offset = raw_op("PlaceholderWithDefault", {y}, {{"shape", Shape::scalar()}})[0];
  const Value z = cast(square(half) + cast(offset, DType::kFloat16), f32);
  Evaluator eval({z});
  eval.assign(half, 3);
  eval.assign(y, 1);
  EXPECT_EQ(number(eval, z), 10);
  eval.assign(offset, 2);
  EXPECT_EQ(number(eval, z), 11);
  eval.assign(y, 5);
  EXPECT_EQ(number(eval, z + y), 16);
  EXPECT_EQ(eval.status(z).runs, 2);
}

TEST_F(Evaluating, RunsABranchAsAWhole) {
  const std::vector<Value> sides = raw_op("Switch", {exp(x), y > 0});
  const Value negated = -sides[1];
  const Value chosen = raw_op("Merge", {2 * sides[0], negated})[0];
  const Value scale = graph.input("scale", f32);
  const Value z = chosen * scale;
  Evaluator eval({z});
  eval.assign(x, 0);
  eval.assign(y, 1);
  eval.assign(scale, 1);
  EXPECT_EQ(number(eval, z), -1);
  eval.assign(scale, 3);
  EXPECT_EQ(number(eval, z), -3);
  EXPECT_EQ(eval.status(chosen).runs, 1);
  EXPECT_EQ(number(eval, negated), -1);
  eval.assign(y, -1);
  EXPECT_THAT([&] { eval.value(negated); }, refuses("in a branch that was not taken"));
  EXPECT_THAT([&] { eval.freeze(negated); }, refuses("inside a branch or a loop"));
  EXPECT_EQ(number(eval, z), 6);
}

// Doubles `x`, and adds noise to `noise`, until `x` passes `limit`. The noise comes from a
// function.
constexpr const char* kLoop = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "limit" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "bound" op: "Enter" input: "limit" attr { key: "frame_name" value { s: "f" } }
         attr { key: "is_constant" value { b: true } } }
  node { name: "enter" op: "Enter" input: "x" attr { key: "frame_name" value { s: "f" } } }
  node { name: "enter2" op: "Enter" input: "x" attr { key: "frame_name" value { s: "f" } } }
  node { name: "merge" op: "Merge" input: ["enter", "next"] }
  node { name: "merge2" op: "Merge" input: ["enter2", "next2"] }
  node { name: "less" op: "Less" input: ["merge", "bound"] }
  node { name: "go" op: "LoopCond" input: "less" }
  node { name: "switch" op: "Switch" input: ["merge", "go"] }
  node { name: "switch2" op: "Switch" input: ["merge2", "go"] }
  node { name: "body" op: "Identity" input: "switch:1" }
  node { name: "twice" op: "AddV2" input: ["body", "body"] }
  node { name: "jittered" op: "jitter" input: "switch2:1" }
  node { name: "next" op: "NextIteration" input: "twice" }
  node { name: "next2" op: "NextIteration" input: "jittered" }
  node { name: "power" op: "Exit" input: "switch" }
  node { name: "noise" op: "Exit" input: "switch2" }
  library { function {
    signature { name: "jitter" input_arg { name: "a" type: DT_FLOAT }
                output_arg { name: "b" type: DT_FLOAT } }
    node_def { name: "shape" op: "Shape" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
    node_def { name: "draw" op: "RandomUniform" input: "shape:output:0"
               attr { key: "T" value { type: DT_INT32 } }
               attr { key: "dtype" value { type: DT_FLOAT } } }
    node_def { name: "sum" op: "AddV2" input: ["a", "draw:output:0"]
               attr { key: "T" value { type: DT_FLOAT } } }
    ret { key: "b" value: "sum:z:0" } } }
)";

TEST(EvaluatingALoadedGraph, RunsALoopOnceForAllItsResults) {
  const Graph graph = Graph::parse(kLoop);
  const Value power = graph.value("power");
  const Value noise = graph.value("noise");
  Evaluator eval({power, noise});
  eval.assign(graph.value("x"), 1);
  eval.assign(graph.value("limit"), 100);
  EXPECT_EQ(number(eval, power), 128);
  const float first = number(eval, noise);
  EXPECT_THAT(runs(eval, {power, noise}), ElementsAre(1, 1));
  EXPECT_NE(eval.evaluate()[1].item<float>(), first);
  eval.assign(graph.value("limit"), 5);
  EXPECT_EQ(number(eval, power), 8);
}

TEST_F(Evaluating, TakesALongChain) {
  constexpr int kLength = 50'000;
  Value last = x;
  for (int i = 0; i < kLength; ++i) last = last + y;
  Evaluator eval({last});
  eval.assign(x, 0);
  for (const float step : {1.0F, 2.0F}) {
    eval.assign(y, step);
    EXPECT_EQ(number(eval, last), kLength * step);
  }
  EXPECT_THAT(to_dot(eval), HasSubstr("float32 100000"));
}

/// A graph that grows and is edited at random must always give what a session does. Small tensors
/// are interpreted, and large ones planned.
TEST(EvaluatingASheet, AgreesWithASessionAsItGrows) {
  for (const int64_t length : {3, 600}) {
    std::mt19937 random(length);
    Graph graph;
    const Session session(graph);
    TensorMap feeds;
    std::vector<Value> inputs;
    std::vector<Value> cells{graph.variable("w", Tensor::ones({length}))};
    const auto any_of = [&](const std::vector<Value>& all) { return all[random() % all.size()]; };
    const auto add_input = [&] {
      cells.push_back(inputs.emplace_back(graph.input("x" + std::to_string(inputs.size()), f32)));
    };
    const auto add_formula = [&] {
      const Value a = any_of(cells);
      cells.push_back(random() % 2 == 0 ? cells.emplace_back(a * 0.5) + 1 : a - sin(any_of(cells)));
    };
    for (int i = 0; i < 8; ++i) add_input();
    for (int i = 0; i < 60; ++i) add_formula();
    Evaluator eval({cells.end() - 30, cells.end()}, session);
    const auto edit = [&](const Value& input) {
      eval.assign(input, feeds[input] = Tensor::full({length}, random() % 9));
    };
    std::ranges::for_each(inputs, edit);
    for (int round = 0; round < 150; ++round) {
      if (round % 25 == 24) {
        add_input();
        edit(inputs.back());
      }
      if (round % 3 == 0) add_formula();
      round % 10 == 0 ? eval.assign(cells[0], Tensor::full({length}, round)) : edit(any_of(inputs));
      const Value wanted = round % 2 == 0 ? cells.back() : any_of(cells);
      EXPECT_THAT(
          floats(eval.value(wanted)),
          testing::Pointwise(testing::FloatNear(1e-3F), floats(session.run(feeds, {wanted})[0])));
    }
  }
}

TEST_F(Evaluating, ComputesOnlyAFormulaThatIsAdded) {
  std::vector<Value> chain{x};
  for (int i = 0; i < 100; ++i) chain.push_back(chain.back() + 1);
  const Value total = chain.back() + y;
  Evaluator eval({total});
  eval.assign(x, 0);
  eval.assign(y, 5);
  EXPECT_EQ(number(eval, total), 105);
  const Value added = total * chain[10];
  EXPECT_EQ(number(eval, added), 1050);
  eval.assign(y, 0);
  EXPECT_EQ(number(eval, added), 1000);
  // The value in the middle of the chain was not kept until the formula needed it.
  EXPECT_THAT(runs(eval, {chain[10], chain[11], total, added}), ElementsAre(2, 1, 2, 2));
}

TEST_F(Evaluating, DrawsNodesWithTheirStatus) {
  const Value z = tan(x * x) + y;
  EXPECT_THAT(to_dot(graph),
              AllOf(HasSubstr(R"(n0 [label="#0 x\nPlaceholder, 2 readers\nfloat32[...]"];)"),
                    HasSubstr("n3 -> n4;"), Not(HasSubstr("valid"))));
  Evaluator eval({z});
  eval.assign(x, Tensor::ones({2}));
  eval.assign(y, 3);
  eval.evaluate();
  EXPECT_THAT(to_dot(eval),
              AllOf(HasSubstr(R"(#1 y\nPlaceholder, 1 reader\nfloat32 3\nvalid, kept)"),
                    HasSubstr(R"(float32[2]\ninvalid, recycled, block 0, 1 run")"),
                    HasSubstr(R"(fillcolor="0.000 0.3 1")")));
}

TEST(Widening, LeavesEvaluatorsAndShapesGood) {
  Graph graph = Graph::parse(R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "y" op: "fourth_power" input: "x" }
      library { function {
        signature { name: "fourth_power"
                    input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT } }
        node_def { name: "a" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
        node_def { name: "b" op: "Square" input: "a:y" attr { key: "T" value { type: DT_FLOAT } } }
        ret { key: "y" value: "b:y" } } })");
  const Value x = graph.value("x");
  const Value y = graph.value("y");
  const Shape& shape = y.shape();
  Evaluator eval({y});
  eval.assign(x, 2);
  EXPECT_EQ(number(eval, y), 16);
  EXPECT_EQ(number(eval, gradient(y, x)), 32);
  EXPECT_EQ(number(eval, y), 16);
  EXPECT_EQ(shape, y.shape());
}

TEST(Drawing, KeepsNamesAsText) {
  const Graph graph = Graph::parse(R"(node { name: "a\"]; \\N &lt; \n" op: "NoOp" })");
  EXPECT_THAT(to_dot(graph), HasSubstr(R"("#0 a\"]; \\N &amp;lt; \\n\nNoOp, 0 readers")"));
}

}  // namespace
}  // namespace tenon
