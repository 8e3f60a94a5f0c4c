#include "data/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/disk.h"
#include "base/limits.h"
#include "codecs/image_encoding.h"
#include "codecs/npy.h"
#include "data/media.h"
#include "io/csv.h"
#include "io/json.h"
#include "io/npz.h"
#include "layout.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

enum class Notation { kCsv, kJson };

/// A tensor without elements takes no memory whatever its shape, but its rows and lists would.
void require_few_lists(const Tensor& value) {
  constexpr int64_t kMostEmptyLists = 1 << 24;
  double lists = 1;
  for (const int64_t size : value.shape()) {
    lists *= static_cast<double>(size);
    require(value.size() > 0 || lists <= kMostEmptyLists,
            "{} has too many empty rows to write as text", describe(value));
  }
}

/// Throws if `text` could not grow within `memory_bytes`, for which it needs its old memory and
/// twice as much new.
void check_room_to_grow(const std::string& text) {
  check_allocation(std::ssize(text), 3, "the text of the results");
}

/// Writes a tensor's elements in order. A number has the fewest digits that give it back.
class ElementWriter {
 public:
  ElementWriter(Tensor tensor, Notation notation)
      : tensor_(std::move(tensor)), is_json_(notation == Notation::kJson) {
    require_few_lists(tensor_);
    const DType dtype = tensor_.dtype();
    require((kReal | kQuantized | kFloat8 | DType::kBool | DType::kString).contains(dtype),
            "{} cannot be written as text", describe(tensor_));
    if ((kHalves | kFloat8).contains(dtype)) tensor_ = cast(tensor_, f32);
    if (kQuantized.contains(dtype)) {
      tensor_ = reinterpret(tensor_, without_quantization(dtype), tensor_.shape());
    }
  }

  void append_next(std::string& text) {
    check_room_to_grow(text);
    const int64_t index = next_++;
    if (tensor_.dtype() == DType::kString) {
      const std::string& value = tensor_.data<std::string>()[index];
      text += is_json_ ? json_string(value) : csv_text(value);
    } else if (tensor_.dtype() == DType::kBool) {
      text += tensor_.data<bool>()[index] ? "true" : "false";
    } else {
      visit_real(tensor_.dtype(), [&]<class T> { append_number(tensor_.data<T>()[index], text); });
    }
  }

  /// As many elements as the axes from `axis` on hold, in JSON's nested lists.
  void append_lists(int axis, std::string& text) {
    if (axis == tensor_.rank()) return append_next(text);
    text += '[';
    for (int64_t i = 0; i < tensor_.shape()[axis]; ++i) {
      if (i > 0) text += ", ";
      append_lists(axis + 1, text);
    }
    text += ']';
  }

 private:
  template <class T>
  void append_number(T value, std::string& text) const {
    const auto real = static_cast<double>(value);
    if (!is_json_ || std::isfinite(real)) {
      fmt::format_to(std::back_inserter(text), "{}", value);
    } else if (std::isnan(real)) {
      text += "null";
    } else {
      text += real > 0 ? "1e999" : "-1e999";  // Valid JSON, which readers round to infinity.
    }
  }

  Tensor tensor_;
  bool is_json_;
  int64_t next_ = 0;
};

std::vector<ElementWriter> writers_for(const Results& results, Notation notation) {
  std::vector<ElementWriter> writers;
  for (const Tensor& value : results.values) writers.emplace_back(value, notation);
  return writers;
}

int64_t row_count(const Results& results) {
  return results.values.empty() ? 0 : results.values[0].shape()[0];
}

int64_t row_size(const Tensor& value) { return subshape(value.shape(), 1).element_count(); }

/// The results as one row that holds them whole.
Results as_one_row(Results results) {
  for (Tensor& value : results.values) value = value.reshaped(concat({1}, value.shape()));
  return results;
}

/// A row for each index of their first dimension, if they agree on it.
Results as_rows(const Results& results) {
  const auto has_the_rows = [&](const Tensor& value) {
    return value.rank() > 0 && value.shape()[0] == row_count(results);
  };
  return std::ranges::all_of(results.values, has_the_rows) ? results : as_one_row(results);
}

std::string encode(const std::string& ending, const Results& results, const PixelOptions& pixels) {
  if (ending == ".npz") return encode_npz(results.names, results.values);
  if (ending == ".npy") return encode_npy(results.values[0]);
  if (ending == ".json" && results.values.empty()) return "{}\n";
  if (ending == ".json") return json_rows(as_one_row(results), "") + '\n';
  if (is_image_ending(ending)) {
    const Tensor image = output_image(results.values[0], pixels);
    if (ending == ".png") return encode_png(image, -1);
    require(image.shape()[2] != 4, "a JPEG cannot hold transparency; save a .png");
    return encode_jpeg(image, {});
  }
  const Results rows = as_rows(results);
  return ending == ".csv" ? csv_header(rows) + csv_rows(rows) : json_rows(rows, "\n") + '\n';
}

}  // namespace

bool is_image_ending(const std::string& ending) {
  return ending == ".png" || ending == ".jpg" || ending == ".jpeg";
}

void check_destination(const std::string& path, size_t output_count) {
  const std::string ending = ending_of(path);
  if (ending == ".npy" || is_image_ending(ending)) {
    require(output_count == 1,
            "a {} file holds one array, but there are {} outputs; choose one with --output, or "
            "save them as .npz",
            ending, output_count);
  } else if (ending != ".npz" && ending != ".json" && ending != ".jsonl" && ending != ".csv") {
    throw UsageError(fmt::format(
        "--save: '{}' must end in .npz, .npy, .json, .jsonl, .csv, .png or .jpg", path));
  }
}

void save_results(const std::string& path, const Results& results, const PixelOptions& pixels) {
  std::string bytes;
  try {
    bytes = encode(ending_of(path), results, pixels);
  } catch (const Error&) {
    throw current_error(fmt::format("cannot save '{}'", path));
  }
  const std::string_view parts[] = {bytes};
  disk()->write(path, parts);
}

std::string csv_header(const Results& results) {
  std::string text;
  for (size_t i = 0; i < results.names.size(); ++i) {
    const std::string& name = results.names[i];
    const int64_t size = row_size(results.values[i]);
    for (int64_t k = 0; k < size; ++k) {
      check_room_to_grow(text);
      text.append(csv_text(size == 1 ? name : fmt::format("{}_{}", name, k))) += ',';
    }
  }
  if (!text.empty()) text.pop_back();
  text += '\n';
  return text;
}

std::string csv_rows(const Results& results) {
  std::vector<ElementWriter> writers = writers_for(results, Notation::kCsv);
  std::string text;
  for (int64_t row = 0; row < row_count(results); ++row) {
    const size_t start = text.size();
    for (size_t i = 0; i < writers.size(); ++i) {
      for (int64_t left = row_size(results.values[i]); left > 0; --left) {
        writers[i].append_next(text);
        text += ',';
      }
    }
    if (text.size() > start) text.pop_back();
    // One empty cell must not look like a blank line, which readers skip.
    text += text.size() == start ? "\"\"\n" : "\n";
  }
  return text;
}

std::string json_rows(const Results& results, std::string_view separator) {
  std::vector<ElementWriter> writers = writers_for(results, Notation::kJson);
  std::vector<std::string> keys;
  for (const std::string& name : results.names) {
    keys.push_back((keys.empty() ? "{" : ", ") + json_string(name) + ": ");
    require(keys.back().ends_with("\": "), "the name '{}' is not UTF-8, as JSON needs", name);
  }
  std::string text;
  for (int64_t row = 0; row < row_count(results); ++row) {
    if (row > 0) text += separator;
    for (size_t i = 0; i < writers.size(); ++i) writers[i].append_lists(1, text += keys[i]);
    text += '}';
  }
  return text;
}

}  // namespace tenon::cli
