#include "data/results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/disk.h"
#include "base/text.h"
#include "codecs/csv.h"
#include "codecs/image_encoding.h"
#include "codecs/npy.h"
#include "codecs/npz.h"
#include "data/media.h"
#include "json.h"
#include "layout.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

enum class Notation { kCsv, kJson };

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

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

/// Each element as text. A number has the fewest digits that give it back.
std::vector<std::string> element_texts(Tensor tensor, Notation notation) {
  const bool is_json = notation == Notation::kJson;
  std::vector<std::string> texts;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) {
      texts.push_back(is_json ? json_string(text) : csv_text(text));
    }
  } else if (tensor.dtype() == DType::kBool) {
    for (const bool value : tensor.values<bool>()) texts.emplace_back(value ? "true" : "false");
  } else {
    require((kReal | kQuantized).contains(tensor.dtype()), "{} cannot be written as text",
            describe(tensor));
    tensor = reinterpret(tensor, without_quantization(tensor.dtype()), tensor.shape());
    if (kHalves.contains(tensor.dtype())) tensor = cast(tensor, f32);
    visit_real(tensor.dtype(), [&]<class T> {
      for (const T value : tensor.values<T>()) {
        const bool is_null = is_json && !std::isfinite(static_cast<double>(value));
        texts.push_back(is_null ? "null" : fmt::format("{}", value));
      }
    });
  }
  return texts;
}

/// `items` in JSON's lists, from the innermost dimension outwards, leaving the first `kept` axes.
std::vector<std::string> nested(std::vector<std::string> items, const Shape& shape, int kept) {
  for (int axis = shape.rank() - 1; axis >= kept; --axis) {
    std::vector<std::string> lists(subshape(shape, 0, axis).element_count());
    for (size_t i = 0; i < lists.size(); ++i) {
      lists[i] = "[" + join(std::span(items).subspan(i * shape[axis], shape[axis]), ", ") + "]";
    }
    items = std::move(lists);
  }
  return items;
}

int64_t row_count(const Results& results) {
  return results.values.empty() ? 0 : results.values[0].shape()[0];
}

/// An empty text for each row.
std::vector<std::string> start_rows(const Results& results) {
  for (const Tensor& value : results.values) require_few_lists(value);
  return std::vector<std::string>(row_count(results));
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
  std::vector<std::string> cells;
  for (size_t i = 0; i < results.names.size(); ++i) {
    const std::string& name = results.names[i];
    const int64_t size = row_size(results.values[i]);
    for (int64_t k = 0; k < size; ++k) {
      cells.push_back(csv_text(size == 1 ? name : fmt::format("{}_{}", name, k)));
    }
  }
  return join(cells, ",") + '\n';
}

std::string csv_rows(const Results& results) {
  std::vector<std::string> lines = start_rows(results);
  for (const Tensor& value : results.values) {
    const std::vector<std::string> cells = element_texts(value, Notation::kCsv);
    const size_t size = row_size(value);
    for (size_t i = 0; i < cells.size(); ++i) lines[i / size].append(cells[i]) += ',';
  }
  std::string text;
  for (const std::string& line : lines) {
    // One empty cell must not look like a blank line, which readers skip.
    text.append(line.size() > 1 ? line.substr(0, line.size() - 1) : "\"\"") += '\n';
  }
  return text;
}

std::string json_rows(const Results& results, std::string_view separator) {
  std::vector<std::string> objects = start_rows(results);
  for (size_t i = 0; i < results.names.size(); ++i) {
    const Tensor& value = results.values[i];
    const std::string key = (i == 0 ? "{" : ", ") + json_string(results.names[i]) + ": ";
    const auto members = nested(element_texts(value, Notation::kJson), value.shape(), 1);
    for (size_t row = 0; row < objects.size(); ++row) objects[row].append(key).append(members[row]);
  }
  for (std::string& object : objects) object += '}';
  return join(objects, separator);
}

Labels::Labels(const std::string& path) : path_(path) {
  const std::unique_ptr<File> file = disk()->open(path);
  TextStream text(*file);
  for (std::string line; text.take_line(line);) {
    names_.emplace_back(without_padding(utf8_or_windows_1252(line)));
  }
  while (!names_.empty() && names_.back().empty()) names_.pop_back();
  require(!names_.empty(), "'{}' has no labels", path);
}

bool Labels::fit(const Tensor& output) const {
  return kReal.contains(output.dtype()) && output.rank() > 0 &&
         output.shape()[-1] == std::ssize(names_);
}

void Labels::require_fit(const Results& results) const {
  std::vector<std::string> outputs;
  for (size_t i = 0; i < results.names.size(); ++i) {
    if (fit(results.values[i])) return;
    outputs.push_back(fmt::format("'{}' is {}", results.names[i], describe(results.values[i])));
  }
  fail("'{}' has {}, but no output has as many scores: {}", path_,
       counted(std::ssize(names_), "label"), join(outputs, ", "));
}

Labels::Top Labels::top(const Tensor& scores, int64_t count) const {
  const int64_t classes = std::ssize(names_);
  count = std::min(count, classes);
  Shape shape = scores.shape();
  shape.set(shape.rank() - 1, count);
  Top best{Tensor(DType::kString, shape), Tensor(scores.dtype(), shape)};
  const Tensor numbers = cast(scores, f64);
  Ints order(classes);
  for (int64_t row = 0; row < scores.size() / classes; ++row) {
    const double* score = numbers.data<double>() + row * classes;
    const auto rank = [&](int64_t i) {
      return std::pair(std::isnan(score[i]) ? HUGE_VAL : -score[i], i);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {}, rank);
    for (int64_t i = 0; i < count; ++i) {
      best.labels.data<std::string>()[row * count + i] = names_[order[i]];
      copy_elements(scores, row * classes + order[i], best.scores, row * count + i, 1);
    }
  }
  return best;
}

}  // namespace tenon::cli
