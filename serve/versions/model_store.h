// The models that are served, and the thread that keeps their versions in step with the disk.
//
// That one thread does all the loading and unloading, so no request waits for either. A version is
// published only once it is loaded and warm, and those that it replaces are withdrawn after that.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "serve/versions/servable.h"
#include "serve/versions/status.h"

namespace tenon::serve {

/// Which model a request is for. Without a version or a label, that is the highest version.
struct ModelSpec {
  std::string name = {};
  std::optional<int64_t> version = {};
  std::optional<std::string> label = {};
  std::string signature = {};
};

/// With TensorFlow Serving's numbering.
enum class VersionState { kLoading = 20, kAvailable = 30, kUnloading = 40, kEnd = 50 };
/// "AVAILABLE".
std::string_view state_name(VersionState state);

struct VersionStatus {
  int64_t number = 0;
  VersionState state = VersionState::kLoading;
  /// Why it could not be loaded.
  Status status = {};
  /// Null unless it is available.
  std::shared_ptr<const Servable> servable = {};
  std::vector<std::string> labels = {};
};

struct StoreOptions {
  /// Zero turns off the polling of the base paths.
  Seconds poll_interval{1};
  /// A file that is read again at this interval, unless that is zero.
  std::string config_path = {};
  Seconds config_poll_interval{0};
  /// A version whose files change is always tried again.
  int load_retries = 5;
  Seconds retry_interval{60};
  bool allows_labels_for_unavailable = false;
  void (*log)(std::string_view message) = serve::log;
};

class ModelStore {
 public:
  /// Throws if the version cannot be served.
  using Loader = std::function<std::shared_ptr<const Servable>(
      const std::string& name, int64_t version, const std::string& path)>;

  /// Loads the models before it returns. Throws if one has versions and none of them loads. One
  /// that has no version yet is waited for.
  ModelStore(const ServerConfig& config, StoreOptions options, Loader load);
  ~ModelStore();

  /// Replaces the config, and calls `done` from the store's thread once its models are loaded.
  void reconfigure(ServerConfig config, std::function<void(Status)> done);

  /// The version stays loaded for as long as the result is held. Throws if it is not available.
  std::shared_ptr<const Servable> find(const ModelSpec& spec) const;
  /// From the highest version down. Throws if the store knows of none.
  std::vector<VersionStatus> status(const ModelSpec& spec) const;
  /// The same for each model of the config, by name.
  std::map<std::string, std::vector<VersionStatus>> statuses() const;
  bool has_model(std::string_view name) const;
  /// Whether each model of the config has a version to serve.
  bool is_ready() const;

 private:
  struct Version {
    VersionStatus shown;
    std::string path = {};
    int64_t asset_bytes = 0;
    // Of the attempts that have failed since the files last changed.
    size_t failed_hash = 0;
    int failures = 0;
    Status failure = {};
    Clock::time_point next_attempt = {};
  };
  struct Model {
    ModelConfig config;
    bool is_configured = true;
    std::map<int64_t, Version, std::greater<>> versions = {};
    /// Those of the config, but one whose version is not served yet stays where it was.
    std::map<std::string, int64_t> labels = {};
    std::string last_complaint = {};
  };
  struct Reconfiguration {
    ServerConfig config;
    std::function<void(Status)> done;
  };

  void work();
  void poll_config();
  // With `is_asked`, somebody waits for the outcome, so nothing is put off until a later poll.
  Status apply(const ServerConfig& config);
  Status update(Model& model, bool is_asked);
  Status offer(Model& model, int64_t number, const std::string& path, bool is_asked);
  Status publish(Model& model, std::set<int64_t> served);
  void free_unused();
  static std::vector<VersionStatus> statuses_of(const Model& model);

  const StoreOptions options_;
  const Loader load_;

  // Only the store's thread changes `models_`, so it reads them without the lock.
  mutable std::mutex mutex_;
  std::map<std::string, Model, std::less<>> models_;
  std::deque<Reconfiguration> reconfigurations_;
  bool is_stopping_ = false;
  std::condition_variable wake_;

  /// Withdrawn, and waiting for their last request to end.
  std::vector<std::shared_ptr<const Servable>> retired_;
  std::string config_text_;
  std::thread thread_;
};

/// Gives the memory that the allocator holds unused back to the system.
void release_free_memory();

}  // namespace tenon::serve
