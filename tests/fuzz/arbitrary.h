// Numbers, shapes, tensors and attributes for the op fuzzer: mostly small and related to each
// other, and now and then extreme.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attr.h"
#include "graph/schema.h"
#include "tensor/dtypes.h"
#include "tensor/quantized.h"
#include "tensor/shapes.h"
#include "tensor/tensors.h"

// Only the library's own branches are to guide the fuzzer.
#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)

namespace tenon::core {

/// Random choices that the fuzzer's input steers. Each part of a graph has two bytes of it for a
/// seed, so a mutation draws that part anew and leaves the others.
class Dice {
 public:
  explicit Dice(std::span<const uint8_t> input) : rest_(input) {}

  /// Once the input is used up, the last seed's stream goes on.
  void begin_part() {
    if (rest_.size() < 2) return;
    state_ = ++parts_ << 16 | static_cast<uint64_t>(rest_[0]) << 8 | rest_[1];
    rest_ = rest_.subspan(2);
  }

  int64_t below(int64_t limit) {
    // SplitMix64.
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return static_cast<int64_t>((bits ^ bits >> 31) % std::max<int64_t>(limit, 1));
  }
  bool one_in(int64_t count) { return below(count) == 0; }
  auto pick(const auto& choices) { return std::begin(choices)[below(std::ssize(choices))]; }
  int64_t among(std::initializer_list<int64_t> choices) { return pick(choices); }

 private:
  std::span<const uint8_t> rest_;
  uint64_t parts_ = 0;
  uint64_t state_ = 0;
};

using namespace std::string_view_literals;

// clang-format off
inline constexpr std::array kWords{
    ""sv, "a"sv, "b"sv, " a b,c "sv, ","sv, " "sv, "0"sv, "1"sv, "-1"sv, "1e999"sv, "1,2"sv,
    "\"a\"\"\",\r\n"sv, "%s"sv, "%s %s"sv, "(a*)|."sv, "\\1\\0"sv, "YQ=="sv, "\0\0\0\0\0\0\0\x02"sv,
    "\xC3\xA9\xF0\x9F\x98\x80"sv, "\xFF\xFE\xD8\x80"sv, "\xE2\x82"sv, "2 0,1"sv, "3 2 -:1,1"sv,
    // A tf.Example with the int64 feature "a", and the smallest GIF, BMP and WAV.
    "\n\x0D\n\x0B\n\x01" "a\x12\x06\x1A\x04\n\x02\x01\x02"sv,
    "GIF89a\1\0\1\0\x80\0\0\0\0\0\xFF\xFF\xFF,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"sv,
    "BM:\0\0\0\0\0\0\0006\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0\0\0\0\0\4\0\0\0\0\0\0\0\0\0\0\0"
    "\0\0\0\0\0\0\0\0\1\2\3\0"sv,
    "RIFF(\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0@\x1F\0\0\x80>\0\0\2\0\x10\0data\4\0\0\0\1\2\3\4"sv};

/// What string attributes take where their schemas list no choices.
inline constexpr std::array kKeywords{
    "IGNORE"sv, "UTF-8"sv, "utf-8"sv, "UTF-16-BE"sv, "UTF-32-BE"sv, "union"sv, "intersection"sv,
    "b-a"sv, "ROW_SPLITS"sv, "VALUE_ROWIDS"sv, "FIRST_DIM_SIZE"sv, "box"sv, "triangle"sv,
    "gaussian"sv, "keyscubic"sv, "INTEGER_FAST"sv};
// clang-format on

class Arbitrary : public Dice {
 public:
  /// Draws the theme: the dtype, length of lists and sizes that most of the graph has in common.
  void begin_graph(bool is_network) {
    begin_part();
    dtype_ = is_network || one_in(3) ? f32 : one_in(2) ? pick(kUsualDTypes) : any_dtype();
    count_ = among({1, 1, 1, 1, 2, 2, 3, 0});
    for (int64_t& size : sizes_) {
      size = one_in(is_network ? 3 : 8) ? among({0, 5, 7, 8, 16, 17, 32, 33, 65}) : 1 + below(4);
    }
    shapes_ = {shrunk(unrelated_shape(is_network ? among({2, 3, 4, 4}) : any_rank()))};
  }

  using Dice::Dice;

  DType dtype() const { return dtype_; }
  int64_t count() { return one_in(12) ? below(4) : count_; }

  /// Later shapes and numbers take after this one.
  void remember(const Shape& shape) {
    if (shape.is_known()) shapes_.push_back(shape);
  }

  /// An op's refusal often quotes the rank or the shape that it wants.
  void learn_from(std::string_view refusal) {
    quoted_.clear();
    if (const size_t at = refusal.find("have rank "); at != std::string_view::npos) {
      return quoted_.push_back(unrelated_shape(std::strtoll(&refusal[at + 10], nullptr, 10)));
    }
    for (size_t at = 0; (at = refusal.find('[', at)) != std::string_view::npos;) {
      Shape& shape = quoted_.emplace_back();
      for (++at; at < refusal.size() && (refusal[at] == '?' || is_digit(refusal[at])); ++at) {
        shape.push_back(refusal[at] == '?' ? size() : std::strtoll(&refusal[at], nullptr, 10));
        at = std::min(refusal.find_first_of(",]", at), refusal.size() - 1);
      }
    }
  }

  int64_t size() {
    const int64_t usual = pick(sizes_);
    const Shape seen = pick(shapes_);
    if (seen.rank() > 0 && one_in(4)) return pick(seen.dims());
    return one_in(3) ? among({1, 1, 1, 2, 2, 3, 4, usual + 1, 2 * usual, below(2)}) : usual;
  }

  int64_t extreme() {
    const uint64_t power = uint64_t{1} << among({7, 8, 15, 16, 20, 30, 31, 31, 32, 40, 62, 63, 63});
    return static_cast<int64_t>((one_in(4) ? -power : power) - below(2));
  }

  int64_t integer() {
    if (one_in(7)) return extreme();
    const int64_t near = size();
    return among(
        {0, 0, 1, 1, 1, 2, 3, -1, -1, -2, near, near, near - 1, near + 1, -near, below(9)});
  }

  double real() {
    using Float = std::numeric_limits<float>;
    constexpr std::array<double, 10> kOdd{Float::quiet_NaN(),
                                          Float::infinity(),
                                          Float::max(),
                                          Float::denorm_min(),
                                          1e-20,
                                          1e-6,
                                          0x1p31,
                                          0x1p63,
                                          1e5,
                                          std::numeric_limits<double>::max()};
    if (one_in(5)) return pick(kOdd) * (one_in(3) ? -1 : 1);
    return static_cast<double>(among({0, 1, 2, 4, 4, 8, -4, below(40) - 8})) / 4;
  }

  std::string word() {
    std::string text(one_in(5) ? "a" : pick(kWords));
    if (one_in(8)) text += pick(kWords);
    if (one_in(8) && !text.empty()) text[below(std::ssize(text))] = static_cast<char>(below(256));
    if (one_in(16)) text.resize(below(std::ssize(text)));
    return text;
  }

  /// What an argument of this name usually is, for data of the theme's shape. It counts most where
  /// `infer` leaves the checks to `run`.
  Tensor usual_tensor(const ArgSchema& arg, DType dtype) {
    const auto names = [&](const char* part) { return arg.name.find(part) != std::string::npos; };
    const Shape& data = shapes_[0];
    const int64_t rows = data.rank() > 0 ? data[0] : 1;
    const bool is_data = !arg.type_attr.empty() && !names("index") && !names("size");
    if (!kIndex.contains(dtype)) return tensor(dtype, is_data ? data : Shape::scalar());
    if (arg.name == "element_shape" && !one_in(4)) return from_ints(Ints{-1}, dtype).reshaped({});
    if (names("shape")) return from_ints(subshape(data, below(2)).dims(), dtype);
    if (names("lengths")) return from_ints(Ints(rows, 1), dtype);
    if (names("indices") || names("splits") || names("_ids")) {
      Ints positions(rows + (names("splits") ? 1 : 0));
      std::iota(positions.begin(), positions.end(), 0);
      return from_ints(positions, dtype);
    }
    if (is_data) return tensor(dtype, data);
    return from_ints(Ints{names("index") ? below(rows) : rows}, dtype).reshaped({});
  }

  /// Its tensor has few elements, though an empty one may have a vast axis.
  Shape shape() {
    std::erase(quoted_, last_);
    Shape shape = !quoted_.empty() && !one_in(4) ? pick(quoted_) : related_shape();
    if (shape.rank() > 0 && one_in(40)) {
      if (one_in(2)) shape.set(below(shape.rank()), std::max<int64_t>(extreme(), 0));
      shape.set(below(shape.rank()), 0);
    }
    return last_ = shrunk(shape);
  }

  /// What may be declared of a tensor of this shape.
  Shape blurred(Shape shape) {
    if (one_in(4)) return Shape::unknown();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (one_in(4)) shape.set(axis, kUnknown);
    }
    return shape;
  }

  /// Shapes that agree with each other still do after this.
  Shape resized(Shape shape) const {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == sizes_[0]) shape.set(axis, sizes_[2]);
    }
    return shape;
  }

  Tensor tensor(DType dtype, const Shape& shape) {
    Tensor tensor(dtype, shape);
    if (dtype == DType::kString) {
      const std::string usual = word();
      const bool varies = one_in(2);
      for (std::string& text : tensor.values<std::string>()) text = varies ? word() : usual;
    } else if (kInexact.contains(dtype)) {
      const bool is_complex = kComplex.contains(dtype);
      const Tensor parts = reals(tensor.size() * (is_complex ? 2 : 1));
      convert_elements(reinterpret(parts, is_complex ? DType::kComplex128 : f64, shape), tensor);
    } else if (kPlain.contains(dtype)) {
      Tensor plain = reinterpret(tensor, without_quantization(dtype), shape);
      convert_elements(Tensor::of(shape, integers(tensor.size())), plain);
    }
    return tensor;
  }

  /// For any kind of attribute but a function.
  AttrValue attribute(const AttrSchema& attr) {
    using Kind = AttrValue::Kind;
    if (attr.default_value && attr.kind != Kind::kType && one_in(2)) return *attr.default_value;
    switch (attr.kind) {
      case Kind::kString: return some(attr, [&] { return text_for(attr); });
      case Kind::kInt: return attr.is_list ? AttrValue(window()) : AttrValue(integer());
      case Kind::kFloat: return some(attr, [&] { return cast(reals(1), f32).item<float>(); });
      case Kind::kType: return some(attr, [&] { return dtype_for(attr); });
      case Kind::kShape:
        return some(attr, [&] { return blurred(one_in(5) ? shape() : shapes_[0]); });
      case Kind::kTensor: return some(attr, [&] { return tensor(dtype_, shape()); });
      default: return some(attr, [&] { return one_in(2); });
    }
  }

  /// One value, or a list of them if the attribute is one.
  AttrValue some(const AttrSchema& attr, const auto& draw) {
    if (!attr.is_list) return draw();
    std::vector<decltype(draw())> values;
    for (int64_t left = count(); left > 0; --left) values.push_back(draw());
    return values;
  }

 private:
  static constexpr std::array kUsualDTypes{
      f64, i32, i64, i64, DType::kString, DType::kUInt8, DType::kComplex64, DType::kVariant};

  static Shape shrunk(Shape shape) {
    constexpr double kMostElements = 5000;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      double count = 1;
      for (const int64_t size : shape) count *= static_cast<double>(size);
      if (count > kMostElements) shape.set(axis, std::min<int64_t>(shape[axis], 2));
    }
    return shape;
  }

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

  DType any_dtype() { return static_cast<DType>(1 + below(static_cast<int>(DType::kUInt64))); }

  DType dtype_for(const AttrSchema& attr) {
    const DTypeSet allowed = attr.dtypes.empty() ? kAnyDType : attr.dtypes;
    DType dtype = one_in(16) ? any_dtype() : dtype_;
    if (!allowed.contains(dtype) && one_in(2)) dtype = f32;
    while (!allowed.contains(dtype)) dtype = any_dtype();
    return dtype;
  }

  std::string text_for(const AttrSchema& attr) {
    if (!attr.choices.empty()) return pick(attr.choices);
    if (attr.name == "equation") return equation();
    if (attr.name == "frame_name") return one_in(6) ? "inner" : "outer";
    return attr.name == "shared_name" || one_in(2) ? word() : std::string(pick(kKeywords));
  }

  std::string equation() {
    const auto subscripts = [&](std::string_view letters) {
      std::string text = one_in(4) ? "..." : "";
      for (int64_t left = below(5); left > 0 && !letters.empty(); --left) text += pick(letters);
      return text;
    };
    constexpr std::array kUsual{"ab,bc->ac", "abc,cd->abd", "abc,cde->abde", "abcd,aecd->aceb"};
    if (count_ == 2 && one_in(2)) return pick(kUsual);
    std::string operands = subscripts("abcd");
    if (count_ > 1) operands += "," + subscripts("abcd");
    std::string letters = operands;
    std::erase_if(letters, [](char c) { return c < 'a'; });
    return operands + "->" + subscripts(letters);
  }

  int64_t any_rank() { return among({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6}); }

  Shape unrelated_shape(int64_t rank) {
    Shape shape;
    while (shape.rank() < rank) shape.push_back(one_in(6) ? 1 : pick(sizes_));
    return shape;
  }

  Shape related_shape() {
    Shape seen = pick(shapes_);
    const int64_t length = among({seen.rank(), seen.rank(), 1, 2, 2, 4, size()});
    switch (below(12)) {
      case 0:
      case 1:
      case 2: return Shape::scalar();
      case 3:
      case 4: return {length};
      case 5: return one_in(2) ? Shape{length, 2} : Shape{size(), length};
      case 6: return one_in(2) ? subshape(seen, 0, below(4) - 1) : subshape(seen, below(4) - 2);
      case 7:
        if (seen.rank() > 0) seen.set(below(seen.rank()), size());
        return seen;
      case 8:
      case 9: return unrelated_shape(any_rank());
      default: return one_in(2) ? shapes_[0] : seen;
    }
  }

  /// Mostly strides, sizes or paddings for a window over images.
  Ints window() {
    if (one_in(4)) return integers(below(7));
    const int64_t axes = among({4, 4, 4, 5});
    const int64_t each = one_in(5) ? 2 : 1;
    const int64_t first = one_in(4) ? 2 : 1;
    Ints entries(axes * each, 2 - each);
    for (int64_t i = first * each; i < (first + axes - 2) * each; ++i) {
      entries[i] = one_in(12) ? extreme() : among({1, 1, 1, 2, 2, 3, size()});
    }
    return entries;
  }

  /// In the patterns of indices, permutations, row splits, shapes and windows.
  Ints integers(int64_t count) {
    const int64_t pattern = count == 1 && one_in(2) ? 0 : below(10);
    const int64_t bound = size();
    const int64_t usual = integer();
    const Shape seen = pick(shapes_);
    Ints values(count);
    for (int64_t i = 0; i < count; ++i) {
      switch (pattern) {
        case 0: values[i] = usual; break;
        case 1: values[i] = integer(); break;
        case 2: values[i] = i; break;
        case 3: std::swap(values[i] = i, values[below(i + 1)]); break;
        case 4: values[i] = i * bound / std::max<int64_t>(count - 1, 1); break;
        case 5: values[i] = i < seen.rank() ? seen[i] : size(); break;
        case 6: values[i] = i == 0 || i == count - 1 ? 1 : size(); break;
        case 7: values[i] = one_in(2) ? bound : size(); break;
        default: values[i] = below(bound);
      }
    }
    if (count > 1 && one_in(6)) values[below(count)] = one_in(2) ? extreme() : integer();
    return values;
  }

  Tensor reals(int64_t count) {
    const int64_t pattern = below(6);
    const double usual = real();
    Tensor values(f64, {count});
    for (double& value : values.values<double>()) {
      const double fraction = static_cast<double>(below(1024)) / 1024;
      value = pattern == 0   ? usual
              : pattern == 1 ? real()
              : pattern < 4  ? fraction
                             : 4 * fraction - 2;
    }
    if (count > 0 && one_in(4)) values.data<double>()[below(count)] = real();
    return values;
  }

  DType dtype_ = f32;
  int64_t count_ = 1;
  std::array<int64_t, 3> sizes_{};
  std::vector<Shape> shapes_;
  std::vector<Shape> quoted_;
  Shape last_;
};

}  // namespace tenon::core

#pragma clang attribute pop
