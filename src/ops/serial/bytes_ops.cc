// Between tensors and strings of bytes.
#include <algorithm>
#include <array>

#include "codecs/inflate.h"
#include "codecs/tensor_proto.h"
#include "codecs/wav.h"
#include "ops/family.h"
#include "ops/text/hashes.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void set_string_output(Run& op, std::string bytes) {
  TextMeter(op.output(0)).add(bytes.size());
  *op.output(0).data<std::string>() = std::move(bytes);
}

void run_parse_tensor(Run& op) {
  Tensor tensor = decode_tensor_proto(op.input(0).item<std::string>());
  require(tensor.dtype() == op.output_dtype(0), "the serialized tensor is {}, but out_type is {}",
          tensor.dtype(), op.output_dtype(0));
  op.set_output(0, std::move(tensor));
}

void run_serialize_tensor(Run& op) {
  const Tensor& tensor = op.input(0);
  set_string_output(
      op, serialize_tensor(tensor, tensor.dtype() == DType::kString ? StringLayout::kListed
                                                                    : StringLayout::kInContent));
}

void infer_padded_raw(Infer& op) {
  with_rank(op.shape(1), 0, "fixed_length");
  const std::optional<int64_t> length = op.integer(1);
  const auto width = static_cast<int64_t>(element_size(op.output_dtype(0)));
  require(!length || (*length > 0 && *length % width == 0),
          "fixed_length must be a positive multiple of {}, but is {}", width, length.value_or(0));
  op.set_output(0, concat(op.shape(0), {length ? *length / width : kUnknown}));
}

void run_padded_raw(Run& op) {
  const auto length = static_cast<size_t>(*op.integer(1));
  const size_t width = element_size(op.output_dtype(0));
  fill_zeros(op.output(0));
  char* const first = storage<char>(op.output(0));
  char* row = first;
  for (const std::string& bytes : op.input(0).values<std::string>()) {
    bytes.copy(row, length);
    row += length;
  }
  if (op.attr<bool>("little_endian")) return;
  for (char* number = first; number != row; number += width) std::reverse(number, number + width);
}

void run_decode_compressed(Run& op) {
  const auto& type = op.attr<std::string>("compression_type");
  if (type.empty()) return op.set_output(0, op.input(0));
  require(type == "ZLIB" || type == "GZIP",
          "compression_type must be empty, ZLIB or GZIP, but is '{}'", type);
  const auto format = type == "ZLIB" ? Inflater::Format::kZlib : Inflater::Format::kGzip;
  TextMeter meter(op.output(0));
  std::array<char, 1 << 14> piece;
  for (int64_t i = 0; i < op.input(0).size(); ++i) {
    const std::string& bytes = op.input(0).data<std::string>()[i];
    if (bytes.empty()) continue;
    Inflater inflater(memory_source(bytes), format);
    while (const size_t count = inflater.read_some(std::as_writable_bytes(std::span(piece)))) {
      meter.append(op.output(0).data<std::string>()[i], {piece.data(), count});
    }
  }
}

void infer_encode_wav(Infer& op) {
  with_rank(op.shape(0), 2, "the audio");
  with_rank(op.shape(1), 0, "the sample rate");
  op.set_output(0, {});
}

void infer_fingerprint(Infer& op) {
  with_rank(op.shape(1), 0, "the method");
  op.set_output(0, {with_rank_at_least(op.shape(0), 1, "the data")[0], sizeof(uint64_t)});
}

/// A row of several strings has the fingerprint of their fingerprints.
void run_fingerprint(Run& op) {
  const auto& method = op.input(1).item<std::string>();
  require(method == "farmhash64", "the method must be farmhash64, but is '{}'", method);
  Tensor data = op.input(0);
  const int64_t rows = data.shape()[0];
  if (data.dtype() == DType::kString) {
    Tensor each = uninitialized(DType::kUInt64, data.shape());
    std::ranges::transform(data.values<std::string>(), each.data<uint64_t>(),
                           [](const std::string& text) { return fingerprint(text); });
    if (data.size() == rows) {
      return op.set_output(0, reinterpret(each, DType::kUInt8, op.output_shape(0)));
    }
    data = each;
  }
  const size_t length = data.bytes().size() / rows;
  Tensor results = uninitialized(DType::kUInt64, {rows});
  for (int64_t row = 0; row < rows; ++row) {
    results.data<uint64_t>()[row] = fingerprint({storage<char>(data) + row * length, length});
  }
  op.set_output(0, reinterpret(results, DType::kUInt8, op.output_shape(0)));
}

}  // namespace

void register_bytes_ops(OpRegistry& registry) {
  registry.add({
      {"ParseTensor(serialized: string) -> (output: out_type) where out_type: type",
       [](Infer& op) { with_rank(op.shape(0), 0, "the serialized tensor"); }, run_parse_tensor},
      {"SerializeTensor(tensor: T) -> (serialized: string) where T: type", infer_scalars,
       run_serialize_tensor},
      {.schema = "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type) "
                 "where out_type: real, little_endian: bool = true",
       .infer = infer_padded_raw,
       .run = run_padded_raw,
       .native_halves = true},
      {"DecodeCompressed(bytes: string) -> (output: string) where compression_type: string = ''",
       infer_same_shape, run_decode_compressed},
      {"EncodeWav(audio: float32, sample_rate: int32) -> (contents: string)", infer_encode_wav,
       [](Run& op) {
         set_string_output(op, encode_wav({op.input(0), op.input(1).item<int32_t>()}));
       }},
      {"Fingerprint(data: T, method: string) -> (fingerprint: uint8) where T: type",
       infer_fingerprint, run_fingerprint},
  });
}

}  // namespace tenon::core
