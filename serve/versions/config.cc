#include "serve/versions/config.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/paths.h"
#include "codecs/text_format.h"
#include "codecs/wire.h"

namespace tenon::serve {
namespace {

using enum FieldKind;

namespace model_field {
enum : uint32_t {
  kName = 1,
  kBasePath = 2,
  kType = 3,
  kPlatform = 4,
  kLogging = 6,
  kPolicy = 7,
  kLabel = 8,
};
}
namespace policy_field {
enum : uint32_t { kLatest = 100, kAll = 101, kSpecific = 102 };
}
namespace batching_field {
enum : uint32_t {
  kMaxSize = 1,
  kTimeout = 2,
  kMaxEnqueued = 3,
  kThreads = 4,
  kPoolName = 5,
  kAllowedSize = 6,
  kPads = 7,
  kSplits = 8,
  kMaxExecutionSize = 9,
};
}
constexpr int32_t kTensorFlowModelType = 1;

constexpr FieldType nested(std::string_view name, uint32_t number, const MessageType& type) {
  return {name, number, kMessage, &type};
}
constexpr MessageType closed(std::span<const FieldType> fields) { return {fields, true}; }

constexpr MessageType kUnread{};

constexpr FieldType kLatestFields[] = {{"num_versions", 1, kUInt32}};
constexpr MessageType kLatestType = closed(kLatestFields);
constexpr MessageType kAllType = closed({});
constexpr FieldType kSpecificFields[] = {{"versions", 1, kInt64}};
constexpr MessageType kSpecificType = closed(kSpecificFields);
constexpr FieldType kPolicyFields[] = {nested("latest", policy_field::kLatest, kLatestType),
                                       nested("all", policy_field::kAll, kAllType),
                                       nested("specific", policy_field::kSpecific, kSpecificType)};
constexpr MessageType kPolicyType = closed(kPolicyFields);
constexpr FieldType kLabelFields[] = {{"key", 1, kBytes}, {"value", 2, kInt64}};
constexpr MessageType kLabelType = closed(kLabelFields);
constexpr EnumValue kModelTypes[] = {
    {"MODEL_TYPE_UNSPECIFIED", 0}, {"TENSORFLOW", kTensorFlowModelType}, {"OTHER", 2}};
constexpr FieldType kModelFields[] = {
    {"name", model_field::kName, kBytes},
    {"base_path", model_field::kBasePath, kBytes},
    {"model_type", model_field::kType, kEnum, nullptr, kModelTypes},
    {"model_platform", model_field::kPlatform, kBytes},
    nested("logging_config", model_field::kLogging, kUnread),
    nested("model_version_policy", model_field::kPolicy, kPolicyType),
    nested("version_labels", model_field::kLabel, kLabelType)};
constexpr MessageType kModelType = closed(kModelFields);
constexpr FieldType kModelListFields[] = {nested("config", 1, kModelType)};
constexpr MessageType kModelListType = closed(kModelListFields);
constexpr FieldType kServerFields[] = {nested("model_config_list", 1, kModelListType),
                                       nested("custom_model_config", 2, kUnread)};

// A wrapper is a message whose only field is the value.
constexpr FieldType kIntegerFields[] = {{"value", 1, kInt64}};
constexpr MessageType kIntegerWrapper = closed(kIntegerFields);
constexpr FieldType kStringFields[] = {{"value", 1, kBytes}};
constexpr MessageType kStringWrapper = closed(kStringFields);
constexpr FieldType kBoolFields[] = {{"value", 1, kBool}};
constexpr MessageType kBoolWrapper = closed(kBoolFields);
constexpr FieldType kBatchingFields[] = {
    nested("max_batch_size", batching_field::kMaxSize, kIntegerWrapper),
    nested("batch_timeout_micros", batching_field::kTimeout, kIntegerWrapper),
    nested("max_enqueued_batches", batching_field::kMaxEnqueued, kIntegerWrapper),
    nested("num_batch_threads", batching_field::kThreads, kIntegerWrapper),
    nested("thread_pool_name", batching_field::kPoolName, kStringWrapper),
    {"allowed_batch_sizes", batching_field::kAllowedSize, kInt64},
    {"pad_variable_length_inputs", batching_field::kPads, kBool},
    nested("enable_large_batch_splitting", batching_field::kSplits, kBoolWrapper),
    nested("max_execution_batch_size", batching_field::kMaxExecutionSize, kIntegerWrapper)};

constexpr FieldType kPrometheusFields[] = {{"enable", 1, kBool}, {"path", 2, kBytes}};
constexpr MessageType kPrometheusType = closed(kPrometheusFields);
constexpr FieldType kMonitoringFields[] = {nested("prometheus_config", 1, kPrometheusType)};

constexpr FieldType kTlsFields[] = {{"server_key", 1, kBytes},
                                    {"server_cert", 2, kBytes},
                                    {"custom_ca", 3, kBytes},
                                    {"client_verify", 4, kBool}};

std::string parse_text(std::string_view text, std::string_view type_name,
                       std::span<const FieldType> fields) try {
  return text_to_wire(text, closed(fields));
} catch (const Error& error) {
  fail("Error parsing text-format tensorflow.serving.{}: {}", type_name, error.what());
}

std::vector<int64_t> integers_of(std::string_view message, uint32_t number) {
  std::vector<int64_t> values;
  for (const WireField& field : WireFields(message)) {
    if (field.lists(number)) field.for_each_integer([&](int64_t item) { values.push_back(item); });
  }
  return values;
}

void decode_policy(std::string_view policy, ModelConfig& config) {
  for (const WireField& field : WireFields(policy)) {
    if (field.tag() == bytes_tag(policy_field::kLatest)) {
      config.version_count = std::max<uint32_t>(find_integer(field.bytes(), 1), 1);
    } else if (field.tag() == bytes_tag(policy_field::kAll)) {
      config.version_count = SIZE_MAX;
    } else if (field.tag() == bytes_tag(policy_field::kSpecific)) {
      config.version_count = SIZE_MAX;
      config.specific_versions = integers_of(field.bytes(), 1);
    }
  }
}

ModelConfig decode_model_config(std::string_view wire) {
  ModelConfig config{.name = std::string(find_bytes(wire, model_field::kName)),
                     .base_path = local_base_path(find_bytes(wire, model_field::kBasePath))};
  require(!config.name.empty(), "a model in the config list has no name");
  require(config.base_path.starts_with('/'),
          "Expected model {} to have an absolute path or URI; got base_path()={}", config.name,
          config.base_path);
  const std::string_view platform = find_bytes(wire, model_field::kPlatform);
  require((platform.empty() || platform == "tensorflow") &&
              find_integer(wire, model_field::kType) <= kTensorFlowModelType,
          "the model '{}' needs a platform other than 'tensorflow'", config.name);
  if (count_fields(wire, model_field::kLogging) > 0) {
    fail(Code::kUnimplemented, "the model '{}' has a logging_config, but Tenon logs no requests",
         config.name);
  }
  decode_policy(find_bytes(wire, model_field::kPolicy), config);
  for_each_bytes(wire, model_field::kLabel, [&](std::string_view entry) {
    config.labels[std::string(find_bytes(entry, 1))] = find_integer(entry, 2);
  });
  return config;
}

}  // namespace

ServerConfig decode_server_config(std::string_view wire) {
  require(count_fields(wire, 1) > 0,
          "the config has no model_config_list, and no other kind is supported");
  ServerConfig models;
  std::set<std::string> names;
  for_each_bytes(wire, 1, [&](std::string_view list) {
    for_each_bytes(list, 1, [&](std::string_view model) {
      const std::string& name = models.emplace_back(decode_model_config(model)).name;
      require(names.insert(name).second, "Illegal to list model {} multiple times in config list",
              name);
    });
  });
  return models;
}

ServerConfig parse_server_config(std::string_view text) {
  return decode_server_config(parse_text(text, "ModelServerConfig", kServerFields));
}

std::string local_base_path(std::string_view path) {
  const std::string_view scheme = uri_scheme(path);
  if (!scheme.empty() && scheme != "file") {
    fail(Code::kUnimplemented, "'{}' is not on the disk; mount that storage, or copy the model",
         path);
  }
  return local_path(path);
}

BatchingParameters parse_batching_parameters(std::string_view text) {
  const std::string wire = parse_text(text, "BatchingParameters", kBatchingFields);
  const auto value_of = [&](uint32_t number, int64_t otherwise, int64_t least, int64_t most) {
    if (count_fields(wire, number) == 0) return otherwise;
    const int64_t value = find_integer(find_bytes(wire, number), 1);
    require(value >= least && value <= most, "{} must be from {} to {}, but is {}",
            kBatchingFields[number - 1].name, least, most, value);
    return value;
  };
  constexpr int64_t kMostThreads = 1024;
  BatchingParameters batching;
  int64_t& size = batching.max_batch_size;
  size = value_of(batching_field::kMaxSize, size, 1, INT32_MAX);
  if (value_of(batching_field::kSplits, 0, 0, 1) == 1) {
    size = value_of(batching_field::kMaxExecutionSize, size, 1, INT32_MAX);
  }
  batching.timeout = std::chrono::microseconds(value_of(batching_field::kTimeout, 0, 0, INT32_MAX));
  batching.max_enqueued_batches =
      value_of(batching_field::kMaxEnqueued, batching.max_enqueued_batches, 1, INT32_MAX);
  batching.threads = static_cast<int>(value_of(batching_field::kThreads, 0, 1, kMostThreads));
  batching.pads_inputs = find_integer(wire, batching_field::kPads) != 0;
  batching.allowed_sizes = integers_of(wire, batching_field::kAllowedSize);
  const std::vector<int64_t>& allowed = batching.allowed_sizes;
  require(allowed.empty() || (std::ranges::is_sorted(allowed) && allowed.back() == size),
          "allowed_batch_sizes must rise, and end in the largest batch size, which is {}", size);
  return batching;
}

std::optional<std::string> parse_metrics_path(std::string_view text) {
  const std::string wire = parse_text(text, "MonitoringConfig", kMonitoringFields);
  const std::string_view prometheus = find_bytes(wire, 1);
  if (find_integer(prometheus, 1) == 0) return std::nullopt;
  const std::string_view path = find_bytes(prometheus, 2);
  return std::string(path.empty() ? kDefaultMetricsPath : path);
}

TlsConfig parse_tls_config(std::string_view text) {
  const std::string wire = parse_text(text, "SSLConfig", kTlsFields);
  return {std::string(find_bytes(wire, 1)), std::string(find_bytes(wire, 2)),
          std::string(find_bytes(wire, 3)), find_integer(wire, 4) != 0};
}

}  // namespace tenon::serve
