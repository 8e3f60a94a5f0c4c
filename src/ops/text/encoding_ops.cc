// Strings as encodings of bytes, numbers and code points.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/limits.h"
#include "codecs/base64.h"
#include "codecs/text_encoding.h"
#include "codecs/unicode.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/strings.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

void run_encode_base64(Run& op) {
  const bool pad = op.attr<bool>("pad");
  map_strings(op, [&](const std::string& bytes) {
    return encode_base64(bytes, Base64Alphabet::kWebSafe, pad);
  });
}

void run_decode_base64(Run& op) {
  map_strings(
      op, [](const std::string& text) { return decode_base64(text, Base64Alphabet::kWebSafe); });
}

void run_decode_raw(Run& op) {
  const std::span<const std::string> strings = op.input(0).values<std::string>();
  const DType dtype = op.output_dtype(0);
  const size_t width = element_size(dtype);
  const size_t size = strings.empty() ? 0 : strings[0].size();
  require(size % width == 0, "{} bytes are not a whole number of {} values", size, dtype);
  Tensor& output = op.allocate_output(0, concat(op.shape(0), {static_cast<int64_t>(size / width)}));
  char* const first = storage<char>(output);
  char* last = first;
  for (const std::string& bytes : strings) {
    require(bytes.size() == size, "the strings must have one length, but have {} and {} bytes",
            size, bytes.size());
    last = std::copy(bytes.begin(), bytes.end(), last);
  }
  if (dtype == DType::kBool) {
    std::transform(first, last, first, [](char byte) { return byte != 0; });
  } else if (!op.attr<bool>("little_endian")) {
    const size_t part = kComplex.contains(dtype) ? width / 2 : width;
    for (char* number = first; number != last; number += part) std::reverse(number, number + part);
  }
}

constexpr OpDef kDecodeRaw{
    .schema =
        "DecodeRaw(bytes: string) -> (output: out_type) "
        "where out_type: numeric | bool, little_endian: bool = true",
    .infer = [](Infer& op) { op.set_output(0, concat(op.shape(0), {kUnknown})); },
    .run = run_decode_raw,
    .native_halves = true,
};

// What the attributes say to do with a malformed character.
class ErrorPolicy {
 public:
  explicit ErrorPolicy(const Run& op)
      : mode_(op.attr<std::string>("errors")), replacement_(op.attr<int64_t>("replacement_char")) {
    require(replacement_ == op.attr<int64_t>("replacement_char") && is_scalar_value(replacement_),
            "the replacement character {} is not in Unicode", op.attr<int64_t>("replacement_char"));
  }

  // Nothing if the character is to be left out.
  std::optional<char32_t> substitute(int64_t row) const {
    require(mode_ != "strict", "string {} has an invalid character", row);
    return mode_ == "replace" ? std::optional(replacement_) : std::nullopt;
  }

 private:
  std::string_view mode_;
  char32_t replacement_;
};

// Removes a character from the front of the text, and gives nothing if it is malformed.
using Decoder = std::optional<char32_t> (*)(std::string_view& text);

template <size_t kSize, std::endian kOrder>
std::optional<char32_t> take_unit(std::string_view& text) {
  const std::string_view bytes = text.substr(0, kSize);
  text.remove_prefix(bytes.size());
  if (bytes.size() < kSize) return std::nullopt;
  char32_t unit = 0;
  for (size_t i = 0; i < kSize; ++i) {
    unit = unit << 8 | static_cast<uint8_t>(bytes[kOrder == std::endian::big ? i : kSize - 1 - i]);
  }
  return unit;
}

template <size_t kSize, std::endian kOrder>
std::optional<char32_t> take_character(std::string_view& text) {
  const std::optional<char32_t> first = take_unit<kSize, kOrder>(text);
  if (!first || is_scalar_value(*first)) return first;
  if constexpr (kSize == 2) {
    std::string_view rest = text;
    if (const char32_t code = join_surrogates(*first, take_unit<2, kOrder>(rest).value_or(0))) {
      text = rest;
      return code;
    }
  }
  return std::nullopt;
}

Decoder input_decoder(const OpContext& op) {
  const auto& encoding = op.attr<std::string>("input_encoding");
  std::string name = utf8_to_upper(encoding);
  std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });
  if (name == "UTF8") return take_utf8;
  if (name == "UTF16BE") return take_character<2, std::endian::big>;
  if (name == "UTF16LE") return take_character<2, std::endian::little>;
  if (name == "UTF32BE") return take_character<4, std::endian::big>;
  if (name == "UTF32LE") return take_character<4, std::endian::little>;
  if (name == "ISO88591" || name == "LATIN1") return take_character<1, std::endian::big>;
  fail(Code::kUnimplemented,
       "only UTF-8, UTF-16-BE, UTF-16-LE, UTF-32-BE, UTF-32-LE and ISO-8859-1 can be decoded, "
       "not '{}'",
       encoding);
}

// Visits each character of the input, with its string's position and its own first byte's.
void for_each_character(const Run& op, FunctionRef<void(int64_t, char32_t, int64_t)> visit) {
  const Decoder take = input_decoder(op);
  const ErrorPolicy policy(op);
  const char32_t lowest = op.attr<bool>("replace_control_characters") ? ' ' : 0;
  const std::span<const std::string> texts = op.input(0).values<std::string>();
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    for (std::string_view rest = texts[row]; !rest.empty();) {
      const int64_t start = std::ssize(texts[row]) - std::ssize(rest);
      std::optional<char32_t> code = take(rest);
      if (!code || *code < lowest) code = policy.substitute(row);
      if (code) visit(row, *code, start);
    }
  }
}

void infer_unicode_decode(Infer& op) {
  op.set_output(0, {add_dims(op.shape(0).element_count(), 1)});
  for (int i = 1; i < op.output_count(); ++i) op.set_output(i, {kUnknown});
}

void run_unicode_decode(Run& op) {
  int64_t bytes = 0;
  for (const std::string& text : op.input(0).values<std::string>()) bytes += std::ssize(text);
  check_allocation(bytes, 2 * sizeof(int64_t), "a list of characters");
  Ints splits(op.input(0).size() + 1);
  Ints codes;
  Ints starts;
  for_each_character(op, [&](int64_t row, char32_t code, int64_t start) {
    ++splits[row + 1];
    codes.push_back(code);
    starts.push_back(start);
  });
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  op.set_output(0, from_ints(splits, op.output_dtype(0)));
  op.set_output(1, from_ints(codes, DType::kInt32));
  if (op.output_count() > 2) op.set_output(2, from_ints(starts, DType::kInt64));
}

void append_big_endian(std::string& text, char32_t unit, int size) {
  for (int i = size - 1; i >= 0; --i) text += static_cast<char>(unit >> (8 * i));
}

void append_utf16(char32_t code, std::string& text) {
  if (code < 0x10000) return append_big_endian(text, code, 2);
  append_big_endian(text, 0xD800 + ((code - 0x10000) >> 10), 2);
  append_big_endian(text, 0xDC00 + (code & 0x3FF), 2);
}

void append_utf32(char32_t code, std::string& text) { append_big_endian(text, code, 4); }

auto output_encoder(const Run& op) {
  const auto& encoding = op.attr<std::string>("output_encoding");
  return encoding == "UTF-8" ? append_utf8 : encoding == "UTF-16-BE" ? append_utf16 : append_utf32;
}

void run_unicode_transcode(Run& op) {
  const auto append = output_encoder(op);
  const std::span<std::string> results = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  for_each_character(op, [&](int64_t row, char32_t code, int64_t) {
    const size_t before = results[row].size();
    append(code, results[row]);
    meter.add(results[row].size() - before);
  });
}

bool is_character(char32_t code) {
  const bool is_noncharacter = (code >= 0xFDD0 && code <= 0xFDEF) || (code & 0xFFFE) == 0xFFFE;
  return is_scalar_value(code) && !is_noncharacter;
}

void infer_unicode_encode(Infer& op) {
  with_rank(op.shape(0), 1, "the code points");
  op.set_output(0, {row_count(op.shape(1))});
}

/// With errors ignored, TensorFlow drops only what lies beyond Unicode. Two surrogates make one
/// character, for which `at` moves on, and one alone becomes U+FFFD.
std::optional<char32_t> take_unchecked(const int32_t* codes, int64_t& at, int64_t end) {
  const char32_t code = codes[at];
  if (is_scalar_value(code)) return code;
  if (code >> 11 != 0xD800 >> 11) return std::nullopt;
  if (code >= 0xDC00 || at + 1 == end || codes[at + 1] >> 10 != 0xDC00 >> 10) return U'\uFFFD';
  return 0x10000 + ((code & 0x3FF) << 10 | (codes[++at] & 0x3FF));
}

void run_unicode_encode(Run& op) {
  const ErrorPolicy policy(op);
  const auto append = output_encoder(op);
  const bool checks_nothing = op.attr<std::string>("errors") == "ignore";
  const int32_t* codes = op.input(0).data<int32_t>();
  const Ints splits = checked_splits(op.input(1), op.input(0).size());
  const std::span<std::string> results = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  for (int64_t row = 0; row < std::ssize(results); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      std::optional<char32_t> code = codes[i];
      if (checks_nothing) {
        code = take_unchecked(codes, i, splits[row + 1]);
      } else if (!is_character(*code)) {
        code = policy.substitute(row);
      }
      if (code) append(*code, results[row]);
    }
    meter.add(results[row].size());
  }
}

}  // namespace

void register_encoding_ops(OpRegistry& registry) {
  registry.add({
      kDecodeRaw,
      {"EncodeBase64(input: string) -> (output: string) where pad: bool = false", infer_same_shape,
       run_encode_base64},
      {"DecodeBase64(input: string) -> (output: string)", infer_same_shape, run_decode_base64},
      {"UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32) "
       "where input_encoding: string, errors: 'strict' | 'replace' | 'ignore' = 'replace', "
       "replacement_char: int = 65533, replace_control_characters: bool = false, "
       "Tsplits: index = int64",
       infer_unicode_decode, run_unicode_decode},
      {"UnicodeDecodeWithOffsets(input: string) -> "
       "(row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64) "
       "where input_encoding: string, errors: 'strict' | 'replace' | 'ignore' = 'replace', "
       "replacement_char: int = 65533, replace_control_characters: bool = false, "
       "Tsplits: index = int64",
       infer_unicode_decode, run_unicode_decode},
      {"UnicodeTranscode(input: string) -> (output: string) "
       "where input_encoding: string, output_encoding: 'UTF-8' | 'UTF-16-BE' | 'UTF-32-BE', "
       "errors: 'strict' | 'replace' | 'ignore' = 'replace', replacement_char: int = 65533, "
       "replace_control_characters: bool = false",
       infer_same_shape, run_unicode_transcode},
      {"UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string) "
       "where errors: 'ignore' | 'replace' | 'strict' = 'replace', "
       "output_encoding: 'UTF-8' | 'UTF-16-BE' | 'UTF-32-BE', replacement_char: int = 65533, "
       "Tsplits: index = int64",
       infer_unicode_encode, run_unicode_encode},
  });
}

}  // namespace tenon::core
