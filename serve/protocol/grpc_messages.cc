#include "serve/protocol/grpc_messages.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "codecs/tensor_proto.h"
#include "codecs/wire_writer.h"
#include "serve/protocol/inflate.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

/// In the order of `GrpcMethod`.
constexpr auto kGrpcPaths = std::to_array<std::string_view>({
    "/tensorflow.serving.PredictionService/Predict",
    "/tensorflow.serving.PredictionService/Classify",
    "/tensorflow.serving.PredictionService/Regress",
    "/tensorflow.serving.PredictionService/MultiInference",
    "/tensorflow.serving.PredictionService/GetModelMetadata",
    "/tensorflow.serving.ModelService/GetModelStatus",
    "/tensorflow.serving.ModelService/HandleReloadConfigRequest",
});

namespace spec_field {
enum : uint32_t { kName = 1, kVersion = 2, kSignature = 3, kLabel = 4 };
}
// The requests of all the methods share these numbers, and so do most of the responses.
namespace request_field {
enum : uint32_t { kSpec = 1, kTask = 1, kInput = 2, kMetadataField = 2, kOutputFilter = 3 };
}
namespace response_field {
enum : uint32_t { kResult = 1, kSpec = 2 };
}
namespace task_field {
enum : uint32_t { kSpec = 1, kMethod = 2, kClassification = 2, kRegression = 3 };
}
namespace tensor_field {
enum : uint32_t { kDType = 1, kShape = 2, kContent = 4, kStrings = 8 };
}

/// Calls `decode` with the request, unzipped if need be. Neither format of compression starts as
/// any of the requests can: one's first byte is no tag, and the other's is that of field 15.
template <class Decode>
auto decode_request(std::string_view request, const ProtocolOptions& options, Decode decode) try {
  check_request_size(std::ssize(request), 1, options);
  const bool is_zipped = request.starts_with('\x1f') || request.starts_with('\x78');
  return is_zipped ? decode(inflate_request(request, options)) : decode(request);
} catch (const Error& error) {
  if (error.code() != Code::kDataLoss) throw;
  fail("the request is not a valid message: {}", error.what());
}

ModelSpec decode_spec(std::string_view wire) {
  ModelSpec spec;
  for (const WireField& field : WireFields(wire)) {
    switch (field.tag()) {
      case bytes_tag(spec_field::kName): spec.name = field.bytes(); break;
      case bytes_tag(spec_field::kSignature): spec.signature = field.bytes(); break;
      case bytes_tag(spec_field::kVersion):
        spec.version = find_integer(field.bytes(), 1);
        spec.label.reset();
        break;
      case bytes_tag(spec_field::kLabel):
        spec.label = field.bytes();
        spec.version.reset();
        break;
      default: break;
    }
  }
  return spec;
}

ModelSpec spec_of(std::string_view request) {
  require(count_fields(request, request_field::kSpec) > 0, "Missing ModelSpec");
  return decode_spec(find_bytes(request, request_field::kSpec));
}

std::string encode_spec(const Servable& servable, std::string_view signature) {
  return WireWriter()
      .bytes(spec_field::kName, servable.name())
      .bytes(spec_field::kVersion, WireWriter().integer(1, servable.version()).take())
      .bytes(spec_field::kSignature, signature)
      .take();
}

/// The bytes that a TensorProto will take. A few bytes can ask for any number, since a list that is
/// too short repeats its last value.
int64_t decoded_bytes(std::string_view tensor, const ProtocolOptions& options) {
  const Shape shape = decode_shape_proto(find_bytes(tensor, tensor_field::kShape));
  require(shape.is_known(), "a tensor needs a fully known shape, not {}", shape);
  const DType dtype = decode_dtype(find_integer(tensor, tensor_field::kDType));
  require(kPlain.contains(dtype) || dtype == DType::kString, "a request cannot hold a tensor of {}",
          dtype);
  const int64_t count = shape.element_count();
  check_request_size(count, element_size(dtype), options);
  const int64_t bytes = count * static_cast<int64_t>(element_size(dtype));
  if (dtype != DType::kString) return bytes;
  int64_t repeats = count;
  size_t last_size = 0;
  for_each_bytes(tensor, tensor_field::kStrings, [&](std::string_view text) {
    repeats = std::max<int64_t>(repeats - 1, 0);
    last_size = text.size();
  });
  check_request_size(repeats, last_size, options);
  return bytes + repeats * static_cast<int64_t>(last_size);
}

/// The field of a TensorProto that lists the values of a plain dtype.
uint32_t value_field(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return 5;
    case DType::kFloat64: return 6;
    case DType::kComplex64: return 9;
    case DType::kInt64: return 10;
    case DType::kBool: return 11;
    case DType::kComplex128: return 12;
    case DType::kFloat16:
    case DType::kBFloat16: return 13;
    case DType::kUInt32: return 16;
    case DType::kUInt64: return 17;
    default: return 7;
  }
}

/// Clients read fields such as `float_val`, so unlike a model's file this lists every value.
std::string encode_result(const Tensor& tensor, bool as_content) {
  const DType dtype = tensor.dtype();
  if (!kPlain.contains(dtype)) return encode_tensor_proto(tensor);
  WireWriter wire;
  wire.integer(tensor_field::kDType, static_cast<int64_t>(dtype))
      .bytes(tensor_field::kShape, encode_shape_proto(tensor.shape()));
  if (tensor.size() == 0) return wire.take();
  const std::string_view bytes(storage<char>(tensor), tensor.bytes().size());
  if (as_content || kFloat8.contains(dtype))
    return wire.bytes(tensor_field::kContent, bytes).take();
  if (kInexact.contains(dtype) && !kHalves.contains(dtype)) {
    return wire.bytes(value_field(dtype), bytes).take();
  }
  const size_t size = element_size(dtype);
  const bool is_signed = kSigned.contains(without_quantization(dtype));
  std::string packed;
  for (size_t at = 0; at < bytes.size(); at += size) {
    uint64_t value = is_signed && static_cast<int8_t>(bytes[at + size - 1]) < 0 ? UINT64_MAX : 0;
    std::memcpy(&value, &bytes[at], size);
    protozero::add_varint_to_buffer(&packed, value);
  }
  return wire.bytes(value_field(dtype), packed).take();
}

Inference decode_predict(std::string_view request, FindServable find,
                         const ProtocolOptions& options) {
  const ModelSpec spec = spec_of(request);
  const std::shared_ptr<const Servable> servable = find(spec);
  const ServedSignature* signature = servable->find_signature(spec.signature);
  if (signature == nullptr) {
    fail(Code::kFailedPrecondition, "Serving signature key \"{}\" not found.",
         spec.signature.empty() ? kDefaultSignature : spec.signature);
  }
  constexpr size_t kMostExtraKeys = 100;  // That is enough for an error that names them.
  NamedTensors inputs;
  int64_t bytes = 0;
  for_each_bytes(request, request_field::kInput, [&](std::string_view wire) {
    if (inputs.size() > signature->inputs().size() + kMostExtraKeys) return;
    const MapEntry entry = decode_map_entry(wire);
    try {
      check_request_size(bytes += decoded_bytes(entry.value, options), 1, options);
      inputs[entry.key] = decode_tensor_proto(entry.value);
    } catch (const Error&) {
      throw current_error(fmt::format("tensor parsing error: {}", entry.key));
    }
  });
  std::vector<std::string_view> filter;
  for_each_bytes(request, request_field::kOutputFilter, [&](std::string_view key) {
    if (filter.size() <= signature->outputs().size()) filter.push_back(key);
  });

  Prediction prediction =
      prepare_prediction(servable, *signature, std::move(inputs), filter, options);
  prediction.inference.encode =
      [keys = std::move(prediction.keys), model = encode_spec(*servable, signature->key()),
       as_content = options.writes_tensor_content](std::span<const Tensor> outputs) {
        WireWriter wire;
        wire.bytes(response_field::kSpec, model);
        for (size_t i = 0; i < keys.size(); ++i) {
          wire.map_entry(response_field::kResult, keys[i], encode_result(outputs[i], as_content));
        }
        return wire.take();
      };
  return std::move(prediction.inference);
}

/// A ClassificationResult or a RegressionResult.
std::string encode_scores(const ExampleTask& task, std::span<const Tensor> outputs) {
  const Scores scores = task.scores(outputs);
  WireWriter result;
  for (int64_t row = 0; row < scores.rows; ++row) {
    WireWriter item;
    if (task.method() == ExampleMethod::kRegress) {
      item.float32(1, scores.value(row));
    } else {
      for (int64_t at = row * scores.columns; at < (row + 1) * scores.columns; ++at) {
        item.bytes(1, WireWriter().bytes(1, scores.label(at)).float32(2, scores.value(at)).take());
      }
    }
    result.bytes(1, item.take());
  }
  return result.take();
}

Inference decode_example_request(ExampleMethod method, std::string_view request, FindServable find,
                                 const ProtocolOptions& options) {
  const ModelSpec spec = spec_of(request);
  Inference inference{find(spec)};
  const Tensor examples = decode_examples(find_bytes(request, request_field::kInput), options);
  const ExampleTask task(inference, method, spec.signature, examples, options);
  inference.encode = [task, servable = inference.servable.get()](std::span<const Tensor> outputs) {
    return WireWriter()
        .bytes(response_field::kResult, encode_scores(task, outputs))
        .bytes(response_field::kSpec, encode_spec(*servable, task.signature().key()))
        .take();
  };
  return inference;
}

ExampleMethod example_method_named(std::string_view name) {
  for (const ExampleMethod method : {ExampleMethod::kClassify, ExampleMethod::kRegress}) {
    if (name == method_name(method)) return method;
  }
  fail(Code::kUnimplemented, "Unsupported signature method_name: {}", name);
}

Inference decode_multi_inference(std::string_view request, FindServable find,
                                 const ProtocolOptions& options) {
  Inference inference;
  Tensor examples;
  std::string name;
  std::vector<ExampleTask> tasks;
  for_each_bytes(request, request_field::kTask, [&](std::string_view wire) {
    const ModelSpec spec = decode_spec(find_bytes(wire, task_field::kSpec));
    require(!spec.name.empty(), "Found ModelSpec with an empty model name.");
    if (tasks.empty()) {
      name = spec.name;
      inference.servable = find(spec);
      examples = decode_examples(find_bytes(request, request_field::kInput), options);
    }
    require(spec.name == name,
            "All ModelSpecs in a MultiInferenceRequest must access the same model name.");
    const ServedSignature* signature = inference.servable->find_signature(spec.signature);
    require(signature != nullptr, "Requested signature not found in model graph: {}",
            spec.signature);
    for (const ExampleTask& task : tasks) {
      require(&task.signature() != signature, "Duplicate evaluation of signature: {}",
              signature->key());
    }
    tasks.emplace_back(inference, example_method_named(find_bytes(wire, task_field::kMethod)),
                       spec.signature, examples, options);
  });
  require(!tasks.empty(), "the request has no tasks");
  inference.encode = [tasks, servable = inference.servable.get()](std::span<const Tensor> outputs) {
    WireWriter response;
    for (const ExampleTask& task : tasks) {
      const bool classifies = task.method() == ExampleMethod::kClassify;
      response.bytes(response_field::kResult,
                     WireWriter()
                         .bytes(task_field::kSpec, encode_spec(*servable, task.signature().key()))
                         .bytes(classifies ? task_field::kClassification : task_field::kRegression,
                                encode_scores(task, outputs))
                         .take());
    }
    return response.take();
  };
  return inference;
}

std::string metadata_response(std::string_view request, const ModelStore& store) {
  constexpr std::string_view kOnlyField = "signature_def";
  const ModelSpec spec = spec_of(request);
  require(count_fields(request, request_field::kMetadataField) > 0,
          "GetModelMetadataRequest must specify at least one metadata_field");
  for_each_bytes(request, request_field::kMetadataField, [&](std::string_view field) {
    require(field == kOnlyField, "Metadata field {} is not supported", field);
  });
  const std::shared_ptr<const Servable> servable = store.find(spec);
  WireWriter signatures;
  for (const auto& [key, definition] : servable->definitions())
    signatures.map_entry(1, key, definition);
  const std::string any = WireWriter()
                              .bytes(1, "type.googleapis.com/tensorflow.serving.SignatureDefMap")
                              .bytes(2, signatures.take())
                              .take();
  return WireWriter().bytes(1, encode_spec(*servable, "")).map_entry(2, kOnlyField, any).take();
}

std::string encode_status(const Status& status) {
  return WireWriter().integer(1, static_cast<int64_t>(status.code)).bytes(2, status.message).take();
}

std::string status_response(std::string_view request, const ModelStore& store) {
  WireWriter response;
  for (const VersionStatus& version : store.status(spec_of(request))) {
    response.bytes(1, WireWriter()
                          .integer(1, version.number)
                          .integer(2, static_cast<int64_t>(version.state))
                          .bytes(3, encode_status(version.status))
                          .take());
  }
  return response.take();
}

}  // namespace

std::optional<GrpcMethod> find_grpc_method(std::string_view path) {
  const auto* found = std::ranges::find(kGrpcPaths, path);
  if (found == kGrpcPaths.end()) return std::nullopt;
  return static_cast<GrpcMethod>(found - kGrpcPaths.begin());
}

std::string_view grpc_method_name(GrpcMethod method) {
  const std::string_view path = kGrpcPaths[static_cast<size_t>(method)];
  return path.substr(path.rfind('/') + 1);
}

std::string_view peek_model_name(GrpcMethod method, std::string_view request) {
  if (method == GrpcMethod::kMultiInference) request = peek_bytes(request, request_field::kTask);
  return peek_bytes(peek_bytes(request, request_field::kSpec), spec_field::kName);
}

Inference decode_grpc_inference(GrpcMethod method, std::string_view request, FindServable find,
                                const ProtocolOptions& options) {
  return decode_request(request, options, [&](std::string_view wire) {
    if (method == GrpcMethod::kPredict) return decode_predict(wire, find, options);
    if (method == GrpcMethod::kMultiInference) return decode_multi_inference(wire, find, options);
    const bool classifies = method == GrpcMethod::kClassify;
    return decode_example_request(classifies ? ExampleMethod::kClassify : ExampleMethod::kRegress,
                                  wire, find, options);
  });
}

std::string answer_grpc_query(GrpcMethod method, std::string_view request, const ModelStore& store,
                              const ProtocolOptions& options) {
  return decode_request(request, options, [&](std::string_view wire) {
    return method == GrpcMethod::kGetModelStatus ? status_response(wire, store)
                                                 : metadata_response(wire, store);
  });
}

ServerConfig decode_reload_request(std::string_view request, const ProtocolOptions& options) {
  return decode_request(request, options, [](std::string_view wire) {
    return decode_server_config(find_bytes(wire, 1));
  });
}

std::string reload_response() { return WireWriter().bytes(1, encode_status({})).take(); }

bool is_local_peer(std::string_view peer) {
  // Newer versions of gRPC escape the brackets.
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"unix:", "unix-abstract:", "ipv4:127.",
       "ipv6:[::1]:", "ipv6:%5B::1%5D:", "ipv6:[::ffff:127.", "ipv6:%5B::ffff:127."});
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return peer.starts_with(start); });
}

}  // namespace tenon::serve
