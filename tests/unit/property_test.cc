// What must hold for any graph, tried on random ones. TENON_TEST_GRAPHS sets how many.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>

#include "api/handles.h"
#include "codecs/text_format.h"
#include "codecs/text_printer.h"
#include "protos/graph_def.h"
#include "random_graph.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

constexpr unsigned kUsualGraphs = 40;
// Of a tensor's largest element, or of 1. Fused steps sum in another order.
constexpr float kRounding = 2e-4F;
constexpr float kNoTolerance = 0;

/// Gives `check` each graph and dice for its own use, and stops at the first that fails.
template <class Check>
void for_each_graph(const Check& check) {
  const char* given = std::getenv("TENON_TEST_GRAPHS");
  const unsigned count = std::max<unsigned>(given != nullptr ? std::stoi(given) : 0, kUsualGraphs);
  for (unsigned seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("the graph of seed " + std::to_string(seed));
    Dice dice(~seed);
    EXPECT_NO_THROW(check(RandomGraph(seed, seed % 8 == 0 ? 16 : 6), dice));
  }
}

void expect_close(const Tensors& found, const Tensors& wanted, float tolerance) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_EQ(found[i].shape(), wanted[i].shape()) << "result " << i;
    float largest = 1;
    for (const float value : wanted[i].values<float>())
      largest = std::max(largest, std::abs(value));
    for (int64_t at = 0; at < wanted[i].size(); ++at) {
      ASSERT_NEAR(found[i].data<float>()[at], wanted[i].data<float>()[at], tolerance * largest)
          << "result " << i << ", element " << at;
    }
  }
}

Names names_of(const std::vector<Value>& values) { return {values.begin(), values.end()}; }

Session open_session(const Graph& graph, const core::SessionConfig& config) {
  return Handles::wrap(
      graph, std::make_shared<core::Session>(Handles::unwrap(graph).shared_graph(), config));
}

Session unoptimized(const Graph& graph) {
  return open_session(graph, {.threads = 1, .fuse = false, .reuse_buffers = false});
}

/// The two sessions have the random graph's names. They run at changing batch sizes, before, during
/// and after an update of the variables.
void expect_same_runs(const RandomGraph& random, Dice& dice, const Session& tested,
                      const Session& reference, float tolerance) {
  for (const int64_t batch : {2, 1, 3, 2, 2}) {
    const TensorMap feeds = random.feeds(dice, batch);
    const Names targets = batch == 3 ? Names{random.update} : Names();
    expect_close(tested.run(feeds, names_of(random.outputs), targets),
                 reference.run(feeds, names_of(random.outputs), targets), tolerance);
  }
}

/// Adds the ops of the steps that one run takes.
void note_steps(const Session& session, const RandomGraph& random, Dice& dice,
                std::set<std::string>& ops) {
  const TensorMap tensors = random.feeds(dice, 1);
  std::vector<core::Feed> feeds;
  for (const auto& [name, tensor] : tensors) feeds.push_back({name, tensor});
  std::vector<core::StepRecord> steps;
  Handles::unwrap(session).run(
      {.feeds = feeds, .fetches = names_of(random.outputs), .profile = &steps});
  for (const core::StepRecord& step : steps) {
    if (step.count > 0) ops.insert(step.op);
  }
}

TEST(AnyGraph, GivesTheSameWhenFused) {
  std::set<std::string> ops;
  for_each_graph([&](const RandomGraph& random, Dice& dice) {
    const Session fused(random.graph, {.threads = 1});
    expect_same_runs(random, dice, fused, unoptimized(random.graph), kRounding);
    note_steps(fused, random, dice, ops);
  });
  if (HasFailure()) return;
  EXPECT_THAT(ops, testing::IsSupersetOf({"_FusedProduct", "_FusedConvolution", "_FusedDepthwise",
                                          "_Formula", "_Chain", "_Contraction", "_Attention",
                                          "_Item", "Switch", "NextIteration"}));
}

/// Finite elements must be close by their own size, which an outlier elsewhere does not excuse, and
/// the others must be of the same kind.
void expect_alike(const Tensor& found, const Tensor& wanted, float tolerance) {
  ASSERT_EQ(found.shape(), wanted.shape());
  for (int64_t at = 0; at < wanted.size(); ++at) {
    const float got = found.data<float>()[at];
    const float value = wanted.data<float>()[at];
    if (got == value || (std::isnan(got) && std::isnan(value))) continue;
    ASSERT_TRUE(std::isfinite(value)) << "element " << at << " is " << got << ", not " << value;
    ASSERT_NEAR(got, value, tolerance * std::max(1.0F, std::abs(value))) << "element " << at;
  }
}

/// Puts `odd` in one pixel of a graph's first input. `compare` gets a result when fused, the same
/// unfused, and what that was without the odd pixel.
template <class Compare>
void try_odd_pixel(const RandomGraph& random, Dice& dice, float odd, const Compare& compare) {
  const Session fused(random.graph, {.threads = 1});
  const Session plain = unoptimized(random.graph);
  TensorMap feeds = random.feeds(dice, 2);
  const std::vector<Value> fetches{dice.pick(random.layers), random.outputs[0]};
  const Tensors usual = plain.run(feeds, names_of(fetches));
  Tensor& image = feeds.at(random.inputs[0].name());
  const int64_t channels = image.shape()[-1];
  const int64_t pixel = dice.below(image.size() / channels);
  std::fill_n(image.data<float>() + pixel * channels, dice.one_in(2) ? 1 : channels, odd);
  const Tensors found = fused.run(feeds, names_of(fetches));
  const Tensors wanted = plain.run(feeds, names_of(fetches));
  for (size_t i = 0; i < wanted.size(); ++i) compare(found[i], wanted[i], usual[i]);
}

TEST(AnyGraph, GivesTheSameWhenFusedOnNanAndInfinities) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  int64_t unusual = 0;
  for_each_graph([&](const RandomGraph& random, Dice& dice) {
    for (const float odd : {std::nanf(""), kInfinity, -kInfinity}) {
      SCOPED_TRACE(odd);
      try_odd_pixel(
          random, dice, odd, [&](const Tensor& found, const Tensor& wanted, const Tensor&) {
            expect_alike(found, wanted, kRounding);
            unusual += std::ranges::count_if(wanted.values<float>(),
                                             [](float value) { return !std::isfinite(value); });
          });
    }
  });
  EXPECT_GT(unusual, 0);
}

// What depends on a huge value may be lost in its rounding, fused or not. The rest must not notice.
TEST(AnyGraph, KeepsAnOutlierFromOtherElementsWhenFused) {
  int64_t unaffected = 0;
  for_each_graph([&](const RandomGraph& random, Dice& dice) {
    for (const float odd : {1e6F, -1e9F}) {
      SCOPED_TRACE(odd);
      try_odd_pixel(
          random, dice, odd, [&](Tensor found, const Tensor& wanted, const Tensor& usual) {
            for (int64_t at = 0; at < wanted.size(); ++at) {
              const bool is_affected = wanted.data<float>()[at] != usual.data<float>()[at];
              if (is_affected) found.data<float>()[at] = wanted.data<float>()[at];
              unaffected += is_affected ? 0 : 1;
            }
            expect_alike(found, wanted, kRounding);
          });
    }
  });
  EXPECT_GT(unaffected, 0);
}

TEST(AnyGraph, GivesTheSameWhenSimplified) {
  int shrunk = 0;
  for_each_graph([&](const RandomGraph& random, Dice& dice) {
    std::vector<Value> kept = random.outputs;
    kept.push_back(random.update);
    const Graph simple = simplify(random.graph, kept, {.inputs = random.inputs});
    expect_same_runs(random, dice, unoptimized(simple), unoptimized(random.graph), kRounding);
    shrunk += simple.nodes().size() < random.graph.nodes().size() ? 1 : 0;
  });
  if (HasFailure()) return;
  EXPECT_GT(shrunk, kUsualGraphs / 2);
}

// A gradient reads values long after they were computed, which is what tries reuse.
TEST(AnyGraph, GivesTheSameBitsWithAndWithoutReuse) {
  for_each_graph([](RandomGraph random, Dice& dice) {
    if (dice.one_in(3)) random.outputs.push_back(gradient(random.outputs[0], random.inputs[0]));
    const bool fuses = !dice.one_in(3);
    expect_same_runs(
        random, dice, open_session(random.graph, {.threads = 1, .fuse = fuses}),
        open_session(random.graph, {.threads = 1, .fuse = fuses, .reuse_buffers = false}),
        kNoTolerance);
  });
}

std::string encoded(const Graph& graph) {
  return core::encode_graph_def(Handles::unwrap(graph).graph());
}

TEST(AnyGraph, IsUnchangedByItsBinaryAndTextForms) {
  for_each_graph([](const RandomGraph& random, Dice& dice) {
    const std::string binary = encoded(random.graph);
    const std::string text = wire_to_text(binary, kGraphDefType);
    const Graph from_binary = Graph::parse(binary);
    const Graph from_text = Graph::parse(text);
    EXPECT_TRUE(encoded(from_binary) == binary);
    EXPECT_TRUE(wire_to_text(encoded(from_text), kGraphDefType) == text);

    const core::Graph& built = Handles::unwrap(random.graph).graph();
    Names initializers;
    for (const core::NodeId id : built.initializers) initializers.push_back(built[id].name);
    for (const Graph& read : {from_binary, from_text}) {
      const Session session(read, {.threads = 1});
      session.run({}, {}, initializers);
      expect_same_runs(random, dice, session, Session(random.graph, {.threads = 1}), kNoTolerance);
    }
  });
}

TensorMap in_scope(const std::string& scope, const TensorMap& feeds) {
  TensorMap renamed;
  for (const auto& [name, tensor] : feeds) renamed[scope + name] = tensor;
  return renamed;
}

// The two graphs have the same names for their nodes and variables, and now and then are the same.
TEST(AnyGraph, GivesTheSameWhenMerged) {
  for_each_graph([](const RandomGraph& first, Dice& dice) {
    const int64_t side = first.inputs[0].shape()[1];
    const RandomGraph second = dice.one_in(4) ? first : RandomGraph(dice.below(1 << 30), side);
    const auto spec = [](const RandomGraph& random) {
      return GraphSpec{random.graph, {}, {random.inputs[0]}, {random.outputs[0]}};
    };
    const bool chains = dice.one_in(2);
    const MergedGraph merged =
        (chains ? chain_graphs : concatenate_graphs)({spec(first), spec(second)});
    const Session together(merged.graph, {.threads = 1});
    const Session former = unoptimized(first.graph);
    const Session latter = unoptimized(second.graph);

    for (const int64_t batch : {2, 3}) {
      const TensorMap early = first.feeds(dice, batch);
      TensorMap late = second.feeds(dice, batch);
      TensorMap feeds = in_scope("graph_0/", early);
      feeds.merge(in_scope("graph_1/", late));
      const Tensor joint = former.run(early, {first.outputs[0]}, {first.update})[0];
      if (chains) {
        feeds.erase("graph_1/" + second.inputs[0].name());
        late[second.inputs[0]] = joint;
      }
      const Names fetches{merged.output_names[0].at(first.outputs[0]), merged.outputs.back()};
      expect_close(together.run(feeds, fetches, {"graph_0/" + first.update.name()}),
                   {joint, latter.run(late, {second.outputs[0]})[0]}, kRounding);
    }
  });
}

/// An evaluator under random requests, beside a session that computes everything from scratch.
class IncrementalTrial {
 public:
  IncrementalTrial(const RandomGraph& random, Dice& dice)
      : random_(random), dice_(dice), given_(random.feeds(dice, kBatch)) {
    for (const Value& input : random.inputs) evaluator_.assign(input, given_.at(input));
  }

  void take_turn() {
    const Value layer = dice_.pick(random_.layers);
    switch (dice_.below(10)) {
      case 0:
      case 1: return assign_input(dice_.pick(random_.inputs));
      case 2: return assign_variable(dice_.pick(random_.graph.variables()));
      case 3: return evaluator_.keep(layer);
      case 4: return toggle_frozen(layer);
      default: return compare(dice_.one_in(2) ? layer : random_.outputs[0]);
    }
  }

 private:
  static constexpr int64_t kBatch = 2;

  void assign_input(const Value& input) {
    evaluator_.assign(input, given_[input] = random_.feeds(dice_, kBatch).at(input));
  }

  void assign_variable(const Value& variable) {
    const Value scaled = variable * 0.875;
    evaluator_.assign(variable, scratch_.run({}, {scaled}, {assign(variable, scaled)})[0]);
  }

  void toggle_frozen(const Value& layer) {
    if (given_.erase(layer) != 0) return evaluator_.unfreeze(layer);
    given_.emplace(layer, scratch_.run(given_, {layer})[0]);
    evaluator_.freeze(layer);
  }

  void compare(const Value& value) {
    SCOPED_TRACE(evaluator_.describe(value));
    expect_close({evaluator_.value(value)}, scratch_.run(given_, {value}), kRounding);
  }

  const RandomGraph& random_;
  Dice& dice_;
  TensorMap given_;  // The inputs, and the layers that are frozen.
  Evaluator evaluator_{random_.outputs, SessionOptions{.threads = 1}};
  Session scratch_ = unoptimized(random_.graph);
};

TEST(AnyGraph, GivesTheSameIncrementallyAsFromScratch) {
  for_each_graph([](const RandomGraph& random, Dice& dice) {
    IncrementalTrial trial(random, dice);
    for (int turn = 0; turn < 24; ++turn) trial.take_turn();
  });
}

}  // namespace
}  // namespace tenon
