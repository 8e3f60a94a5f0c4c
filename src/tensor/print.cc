// Tensors as text, laid out as NumPy does.
#include <algorithm>
#include <cmath>
#include <ostream>

#include "base/printable.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr int64_t kMostElementsInFull = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kMostStringBytes = 1000;
constexpr size_t kLineWidth = 80;

std::string string_text(std::string_view text) {
  const std::string shown = '"' + printable(text.substr(0, kMostStringBytes), "\"\\") + '"';
  return text.size() > kMostStringBytes ? fmt::format("{}... ({} bytes)", shown, text.size())
                                        : shown;
}

/// A float32 has the digits that tell it from its neighbours, and a float64 has at most nine.
template <class T>
std::string number_text(T value) {
  if constexpr (kIsComplex<T>) {
    const std::string imaginary = number_text(value.imag());
    return number_text(value.real()) + (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
  } else if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "nan";
    return std::is_same_v<T, float> ? fmt::format("{}", value) : fmt::format("{:.9g}", value);
  } else {
    return fmt::format("{}", value);
  }
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = without_quantization(tensor.dtype());
  if (dtype == DType::kString) return string_text(tensor.data<std::string>()[index]);
  if (dtype == DType::kBool) return tensor.data<bool>()[index] ? "true" : "false";
  if (kObjects.contains(dtype)) {
    const ObjectPtr& object = storage<ObjectPtr>(tensor)[index];
    return fmt::format("<{}>", object ? object->kind() : "nothing");
  }
  if ((kHalves | kFloat8).contains(dtype)) {
    return fmt::format("{:.5g}", cast(view(tensor, index, {}), DType::kFloat32).item<float>());
  }
  return visit_numeric(dtype, [&]<class T>() { return number_text(storage<T>(tensor)[index]); });
}

/// Lays a tensor out twice: once to measure the elements that are shown, and once to align them.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor), strides_(strides_of(tensor.shape())) {}

  std::string print() {
    write(0, 0);
    text_.clear();
    line_start_ = 0;
    write(0, 0);
    return text_;
  }

 private:
  void write(int axis, int64_t offset) {
    const int64_t size = tensor_.shape()[axis];
    const bool elides = tensor_.size() > kMostElementsInFull && size > 2 * kEdgeItems;
    const bool is_row = axis + 1 == tensor_.rank();
    text_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      const bool is_gap = elides && i == kEdgeItems;
      const int64_t position = offset + i * strides_[axis];
      const std::string item = is_gap ? "..." : is_row ? aligned_element(position) : "";
      if (i > 0) separate(axis, character_count(item));
      text_ += item;
      if (is_gap) {
        i = size - kEdgeItems - 1;
      } else if (!is_row) {
        write(axis + 1, position);
      }
    }
    text_ += ']';
  }

  void separate(int axis, size_t next_width) {
    const int axes_below = tensor_.rank() - axis - 1;
    const size_t column = character_count(std::string_view(text_).substr(line_start_));
    if (axes_below == 0 && column + 1 + next_width + tensor_.rank() <= kLineWidth) {
      text_ += ' ';
      return;
    }
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_.append(axes_below > 1 ? 2 : 1, '\n');
    line_start_ = text_.size();
    text_.append(axis + 1, ' ');
  }

  /// Numbers line up at their decimal points. Strings are not padded.
  std::string aligned_element(int64_t index) {
    std::string element = element_text(tensor_, index);
    if (tensor_.dtype() == DType::kString) return element;
    const bool has_point = kFloating.contains(tensor_.dtype());
    const size_t whole =
        std::min(has_point ? element.find_first_of(".e") : std::string::npos, element.size());
    const size_t fraction = element.size() - whole;
    whole_width_ = std::max(whole_width_, whole);
    fraction_width_ = std::max(fraction_width_, fraction);
    return element.insert(0, whole_width_ - whole, ' ').append(fraction_width_ - fraction, ' ');
  }

  const Tensor& tensor_;
  Ints strides_;
  size_t whole_width_ = 0;
  size_t fraction_width_ = 0;
  size_t line_start_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.is_valid()) return "<no tensor>";
  if (tensor.size() == 0) return "[]";
  return tensor.rank() == 0 ? element_text(tensor, 0) : Printer(tensor).print();
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace tenon
