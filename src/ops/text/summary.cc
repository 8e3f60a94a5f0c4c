#include "ops/text/summary.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "tensor/tensors.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// The digits that the type guarantees if they read back as the value, else all that it may need.
template <class T>
std::string float_text(T value) {
  std::string text = fmt::format("{:.{}g}", value, std::numeric_limits<T>::digits10);
  T parsed = 0;
  std::from_chars(text.data(), text.data() + text.size(), parsed);
  if (parsed == value) return text;
  return fmt::format("{:.{}g}", value, std::numeric_limits<T>::max_digits10);
}

std::string escaped(std::string_view bytes) {
  constexpr std::string_view kSpecial = "\n\r\t\"'\\";
  constexpr std::string_view kEscapes = "nrt\"'\\";
  std::string text;
  for (const char letter : bytes) {
    const auto byte = static_cast<uint8_t>(letter);
    if (const size_t special = kSpecial.find(letter); special != std::string_view::npos) {
      text += {'\\', kEscapes[special]};
    } else if (byte < ' ' || byte == 0x7F) {
      text += fmt::format("\\{:03o}", byte);
    } else {
      text += letter;
    }
  }
  return text;
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return escaped(tensor.data<std::string>()[index]);
  const Tensor element = view(tensor, index, {});
  if (dtype == DType::kFloat64) return float_text(element.item<double>());
  if (kFloating.contains(dtype)) return float_text(cast(element, DType::kFloat32).item<float>());
  if (dtype == DType::kUInt64) return std::to_string(element.item<uint64_t>());
  if (dtype != DType::kBool && !kInteger.contains(dtype)) return "?";
  return std::to_string(cast(element, DType::kInt64).item<int64_t>());
}

int64_t shown_count(const Tensor& tensor, int64_t limit) {
  return limit < 0 ? tensor.size() : std::min(limit, tensor.size());
}

// Recurses once for each axis.
void append_ends(const Tensor& tensor, int64_t limit, int axis, int64_t block, std::string& text,
                 TextMeter& meter) {
  if (axis == tensor.rank()) {
    const std::string_view quote = tensor.dtype() == DType::kString ? "\"" : "";
    meter.append(text, fmt::format("{0}{1}{0}", quote, element_text(tensor, block)));
    return;
  }
  const int inner_axes = tensor.rank() - axis - 1;
  const std::string gap =
      inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
  const int64_t length = tensor.shape()[axis];
  meter.append(text, "[");
  for (int64_t i = 0; i < length; ++i) {
    if (i == limit && length > 2 * limit) {
      text.append(gap).append("...");
      i = length - limit - 1;
    } else {
      if (i > 0) meter.append(text, gap);
      append_ends(tensor, limit, axis + 1, block * length + i, text, meter);
    }
  }
  text += ']';
}

}  // namespace

std::string summarize_start(const Tensor& tensor, int64_t limit) {
  const int64_t count = shown_count(tensor, limit);
  // Each axis but the first brackets blocks of this many elements.
  Ints blocks = strides_of(tensor.shape());
  if (!blocks.empty()) blocks.pop_back();
  const auto blocks_starting_at = [&](int64_t index) {
    return std::count_if(blocks.begin(), blocks.end(),
                         [&](int64_t size) { return index % size == 0; });
  };

  std::string text;
  TextMeter meter;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t opened = blocks_starting_at(i);
    if (i > 0) meter.append(text, opened == 0 ? " " : std::string(opened, ']'));
    meter.append(text, std::string(opened, '[') + element_text(tensor, i));
  }
  if (count > 0 && !blocks.empty()) {
    if (blocks_starting_at(count) == 0) text += "...";
    text.append(blocks.size(), ']');
  }
  if (count < tensor.size()) text += "...";
  return text;
}

std::string summarize_ends(const Tensor& tensor, int64_t limit) {
  const int64_t count = shown_count(tensor, limit);
  if (tensor.rank() == 0 && count == 0) return "...";
  std::string text;
  TextMeter meter;
  append_ends(tensor, count, 0, 0, text, meter);
  return text;
}

}  // namespace tenon::core
