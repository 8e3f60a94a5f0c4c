// Sessions, their options, and loading SavedModels.
#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/disk.h"
#include "base/interruption.h"
#include "base/paths.h"
#include "c_api/boundary.h"
#include "c_api/graph.h"
#include "c_api/partial_run.h"
#include "codecs/wire.h"
#include "models/model.h"
#include "models/proto_file.h"
#include "protos/meta_graph.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_SessionOptions {
  std::string target;
  core::SessionConfig config = decode_config({});
  HeldFailure failure;
};

struct TF_Session {
  std::shared_ptr<TF_Graph> graph;
  std::shared_ptr<core::Session> session;
  std::atomic<bool> is_closed = false;

  /// The partial runs that are not finished, by their handles.
  std::map<std::string, std::shared_ptr<PartialRun>, std::less<>> partial_runs = {};
  int64_t partial_run_count = 0;
  std::mutex partial_runs_mutex = {};
};

namespace tenon::c_api {
namespace {

StopConditions decode_run_options(const TF_Buffer* options) {
  constexpr uint32_t kTimeoutInMs = 2;
  if (options == nullptr) return {};
  const std::string_view proto = bytes_of(options, "the run options");
  const int64_t milliseconds = blame_argument("the bytes are not a valid RunOptions",
                                              [&] { return find_integer(proto, kTimeoutInMs); });
  if (milliseconds <= 0) return {};
  return {.timeout = std::chrono::milliseconds(milliseconds)};
}

core::SessionConfig config_of(const TF_SessionOptions* options) {
  if (options == nullptr) return with_chosen_precision(decode_config({}));
  options->failure.raise();
  if (!options->target.empty()) {
    fail(Code::kNotFound, "a session runs in this process, so its target must be empty, not '{}'",
         options->target);
  }
  return with_chosen_precision(options->config);
}

std::string saved_model_file(const std::string& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    std::string path = join_path(folder, name);
    if (disk()->kind(path) == FileSystem::Kind::kFile) return path;
  }
  fail(Code::kNotFound, "'{}' is not a SavedModel's folder: there is no saved_model.pb in it",
       folder);
}

void fill_with_meta_graph(TF_Buffer* buffer, const std::string& path,
                          const core::LoadedModel& model) {
  const core::ProtoFile file(*disk(), path);
  const size_t chosen = core::choose_tags(model.tag_sets, model.tags);
  fill_buffer(buffer, core::split_saved_model(file.wire()).at(chosen));
}

/// By name, as in TensorFlow, so an operation of another graph stands for its namesake.
const std::string& name_of(const TF_Operation* operation, std::string_view what) {
  require(operation != nullptr, "the operation of {} is NULL: is its name misspelt?", what);
  return operation->node->name;
}

std::string name_of(TF_Output output, std::string_view what) {
  return name_of(output.oper, what) + ':' + std::to_string(output.index);
}

std::vector<std::string> names_of(const TF_Output* tensors, int count, std::string_view what) {
  std::vector<std::string> names;
  for (const TF_Output tensor : array_of(tensors, count, "tensors"))
    names.push_back(name_of(tensor, what));
  return names;
}

std::vector<std::string> names_of(const TF_Operation* const* targets, int count) {
  std::vector<std::string> names;
  for (const TF_Operation* target : array_of(targets, count, "targets"))
    names.push_back(name_of(target, "a target"));
  return names;
}

/// They refer to `names`.
std::vector<core::Feed> feeds_of(const std::vector<std::string>& names, TF_Tensor* const* values) {
  std::vector<core::Feed> feeds;
  for (const TF_Tensor* value : array_of(values, std::ssize(names), "input values")) {
    const std::string& name = names[feeds.size()];
    try {
      feeds.push_back({name, to_tensor(value)});
    } catch (const Error&) {
      throw current_error(fmt::format("the input '{}'", name));
    }
  }
  return feeds;
}

TF_Session& open_session(TF_Session* session) {
  if (deref(session, "the session").is_closed)
    fail(Code::kCancelled, "the session has been closed");
  return *session;
}

std::vector<Tensor> run_in(TF_Session& session, StopConditions stops,
                           FunctionRef<std::vector<Tensor>()> work) {
  stops.cancelled = &session.is_closed;
  std::vector<Tensor> results;
  run_within(stops, [&] {
    const TF_Graph::RunLock lock = session.graph->lock_for_run();
    results = work();
  });
  return results;
}

void give_results(std::vector<Tensor>& results, TF_Tensor** places) {
  give_each(results, places, static_cast<int>(results.size()), TF_DeleteTensor,
            [](Tensor& result) { return from_tensor(std::move(result)); });
}

std::shared_ptr<PartialRun> find_partial_run(TF_Session& session, std::string_view handle) {
  const std::lock_guard lock(session.partial_runs_mutex);
  const auto found = session.partial_runs.find(handle);
  require(found != session.partial_runs.end(),
          "the partial run is finished, or was not set up in this session");
  return found->second;
}

}  // namespace

core::SessionConfig decode_config(std::string_view proto) {
  constexpr uint32_t kIntraOpThreads = 2;
  auto threads = static_cast<int32_t>(blame_argument("the bytes are not a valid ConfigProto", [&] {
    return find_integer(proto, kIntraOpThreads);
  }));
  const char* from_environment = std::getenv("TF_NUM_INTRAOP_THREADS");
  if (threads == 0 && from_environment != nullptr) {
    std::from_chars(from_environment, from_environment + std::strlen(from_environment), threads);
  }
  return {.threads = std::max(threads, 0), .check_feed_shapes = false, .files = disk_with_uris()};
}

core::SessionConfig with_chosen_precision(core::SessionConfig config) try {
  const char* name = std::getenv("TENON_PRECISION");
  if (name != nullptr && *name != '\0') config.precision = parse_precision(name);
  return config;
} catch (const Error&) {
  throw current_error("TENON_PRECISION");
}

}  // namespace tenon::c_api

TF_SessionOptions* TF_NewSessionOptions() {
  return guard(nullptr, [] { return new TF_SessionOptions; });
}

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  if (options == nullptr || target == nullptr) return;
  options->failure.attempt([&] { options->target = target; });
}

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t length, TF_Status* status) {
  guard(status, [&] {
    deref(options, "the options").config = decode_config(bytes_of(proto, length, "the config"));
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return guard(status, [&] {
    const TF_Graph::RunLock lock = deref(graph, "the graph").lock_for_run();
    return new TF_Session{
        graph->shared_from_this(),
        std::make_shared<core::Session>(graph->shared_nodes(), config_of(options))};
  });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return guard(status, [&] {
    auto session = std::make_unique<TF_Session>();
    session->graph = deref(graph, "the graph").shared_from_this();
    const StopConditions stops = decode_run_options(run_options);
    core::Tags wanted;
    for (const char* tag : array_of(tags, num_tags, "tags")) {
      wanted.emplace_back(text_of(tag, "a tag"));
    }
    const std::string path = saved_model_file(local_path(text_of(folder, "the folder")));
    core::LoadedModel model;
    run_within(stops, [&] {
      model = core::load_model({.path = path, .tags = wanted, .session = config_of(options)});
    });
    if (model.format != core::ModelFormat::kSavedModel) {
      fail(Code::kNotFound, "'{}' holds a graph without tags, not a SavedModel", path);
    }
    if (meta_graph_def != nullptr) fill_with_meta_graph(meta_graph_def, path, model);
    graph->adopt(std::move(model.graph));
    session->session = std::move(model.session);
    return session.release();
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  guard(status, [&] { deref(session, "the session").is_closed = true; });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  guard(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* run_metadata, TF_Status* status) {
  guard(status, [&] {
    std::ranges::fill(array_of(output_values, num_outputs, "output values"), nullptr);
    const StopConditions stops = decode_run_options(run_options);
    TF_Session& open = open_session(session);
    require(run_metadata == nullptr || run_metadata->data == nullptr,
            "the buffer for the run's metadata is not empty");
    const std::vector<std::string> input_names = names_of(inputs, num_inputs, "an input");
    const std::vector<core::Feed> feeds = feeds_of(input_names, input_values);
    const std::vector<std::string> fetches = names_of(outputs, num_outputs, "an output");
    const std::vector<std::string> effects = names_of(targets, num_targets);
    require(!fetches.empty() || !effects.empty(), "a run needs an output or a target");
    std::vector<Tensor> results = run_in(open, stops, [&] {
      return open.session->run({.feeds = feeds, .fetches = fetches, .targets = effects});
    });
    // The message is empty, but bindings take its data for a valid pointer.
    if (run_metadata != nullptr) fill_buffer(run_metadata, {});
    give_results(results, output_values);
  });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int num_inputs,
                         const TF_Output* outputs, int num_outputs,
                         const TF_Operation* const* targets, int num_targets, const char** handle,
                         TF_Status* status) {
  guard(status, [&] {
    deref(handle, "the place for the handle") = nullptr;
    TF_Session& open = open_session(session);
    require(num_outputs != 0 || num_targets != 0, "a run needs an output or a target");
    const TF_Graph::RunLock graph_lock = open.graph->lock_for_run();
    auto run = std::make_shared<PartialRun>(
        open.graph->nodes(), names_of(inputs, num_inputs, "an input"),
        names_of(outputs, num_outputs, "an output"), names_of(targets, num_targets));
    const std::lock_guard lock(open.partial_runs_mutex);
    const std::string name = std::to_string(open.partial_run_count++);
    auto copy = std::make_unique<char[]>(name.size() + 1);
    name.copy(copy.get(), name.size());
    open.partial_runs.emplace(name, std::move(run));
    *handle = copy.release();
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                    TF_Tensor** output_values, int num_outputs,
                    const TF_Operation* const* /*targets*/, int /*num_targets*/,
                    TF_Status* status) {
  guard(status, [&] {
    std::ranges::fill(array_of(output_values, num_outputs, "output values"), nullptr);
    TF_Session& open = open_session(session);
    const std::shared_ptr<PartialRun> run = find_partial_run(open, text_of(handle, "the handle"));
    const std::vector<std::string> input_names = names_of(inputs, num_inputs, "an input");
    const std::vector<core::Feed> feeds = feeds_of(input_names, input_values);
    const std::vector<std::string> fetches = names_of(outputs, num_outputs, "an output");
    std::vector<Tensor> results =
        run_in(open, {}, [&] { return run->step(*open.session, feeds, fetches); });
    if (run->is_finished()) {
      const std::lock_guard lock(open.partial_runs_mutex);
      open.partial_runs.erase(handle);
    }
    give_results(results, output_values);
  });
}

void TF_DeletePRunHandle(const char* handle) { delete[] handle; }

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return guard(status, [&] {
    deref(session, "the session");
    return list_devices();
  });
}
