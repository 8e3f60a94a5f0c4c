#include "serve/versions/model_store.h"

#include <malloc.h>

#include <algorithm>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "serve/versions/folders.h"

namespace tenon::serve {
namespace {

/// The status of a model that has nothing on the disk to load.
constexpr Code kNoVersions = Code::kUnavailable;
constexpr size_t kMostEndedVersionsShown = 32;

int64_t asset_bytes_of(const std::string& path) {
  return stamp_of(join_path(path, "assets")).bytes;
}

}  // namespace

std::string_view state_name(VersionState state) {
  switch (state) {
    case VersionState::kLoading: return "LOADING";
    case VersionState::kAvailable: return "AVAILABLE";
    case VersionState::kUnloading: return "UNLOADING";
    default: return "END";
  }
}

void release_free_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

ModelStore::ModelStore(const ServerConfig& config, StoreOptions options, Loader load)
    : options_(std::move(options)), load_(std::move(load)) {
  const Status status = apply(config);
  const bool can_wait = status.code == kNoVersions && options_.poll_interval > Seconds(0);
  if (!status.is_ok() && !can_wait) throw Error(status.code, status.message);
  thread_ = std::thread(&ModelStore::work, this);
}

ModelStore::~ModelStore() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void ModelStore::reconfigure(ServerConfig config, std::function<void(Status)> done) {
  const std::lock_guard lock(mutex_);
  reconfigurations_.push_back({std::move(config), std::move(done)});
  wake_.notify_one();
}

std::shared_ptr<const Servable> ModelStore::find(const ModelSpec& spec) const {
  require(!spec.name.empty(), "ModelSpec has no name specified.");
  std::optional<int64_t> wanted = spec.version;
  const std::lock_guard lock(mutex_);
  const auto model = models_.find(spec.name);
  if (spec.label) {
    require(model != models_.end() && model->second.labels.contains(*spec.label),
            "Unrecognized servable version label: {}", *spec.label);
    wanted = model->second.labels.at(*spec.label);
  }
  if (model != models_.end()) {
    for (const auto& [number, version] : model->second.versions) {
      if (version.shown.servable && wanted.value_or(number) == number) {
        return version.shown.servable;
      }
    }
  }
  fail(Code::kNotFound, "Servable not found for request: {}",
       wanted ? fmt::format("Specific({}, {})", spec.name, *wanted)
              : fmt::format("Latest({})", spec.name));
}

std::vector<VersionStatus> ModelStore::statuses_of(const Model& model) {
  std::vector<VersionStatus> shown;
  for (const auto& [number, version] : model.versions) {
    shown.push_back(version.shown);
    for (const auto& [label, target] : model.labels) {
      if (target == number) shown.back().labels.push_back(label);
    }
  }
  return shown;
}

std::vector<VersionStatus> ModelStore::status(const ModelSpec& spec) const {
  std::vector<VersionStatus> shown;
  const std::lock_guard lock(mutex_);
  if (const auto model = models_.find(spec.name); model != models_.end()) {
    shown = statuses_of(model->second);
  }
  if (spec.version) {
    std::erase_if(shown, [&](const VersionStatus& each) { return each.number != *spec.version; });
    if (shown.empty()) {
      fail(Code::kNotFound, "Could not find version {} of model {}", *spec.version, spec.name);
    }
  }
  if (shown.empty()) fail(Code::kNotFound, "Could not find any versions of model {}", spec.name);
  return shown;
}

std::map<std::string, std::vector<VersionStatus>> ModelStore::statuses() const {
  std::map<std::string, std::vector<VersionStatus>> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, model] : models_) {
    if (model.is_configured) all[name] = statuses_of(model);
  }
  return all;
}

bool ModelStore::has_model(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  return models_.contains(name);
}

bool ModelStore::is_ready() const {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, model] : models_) {
    const auto is_served = [](const auto& entry) { return entry.second.shown.servable != nullptr; };
    if (model.is_configured && std::ranges::none_of(model.versions, is_served)) return false;
  }
  return true;
}

void ModelStore::work() {
  constexpr Seconds kRetirementInterval{0.01};
  constexpr Seconds kLongestSleep{3600};
  const auto next_after = [](Seconds interval) {
    return interval > Seconds(0) ? after(interval) : Clock::time_point::max();
  };
  Clock::time_point next_poll = next_after(options_.poll_interval);
  Clock::time_point next_config_poll =
      next_after(options_.config_path.empty() ? Seconds(0) : options_.config_poll_interval);
  for (;;) {
    std::optional<Reconfiguration> asked;
    {
      const Clock::time_point latest =
          after(retired_.empty() ? kLongestSleep : kRetirementInterval);
      std::unique_lock lock(mutex_);
      wake_.wait_until(lock, std::min({next_poll, next_config_poll, latest}),
                       [&] { return is_stopping_ || !reconfigurations_.empty(); });
      if (!reconfigurations_.empty()) {
        asked = std::move(reconfigurations_.front());
        reconfigurations_.pop_front();
      } else if (is_stopping_) {
        return;
      }
    }
    if (asked) asked->done(apply(asked->config));
    if (Clock::now() >= next_config_poll) {
      poll_config();
      next_config_poll = next_after(options_.config_poll_interval);
    }
    if (Clock::now() >= next_poll) {
      for (auto& [name, model] : models_) {
        if (model.is_configured) update(model, /*is_asked=*/false);
      }
      next_poll = next_after(options_.poll_interval);
    }
    free_unused();
  }
}

void ModelStore::poll_config() {
  Status status;
  try {
    if (stamp_of(options_.config_path).is_changing) return;
    std::string text = disk()->read(options_.config_path);
    if (text == config_text_) return;
    config_text_ = std::move(text);
    status = apply(parse_server_config(config_text_));
  } catch (const std::exception&) {
    status = current_status();
  }
  if (!status.is_ok()) options_.log(fmt::format("'{}': {}", options_.config_path, status.message));
}

Status ModelStore::apply(const ServerConfig& config) {
  Status worst;
  std::set<std::string_view> names;
  for (const ModelConfig& wanted : config) {
    names.insert(wanted.name);
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = models_.try_emplace(wanted.name, Model{wanted, false});
    Model& model = entry->second;
    model.config = wanted;
    lock.unlock();
    Status status = update(model, /*is_asked=*/true);
    if (!status.is_ok() && (worst.is_ok() || worst.code == kNoVersions)) worst = std::move(status);
    // Until now a new model did not count, so that the server stayed ready while it was loading.
    lock.lock();
    model.is_configured = true;
  }
  for (auto& [name, model] : models_) {
    if (names.contains(name)) continue;
    {
      const std::lock_guard lock(mutex_);
      model.is_configured = false;
    }
    model.config.labels.clear();
    publish(model, {});
  }
  return worst;
}

Status ModelStore::update(Model& model, bool is_asked) {
  const ModelConfig& config = model.config;
  const auto complain = [&](std::string message) {
    if (message != model.last_complaint) options_.log(message);
    model.last_complaint = message;
    return Status{kNoVersions, std::move(message)};
  };
  std::map<int64_t, std::string> paths;
  try {
    paths = list_versions(config);
  } catch (const std::exception&) {
    return complain(current_status().message);  // The storage may be away for only a moment.
  }

  // A version that fails is passed over, so the next lower one is served in its place.
  std::set<int64_t> served;
  Status failure;
  bool has_stand_in = !config.specific_versions;
  for (auto path = paths.rbegin(); path != paths.rend() && served.size() < config.version_count;
       ++path) {
    Status status = offer(model, path->first, path->second, is_asked);
    const auto version = model.versions.find(path->first);
    if (version != model.versions.end() && version->second.shown.servable) {
      served.insert(path->first);
      has_stand_in &= status.is_ok();  // Otherwise it is still the one from an earlier base path.
    }
    if (failure.is_ok()) failure = std::move(status);
  }
  if (served.empty() && !paths.empty()) return failure;  // Whatever is being served stays.

  Status labelling = publish(model, std::move(served));
  if (paths.empty()) {
    return complain(
        fmt::format("No versions of servable {} found under base path {}; a version "
                    "is a folder whose name is a number, such as '1'",
                    config.name, config.base_path));
  }
  model.last_complaint.clear();
  return has_stand_in || failure.is_ok() ? labelling : failure;
}

Status ModelStore::offer(Model& model, int64_t number, const std::string& path, bool is_asked) {
  const std::string& name = model.config.name;
  const auto known = model.versions.find(number);
  if (known != model.versions.end() && known->second.shown.servable && known->second.path == path) {
    // Loading cannot tell that a vocabulary is only half there, so its growth is watched for.
    if (asset_bytes_of(path) <= known->second.asset_bytes) return {};
  }
  const FolderStamp stamp = model.config.is_one_model ? FolderStamp() : stamp_of(path);
  if (stamp.is_changing && !is_asked) return {};

  std::unique_lock lock(mutex_);
  Version& version = model.versions.try_emplace(number, Version{{number}}).first->second;
  if (version.failed_hash != stamp.hash) version.failures = 0;
  const bool is_due =
      version.failures <= options_.load_retries && Clock::now() >= version.next_attempt;
  if (version.failures > 0 && !is_due && !is_asked) return version.failure;
  if (!version.shown.servable) version.shown = {number};
  lock.unlock();

  const Clock::time_point start = Clock::now();
  const int64_t asset_bytes = asset_bytes_of(path);
  std::shared_ptr<const Servable> servable;
  try {
    servable = load_(name, number, path);
    if (!model.config.is_one_model && !is_asked && stamp_of(path).hash != stamp.hash) {
      fail(Code::kAborted, "its files changed while they were read");
    }
  } catch (const std::exception&) {
    servable.reset();
    version.failure = current_status();
  }
  release_free_memory();

  if (!servable) {
    if (!model.config.is_one_model) {
      options_.log(
          fmt::format("cannot load version {} of '{}': {}", number, name, version.failure.message));
    }
    version.failed_hash = stamp.hash;
    ++version.failures;
    version.next_attempt = after(options_.retry_interval);
    lock.lock();
    if (!version.shown.servable) version.shown = {number, VersionState::kEnd, version.failure};
    return version.failure;
  }
  options_.log(fmt::format("loaded version {} of '{}' from '{}' in {:.3f} s", number, name, path,
                           Seconds(Clock::now() - start).count()));
  lock.lock();
  if (version.shown.servable) retired_.push_back(version.shown.servable);
  version = {{number, VersionState::kAvailable, {}, std::move(servable)}, path, asset_bytes};
  return {};
}

/// Moves the labels and withdraws the other versions in one step, so that no request finds a label
/// that leads nowhere.
Status ModelStore::publish(Model& model, std::set<int64_t> served) {
  Status status;
  std::map<std::string, int64_t> labels = model.config.labels;
  std::set<int64_t> held_by_labels;
  for (auto& [label, target] : labels) {
    if (served.contains(target)) continue;
    const auto old = model.labels.find(label);
    const bool is_moved = old != model.labels.end() && old->second != target;
    if (is_moved || !options_.allows_labels_for_unavailable) {
      status = {Code::kFailedPrecondition,
                fmt::format("Request to assign label to version {} of model {}, which is not "
                            "currently available for inference",
                            target, model.config.name)};
    }
    if (is_moved) held_by_labels.insert(target = old->second);
  }
  served.merge(held_by_labels);

  const std::lock_guard lock(mutex_);
  model.labels = std::move(labels);
  size_t ended = 0;
  for (auto entry = model.versions.begin(); entry != model.versions.end();) {
    VersionStatus& shown = entry->second.shown;
    if (shown.servable && !served.contains(shown.number)) {
      shown.state = VersionState::kUnloading;
      retired_.push_back(std::exchange(shown.servable, nullptr));
    }
    // A failed version is remembered, or it would be tried again at each poll.
    const bool is_old = shown.state == VersionState::kEnd && shown.status.is_ok() &&
                        ++ended > kMostEndedVersionsShown;
    entry = is_old ? model.versions.erase(entry) : std::next(entry);
  }
  return status;
}

void ModelStore::free_unused() {
  for (std::shared_ptr<const Servable>& servable : retired_) {
    // No new holder can appear, since nothing else leads to it any more.
    if (servable.use_count() > 1) continue;
    const std::string name = servable->name();
    const int64_t number = servable->version();
    servable.reset();
    release_free_memory();
    options_.log(fmt::format("unloaded version {} of '{}'", number, name));

    const std::lock_guard lock(mutex_);
    auto& versions = models_.at(name).versions;
    const auto version = versions.find(number);
    if (version != versions.end() && version->second.shown.state == VersionState::kUnloading) {
      version->second.shown.state = VersionState::kEnd;
    }
  }
  std::erase(retired_, nullptr);
}

}  // namespace tenon::serve
