#include "codecs/text_printer.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/fail.h"
#include "base/limits.h"
#include "codecs/wire.h"

namespace tenon {
namespace {

std::string real_text(double value) { return std::isnan(value) ? "nan" : fmt::format("{}", value); }

/// Readers round a float's digits to a double first, which spoils the shortest digits of a few.
std::string real_text(float value) {
  const std::string digits = fmt::format("{}", value);
  double read = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), read);
  return static_cast<float>(read) == value ? digits : real_text(static_cast<double>(value));
}

std::string integer_text(const FieldType& type, int64_t value) {
  if (type.kind == FieldKind::kBool) return value != 0 ? "true" : "false";
  if (type.kind == FieldKind::kInt64) return std::to_string(value);
  if (type.kind == FieldKind::kSInt64) return std::to_string(protozero::decode_zigzag64(value));
  if (type.kind == FieldKind::kUInt64) return std::to_string(static_cast<uint64_t>(value));
  if (type.kind == FieldKind::kUInt32) return std::to_string(static_cast<uint32_t>(value));
  const auto narrow = static_cast<int32_t>(value);
  const auto named = std::ranges::find(type.values, narrow, &EnumValue::number);
  return named != type.values.end() ? std::string(named->name) : std::to_string(narrow);
}

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : bytes) {
    const auto byte = static_cast<uint8_t>(c);
    if (c == '"' || c == '\\') {
      text += {'\\', c};
    } else if (c == '\n') {
      text += "\\n";
    } else if (byte >= ' ' && byte <= '~') {
      text += c;
    } else {
      text += '\\';
      for (const int shift : {6, 3, 0}) text += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return text += '"';
}

WireType wire_type(FieldKind kind) {
  switch (kind) {
    case FieldKind::kBytes:
    case FieldKind::kMessage: return WireType::kBytes;
    case FieldKind::kFloat: return WireType::kFixed32;
    case FieldKind::kDouble: return WireType::kFixed64;
    default: return WireType::kVarint;
  }
}

class Printer {
 public:
  std::string print(std::string_view wire, const MessageType& type) && {
    fields(wire, type);
    return std::move(text_);
  }

 private:
  void fields(std::string_view wire, const MessageType& type) {
    for (const WireField& field : WireFields(wire)) {
      const auto known = std::ranges::find(type.fields, field.number(), &FieldType::number);
      if (known != type.fields.end() && field.lists(known->number, wire_type(known->kind))) {
        values(field, *known);
      }
    }
  }

  void values(const WireField& field, const FieldType& type) {
    switch (type.kind) {
      case FieldKind::kMessage: return message(field.bytes(), type);
      case FieldKind::kBytes: return line(type.name, ": ", quoted(field.bytes()));
      case FieldKind::kFloat: return reals<float>(field, type);
      case FieldKind::kDouble: return reals<double>(field, type);
      default:
        field.for_each_integer(
            [&](int64_t value) { line(type.name, ": ", integer_text(type, value)); });
    }
  }

  void message(std::string_view wire, const FieldType& type) {
    line(type.name, " {");
    check_depth(Limit::kNesting, static_cast<int64_t>(++depth_), "messages");
    fields(wire, *type.message);
    --depth_;
    line("}");
  }

  template <class T>
  void reals(const WireField& field, const FieldType& type) {
    const std::string_view bytes = field.fixed_values(sizeof(T));
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      T value = 0;
      std::memcpy(&value, bytes.data() + at, sizeof value);
      line(type.name, ": ", real_text(value));
    }
  }

  void line(std::string_view name, std::string_view separator = "", std::string_view value = "") {
    text_.append(2 * depth_, ' ').append(name).append(separator).append(value) += '\n';
  }

  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string wire_to_text(std::string_view wire, const MessageType& type) {
  return Printer().print(wire, type);
}

}  // namespace tenon
