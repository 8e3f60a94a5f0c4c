#include "codecs/proto_fields.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <map>

#include "base/limits.h"
#include "codecs/text_scanner.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

using ProtoType = ProtoField::Type;

namespace file_descriptor {
enum : uint32_t { kInSet = 1, kPackage = 2, kMessages = 4, kEnums = 5, kExtensions = 7 };
}
namespace message_descriptor {
enum : uint32_t { kName = 1, kFields = 2, kMessages = 3, kEnums = 4, kExtensions = 6 };
}
namespace field_descriptor {
enum : uint32_t {
  kName = 1,
  kExtendee = 2,
  kNumber = 3,
  kLabel = 4,
  kType = 5,
  kTypeName = 6,
  kDefault = 7,
};
constexpr int64_t kRepeatedLabel = 3;
}  // namespace field_descriptor
namespace enum_descriptor {
enum : uint32_t { kName = 1, kValues = 2, kValueNumber = 2 };
}

/// The dtype that holds exactly the values of a type.
DType natural_dtype(ProtoType type) {
  using enum ProtoField::Type;
  switch (type) {
    case kDouble: return DType::kFloat64;
    case kFloat: return DType::kFloat32;
    case kInt64:
    case kSInt64:
    case kSFixed64: return DType::kInt64;
    case kUInt64:
    case kFixed64: return DType::kUInt64;
    case kInt32:
    case kSInt32:
    case kSFixed32:
    case kEnum: return DType::kInt32;
    case kUInt32:
    case kFixed32: return DType::kUInt32;
    case kBool: return DType::kBool;
    case kString:
    case kBytes:
    case kMessage: return DType::kString;
    default: return DType::kInvalid;
  }
}

/// Zero for a type whose values vary in length.
size_t fixed_width_of(ProtoType type) {
  using enum ProtoField::Type;
  if (type == kDouble || type == kFixed64 || type == kSFixed64) return 8;
  return type == kFloat || type == kFixed32 || type == kSFixed32 ? 4 : 0;
}

/// Visits the bits of each number in one occurrence of a field.
void for_each_number(const ProtoField& field, const WireField& occurrence,
                     FunctionRef<void(uint64_t)> visit) {
  const size_t width = fixed_width_of(field.type);
  const WireType item =
      width == 0 ? WireType::kVarint : (width == 4 ? WireType::kFixed32 : WireType::kFixed64);
  if (!occurrence.lists(field.number, item)) return;
  if (width == 0) return occurrence.for_each_integer([&](int64_t value) { visit(value); });
  const std::string_view bytes = occurrence.fixed_values(width);
  for (size_t at = 0; at + width <= bytes.size(); at += width) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + at, width);
    visit(bits);
  }
}

/// A number as it is on the wire, as the bits of an element of `dtype`.
uint64_t element_bits(uint64_t bits, ProtoType type, DType dtype) {
  if (type == ProtoType::kBool) return bits != 0 ? 1 : 0;
  const DType natural = natural_dtype(type);
  if (element_size(natural) == 4) bits = static_cast<uint32_t>(bits);
  if (type == ProtoType::kSInt32 || type == ProtoType::kSInt64) return (bits >> 1) ^ -(bits & 1);
  if (natural == DType::kInt32) return static_cast<int64_t>(static_cast<int32_t>(bits));
  if (natural == DType::kFloat32 && dtype == DType::kFloat64) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  }
  return bits;
}

template <class Number>
Tensor parsed_default(const std::string& text) {
  Number number{};
  const char* end = text.data() + text.size();
  require(text.empty() || std::from_chars(text.data(), end, number).ptr == end,
          "the default value '{}' is not a number", text);
  return Tensor::scalar(number);
}

/// Finds one message, and the enums and extensions that its fields may need.
class DescriptorSearch {
 public:
  DescriptorSearch(std::string_view descriptors, std::string_view message)
      : wanted_(fmt::format(".{}", message)) {
    for_each_bytes(descriptors, file_descriptor::kInSet, [&](std::string_view file) {
      const std::string_view package = find_bytes(file, file_descriptor::kPackage);
      search(file, package.empty() ? "" : fmt::format(".{}", package), 0);
    });
    require(is_found_, "the descriptors have no message type '{}'", message);
  }

  std::vector<ProtoField> fields() const {
    std::vector<ProtoField> found;
    found.reserve(fields_.size());
    for (const auto& [name, wire] : fields_) {
      const int64_t type = find_integer(wire, field_descriptor::kType);
      require(type >= 1 && type <= static_cast<int64_t>(ProtoType::kSInt64),
              "the field '{}' has no type", name);
      ProtoField& field = found.emplace_back(ProtoField{
          name, static_cast<uint32_t>(find_integer(wire, field_descriptor::kNumber)),
          static_cast<ProtoType>(type),
          find_integer(wire, field_descriptor::kLabel) == field_descriptor::kRepeatedLabel,
          std::string(find_bytes(wire, field_descriptor::kDefault))});
      if (field.type == ProtoType::kEnum) {
        field.default_text = std::to_string(
            enum_number(find_bytes(wire, field_descriptor::kTypeName), field.default_text));
      }
    }
    return found;
  }

 private:
  /// `wire` is a file at depth 0, and else a message. `scope` is its full name, after a dot.
  void search(std::string_view wire, const std::string& scope, int depth) {
    check_depth(Limit::kNesting, depth + 1, "messages");
    const auto each = [&](uint32_t in_file, uint32_t in_message,
                          FunctionRef<void(const std::string&, std::string_view)> visit) {
      for_each_bytes(wire, depth == 0 ? in_file : in_message, [&](std::string_view part) {
        name_bytes_ += std::ssize(scope);
        check_allocation(name_bytes_, 1, "the names in the descriptors");
        visit(fmt::format("{}.{}", scope, find_bytes(part, message_descriptor::kName)), part);
      });
    };
    if (depth > 0 && scope == wanted_) {
      is_found_ = true;
      for_each_bytes(wire, message_descriptor::kFields, [&](std::string_view field) {
        fields_.emplace(find_bytes(field, field_descriptor::kName), field);
      });
    }
    each(file_descriptor::kEnums, message_descriptor::kEnums,
         [&](const std::string& name, std::string_view part) { enums_.emplace(name, part); });
    each(file_descriptor::kExtensions, message_descriptor::kExtensions,
         [&](const std::string& name, std::string_view part) {
           if (find_bytes(part, field_descriptor::kExtendee) == wanted_) {
             fields_.emplace(name.substr(1), part);
           }
         });
    each(file_descriptor::kMessages, message_descriptor::kMessages,
         [&](const std::string& name, std::string_view part) { search(part, name, depth + 1); });
  }

  /// The number of the value with this name, or of the first one if the name is empty.
  int64_t enum_number(std::string_view type, std::string_view name) const {
    const auto found = enums_.find(std::string(type));
    if (found == enums_.end()) return 0;
    for (const WireField& value : WireFields(found->second)) {
      if (value.tag() == bytes_tag(enum_descriptor::kValues) &&
          (name.empty() || find_bytes(value.bytes(), enum_descriptor::kName) == name)) {
        return find_integer(value.bytes(), enum_descriptor::kValueNumber);
      }
    }
    return 0;
  }

  std::string wanted_;
  bool is_found_ = false;
  int64_t name_bytes_ = 0;
  std::map<std::string, std::string_view> fields_;
  std::map<std::string, std::string_view> enums_;
};

struct KnownField {
  std::string_view message;
  std::string_view name;
  uint32_t number;
  ProtoType type;
  bool is_repeated = false;
};

// clang-format off
constexpr KnownField kKnownFields[] = {
    {"Example", "features", 1, ProtoType::kMessage},
    {"SequenceExample", "context", 1, ProtoType::kMessage},
    {"SequenceExample", "feature_lists", 2, ProtoType::kMessage},
    {"Features", "feature", 1, ProtoType::kMessage, true},
    {"Features.FeatureEntry", "key", 1, ProtoType::kString},
    {"Features.FeatureEntry", "value", 2, ProtoType::kMessage},
    {"FeatureLists", "feature_list", 1, ProtoType::kMessage, true},
    {"FeatureLists.FeatureListEntry", "key", 1, ProtoType::kString},
    {"FeatureLists.FeatureListEntry", "value", 2, ProtoType::kMessage},
    {"FeatureList", "feature", 1, ProtoType::kMessage, true},
    {"Feature", "bytes_list", 1, ProtoType::kMessage},
    {"Feature", "float_list", 2, ProtoType::kMessage},
    {"Feature", "int64_list", 3, ProtoType::kMessage},
    {"BytesList", "value", 1, ProtoType::kBytes, true},
    {"FloatList", "value", 1, ProtoType::kFloat, true},
    {"Int64List", "value", 1, ProtoType::kInt64, true},
    {"TensorShapeProto", "dim", 2, ProtoType::kMessage, true},
    {"TensorShapeProto", "unknown_rank", 3, ProtoType::kBool},
    {"TensorShapeProto.Dim", "size", 1, ProtoType::kInt64},
    {"TensorShapeProto.Dim", "name", 2, ProtoType::kString},
    {"TensorProto", "dtype", 1, ProtoType::kEnum},
    {"TensorProto", "tensor_shape", 2, ProtoType::kMessage},
    {"TensorProto", "tensor_content", 4, ProtoType::kBytes},
    {"TensorProto", "float_val", 5, ProtoType::kFloat, true},
    {"TensorProto", "double_val", 6, ProtoType::kDouble, true},
    {"TensorProto", "int_val", 7, ProtoType::kInt32, true},
    {"TensorProto", "string_val", 8, ProtoType::kBytes, true},
    {"TensorProto", "int64_val", 10, ProtoType::kInt64, true},
    {"TensorProto", "bool_val", 11, ProtoType::kBool, true},
};
// clang-format on

}  // namespace

bool ProtoField::fits(DType dtype) const {
  const DType natural = natural_dtype(type);
  return dtype == natural || (natural == DType::kFloat32 && dtype == DType::kFloat64) ||
         (natural == DType::kInt32 && dtype == DType::kInt64) ||
         (natural == DType::kUInt32 && dtype == DType::kUInt64);
}

Tensor ProtoField::default_value(DType dtype) const {
  if (type == Type::kBytes) {
    // These are escaped as in the text format.
    const std::string quoted = '"' + default_text + '"';
    std::string bytes;
    TextScanner(quoted).string(bytes);
    return Tensor::scalar(bytes);
  }
  if (dtype == DType::kString) return Tensor::scalar(default_text);
  if (dtype == DType::kBool) return Tensor::scalar(default_text == "true");
  if (kFloating.contains(dtype)) {
    return cast(cast(parsed_default<double>(default_text), natural_dtype(type)), dtype);
  }
  return cast(kSigned.contains(dtype) ? parsed_default<int64_t>(default_text)
                                      : parsed_default<uint64_t>(default_text),
              dtype);
}

int64_t ProtoField::count_values(const WireField& occurrence) const {
  if (natural_dtype(type) == DType::kString) return occurrence.tag() == bytes_tag(number) ? 1 : 0;
  int64_t count = 0;
  for_each_number(*this, occurrence, [&](uint64_t /*bits*/) { ++count; });
  return count;
}

void ProtoField::read_values(const WireField& occurrence, Tensor& values, int64_t first) const {
  if (values.dtype() == DType::kString) {
    if (count_values(occurrence) > 0) values.data<std::string>()[first] = occurrence.bytes();
    return;
  }
  const size_t size = element_size(values.dtype());
  for_each_number(*this, occurrence, [&](uint64_t bits) {
    bits = element_bits(bits, type, values.dtype());
    std::memcpy(storage<char>(values) + first * size, &bits, size);
    if (is_repeated) ++first;
  });
}

std::vector<ProtoField> described_fields(std::string_view descriptors, std::string_view message) {
  return DescriptorSearch(descriptors, message).fields();
}

std::vector<ProtoField> tensorflow_fields(std::string_view message) {
  std::vector<ProtoField> fields;
  for (const KnownField& field : kKnownFields) {
    if (message == fmt::format("tensorflow.{}", field.message)) {
      fields.push_back({std::string(field.name), field.number, field.type, field.is_repeated});
    }
  }
  if (fields.empty()) {
    fail(Code::kUnimplemented,
         "Tenon does not know the message type '{}'; export the model with that type's descriptors "
         "in descriptor_source, after 'bytes://'",
         message);
  }
  return fields;
}

}  // namespace tenon
