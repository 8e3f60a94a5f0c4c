// Measuring, cutting and joining strings, and changing their case.
#include <algorithm>
#include <numeric>

#include "base/polling.h"
#include "base/printable.h"
#include "codecs/unicode.h"
#include "ops/array/moves.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/strings.h"

namespace tenon::core {
namespace {

bool counts_characters(const Run& op) { return op.attr<std::string>("unit") == "UTF8_CHAR"; }

int64_t length_of(std::string_view text, bool in_characters) {
  return in_characters ? character_count(text) : text.size();
}

// The number of bytes in the first `count` units, or in all if there are fewer. As in TensorFlow,
// a negative count is all of the bytes, but none of the characters.
size_t prefix_size(std::string_view text, int64_t count, bool in_characters) {
  if (!in_characters) return std::min<size_t>(count, text.size());
  size_t size = 0;
  for (; count > 0 && size < text.size(); --count) {
    ++size;
    while (size < text.size() && is_continuation_byte(text[size])) ++size;
  }
  return size;
}

void run_length(Run& op) {
  const bool in_characters = counts_characters(op);
  map_strings(op,
              [&](const std::string& text) -> int32_t { return length_of(text, in_characters); });
}

constexpr OpDef kLength{
    .schema =
        "StringLength(input: string) -> (output: int32) "
        "where unit: 'BYTE' | 'UTF8_CHAR' = 'BYTE'",
    .infer = infer_same_shape,
    .run = run_length,
};

void run_strip(Run& op) {
  map_strings(op, [](const std::string& text) { return std::string(stripped(text)); });
}

void infer_case(Infer& op) {
  const auto& encoding = op.attr<std::string>("encoding");
  require(encoding.empty() || encoding == "utf-8", "the encoding must be '' or 'utf-8', not '{}'",
          encoding);
  infer_same_shape(op);
}

// `first` is the first of the 26 letters that change.
void change_case(Run& op, char first, std::string (*change_utf8)(std::string_view)) {
  const bool is_utf8 = !op.attr<std::string>("encoding").empty();
  map_strings(op, [&](std::string text) {
    const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
    if (is_utf8 && !std::ranges::all_of(text, is_ascii)) return change_utf8(text);
    for (char& letter : text) letter ^= letter >= first && letter < first + 26 ? 'a' ^ 'A' : 0;
    return text;
  });
}

/// 0, 1, 2 and so on, in the shape of input 0: moving these about is cheaper than moving strings.
Tensor element_numbers(Run& op) {
  Tensor numbers = op.temporary(DType::kInt64, op.shape(0));
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.size(), int64_t{0});
  return numbers;
}

void infer_substr(Infer& op) {
  op.set_output(
      0, broadcast(op.shape(0), merge(op.shape(1), op.shape(2), "the shapes of pos and len")));
}

void run_substr(Run& op) {
  const bool in_characters = counts_characters(op);
  Tensor& output = op.output(0);
  const auto per_element = [&](const Tensor& given) {
    Tensor values = op.temporary(DType::kInt64, output.shape());
    fill_with(values, cast(given, DType::kInt64));
    return values;
  };
  const Tensor sources = per_element(element_numbers(op));
  const Tensor positions = per_element(op.input(1));
  const Tensor lengths = per_element(op.input(2));
  TextMeter meter(output);
  for (int64_t i = 0; i < output.size(); ++i) {
    std::string_view text = op.input(0).data<std::string>()[sources.data<int64_t>()[i]];
    if (in_characters) poll_interruption(std::ssize(text));
    const int64_t position = positions.data<int64_t>()[i];
    const int64_t size = length_of(text, in_characters);
    if (position < -size || position > size) {
      fail("pos {} is out of range for the string '{}'", position, printable(text));
    }
    text.remove_prefix(prefix_size(text, position < 0 ? position + size : position, in_characters));
    meter.append(output.data<std::string>()[i],
                 text.substr(0, prefix_size(text, lengths.data<int64_t>()[i], in_characters)));
  }
}

constexpr OpDef kSubstr{
    .schema =
        "Substr(input: string, pos: T, len: T) -> (output: string) "
        "where T: index, unit: 'BYTE' | 'UTF8_CHAR' = 'BYTE'",
    .infer = infer_substr,
    .run = run_substr,
};

void infer_join(Infer& op) {
  Shape shape = Shape::unknown();
  bool all_scalars = true;
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.shape(i).rank() == 0) continue;
    all_scalars = false;
    shape = merge(shape, op.shape(i), "the shapes of the inputs that are not scalars");
  }
  op.set_output(0, all_scalars ? Shape::scalar() : shape);
}

// Sets each element of the output to the `count` strings that `part(element, i)` gives, joined.
void join_parts(Run& op, int64_t count, FunctionRef<std::string_view(int64_t, int64_t)> part) {
  const auto& separator = op.attr<std::string>("separator");
  const std::span<std::string> results = op.output(0).values<std::string>();
  TextMeter meter(op.output(0));
  for (int64_t element = 0; element < std::ssize(results); ++element) {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) meter.append(results[element], separator);
      meter.append(results[element], part(element, i));
    }
  }
}

void run_join(Run& op) {
  join_parts(op, op.input_count(), [&](int64_t element, int64_t i) -> std::string_view {
    const Tensor& input = op.input(i);
    return input.data<std::string>()[input.rank() == 0 ? 0 : element];
  });
}

void infer_reduce_join(Infer& op) {
  const Shape& input = op.shape(0);
  const std::optional<Ints> axes = op.ints(1);
  if (!axes || !input.has_rank()) return;
  std::vector<bool> is_joined(input.rank());
  for (const int64_t axis : *axes) {
    const int at = normalize_axis(axis, input.rank());
    require(!is_joined[at], "axis {} is given twice", at);
    is_joined[at] = true;
  }
  const bool keep_dims = op.attr<bool>("keep_dims");
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (keep_dims || !is_joined[axis]) shape.push_back(is_joined[axis] ? 1 : input[axis]);
  }
  op.set_output(0, shape);
}

// Moves the joined axes to the end. The one that is named first varies fastest.
StridedCopy line_up_parts(const Run& op) {
  const int rank = op.shape(0).rank();
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  const Ints axes = *op.ints(1);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const auto moved = std::find(order.begin(), order.end(), normalize_axis(*axis, rank));
    std::rotate(moved, moved + 1, order.end());
  }
  return StridedCopy(Layout(op.shape(0)).permute(order));
}

void run_reduce_join(Run& op) {
  Tensor parts = op.temporary(DType::kInt64, op.shape(0));
  op.prepared([&] { return line_up_parts(op); })(element_numbers(op), parts, op.threads());
  const int64_t count = parts.size() / op.output(0).size();
  join_parts(op, count, [&](int64_t element, int64_t i) -> std::string_view {
    return op.input(0).data<std::string>()[parts.data<int64_t>()[element * count + i]];
  });
}

constexpr OpDef kReduceJoin{
    .schema =
        "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string) "
        "where keep_dims: bool = false, separator: string = ''",
    .infer = infer_reduce_join,
    .run = run_reduce_join,
};

}  // namespace

void register_string_ops(OpRegistry& registry) {
  registry.add({
      kLength,
      kSubstr,
      kReduceJoin,
      {"StringJoin(inputs: N * string) -> (output: string) where N: int, separator: string = ''",
       infer_join, run_join},
      {"StringStrip(input: string) -> (output: string)", infer_same_shape, run_strip},
      {"StringLower(input: string) -> (output: string) where encoding: string = ''", infer_case,
       [](Run& op) { change_case(op, 'A', utf8_to_lower); }},
      {"StringUpper(input: string) -> (output: string) where encoding: string = ''", infer_case,
       [](Run& op) { change_case(op, 'a', utf8_to_upper); }},
  });
}

}  // namespace tenon::core
