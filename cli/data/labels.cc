#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "data/input_file.h"
#include "layout.h"
#include "tensor/tensors.h"

namespace tenon::cli {

Labels::Labels(const std::string& path, const TextOptions& options) : path_(path) {
  InputFile file(path, options);
  try {
    for (std::string line; file.text().take_line(line);) names_.emplace_back(without_padding(line));
  } catch (const Error&) {
    throw current_error(fmt::format("'{}': line {}", path, names_.size() + 1));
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
