#include "codecs/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "base/limits.h"
#include "codecs/text_encoding.h"
#include "kernels/transpose.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr TypeCode kTypeCodes[] = {
    {"b1", DType::kBool},      {"i1", DType::kInt8},        {"i2", DType::kInt16},
    {"i4", DType::kInt32},     {"i8", DType::kInt64},       {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},    {"u4", DType::kUInt32},      {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},   {"f4", DType::kFloat32},     {"f8", DType::kFloat64},
    {"c8", DType::kComplex64}, {"c16", DType::kComplex128},
};

/// How a file stores one element.
struct ItemType {
  DType dtype;
  size_t size;
  size_t word_size;  // The unit that byte order applies to.
  bool is_big_endian;
};

void check_npy(bool condition, std::string_view problem) {
  if (!condition) fail(Code::kDataLoss, "the .npy data is damaged: {}", problem);
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header, which is a Python dictionary, from the value of `key` on.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t position = header.find(key);
  check_npy(position != std::string_view::npos, fmt::format("its header has no '{}'", key));
  return skip(skip(header.substr(position + key.size()), "'\" "), ": ");
}

ItemType parse_item_type(std::string_view text) {
  require(!text.starts_with('['), "it is a structured array; save each field as an array");
  text = skip(text, "'\"");
  text = text.substr(0, text.find_first_of("'\""));
  const bool is_big_endian = text.starts_with('>');
  const std::string_view code = skip(text, "<>|=");

  for (const TypeCode& known : kTypeCodes) {
    if (known.code != code) continue;
    const size_t size = element_size(known.dtype);
    return {known.dtype, size, kComplex.contains(known.dtype) ? size / 2 : size, is_big_endian};
  }
  require(!code.starts_with('O'),
          "it holds pickled Python objects; save array.astype(bytes), array.astype(str) or an "
          "array of numbers instead");
  uint32_t length = 0;
  if (code.starts_with('S') || code.starts_with('U')) {
    std::from_chars(code.data() + 1, code.data() + code.size(), length);
  }
  require(length > 0, "no tensor has NumPy's dtype '{}'", text.substr(0, 20));
  const size_t word_size = code[0] == 'U' ? sizeof(char32_t) : 1;
  return {DType::kString, length * word_size, word_size, is_big_endian};
}

Shape parse_shape(std::string_view text) {
  check_npy(text.starts_with('('), "its shape is not a tuple");
  Shape shape;
  text = skip(text.substr(1), " ");
  while (!text.starts_with(')')) {
    int64_t size = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
    check_npy(size >= 0 && shape.rank() < kMaxRank, "its shape is not a list of sizes");
    shape.push_back(size);
    text = skip(text.substr(end - text.data()), "L, ");  // Python 2 wrote 3 as 3L.
  }
  return shape;
}

std::string swap_bytes(std::string_view words, size_t word_size) {
  std::string swapped(words);
  for (size_t i = 0; i < swapped.size(); i += word_size) {
    std::reverse(swapped.data() + i, swapped.data() + i + word_size);
  }
  return swapped;
}

std::string utf8_from_utf32(std::string_view words) {
  std::string text;
  for (size_t i = 0; i < words.size(); i += sizeof(char32_t)) {
    char32_t code = 0;
    std::memcpy(&code, &words[i], sizeof(code));
    check_npy(code <= 0x10FFFF, "a string is not Unicode");
    append_utf8(code, text);
  }
  return text;
}

Tensor decode_items(std::string_view items, const ItemType& type, const Shape& shape) {
  Tensor tensor = uninitialized(type.dtype, shape);
  if (type.dtype == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) {
      const std::string_view item = items.substr(0, type.size);
      text = type.word_size == 1 ? std::string(item) : utf8_from_utf32(item);
      text.erase(text.find_last_not_of('\0') + 1);
      items.remove_prefix(type.size);
    }
  } else if (type.dtype == DType::kBool) {
    std::transform(items.begin(), items.end(), tensor.data<bool>(), [](char c) { return c != 0; });
  } else {
    items.copy(storage<char>(tensor), items.size());
  }
  return tensor;
}

/// In Fortran order the first axis varies fastest, so the items are those of the transpose.
Tensor decode_fortran_items(std::string_view items, const ItemType& type, const Shape& shape) {
  Ints axes(shape.rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  Tensor tensor = uninitialized(type.dtype, shape);
  kernels::transpose(decode_items(items, type, kernels::permuted(shape, axes)), axes, tensor,
                     Threads());
  return tensor;
}

/// Everything before the items.
std::string encode_header(std::string_view code, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  const size_t used = kNpyMagic.size() + 4 + header.size() + 1;
  header.append(round_up(used, kHeaderAlignment) - used, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + header;
}

std::string encode_strings(const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& text : tensor.values<std::string>()) {
    require(!text.ends_with('\0'),
            "a string ends in a zero byte, which NumPy would drop as padding; save it as JSON");
    width = std::max(width, text.size());
  }
  check_allocation(tensor.size(), width, "the array, with each string as long as the longest");
  std::string bytes = encode_header(fmt::format("S{}", width), tensor.shape());
  for (const std::string& text : tensor.values<std::string>()) {
    bytes.append(text).append(width - text.size(), '\0');
  }
  return bytes;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

Tensor decode_npy(std::string_view bytes) {
  require(is_npy(bytes), "it is not in NumPy's .npy format");
  bytes.remove_prefix(kNpyMagic.size());
  check_npy(bytes.size() >= 6, "it ends within its header");
  const int version = static_cast<unsigned char>(bytes[0]);
  require(version >= 1 && version <= 3, "version {} of the .npy format is not supported", version);
  const size_t length_size = version == 1 ? 2 : 4;
  uint32_t header_size = 0;
  std::memcpy(&header_size, &bytes[2], length_size);
  bytes.remove_prefix(2 + length_size);
  check_npy(header_size <= bytes.size(), "it ends within its header");

  const std::string_view header = bytes.substr(0, header_size);
  const ItemType type = parse_item_type(field(header, "descr"));
  const Shape shape = parse_shape(field(header, "shape"));
  const auto count = static_cast<size_t>(shape.element_count());
  std::string_view items = bytes.substr(header_size);
  check_npy(count <= items.size() / type.size,
            fmt::format("it ends after {} of its {} elements", items.size() / type.size, count));
  items = items.substr(0, count * type.size);

  std::string swapped;
  if (type.is_big_endian) items = swapped = swap_bytes(items, type.word_size);
  const bool is_fortran = field(header, "fortran_order").starts_with("True");
  return is_fortran ? decode_fortran_items(items, type, shape) : decode_items(items, type, shape);
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return encode_strings(tensor);
  const bool is_widened = (kFloat8 | DType::kBFloat16).contains(tensor.dtype());
  const Tensor stored = is_widened ? cast(tensor, DType::kFloat32) : tensor;
  for (const TypeCode& known : kTypeCodes) {
    if (known.dtype != without_quantization(stored.dtype())) continue;
    std::string bytes = encode_header(known.code, stored.shape());
    bytes.append(storage<char>(stored), stored.bytes().size());
    return bytes;
  }
  fail("a {} tensor cannot be saved as a NumPy array", tensor.dtype());
}

}  // namespace tenon
