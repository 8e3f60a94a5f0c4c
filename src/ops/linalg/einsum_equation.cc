#include "ops/linalg/einsum_equation.h"

#include <algorithm>

namespace tenon::core {
namespace {

using Label = EinsumEquation::Label;
using Labels = EinsumEquation::Labels;

bool contains(const Labels& labels, Label label) {
  return std::ranges::find(labels, label) != labels.end();
}

/// The subscripts of one operand, or of the output.
class Term {
 public:
  explicit Term(std::string_view text) : text_(text) {
    constexpr std::string_view kEllipsis = "...";
    for (size_t at = 0; at < text.size(); ++at) {
      const char letter = text[at];
      if (!ellipsis_at_ && text.substr(at).starts_with(kEllipsis)) {
        ellipsis_at_ = std::ssize(letters_);
        at += kEllipsis.size() - 1;
        continue;
      }
      require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
              "the subscripts '{}' must be letters, with one ellipsis at most", text);
      letters_.push_back(letter);
    }
  }

  bool has_ellipsis() const { return ellipsis_at_.has_value(); }

  /// The dimensions of `shape` that the ellipsis stands for.
  Shape ellipsis_shape(const Shape& shape) const {
    if (!shape.has_rank()) return has_ellipsis() ? shape : Shape::scalar();
    const int64_t rank = shape.rank() - std::ssize(letters_);
    require(has_ellipsis() ? rank >= 0 : rank == 0, "the subscripts '{}' do not fit the shape {}",
            text_, shape);
    return subshape(shape, ellipsis_at_.value_or(0), ellipsis_at_.value_or(0) + rank);
  }

  Labels labels(int ellipsis_rank) const {
    Labels labels = letters_;
    for (Label label = -1; has_ellipsis() && label >= -ellipsis_rank; --label) {
      labels.insert(labels.begin() + *ellipsis_at_, label);
    }
    return labels;
  }

 private:
  std::string_view text_;
  Labels letters_;
  std::optional<int64_t> ellipsis_at_;
};

std::vector<Term> operand_terms(std::string_view text) {
  const size_t comma = text.find(',');
  if (comma == std::string_view::npos) return {Term(text)};
  return {Term(text.substr(0, comma)), Term(text.substr(comma + 1))};
}

/// Notes the sizes of an operand's letters, and marks the axes that it broadcasts.
void add_operand(EinsumEquation& equation, Labels labels, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    Label& label = labels[axis];
    int64_t& size = equation.sizes.try_emplace(label, kUnknown).first->second;
    if (label > 0) {
      require(compatible({size}, {shape[axis]}), "the label '{}' has both the sizes {} and {}",
              static_cast<char>(label), size, shape[axis]);
      size = std::max(size, shape[axis]);
    } else if (shape[axis] == 1 && size != 1) {
      label = EinsumEquation::kBroadcast;
    }
  }
  equation.operands.push_back(std::move(labels));
}

}  // namespace

std::optional<EinsumEquation> EinsumEquation::parse(std::string_view text,
                                                    std::span<const Shape> shapes) {
  const size_t arrow = text.find("->");
  require(arrow != std::string_view::npos, "the equation '{}' has no '->'", text);
  const size_t count = std::ranges::count(text.substr(0, arrow), ',') + 1;
  require(count <= 2, "the equation '{}' has more than two operands", text);
  require(count == shapes.size(), "the equation '{}' does not fit {} inputs", text, shapes.size());
  const std::vector<Term> terms = operand_terms(text.substr(0, arrow));
  const Term result(text.substr(arrow + 2));

  Shape ellipsis;
  for (size_t i = 0; i < count; ++i) {
    ellipsis = broadcast(ellipsis, terms[i].ellipsis_shape(shapes[i]));
  }
  if (!ellipsis.has_rank()) return std::nullopt;
  require(result.has_ellipsis() || ellipsis.rank() == 0,
          "the output of '{}' needs an ellipsis for the dimensions {}", text, ellipsis);

  EinsumEquation equation;
  for (Label label = -ellipsis.rank(); label < 0; ++label) equation.sizes[label] = ellipsis[label];
  for (size_t i = 0; i < count; ++i) {
    add_operand(equation, terms[i].labels(terms[i].ellipsis_shape(shapes[i]).rank()), shapes[i]);
  }
  equation.output = result.labels(ellipsis.rank());
  for (const Label label : equation.output) {
    require(equation.sizes.contains(label), "the output's label '{}' is in no operand of '{}'",
            static_cast<char>(label), text);
  }
  return equation;
}

EinsumEquation::Role EinsumEquation::role(Label label) const {
  const bool in_both =
      operands.size() == 2 && contains(operands[0], label) && contains(operands[1], label);
  if (contains(output, label)) return in_both ? Role::kBatch : Role::kFree;
  return in_both ? Role::kContracted : Role::kSummed;
}

Labels EinsumEquation::with_role(const Labels& labels, Role wanted) const {
  Labels found;
  for (const Label label : labels) {
    if (label != kBroadcast && role(label) == wanted && !contains(found, label)) {
      found.push_back(label);
    }
  }
  return found;
}

Shape EinsumEquation::shape_of(const Labels& labels) const {
  Shape shape;
  for (const Label label : labels) shape.push_back(label == kBroadcast ? 1 : sizes.at(label));
  return shape;
}

}  // namespace tenon::core
