#include "runtime/session.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/confined_files.h"
#include "base/disk.h"
#include "base/fork.h"
#include "runtime/calls.h"
#include "runtime/executable.h"
#include "runtime/lru_cache.h"
#include "tensor/tensors.h"
#include "transforms/prune.h"
#include "transforms/write_order.h"

namespace tenon::core {
namespace {

constexpr size_t kMostPlans = 64;
// A dataset calls all its functions for each element, so their plans must fit together.
constexpr size_t kMostFunctionPlans = 4096;

/// An executable, and what its feeds' placeholders declare.
struct Prepared {
  std::unique_ptr<Executable> executable;
  std::vector<Shape> feed_shapes = {};
};

void append_to_key(std::string& key, std::string_view name, int tag) {
  const auto length = static_cast<uint32_t>(name.size());
  key.append(reinterpret_cast<const char*>(&length), sizeof length).append(name);
  key += static_cast<char>(tag);
}

/// The first dimension is free, since models are often saved with the batch size they were tried
/// on.
bool fits(const Shape& given, const Shape& declared) {
  if (!declared.has_rank()) return true;
  bool agrees = given.rank() == declared.rank();
  for (int axis = 1; agrees && axis < given.rank(); ++axis) {
    agrees = declared[axis] == kUnknown || declared[axis] == given[axis];
  }
  return agrees;
}

void check_shape(const Feed& feed, const Shape& declared) {
  const Shape& given = feed.value.shape();
  if (fits(given, declared)) return;
  const bool lacks_batch = declared.rank() > 0 && compatible(given, subshape(declared, 1));
  fail("the input '{}' must have the shape {}, but was given {}{}", feed.name, declared, given,
       lacks_batch ? "; add a first dimension for the batch" : "");
}

/// What a plan may rely on for all the feeds that have this one's rank and fit `declared`.
Shape planned_shape(const Feed& feed, Shape declared) {
  if (declared.rank() != feed.value.rank()) return unknown_dims(feed.value.rank());
  if (declared.rank() > 0) declared.set(0, kUnknown);
  return declared;
}

}  // namespace

class Session::State final : public Environment {
 public:
  State(std::shared_ptr<const Graph> graph, SessionConfig config)
      : graph_(std::move(graph)), config_(std::move(config)) {}

  const Graph& graph() const { return *graph_; }
  const SessionConfig& config() const { return config_; }
  Resources& resources() override { return resources_; }

  FileSystem& files() override { return *files_; }

  /// Gives their first values to the variables that were built since the last run.
  void initialize() {
    if (initialized_.load(std::memory_order_acquire) == graph_->initializers.size()) return;
    const ForkGuard fork_guard;
    const std::lock_guard lock(initializing_mutex_);
    for (; initialized_ < graph_->initializers.size(); ++initialized_) {
      const NodeId initializer = graph_->initializers[initialized_];
      make_executable([&] { return cut(*graph_, {}, {}, {&initializer, 1}); }, 0)->run([](size_t) {
        return Tensor();
      });
    }
  }

  std::vector<Tensor> run(RunRequest request) {
    // The same feeds in another order take the same plan.
    std::vector<Feed> sorted;
    if (!std::ranges::is_sorted(request.feeds, {}, &Feed::name)) {
      sorted.assign(request.feeds.begin(), request.feeds.end());
      std::ranges::stable_sort(sorted, {}, &Feed::name);
      request.feeds = sorted;
    }
    std::string key;
    key.reserve(kUsualKeyLength);
    for (const Feed& feed : request.feeds) {
      require(feed.value.is_valid(), "the input '{}' was given no tensor", feed.name);
      append_to_key(key, feed.name, static_cast<int>(feed.value.dtype()));
      key += static_cast<char>(feed.value.rank());
    }
    for (const std::string& fetch : request.fetches) append_to_key(key, fetch, kFetchTag);
    for (const std::string& target : request.targets) append_to_key(key, target, kTargetTag);
    auto prepared = find_or_prepare(cache_, key, [&] { return prepare(request, true); });

    for (size_t i = 0; i < prepared->feed_shapes.size(); ++i) {
      if (fits(request.feeds[i].value.shape(), prepared->feed_shapes[i])) continue;
      if (config_.check_feed_shapes) check_shape(request.feeds[i], prepared->feed_shapes[i]);
      append_to_key(key, {}, kUndeclaredTag);
      prepared = find_or_prepare(cache_, key, [&] { return prepare(request, false); });
      break;
    }
    Executable& executable = *prepared->executable;
    if (request.only_prepares) {
      executable.prepare();
      return {};
    }
    std::vector<Tensor> results = executable.run(
        [&](size_t i) {
          const Tensor& value = request.feeds[i].value;
          return executable.may_keep_arguments() ? value.clone() : value;
        },
        request.profile, request.placements);
    for (Tensor& result : results) {
      if (!is_unique(result)) result = result.clone();
    }
    return results;
  }

  std::vector<Tensor> call(const FunctionAttr& function, std::vector<Tensor> arguments) override {
    const NestedCall nested(function);
    std::string key;
    append_to_key(key, function.name, kFunctionTag);
    for (const Tensor& argument : arguments) key += static_cast<char>(argument.dtype());
    return find_or_prepare(function_cache_, key, [&] { return prepare(function.name, arguments); })
        ->executable->run([&](size_t i) { return std::move(arguments[i]); });
  }

 private:
  // In a key, a name ends with one of these, or with a feed's dtype and rank.
  static constexpr int kFetchTag = -1;
  static constexpr int kTargetTag = -2;
  static constexpr int kFunctionTag = -3;
  static constexpr int kUndeclaredTag = -4;
  static constexpr size_t kUsualKeyLength = 128;

  std::shared_ptr<Prepared> find_or_prepare(LruCache<Prepared>& cache, const std::string& key,
                                            FunctionRef<Prepared()> make) {
    if (auto cached = cache.find(key)) return cached;
    // Threads that want the same new plan wait for the first of them, and others do not wait.
    const std::lock_guard planning(planning_mutex_);
    if (auto cached = cache.find(key)) return cached;
    return cache.keep(key, std::make_shared<Prepared>(make()));
  }

  std::unique_ptr<Executable> make_executable(std::function<Body()> make_body,
                                              size_t argument_count) {
    return std::make_unique<Executable>(std::move(make_body), argument_count, graph_->functions,
                                        config_, *this);
  }

  Prepared prepare(const RunRequest& request, bool trusts_placeholders) {
    std::vector<CutFeed> feeds;
    std::vector<Shape> shapes;
    for (const Feed& feed : request.feeds) {
      const Output tensor = graph_->output_named(feed.name);
      const DType declared = graph_->dtype_of(tensor);
      require(declared == feed.value.dtype() || declared == DType::kInvalid,
              "the input '{}' must be {}, but was given {}", feed.name, declared,
              feed.value.dtype());
      shapes.push_back(trusts_placeholders ? declared_shape((*graph_)[tensor.node])
                                           : Shape::unknown());
      if (config_.check_feed_shapes) check_shape(feed, shapes.back());
      feeds.push_back({tensor, feed.value.dtype(), planned_shape(feed, shapes.back())});
    }
    std::vector<Output> fetches;
    for (const std::string& name : request.fetches) fetches.push_back(graph_->output_named(name));
    std::vector<NodeId> targets;
    for (const std::string& name : request.targets) targets.push_back(graph_->node_named(name));
    const auto make_body = [=, this] {
      Body body = cut(*graph_, feeds, fetches, targets);
      order_writes(body, *graph_);
      return body;
    };
    return {make_executable(make_body, feeds.size()), std::move(shapes)};
  }

  Prepared prepare(const std::string& function, const std::vector<Tensor>& arguments) {
    const std::vector<DType> dtypes = dtypes_of(arguments);
    const Node call = make_call({function}, dtypes, graph_->functions);
    const size_t result_count = call.attr<std::vector<DType>>("Tout").size();
    return {
        make_executable([=] { return body_around(call, dtypes, result_count); }, dtypes.size())};
  }

  const std::shared_ptr<const Graph> graph_;
  const SessionConfig config_;
  const std::shared_ptr<FileSystem> files_ =
      config_.files ? config_.files : confined_files(disk(), {});
  Resources resources_;
  std::mutex initializing_mutex_;
  std::atomic<size_t> initialized_ = 0;
  std::mutex planning_mutex_;
  LruCache<Prepared> cache_{kMostPlans};
  LruCache<Prepared> function_cache_{kMostFunctionPlans};
};

Session::Session(std::shared_ptr<const Graph> graph, SessionConfig config)
    : state_(std::make_unique<State>(std::move(graph), std::move(config))) {}

Session::~Session() = default;

std::vector<Tensor> Session::run(const RunRequest& request) {
  std::vector<Tensor> results;
  enter([&](Environment&) { results = state_->run(request); });
  return results;
}

void Session::enter(FunctionRef<void(Environment&)> work) {
  run_guarded([&] {
    state_->initialize();
    work(*state_);
  });
}

const Graph& Session::graph() const { return state_->graph(); }

const SessionConfig& Session::config() const { return state_->config(); }

Resources& Session::resources() { return state_->resources(); }

}  // namespace tenon::core
