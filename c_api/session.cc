// Sessions, their options, and loading SavedModels.
#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/disk.h"
#include "base/interruption.h"
#include "base/paths.h"
#include "c_api/boundary.h"
#include "c_api/graph.h"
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

std::vector<Tensor> run(TF_Session& session, std::span<const TF_Output> inputs,
                        std::span<TF_Tensor* const> values, std::span<const TF_Output> outputs,
                        std::span<const TF_Operation* const> operations) {
  require(!outputs.empty() || !operations.empty(), "a run needs an output or a target");

  std::vector<std::string> input_names;
  for (const TF_Output input : inputs) input_names.push_back(name_of(input, "an input"));
  std::vector<core::Feed> feeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    try {
      feeds.push_back({input_names[i], to_tensor(values[i])});
    } catch (const Error&) {
      throw current_error(fmt::format("the input '{}'", input_names[i]));
    }
  }
  std::vector<std::string> fetches;
  for (const TF_Output output : outputs) fetches.push_back(name_of(output, "an output"));
  std::vector<std::string> targets;
  for (const TF_Operation* target : operations) targets.push_back(name_of(target, "a target"));

  const TF_Graph::RunLock lock = session.graph->lock_for_run();
  return session.session->run({.feeds = feeds, .fetches = fetches, .targets = targets});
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
    StopConditions stops = decode_run_options(run_options);
    stops.cancelled = &deref(session, "the session").is_closed;
    if (session->is_closed) fail(Code::kCancelled, "the session has been closed");
    require(run_metadata == nullptr || run_metadata->data == nullptr,
            "the buffer for the run's metadata is not empty");
    std::vector<Tensor> results;
    run_within(stops, [&] {
      results =
          run(*session, array_of(inputs, num_inputs, "inputs"),
              array_of(input_values, num_inputs, "input values"),
              array_of(outputs, num_outputs, "outputs"), array_of(targets, num_targets, "targets"));
    });
    // The message is empty, but bindings take its data for a valid pointer.
    if (run_metadata != nullptr) fill_buffer(run_metadata, {});
    give_each(results, output_values, num_outputs, TF_DeleteTensor,
              [](Tensor& result) { return from_tensor(std::move(result)); });
  });
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return guard(status, [&] {
    deref(session, "the session");
    return list_devices();
  });
}
