#include "base/threads.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/fail.h"

namespace tenon {
namespace {

int64_t sum_below(const Threads& threads, int64_t count) {
  std::atomic<int64_t> sum = 0;
  threads.for_each(count, [&](int64_t index, int) { sum += index; });
  return sum;
}

TEST(Threads, RangesCoverEachItemOnce) {
  for (const int64_t count : {0, 1, 7, 1000}) {
    std::vector<int> visits(count);
    Threads(3).for_ranges(count, 1e6, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_THAT(visits, testing::Each(1));
  }
}

TEST(Threads, OneThreadIsTheCallers) {
  const auto caller = std::this_thread::get_id();
  Threads(1).for_each(100, [&](int64_t, int) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(Threads, LoopsNestAndComeFromManyThreads) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      Threads(2).for_each(50, [](int64_t, int) { EXPECT_EQ(sum_below(Threads(2), 10), 45); });
    });
  }
}

TEST(Threads, AnErrorReachesTheCallerAndLeavesThePoolUsable) {
  const auto failing = [](int64_t index, int) { require(index != 70, "no"); };
  EXPECT_THROW(Threads(2).for_each(100, failing), Error);
  EXPECT_EQ(sum_below(Threads(2), 100), 4950);
}

// Its suite is apart, since ThreadSanitizer does not let such a child start threads.
TEST(Fork, GivesTheChildAPoolOfItsOwn) {
  ASSERT_EQ(sum_below(Threads(2), 100), 4950);
  const pid_t child = fork();
  if (child == 0) _exit(sum_below(Threads(2), 100) == 4950 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tenon
