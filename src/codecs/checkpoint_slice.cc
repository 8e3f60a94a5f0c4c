#include "codecs/checkpoint_slice.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <protozero/pbf_writer.hpp>

#include "codecs/wire.h"
#include "tensor/shapes.h"

namespace tenon {
namespace {

namespace slice_field {
enum : uint32_t { kExtent = 1 };
}
namespace extent_field {
enum : uint32_t { kStart = 1, kLength = 2 };
}

// Appends a number in a form whose bytes sort as the numbers do: big-endian in n bytes, with the
// first n bits inverted.
void append_ordered(std::string& key, int64_t value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? ~value : value);
  const int width = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int i = 0; i < width; ++i) {
    const int64_t byte = value >> std::min(8 * (width - 1 - i), 63);
    key += static_cast<char>(byte ^ (0xFF00 >> std::clamp(width - 8 * i, 0, 8)));
  }
}

}  // namespace

Shape slice_shape(const TensorSlice& slice, const Shape& whole) {
  require(std::ssize(slice) == whole.rank(), "a slice of rank {} does not fit the shape {}",
          slice.size(), whole);
  Shape shape;
  for (const auto [start, length] : slice) {
    const int64_t size = whole[shape.rank()];
    const int64_t taken = length == Extent::kWhole ? size : length;
    require(start >= 0 && taken >= 0 && taken <= size - start,
            "a slice of {} from {} on lies outside axis {} of the shape {}", taken, start,
            shape.rank(), whole);
    shape.push_back(taken);
  }
  return shape;
}

SliceSpec parse_slice_spec(std::string_view text) {
  std::string_view rest = text;
  const auto expect = [&](bool condition) {
    require(condition, "'{}' is not a shape and a slice, such as '200 2 70,130:-'", text);
  };
  const auto skip = [&](char wanted) {
    const bool found = rest.starts_with(wanted);
    if (found) rest.remove_prefix(1);
    return found;
  };
  const auto number = [&] {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    expect(error == std::errc() && value >= 0);
    rest.remove_prefix(end - rest.data());
    return value;
  };

  SliceSpec spec;
  while (rest.find(' ') != std::string_view::npos) {
    spec.whole.push_back(number());
    expect(skip(' '));
  }
  do {
    Extent& extent = spec.slice.emplace_back();
    if (skip('-')) continue;
    extent.start = number();
    expect(skip(','));
    extent.length = number();
  } while (skip(':'));
  expect(rest.empty());
  return spec;
}

std::string slice_key(std::string_view name, const TensorSlice& slice) {
  std::string key(1, '\0');
  for (const char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xFF') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};
  // The rank is a count of bytes and then those bytes, of which it never needs more than one.
  key += static_cast<char>(!slice.empty());
  if (!slice.empty()) key += static_cast<char>(slice.size());
  for (const auto [start, length] : slice) {
    append_ordered(key, start);
    append_ordered(key, length);
  }
  return key;
}

TensorSlice decode_slice_proto(std::string_view wire) {
  TensorSlice slice;
  for_each_bytes(wire, slice_field::kExtent, [&](std::string_view message) {
    Extent& extent = slice.emplace_back();
    for (const WireField& field : WireFields(message)) {
      if (field.number() == extent_field::kStart) extent.start = field.integer();
      if (field.number() == extent_field::kLength) extent.length = field.integer();
    }
  });
  return slice;
}

std::string encode_slice_proto(const TensorSlice& slice) {
  std::string wire;
  for (const auto [start, length] : slice) {
    std::string extent;
    if (length != Extent::kWhole) {
      protozero::pbf_writer fields(extent);
      fields.add_int64(extent_field::kStart, start);
      fields.add_int64(extent_field::kLength, length);
    }
    protozero::pbf_writer(wire).add_message(slice_field::kExtent, extent);
  }
  return wire;
}

}  // namespace tenon
