#include "serve/flags.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <map>

#include "base/disk.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/paths.h"
#include "base/text.h"

namespace tenon::serve {
namespace {

enum class Support {
  kHonoured,
  kIgnored,  // It cannot matter here, and is accepted with a note.
  kRefused,  // Unless its value is the default, it stops the start.
};

struct Flag {
  std::string_view name;
  /// The default, which is "true" or "false" for a switch.
  std::string_view value;
  /// For one that is not honoured, this is the reason.
  std::string_view help;
  Support support = Support::kHonoured;
};

constexpr std::string_view kOneLoader = "one thread loads and unloads, and no request waits for it";
constexpr std::string_view kSharedWorkers = "REST and gRPC share the threads of --workers";
constexpr std::string_view kOnlyProcessor = "Tenon runs on the processor";
constexpr std::string_view kNoLite = "Tenon does not run TensorFlow Lite's models";
constexpr std::string_view kNoTensorFlow = "it configures the inside of TensorFlow";

// clang-format off
constexpr auto kFlags = std::to_array<Flag>({
    {"model_name", "default", "The name of the model in --model_base_path or --model"},
    {"model_base_path", "", "A folder with a numbered folder for each version"},
    {"model_config_file", "", "A ModelServerConfig, in place of the two above"},
    {"model_config_file_poll_wait_seconds", "0", "How often that file is read again; 0 is never"},
    {"model", "", "Any model that Tenon opens, or a folder of versions"},
    {"checkpoint", "", "The checkpoint that has the variables of --model"},
    {"saved_model_tags", "serve", "Which graph of a SavedModel"},
    {"precision", "float32", "Of the products with weights: float32, bfloat16 or int8"},
    {"mixed_precision", "", "bfloat16 is the same as --precision=bfloat16"},
    {"file_system_poll_wait_seconds", "1", "How often new versions are looked for; 0 is never"},
    {"max_num_load_retries", "5", "How often a failed version whose files stay the same is tried again"},
    {"load_retry_interval_micros", "60000000", "The time between those tries"},
    {"allow_version_labels_for_unavailable_models", "false", "Let a new label name a version that is not there yet"},
    {"enable_model_warmup", "true", "Run a version's warm-up records before it serves"},
    {"num_request_iterations_for_warmup", "0", "How often each record is run; 0 is once"},

    {"host", "0.0.0.0", "The address to listen on"},
    {"port", "8500", "The port for gRPC; 0 is none"},
    {"grpc_socket_path", "", "A Unix socket for gRPC"},
    {"grpc_channel_arguments", "", "Such as grpc.max_connection_age_ms=2000, with commas between them"},
    {"grpc_timeout_in_ms", "600000", "The deadline of a call that has none of its own; 0 is none"},
    {"ssl_config_file", "", "An SSLConfig, which makes gRPC use TLS"},
    {"allow_remote_reload", "false", "Take a reload request, which can load any path, from other machines"},
    {"enable_grpc_healthcheck_service", "true", "The health service is always on"},
    {"enable_serialization_as_tensor_content", "false", "Put gRPC's results in tensor_content"},
    {"enable_signature_method_name_check", "false", "Refuse a signature whose method name does not suit the call"},
    {"rest_api_port", "0", "The port for REST, the probes, the metrics and the page; 0 is none"},
    {"rest_api_timeout_in_ms", "30000", "The deadline of a REST request; 0 is none"},
    {"rest_api_enable_cors_support", "false", "Let pages from any site call the REST API"},
    {"monitoring_config_file", "", "A MonitoringConfig, which moves the metrics or turns them off"},

    {"enable_batching", "false", "Run requests together"},
    {"batching_parameters_file", "", "The BatchingParameters"},
    {"enable_per_model_batching_parameters", "false", "Batch each model by its own batching_params.pbtxt"},
    {"workers", "0", "How many requests run at once; 0 is two for each core, and at least four"},
    {"tensorflow_intra_op_parallelism", "0", "The most threads that one run uses; 0 is one for each core"},
    {"tensorflow_session_parallelism", "0", "The same"},
    {"max_request_bytes", "536870912", "The largest request, also once it is unzipped"},
    {"max_pending_requests", "1024", "Refuse requests while so many are unanswered"},
    {"max_queue_seconds", "5", "Refuse requests while the queue is expected to take this long"},
    {"shutdown_delay_seconds", "0", "How long new requests are still taken after SIGTERM"},
    {"shutdown_timeout_seconds", "25", "How long the open requests may take after that"},
    {"version", "false", "Print the version"},
    {"help", "false", "Print this"},

    {"rest_api_num_threads", "", kSharedWorkers, Support::kIgnored},
    {"grpc_max_threads", "", kSharedWorkers, Support::kIgnored},
    {"num_load_threads", "", kOneLoader, Support::kIgnored},
    {"num_unload_threads", "", kOneLoader, Support::kIgnored},
    {"tensorflow_inter_op_parallelism", "", "a run's ops follow each other", Support::kIgnored},
    {"flush_filesystem_caches", "true", "Tenon keeps no cache of files", Support::kIgnored},
    {"remove_unused_fields_from_bundle_metagraph", "true", kNoTensorFlow, Support::kIgnored},
    {"per_process_gpu_memory_fraction", "", kOnlyProcessor, Support::kIgnored},
    {"skip_initialize_tpu", "false", kOnlyProcessor, Support::kIgnored},
    {"xla_gpu_compilation_enabled", "false", kOnlyProcessor, Support::kIgnored},
    {"xla_cpu_compilation_enabled", "false", "Tenon runs XLA's ops without it", Support::kIgnored},
    {"num_tflite_pools", "", kNoLite, Support::kIgnored},
    {"num_tflite_interpreters_per_pool", "", kNoLite, Support::kIgnored},
    {"enable_profiler", "true", "there is no profiler service; use 'tenon bench --profile'", Support::kIgnored},

    {"prefer_tflite_model", "false", kNoLite, Support::kRefused},
    {"use_alts_credentials", "false", "Tenon has no ALTS; use --ssl_config_file", Support::kRefused},
    {"platform_config_file", "", kNoTensorFlow, Support::kRefused},
    {"tensorflow_session_config_file", "", kNoTensorFlow, Support::kRefused},
    {"thread_pool_factory_config_file", "", kNoTensorFlow, Support::kRefused},
});
// clang-format on

[[noreturn]] void refuse_flag(std::string_view name, std::string_view cause) {
  throw UsageError(fmt::format("--{}: {}", name, cause));
}

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

/// The values of all the flags.
class Flags {
 public:
  explicit Flags(std::span<const char* const> words) {
    for (const std::string_view word : words) add(word);
  }

  bool is_given(std::string_view name) const { return given_.contains(name); }

  std::string text(std::string_view name) const {
    return std::string(is_given(name) ? given_.at(name) : find(name).value);
  }

  bool is_on(std::string_view name) const { return text(name) == "true"; }

  template <class T>
  T number(std::string_view name, T least, T most) const {
    const std::string word = text(name);
    const char* const end = word.data() + word.size();
    T value = 0;
    const auto [stop, error] = std::from_chars(word.data(), end, value);
    if (error == std::errc() && stop == end && value >= least && value <= most) return value;
    refuse_flag(name, fmt::format("'{}' is not a number from {} to {}", word, least, most));
  }

  Seconds seconds(std::string_view name) const {
    return Seconds(number<double>(name, 0, kLongest));
  }

  /// Zero or less means no deadline.
  Seconds timeout(std::string_view name) const {
    const int milliseconds = number(name, INT32_MIN, INT32_MAX);
    return milliseconds > 0 ? Seconds(std::chrono::milliseconds(milliseconds)) : Seconds(kLongest);
  }

  /// Gives the file that the flag names to `parse`.
  template <class Parse>
  auto file(std::string_view name, Parse parse) const try {
    return parse(disk()->read(text(name)));
  } catch (const Error&) {
    throw current_error(fmt::format("--{}={}", name, text(name)));
  }

 private:
  static constexpr double kLongest = 1e9;

  static const Flag& find(std::string_view name) {
    const auto* flag = std::ranges::find(kFlags, name, &Flag::name);
    if (flag != kFlags.end()) return *flag;
    std::vector<std::string> names;
    for (const Flag& known : kFlags) names.emplace_back(known.name);
    throw UsageError(fmt::format("there is no flag '--{}'{}", name, suggest(name, names)));
  }

  void add(std::string_view word) {
    if (word.empty()) return;  // A script's unset variable.
    if (!word.starts_with("--")) {
      throw UsageError(fmt::format("'{}' is not a flag; write --NAME=VALUE, or see --help", word));
    }
    const size_t equals = word.find('=');
    const Flag& flag = find(word.substr(2, equals - 2));
    const bool has_value = equals != std::string_view::npos;
    std::string_view value = has_value ? word.substr(equals + 1) : "true";
    if (flag.value == "true" || flag.value == "false") {
      if (value == "1" || value == "True") value = "true";
      if (value == "0" || value == "False") value = "false";
      if (value != "true" && value != "false") refuse_flag(flag.name, "it is either true or false");
    } else if (!has_value) {
      refuse_flag(flag.name, fmt::format("it needs a value, as in --{}=VALUE", flag.name));
    }
    if (flag.support == Support::kRefused && value != flag.value) {
      refuse_flag(flag.name, fmt::format("it is not supported: {}", flag.help));
    }
    if (flag.support == Support::kIgnored)
      log(fmt::format("--{} has no effect: {}", flag.name, flag.help));
    given_[flag.name] = value;
  }

  std::map<std::string_view, std::string_view> given_;
};

std::string help_text() {
  std::string text =
      "Serves models over gRPC and REST, as TensorFlow Serving does.\n\n"
      "Usage: tensorflow_model_server --NAME=VALUE...\n";
  std::optional<Support> section;
  for (const Flag& flag : kFlags) {
    if (std::exchange(section, flag.support) != flag.support) {
      constexpr const char* kTitles[] = {"Flags, with their defaults", "Accepted, with no effect",
                                         "Not supported"};
      text += fmt::format("\n{}:\n", kTitles[static_cast<int>(flag.support)]);
    }
    text += fmt::format("  --{}={}\n      {}\n", flag.name, flag.value, flag.help);
  }
  return text;
}

/// A folder is one of versions if one of them holds something, and it has no model of its own.
bool has_versions(const std::string& path) {
  if (disk()->kind(path) != FileSystem::Kind::kFolder) return false;
  bool has_number = false;
  for (const std::string& name : disk()->list(path)) {
    if (name.starts_with("saved_model.pb")) return false;
    has_number |= name.find_first_not_of("0123456789") == std::string::npos &&
                  disk()->kind(join_path(path, name)) == FileSystem::Kind::kFolder;
  }
  return has_number;
}

/// "digits" for "models/digits.pb", and for "digits/saved_model.pb".
std::string name_from_path(const std::string& text) {
  std::filesystem::path path = std::filesystem::absolute(text).lexically_normal();
  if (!path.has_filename() || path.filename().string().starts_with("saved_model.pb"))
    path = path.parent_path();
  const bool is_folder = disk()->kind(path) == FileSystem::Kind::kFolder;
  const std::string name = is_folder ? path.filename() : path.stem();
  return name.empty() ? "default" : name;
}

void choose_models(const Flags& flags, ServerOptions& options) {
  const std::string model = flags.text("model");
  if (!flags.text("model_config_file").empty()) {
    options.models = flags.file("model_config_file", parse_server_config);
    options.store.config_path = flags.text("model_config_file");
    options.store.config_poll_interval = flags.seconds("model_config_file_poll_wait_seconds");
  } else if (!model.empty()) {
    const std::string name =
        flags.is_given("model_name") ? flags.text("model_name") : name_from_path(model);
    options.models = {{name, model, !has_versions(model)}};
    options.prints_example = true;
  } else if (!flags.text("model_base_path").empty()) {
    options.models = {{flags.text("model_name"), local_base_path(flags.text("model_base_path"))}};
  } else {
    throw UsageError(
        "a model is needed: give --model_base_path or --model_config_file, or see --help");
  }
  for (const ModelConfig& config : options.models) {
    if (config.name.empty()) refuse_flag("model_name", "it is empty");
  }
  options.store.poll_interval = flags.seconds("file_system_poll_wait_seconds");
  options.store.load_retries = flags.number("max_num_load_retries", 0, INT32_MAX);
  constexpr int64_t kMostMicroseconds = 1'000'000'000'000'000;
  options.store.retry_interval = std::chrono::microseconds(
      flags.number("load_retry_interval_micros", -kMostMicroseconds, kMostMicroseconds));
  options.store.allows_labels_for_unavailable =
      flags.is_on("allow_version_labels_for_unavailable_models");
}

constexpr int kMostThreads = 1024;

LoadOptions load_options(const Flags& flags) {
  LoadOptions load;
  load.request.checkpoint = flags.text("checkpoint");
  if (flags.is_given("saved_model_tags"))
    load.request.tags = split_at_commas(flags.text("saved_model_tags"));
  core::SessionConfig& session = load.request.session;
  // TensorFlow Serving lets any shape through to the ops, and clients have come to rely on that.
  session.check_feed_shapes = false;
  session.threads = flags.number("tensorflow_intra_op_parallelism", 0, kMostThreads);
  if (session.threads == 0)
    session.threads = flags.number("tensorflow_session_parallelism", 0, kMostThreads);
  const char* precision = flags.text("mixed_precision").empty() ? "precision" : "mixed_precision";
  try {
    session.precision = parse_precision(flags.text(precision));
  } catch (const Error& error) {
    refuse_flag(precision, error.what());
  }
  load.warms_up = flags.is_on("enable_model_warmup");
  load.warmup_repeats =
      std::max(flags.number("num_request_iterations_for_warmup", 0, INT32_MAX), 1);

  const bool has_parameters = !flags.text("batching_parameters_file").empty();
  if (flags.is_on("enable_batching")) {
    load.batching = has_parameters
                        ? flags.file("batching_parameters_file", parse_batching_parameters)
                        : BatchingParameters();
    load.batches_per_model = flags.is_on("enable_per_model_batching_parameters");
  } else if (has_parameters) {
    refuse_flag("batching_parameters_file", "it needs --enable_batching");
  }
  return load;
}

void choose_listeners(const Flags& flags, ServerOptions& options) {
  constexpr int kHighestPort = 65535;
  GrpcOptions& grpc = options.grpc;
  HttpOptions& http = options.http;
  grpc.host = http.host = flags.text("host");
  if (grpc.host.empty()) refuse_flag("host", "it is empty");
  grpc.port = flags.number("port", 0, kHighestPort);
  http.port = flags.number("rest_api_port", 0, kHighestPort);
  grpc.socket_path = flags.text("grpc_socket_path");
  if (grpc.port == http.port && (grpc.port != 0 || grpc.socket_path.empty())) {
    throw UsageError("gRPC and REST need ports that differ, and only one of them may be 0");
  }
  for (const std::string& argument : split_at_commas(flags.text("grpc_channel_arguments"))) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos)
      refuse_flag("grpc_channel_arguments", "each must be KEY=VALUE");
    grpc.channel_arguments.emplace_back(argument.substr(0, equals), argument.substr(equals + 1));
  }
  if (!flags.text("ssl_config_file").empty())
    grpc.tls = flags.file("ssl_config_file", parse_tls_config);
  grpc.timeout = flags.timeout("grpc_timeout_in_ms");
  grpc.allows_remote_reload = flags.is_on("allow_remote_reload");
  http.timeout = flags.timeout("rest_api_timeout_in_ms");
  http.allows_cors = flags.is_on("rest_api_enable_cors_support");
  if (!flags.text("monitoring_config_file").empty()) {
    http.metrics_path = flags.file("monitoring_config_file", parse_metrics_path);
  }
}

}  // namespace

std::optional<ServerOptions> parse_flags(std::span<const char* const> words) {
  const Flags flags(words);
  if (flags.is_on("help") || flags.is_on("version")) {
    const std::string version = "TensorFlow ModelServer: replaced by Tenon " TENON_VERSION "\n";
    std::fputs((flags.is_on("help") ? help_text() : version).c_str(), stdout);
    return std::nullopt;
  }
  ServerOptions options;
  choose_listeners(flags, options);
  options.load = load_options(flags);
  choose_models(flags, options);

  options.protocol = {flags.number("max_request_bytes", 1, INT32_MAX),
                      flags.is_on("enable_signature_method_name_check"),
                      flags.is_on("enable_serialization_as_tensor_content")};
  DispatchOptions& dispatch = options.dispatch;
  dispatch.workers = flags.number("workers", 0, kMostThreads);
  if (dispatch.workers == 0) dispatch.workers = std::max(2 * available_cores(), 4);
  if (const std::optional<BatchingParameters>& batching = options.load.batching) {
    dispatch.batch_threads = batching->threads > 0 ? batching->threads : available_cores();
  }
  dispatch.most_pending = flags.number("max_pending_requests", 1, INT32_MAX);
  dispatch.most_pending_bytes =
      std::max(dispatch.most_pending_bytes, 2 * options.protocol.max_request_bytes);
  dispatch.longest_wait = flags.seconds("max_queue_seconds");
  options.shutdown_delay = flags.seconds("shutdown_delay_seconds");
  options.shutdown_timeout = flags.seconds("shutdown_timeout_seconds");
  return options;
}

}  // namespace tenon::serve
