#include "serve/server.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "base/printable.h"
#include "readers/open_model.h"
#include "serve/network/http_server.h"
#include "serve/page/page_data.h"
#include "serve/protocol/rest_routes.h"
#include "serve/protocol/warmup.h"

namespace tenon::serve {
namespace {

enum class Phase { kStarting, kServing, kStopping };
std::atomic<Phase> phase = Phase::kStarting;

/// Before the server serves it has nothing to finish, and a second signal means not to wait.
void handle_stop_signal(int number) {
  constexpr int kSignalStatus = 128;
  if (phase.exchange(Phase::kStopping) != Phase::kServing) ::_exit(kSignalStatus + number);
}

std::optional<std::string> read_if_there(const std::string& folder, std::string_view name) {
  const std::string path = join_path(folder, name);
  if (disk()->kind(folder) != FileSystem::Kind::kFolder ||
      disk()->kind(path) != FileSystem::Kind::kFile) {
    return std::nullopt;
  }
  return disk()->read(path);
}

std::shared_ptr<const Servable> load_servable(const ServerOptions& options, const std::string& name,
                                              int64_t version, const std::string& path) {
  const LoadOptions& load = options.load;
  std::optional<BatchingParameters> batching = load.batching;
  if (load.batches_per_model) {
    const std::optional<std::string> own = read_if_there(path, "batching_params.pbtxt");
    batching = own ? std::optional(parse_batching_parameters(*own)) : std::nullopt;
  }
  core::ModelRequest request = load.request;
  request.path = path;
  const auto servable =
      std::make_shared<const Servable>(name, version, core::open_model(request), batching);
  if (!load.warms_up) return servable;
  if (const std::optional<std::string> records = read_if_there(path, kWarmupFile)) {
    warm_up(servable, *records, load.warmup_repeats, options.protocol);
  } else if (const ServedSignature* signature = servable->find_signature("");
             signature != nullptr && phase == Phase::kServing) {
    // Some set-up waits for the first run. While another version serves, there is time for one.
    rehearse(*signature);
  }
  return servable;
}

/// A command that calls the model with blank inputs, or that describes it if those do not suit it.
std::string curl_line(const Servable& servable, const std::string& site) {
  constexpr size_t kLongestBodyShown = 400;
  const std::string name = percent_encoded(servable.name());
  const std::string url = fmt::format("{}/v1/models/{}", site, name);
  const ServedSignature* signature = servable.find_signature("");
  if (signature == nullptr) signature = &servable.signatures().begin()->second;
  try {
    const std::optional<int64_t> size = rehearse(*signature);
    require(size.has_value(), "it needs real inputs");
    const std::string body = example_json(*signature, *size);
    if (body.size() <= kLongestBodyShown && printable(body, "'") == body) {
      return fmt::format("curl -d '{}' {}:predict", body, url);
    }
    const std::string key =
        servable.find_signature("") != nullptr
            ? ""
            : fmt::format("/{}/{}", servable.version(), percent_encoded(signature->key()));
    return fmt::format("curl -s {}/ui/example/{}{} | curl -d @- {}:predict", site, name, key, url);
  } catch (const Error&) {
    return fmt::format("curl {}/metadata", url);
  }
}

void announce(const ServerOptions& options, const ModelStore& store) {
  const GrpcOptions& grpc = options.grpc;
  const HttpOptions& http = options.http;
  if (!options.prints_example) {
    // Scripts wait for these lines of TensorFlow Serving's.
    if (grpc.port != 0)
      log(fmt::format("Running gRPC ModelServer at {} ...", host_and_port(grpc.host, grpc.port)));
    if (!grpc.socket_path.empty())
      log(fmt::format("Running gRPC ModelServer at UNIX socket {} ...", grpc.socket_path));
    if (http.port != 0)
      log(fmt::format("Exporting HTTP/REST API at:{} ...", host_and_port(http.host, http.port)));
    return;
  }
  const std::string& name = options.models[0].name;
  std::string text = fmt::format("Serving '{}'.\n", printable(name));
  if (grpc.port != 0)
    text += fmt::format("  gRPC           {}\n", host_and_port(grpc.host, grpc.port));
  if (http.port != 0) {
    const bool is_everywhere = http.host == "0.0.0.0" || http.host == "::";
    const std::string site =
        "http://" + host_and_port(is_everywhere ? "127.0.0.1" : http.host, http.port);
    text += fmt::format("  REST and page  {}/\n", site);
    if (store.is_ready())
      text += fmt::format("Try it:\n  {}\n", curl_line(*store.find({name}), site));
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

/// The listeners, and the order in which they stop.
class Listeners {
 public:
  Listeners(const ServerOptions& options, Services& services) : services_(services) {
    if (options.grpc.port != 0 || !options.grpc.socket_path.empty())
      grpc_.emplace(options.grpc, services);
    if (options.http.port != 0) http_.emplace(options.http, services);
  }
  /// Whatever is still open gets an error, which is given a moment to reach its client.
  ~Listeners() {
    services_.dispatcher.stop();
    wait_until_quiet(after(Seconds(1)), Clock::now());
  }
  Listeners(const Listeners&) = delete;
  Listeners& operator=(const Listeners&) = delete;

  void update_health() {
    if (grpc_) grpc_->update_health();
  }

  void drain(Seconds delay, Seconds timeout) {
    services_.is_draining = true;
    update_health();
    std::this_thread::sleep_for(delay);
    if (grpc_) grpc_->stop_listening();
    if (http_) http_->stop_listening();
    // An idle connection may have a request on its way. Its response will close the connection.
    constexpr Seconds kLingering{1};
    wait_until_quiet(after(timeout), after(kLingering));
  }

 private:
  void wait_until_quiet(Clock::time_point deadline, Clock::time_point end_of_lingering) const {
    // A response that gRPC has taken may not have been written yet, so one quiet look is too few.
    constexpr int kQuietLooks = 3;
    for (int quiet = 0; quiet < kQuietLooks && Clock::now() < deadline;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      const bool lingers = http_ && http_->has_connections() && Clock::now() < end_of_lingering;
      const bool is_busy = (grpc_ && grpc_->is_busy()) || (http_ && http_->is_busy());
      quiet = lingers || is_busy ? 0 : quiet + 1;
    }
  }

  Services& services_;
  std::optional<GrpcServer> grpc_;
  std::optional<HttpServer> http_;
};

}  // namespace

void run_server(const ServerOptions& options) {
  std::signal(SIGTERM, handle_stop_signal);
  std::signal(SIGINT, handle_stop_signal);
  ModelStore store(options.models, options.store,
                   [&](const std::string& name, int64_t version, const std::string& path) {
                     return load_servable(options, name, version, path);
                   });
  Metrics metrics;
  Dispatcher dispatcher(options.dispatch, store, metrics);
  Services services{store, dispatcher, metrics, options.protocol};
  phase = Phase::kServing;
  Listeners listeners(options, services);
  announce(options, store);

  constexpr std::chrono::milliseconds kTick{50};
  constexpr int kIdleTicksBeforeRelease = 40;
  int64_t submitted = 0;
  for (int64_t idle_ticks = 0; phase == Phase::kServing; ++idle_ticks) {
    std::this_thread::sleep_for(kTick);
    listeners.update_health();
    const int64_t before = std::exchange(submitted, dispatcher.submitted());
    if (before != submitted || dispatcher.pending() > 0) idle_ticks = 0;
    if (idle_ticks == kIdleTicksBeforeRelease) release_free_memory();
  }
  log("finishing the open requests");
  listeners.drain(options.shutdown_delay, options.shutdown_timeout);
}

}  // namespace tenon::serve
