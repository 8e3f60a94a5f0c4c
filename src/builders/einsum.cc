// NumPy's einsum, as a chain of Einsum ops, which take one or two operands and need an arrow.
#include <algorithm>
#include <limits>
#include <map>

#include "ops/emit/emit.h"
#include "ops/emit/graph_builder.h"
#include "tenon/linalg.h"

namespace tenon {
namespace {

/// A value with its subscripts, in which one dot stands for the ellipsis.
struct EinsumTerm {
  Value value;
  std::string labels;
};

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string parse_labels(const std::string& text) {
  std::string labels = text;
  const size_t ellipsis = labels.find("...");
  if (ellipsis != std::string::npos) labels.erase(ellipsis, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  require(std::ranges::all_of(labels, is_letter),
          "the subscripts '{}' must be letters, with one ellipsis at most", text);
  return ellipsis == std::string::npos ? labels : labels.insert(ellipsis, ".");
}

std::string spell_labels(std::string labels) {
  return has_label(labels, '.') ? labels.insert(labels.find('.'), "..") : labels;
}

/// Without an arrow, the result has the ellipsis, and then in alphabetical order each letter that
/// is used once.
std::string implicit_result(const std::vector<EinsumTerm>& terms) {
  std::map<char, int> uses;
  for (const EinsumTerm& term : terms) {
    for (const char label : term.labels) ++uses[label];
  }
  std::string result;
  for (const auto& [label, count] : uses) {
    if (count == 1 || label == '.') result += label;
  }
  return result;
}

/// The labels of two terms that the result or another term still needs.
std::string surviving_labels(const std::vector<EinsumTerm>& terms, size_t first, size_t second,
                             std::string needed) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) needed += terms[i].labels;
  }
  std::string kept;
  for (const char label : terms[first].labels + terms[second].labels) {
    if ((label == '.' || has_label(needed, label)) && !has_label(kept, label)) kept += label;
  }
  return kept;
}

/// About how many elements a tensor with these labels has.
double estimated_size(const std::vector<EinsumTerm>& terms, std::string_view labels) {
  constexpr double kGuess = 32;  // For an ellipsis, and for a length that only a run knows.
  double size = 1;
  for (const char label : labels) {
    int64_t length = kUnknown;
    for (const auto& [value, own] : terms) {
      if (label == '.' || !has_label(own, label)) continue;
      const auto place = static_cast<int64_t>(own.find(label));
      const int64_t axis = own.find('.') < own.find(label) ? place - std::ssize(own) : place;
      const int rank = value.shape().rank();
      if (axis >= -rank && axis < rank) length = std::max(length, value.shape()[axis]);
    }
    size *= length == kUnknown ? kGuess : static_cast<double>(length);
  }
  return size;
}

Value emit_einsum(const std::vector<EinsumTerm>& terms, const std::string& result) {
  std::string equation;
  std::vector<Operand> inputs;
  for (const EinsumTerm& term : terms) {
    equation += (inputs.empty() ? "" : ",") + spell_labels(term.labels);
    inputs.emplace_back(term.value);
  }
  return core::emit("Einsum", inputs, {{"equation", equation + "->" + spell_labels(result)}});
}

/// Replaces by their product the two terms for which that is smallest.
void contract_best_pair(std::vector<EinsumTerm>& terms, const std::string& result) {
  std::pair<size_t, size_t> best{0, 1};
  double smallest = std::numeric_limits<double>::infinity();
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const double size = estimated_size(terms, surviving_labels(terms, first, second, result));
      if (size >= smallest) continue;
      smallest = size;
      best = {first, second};
    }
  }
  const auto [first, second] = best;
  const std::string labels = surviving_labels(terms, first, second, result);
  terms[first] = {emit_einsum({terms[first], terms[second]}, labels), labels};
  terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(second));
}

}  // namespace

Value einsum(std::string_view subscripts, const std::vector<Operand>& operands) {
  std::string text(subscripts);
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  const auto count = std::ranges::count(text.substr(0, arrow), ',') + 1;
  require(count == std::ssize(operands), "the subscripts '{}' are for {} operands, not {}",
          subscripts, count, operands.size());

  core::GraphBuilder& builder = core::builder_of(operands);
  DType dtype = OperandParts(*std::ranges::find_if(operands, [](const Operand& operand) {
                  return !OperandParts(operand).is_untyped;
                })).dtype();
  for (const Operand& operand : operands) {
    dtype = core::promoted_dtype(Tensor::zeros({}, dtype), operand);
  }
  std::vector<EinsumTerm> terms;
  for (size_t start = 0; const Operand& operand : operands) {
    const size_t end = std::min(text.find(',', start), arrow);
    terms.push_back(
        {core::to_value(builder, operand, dtype), parse_labels(text.substr(start, end - start))});
    start = end + 1;
  }
  const std::string result =
      arrow < text.size() ? parse_labels(text.substr(arrow + 2)) : implicit_result(terms);
  for (const char label : result) {
    require(std::ranges::count(result, label) == 1, "the result of '{}' has the label '{}' twice",
            subscripts, label);
  }
  while (terms.size() > 2) contract_best_pair(terms, result);
  return emit_einsum(terms, result);
}

}  // namespace tenon
