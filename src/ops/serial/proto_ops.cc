// DecodeProtoV2, which reads chosen fields of any protobuf message into padded tensors.
#include <algorithm>
#include <map>

#include "codecs/proto_fields.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

std::vector<ProtoField> fields_of_message(const OpContext& op) {
  constexpr std::string_view kInline = "bytes://";
  const std::string_view source = op.attr<std::string>("descriptor_source");
  const auto& message = op.attr<std::string>("message_type");
  if (source.starts_with(kInline)) return described_fields(source.substr(kInline.size()), message);
  if (source.empty() || source == "local://") return tensorflow_fields(message);
  fail(Code::kUnimplemented,
       "descriptors cannot be read from a file; export the model with the file's contents in "
       "descriptor_source, after 'bytes://'");
}

/// The fields that the op's outputs are for.
struct ChosenFields {
  explicit ChosenFields(const OpContext& op) {
    const std::vector<ProtoField> all = fields_of_message(op);
    for (const std::string& name : op.attr<std::vector<std::string>>("field_names")) {
      const auto found = std::ranges::find(all, name, &ProtoField::name);
      require(found != all.end(), "'{}' has no field '{}'", op.attr<std::string>("message_type"),
              name);
      const DType dtype = op.output_dtype(1 + static_cast<int>(fields.size()));
      require(found->fits(dtype), "the field '{}' cannot be read as {}", name, dtype);
      require(by_number.emplace(found->number, fields.size()).second,
              "the field '{}' is asked for twice", name);
      fields.push_back(*found);
      defaults.push_back(found->default_value(dtype));
    }
  }

  /// Calls `visit(row, position, occurrence)` for each occurrence of the field at `position`.
  void walk(std::span<const std::string> messages,
            FunctionRef<void(int64_t, int, const WireField&)> visit) const {
    for (int64_t row = 0; row < std::ssize(messages); ++row) {
      for (const WireField& occurrence : WireFields(messages[row])) {
        const auto found = by_number.find(occurrence.number());
        if (found != by_number.end()) visit(row, found->second, occurrence);
      }
    }
  }

  std::vector<ProtoField> fields;
  std::vector<Tensor> defaults;
  std::map<uint32_t, int> by_number;
};

void infer_decode_proto(Infer& op) {
  const int64_t count = std::ssize(op.attr<std::vector<std::string>>("field_names"));
  require(count + 1 == op.output_count(), "there are {} field names, but {} output types", count,
          op.output_count() - 1);
  if (op.attr<std::string>("message_format") != "binary") {
    fail(Code::kUnimplemented, "only messages in the binary format can be decoded");
  }
  op.set_output(0, concat(op.shape(0), {count}));
  for (int i = 1; i <= count; ++i) op.set_output(i, concat(op.shape(0), {kUnknown}));
}

void run_decode_proto(Run& op) {
  const ChosenFields& chosen = op.prepared([&] { return ChosenFields(op); });
  const std::span<const std::string> messages = op.input(0).values<std::string>();
  const int count = op.output_count() - 1;
  const std::span sizes = op.output(0).values<int32_t>();

  // The first walk finds the longest list of each field, and the second fills the lists.
  Ints widths(count, 1);
  const auto count_values = [&](int64_t row, int i, const WireField& occurrence) {
    int32_t& size = sizes[row * count + i];
    const int64_t total = size + chosen.fields[i].count_values(occurrence);
    require(total <= INT32_MAX, "the field '{}' has too many values", chosen.fields[i].name);
    size = static_cast<int32_t>(chosen.fields[i].is_repeated ? total : std::min<int64_t>(total, 1));
    widths[i] = std::max<int64_t>(widths[i], size);
  };
  std::ranges::fill(sizes, 0);
  chosen.walk(messages, count_values);
  std::vector<TextMeter> meters;
  for (int i = 0; i < count; ++i) {
    Tensor& values = op.allocate_output(1 + i, concat(op.shape(0), {widths[i]}));
    fill_with(values, chosen.defaults[i]);
    meters.emplace_back(values);
  }
  std::ranges::fill(sizes, 0);
  chosen.walk(messages, [&](int64_t row, int i, const WireField& occurrence) {
    const ProtoField& field = chosen.fields[i];
    if (op.output_dtype(1 + i) == DType::kString && occurrence.type() == WireType::kBytes) {
      meters[i].add(occurrence.bytes().size());
    }
    field.read_values(occurrence, op.output(1 + i),
                      row * widths[i] + (field.is_repeated ? sizes[row * count + i] : 0));
    count_values(row, i, occurrence);
  });
}

}  // namespace

void register_proto_ops(OpRegistry& registry) {
  registry.add({
      {"DecodeProtoV2(bytes: string) -> (sizes: int32, values: output_types) where "
       "message_type: string, field_names: list(string), output_types: list(type), "
       "descriptor_source: string = 'local://', message_format: string = 'binary', "
       "sanitize: bool = false",
       infer_decode_proto, run_decode_proto},
  });
}

}  // namespace tenon::core
