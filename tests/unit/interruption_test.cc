#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <thread>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;

auto throws(Code code) { return testing::Throws<Error>(testing::Property(&Error::code, code)); }

/// Counts from zero until it meets its input, and so for ever if that is a fraction.
class Counting : public testing::Test {
 protected:
  double count_to(double end, const RunOptions& options) const {
    return session_.run({{end_, Tensor::scalar(end)}}, {count_}, {}, options)[0].item<double>();
  }

 private:
  Graph graph_;
  Value end_ = graph_.input("end", f64, Shape::scalar());
  Value count_ = while_loop([this](const Value& i) { return not_equal(i, end_); },
                            [](const Value& i) { return i + 1; }, {end_ * 0})[0];
  Session session_{graph_};
};

TEST_F(Counting, StopsAtTheTimeoutAndStaysUsable) {
  EXPECT_THAT([&] { count_to(0.5, {.timeout = 10ms}); }, throws(Code::kDeadlineExceeded));
  EXPECT_EQ(count_to(5000, {}), 5000);
  EXPECT_EQ(count_to(5000, {.timeout = std::chrono::hours::max()}), 5000);
}

using ThreadedCounting = Counting;

TEST_F(ThreadedCounting, IsCancelledFromAnotherThread) {
  std::atomic<bool> cancel = false;
  EXPECT_EQ(count_to(5000, {.cancel = &cancel}), 5000);
  const std::jthread other([&] {
    std::this_thread::sleep_for(10ms);
    cancel = true;
  });
  EXPECT_THAT([&] { count_to(0.5, {.cancel = &cancel}); }, throws(Code::kCancelled));
  EXPECT_EQ(count_to(3, {}), 3);
}

TEST_F(Counting, DoesNotStartIfALimitIsReachedAlready) {
  const std::atomic<bool> cancel = true;
  EXPECT_THAT([&] { count_to(0, {.cancel = &cancel}); }, throws(Code::kCancelled));
  EXPECT_THAT([&] { count_to(0, {.timeout = 0s}); }, throws(Code::kDeadlineExceeded));
}

TEST(Loading, StopsAnEndlessInitialiser) {
  Graph graph;
  const Value zero = graph.constant(Tensor::scalar(0.0));
  const Value count = while_loop([](const Value& i) { return i >= 0; },
                                 [](const Value& i) { return i + 1; }, {zero})[0];
  const std::string folder = testing::TempDir() + "tenon_endless_" + std::to_string(getpid());
  save_model(Session(graph), folder,
             {.signatures = {{"serving_default", {.outputs = {{"zero", zero}}}}},
              .setup = {group({count})}});
  EXPECT_THAT([&] { Model::load(folder, {.init = {.timeout = 50ms}}); },
              throws(Code::kDeadlineExceeded));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tenon
