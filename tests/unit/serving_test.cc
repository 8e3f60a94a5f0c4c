// The server below its network libraries, which are not built with the sanitizers.
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <thread>

#include "base/busy_core.h"
#include "base/machine.h"
#include "base/memory_files.h"
#include "base/threads.h"
#include "serve/protocol/grpc_messages.h"
#include "serve/protocol/rest_routes.h"
#include "serve/scheduling/dispatcher.h"

namespace tenon::serve {
namespace {

/// Its only output is the square of its only input.
std::shared_ptr<const Servable> squaring_model(const std::string& name, int64_t version,
                                               const std::optional<BatchingParameters>& batching) {
  const std::string graph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "y" op: "Square" input: "x" attr { key: "T" value { type: DT_INT32 } } })";
  return std::make_shared<const Servable>(
      name, version,
      core::load_model({.path = "m.pbtxt", .files = memory_files({{"m.pbtxt", graph}})}), batching);
}

/// A store with the versions 1 and 2 on the disk. The parameter is whether requests are batched.
class ThreadedServing : public testing::TestWithParam<bool> {
 public:
  void SetUp() override {
    base = testing::TempDir() + "serving-XXXXXX";
    ASSERT_NE(::mkdtemp(base.data()), nullptr);
    for (const char* version : {"/1", "/2"}) std::filesystem::create_directory(base + version);
    std::optional<BatchingParameters> batching;
    if (GetParam()) batching = {.max_batch_size = 3, .timeout = std::chrono::microseconds(100)};
    store.emplace(
        config_with(1),
        StoreOptions{.poll_interval = Seconds(0.001), .log = [](std::string_view /*message*/) {}},
        [batching](const std::string& name, int64_t version, const std::string& /*path*/) {
          return squaring_model(name, version, batching);
        });
    dispatcher.emplace(DispatchOptions{.workers = 3, .batch_threads = GetParam() ? 2 : 0}, *store,
                       metrics);
  }
  void TearDown() override {
    dispatcher.reset();
    store.reset();
    std::filesystem::remove_all(base);
  }

  ServerConfig config_with(int64_t version) const {
    return {{.name = "m",
             .base_path = base,
             .specific_versions = std::vector{version},
             .labels = {{"live", version}}}};
  }

  Reply square(int number) {
    Job job{.api = "predict", .arrival = Clock::now(), .deadline = after(Seconds(600))};
    job.decode = [this, number] {
      return decode_rest_inference(RestMethod::kPredict,
                                   R"({"instances": [)" + std::to_string(number) + "]}",
                                   store->find({.name = "m", .label = "live"}), {});
    };
    if (std::optional<Reply> reply = dispatcher->try_at_once(job)) return *reply;
    const auto promise = std::make_shared<std::promise<Reply>>();
    job.reply = [promise](Reply reply) { promise->set_value(std::move(reply)); };
    dispatcher->submit(std::move(job));
    return promise->get_future().get();
  }

  /// Calls the model from several threads until the dispatcher stops, which it does after `work`.
  void under_load(const std::function<void()>& work) {
    std::vector<std::thread> clients;
    for (int client = 0; client < 4; ++client) {
      clients.emplace_back([this, client] {
        for (Reply reply; (reply = square(client)).status.code != Code::kUnavailable; ++answered) {
          EXPECT_EQ(reply.status.message, "");
          EXPECT_EQ(reply.body, R"({"predictions": [)" + std::to_string(client * client) + "]}\n");
          if (dispatcher_has_stopped) break;
        }
      });
    }
    work();
    dispatcher->stop();
    dispatcher_has_stopped = true;
    for (std::thread& client : clients) client.join();
  }

  std::string base;
  Metrics metrics;
  std::optional<ModelStore> store;
  std::optional<Dispatcher> dispatcher;
  std::atomic<int> answered = 0;
  std::atomic<bool> dispatcher_has_stopped = false;
};

TEST_P(ThreadedServing, ALabelMovesWhileRequestsRunAndTheOldVersionsAreFreed) {
  std::vector<std::weak_ptr<const Servable>> replaced;
  under_load([&] {
    for (int swap = 1; swap <= 20; ++swap) {
      replaced.push_back(store->find({"m"}));
      const auto outcome = std::make_shared<std::promise<Status>>();
      store->reconfigure(config_with(1 + swap % 2),
                         [outcome](Status status) { outcome->set_value(std::move(status)); });
      EXPECT_EQ(outcome->get_future().get().message, "");
      EXPECT_EQ(store->find({"m"})->version(), 1 + swap % 2);
      EXPECT_TRUE(store->is_ready());
      EXPECT_FALSE(metrics.to_text().empty());
      for (const int enough = answered + 8; answered < enough;) std::this_thread::yield();
    }
  });
  EXPECT_EQ(dispatcher->pending(), 0);
  EXPECT_GE(metrics.summary("m").requests - metrics.summary("m").errors, answered.load());
  for (const std::weak_ptr<const Servable>& servable : replaced) {
    while (!servable.expired()) std::this_thread::yield();
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, ThreadedServing, testing::Bool());

TEST(Threads, ALoopLeavesBusyCoresAlone) {
  const std::vector<BusyCore> all(available_cores() + 1);
  Threads(8).for_each(1000, [](int64_t /*task*/, int worker) { EXPECT_EQ(worker, 0); });
}

TEST(Serving, OnlyThisMachineIsALocalPeer) {
  for (const char* peer : {"ipv4:127.0.0.1:5", "ipv6:[::1]:5", "ipv6:%5B::1%5D:5",
                           "unix:", "ipv6:%5B::ffff:127.0.0.1%5D:5"}) {
    EXPECT_TRUE(is_local_peer(peer)) << peer;
  }
  for (const char* peer :
       {"ipv4:192.0.2.127:5", "ipv4:12.7.0.1:5", "ipv6:[::1:1]:5", "ipv6:%5B2001:db8::1%5D:5",
        "ipv6:[::ffff:192.0.2.1]:5", "unknown", ""}) {
    EXPECT_FALSE(is_local_peer(peer)) << peer;
  }
}

}  // namespace
}  // namespace tenon::serve
