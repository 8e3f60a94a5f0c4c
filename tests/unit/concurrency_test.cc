// One session under load. The threads count their rounds, and never the time.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <latch>
#include <thread>

#include "expectations.h"
#include "random_graph.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;

constexpr int kThreads = 8;

/// Whether all the elements are one number, which lies within these bounds.
testing::AssertionResult is_uniform(const Tensor& tensor, int least, int most) {
  const std::span<const float> values = tensor.values<float>();
  const float first = values.front();
  if (first >= least && first <= most && std::ranges::count(values, first) == tensor.size()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << tensor << " is not all one of " << least << " to " << most;
}

/// Calls `work(thread)` on eight threads that start together.
void on_each_thread(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

/// Repeats `work` on a thread of its own, for as long as the result lives.
std::jthread meanwhile(std::function<void()> work) {
  return std::jthread([work = std::move(work)](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(50us)) EXPECT_NO_THROW(work());
  });
}

/// Counts from zero until it meets `end`, and so for ever if that is a fraction.
Value count_to(const Value& end) {
  return while_loop([&](const Value& i) { return not_equal(i, end); },
                    [](const Value& i) { return i + 1; }, {end * 0})[0];
}

/// Layers whose weights all hold the number of their generation, which is then what each element of
/// each result comes to for images of ones. The arithmetic is exact, so a mixture shows.
class Served : public testing::Test {
 protected:
  static constexpr int64_t kChannels = 32;
  static constexpr int kMostGenerations = 10'000;

  Served() {
    const Value matrix = graph.variable("matrix", Tensor::zeros({kChannels, kChannels}));
    const Value filter = graph.variable("filter", Tensor::zeros({3, 3, kChannels, kChannels}));
    const Function dense = trace("dense", {{f32, images.shape()}},
                                 [&](const Value& x) { return matmul(x, matrix) / kChannels; });
    const Value pixels = relu(conv(images, filter)) / kChannels;
    results = {
        relu(matmul(images, matrix)) / kChannels, round(pixels / 9),
        concatenate({dense(images), dense(-images) * -1}),
        map([&](const Value& image) { return matmul(image, matrix) / kChannels; }, {images})[0]};
    for (const Value& variable : {matrix, filter}) {
      replacements.push_back(assign(variable, variable + 1));
      const std::string name = variable.name();
      const Value handle = graph.value(name.substr(0, name.find('/')));
      increments.push_back(raw_op("AssignAddVariableOp", {handle, ones_like(variable)})[0]);
    }
  }

  /// In turn with new tensors and in place.
  void advance() {
    if (generation == kMostGenerations) return;
    session.run({}, {}, generation % 2 == 0 ? replacements : increments);
    ++generation;
  }

  /// Whether the result is of one generation, which was the current one at some time in the run.
  testing::AssertionResult serves(Dice& dice) const {
    const Value result = dice.pick(results);
    const int64_t side = dice.pick<int64_t>({3, 4, 7, 12});
    const Tensor input = Tensor::ones({1 + dice.below(3), side, side, kChannels});
    const int earliest = generation;
    const Tensor found = session.run({{images, input}}, {result})[0];
    return is_uniform(found, earliest, generation + 1);
  }

  Graph graph;
  Value images = graph.input("images", f32, {kUnknown, kUnknown, kUnknown, kChannels});
  std::vector<Value> results;
  std::vector<std::string> replacements;
  std::vector<std::string> increments;
  Session session{graph, {.threads = 2}};
  std::atomic<int> generation = 0;
};

using ThreadedSession = Served;

TEST_F(ThreadedSession, SeesWholeValuesOfVariablesThatAreAssigned) {
  const std::jthread writer = meanwhile([&] { advance(); });
  on_each_thread([&](int thread) {
    Dice dice(thread);
    for (int round = 0; round < 60 || generation < 10; ++round) ASSERT_TRUE(serves(dice));
  });
}

TEST_F(ThreadedSession, LosesNoUpdateInPlace) {
  constexpr int kRounds = 25;
  on_each_thread([&](int) {
    for (int round = 0; round < kRounds; ++round) session.run({}, {}, increments);
  });
  for (const Value& variable : graph.variables()) {
    EXPECT_TRUE(is_uniform(session.run({}, {variable})[0], kThreads * kRounds, kThreads * kRounds));
  }
}

TEST_F(ThreadedSession, DropsPlansThatAreStillRunning) {
  std::vector<Value> sums(150);
  for (int i = 0; i < std::ssize(sums); ++i) sums[i] = sum(images) + i;
  on_each_thread([&](int thread) {
    Dice dice(thread);
    for (int round = 0; round < 60; ++round) {
      const int64_t i = dice.below(std::ssize(sums));
      const Tensor input = Tensor::ones({thread, 1, 1, kChannels});
      ASSERT_EQ(session.run({{images, input}}, {sums[i]})[0].item<float>(), thread * kChannels + i);
    }
  });
}

TEST_F(ThreadedSession, GoesOnBesideRunsThatFailOrAreStopped) {
  const Value end = graph.input("end", f64, Shape::scalar());
  const Value count = count_to(end);
  const auto endless = [&](const RunOptions& options) {
    session.run({{end, Tensor::scalar(0.5)}}, {count}, {}, options);
  };
  const auto throws = [](Code code) {
    return testing::Throws<Error>(testing::Property(&Error::code, code));
  };
  std::atomic<bool> cancel = false;
  on_each_thread([&](int thread) {
    if (thread == 0) {
      EXPECT_THAT([&] { endless({.cancel = &cancel}); }, throws(Code::kCancelled));
    }
    Dice dice(thread);
    for (int round = 0; round < 10; ++round) {
      EXPECT_THAT([&] { endless({.timeout = 100us}); }, throws(Code::kDeadlineExceeded));
      EXPECT_THAT(
          ([&] { session.run({{images, Tensor::ones({1, 1, 1, kChannels})}}, {results[1]}); }),
          throws(Code::kInvalidArgument));
      EXPECT_EQ(session.run({{end, Tensor::scalar(9.0)}}, {count})[0].item<double>(), 9);
      EXPECT_TRUE(serves(dice));
    }
    cancel = true;
  });
}

TEST(ThreadedModel, GivesWhatOneThreadDoes) {
  std::vector<RandomGraph> parts;
  std::vector<ModelSpec> specs;
  for (unsigned seed = 0; seed < 4; ++seed) {
    const RandomGraph& part = parts.emplace_back(seed);
    SignatureValues signature{.outputs = {{"result", part.outputs[0]}}};
    for (const Value& input : part.inputs) signature.inputs[input] = input;
    specs.emplace_back(Session(part.graph), signature);
  }
  const Model alone = concatenate_models(specs, {.threads = 1});
  const Model shared = concatenate_models(specs, {.threads = 1});
  std::vector<std::pair<TensorMap, TensorMap>> requests(6);
  Dice dice(0);
  for (auto& [inputs, outputs] : requests) {
    for (size_t k = 0; k < parts.size(); ++k) {
      for (const auto& [key, tensor] : parts[k].feeds(dice, 1 + dice.below(3))) {
        inputs["graph_" + std::to_string(k) + "_" + key] = tensor;
      }
    }
    outputs = alone.run(inputs);
  }
  on_each_thread([&](int thread) {
    for (size_t round = 0; round < requests.size(); ++round) {
      const auto& [inputs, outputs] = requests[(thread + round) % requests.size()];
      for (const auto& [key, tensor] : shared.run(inputs)) {
        ASSERT_EQ(floats(tensor), floats(outputs.at(key))) << key;
      }
    }
  });
}

TEST(ThreadedTable, ShowsEachInsertionWhole) {
  Graph graph;
  const Value table = graph.raw_op("MutableHashTableV2", {},
                                   {{"key_dtype", DType::kInt64}, {"value_dtype", f32}})[0];
  const Value first = graph.input("first", DType::kInt64, Shape::scalar());
  const Value number = graph.input("number", f32, Shape::scalar());
  const Value keys = first + arange(graph, 0, 64);
  const Value insert = raw_op("LookupTableInsertV2", {table, keys, broadcast_to(number, {64})})[0];
  const Value remove = raw_op("LookupTableRemoveV2", {table, keys})[0];
  const Value found = raw_op("LookupTableFindV2", {table, keys, Tensor::scalar(-1.0F)})[0];
  const Session session(graph);
  on_each_thread([&](int thread) {
    Dice dice(thread);
    for (int round = 0; round < 100; ++round) {
      const TensorMap feeds{{first, Tensor::scalar(64 * dice.below(4))},
                            {number, Tensor::full({}, 100 * thread + round)}};
      if (dice.one_in(2)) session.run(feeds, {}, {dice.one_in(3) ? remove : insert});
      ASSERT_TRUE(is_uniform(session.run(feeds, {found})[0], -1, 100 * kThreads));
    }
  });
}

TEST(ThreadedEager, SharesVariablesAndTraces) {
  const Eager eager({.threads = 2});
  const Value weights = eager.variable("weights", Tensor::zeros({16, 16}));
  const PolymorphicFunction dense("dense", [&](const Value& x) { return matmul(x, weights); });
  const std::jthread writer =
      meanwhile([&, next = 0]() mutable { assign(weights, Tensor::full({16, 16}, ++next % 100)); });
  on_each_thread([&](int thread) {
    for (int round = 0; round < 40; ++round) {
      const Value x = eager.constant(Tensor::ones({1 + (thread + round) % 5, 16}));
      const Value y = round % 2 == 0 ? dense(x) : matmul(x, weights);
      ASSERT_TRUE(is_uniform(to_tensor(y), 0, 16 * 100));
    }
  });
}

class ThreadedFork : public Served {
 protected:
  // ThreadSanitizer does not let the child start threads.
  ThreadedFork() { session = Session(graph, {.threads = 1}); }

  /// Whether a child can run the session in every way, and assign its variables.
  bool works_in_child() {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);  // Ends a child that waits for a lock.
      session.run({}, {}, replacements);
      const Tensor input = Tensor::ones({2, 8, 8, kChannels});
      const bool is_right = std::ranges::all_of(results, [&](const Value& result) {
        const Tensor found = session.run({{images, input}}, {result})[0];
        return static_cast<bool>(is_uniform(found, generation + 1, generation + 2));
      });
      _exit(is_right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }
};

TEST_F(ThreadedFork, CopiesASessionThatOthersRunPlanAndAssign) {
  const Value end = graph.input("end", f64, Shape::scalar());
  const Value count = count_to(end);
  std::vector<Value> unplanned(100);
  for (Value& value : unplanned) value = -results[1];

  std::atomic<bool> cancel = false;
  const std::jthread endless([&] {
    EXPECT_THROW(session.run({{end, Tensor::scalar(0.5)}}, {count}, {}, {.cancel = &cancel}),
                 Error);
  });
  const std::jthread writer = meanwhile([&] { advance(); });
  const std::jthread reader =
      meanwhile([&, dice = Dice(0)]() mutable { ASSERT_TRUE(serves(dice)); });
  const std::jthread planner = meanwhile([&, next = 0]() mutable {
    session.run({{images, Tensor::ones({1, 3, 3, kChannels})}}, {unplanned[++next % 100]});
  });
  for (int child = 0; child < 10 && !HasFailure(); ++child) EXPECT_TRUE(works_in_child());
  cancel = true;
}

// As Python forks while it holds the lock that callbacks need.
TEST_F(ThreadedFork, CopiesASessionThatIsInACallback) {
  std::latch called(1);
  std::latch forked(1);
  const Value waiting = host_callback(images, [&](const Tensor& tensor) {
    called.count_down();
    forked.wait();
    return tensor;
  });
  const std::jthread caller(
      [&] { session.run({{images, Tensor::ones({1, 1, 1, kChannels})}}, {waiting}); });
  called.wait();
  EXPECT_TRUE(works_in_child());
  forked.count_down();
}

}  // namespace
}  // namespace tenon
