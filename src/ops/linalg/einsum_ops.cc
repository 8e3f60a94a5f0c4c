// Einsum, as one batched matrix product. Operands and the result are rearranged only where their
// axes are not already in an order that the product can take.
#include <algorithm>

#include "kernels/matmul.h"
#include "ops/array/moves.h"
#include "ops/linalg/einsum_equation.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

using Label = EinsumEquation::Label;
using Labels = EinsumEquation::Labels;
using Role = EinsumEquation::Role;

std::optional<EinsumEquation> read_equation(const OpContext& op) {
  std::vector<Shape> shapes(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) shapes[i] = op.shape(i);
  return EinsumEquation::parse(op.attr<std::string>("equation"), shapes);
}

Labels joined(std::initializer_list<Labels> groups) {
  Labels labels;
  for (const Labels& group : groups) labels.insert(labels.end(), group.begin(), group.end());
  return labels;
}

int64_t position(const Labels& labels, Label label) {
  return std::ranges::find(labels, label) - labels.begin();
}

/// A tensor whose axes have `labels`, walked in `order`. A repeated label runs along a diagonal.
Layout ordered_layout(const EinsumEquation& equation, const Labels& labels, const Labels& order) {
  Layout layout(equation.shape_of(labels));
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const auto first = static_cast<int>(position(labels, labels[axis]));
    if (first != axis) layout.diagonal(first, axis);
  }
  Ints axes;
  for (const Label label : order) axes.push_back(position(labels, label));
  return layout.permute(axes);
}

/// Brings an operand into the shape of a batch of matrices, with its summed labels summed.
class Factor {
 public:
  Factor(const EinsumEquation& equation, const Run& op, int input, const Labels& batch,
         const Labels& rows, const Labels& columns)
      : input_(input),
        gather_(ordered_layout(equation, equation.operands[input],
                               joined({batch, rows, columns, summed(equation)}))) {
    for (const Labels* group : {&batch, &rows, &columns}) {
      shape_.push_back(equation.shape_of(*group).element_count());
    }
    const int64_t terms = equation.shape_of(summed(equation)).element_count();
    gathered_shape_ = terms == 1 ? shape_ : Shape{shape_.element_count(), terms};
    if (terms == 1) return;
    ones_ = uninitialized(op.dtype(input), {terms, 1});
    StridedCopy(Layout::repeated({terms}))(cast(Tensor::scalar(1.0F), ones_.dtype()), ones_,
                                           op.threads());
  }

  bool is_in_place() const { return gather_.contiguous_offset().has_value(); }

  Tensor matrices(Run& op) const {
    const Tensor& input = op.input(input_);
    Tensor gathered = is_in_place() ? view(input, 0, gathered_shape_)
                                    : op.temporary(input.dtype(), gathered_shape_);
    if (!is_in_place()) gather_(input, gathered, op.threads());
    if (!ones_.is_valid()) return gathered;
    Tensor sums = op.temporary(input.dtype(), {gathered_shape_[0], 1});
    kernels::matmul(gathered, ones_, {}, sums, op.threads());
    return sums.reshaped(shape_);
  }

 private:
  Labels summed(const EinsumEquation& equation) const {
    return equation.with_role(equation.operands[input_], Role::kSummed);
  }

  int input_;
  StridedCopy gather_;
  Shape gathered_shape_;
  Shape shape_;
  Tensor ones_;  // A column, if there is anything to sum.
};

class Einsum {
 public:
  Einsum(const EinsumEquation& equation, const Run& op) {
    const Labels batch = equation.with_role(equation.output, Role::kBatch);
    const Labels free = equation.with_role(equation.output, Role::kFree);
    Labels result = batch;
    if (op.input_count() == 1) {
      factors_.emplace_back(equation, op, 0, batch, free, Labels());
      result = free;
    } else {
      // The product's rows come from the operand whose labels lead in the output, and the order of
      // contraction from the larger one, which is the dearer to rearrange.
      const int left = !free.empty() && std::ranges::count(equation.operands[1], free[0]) > 0;
      const int larger = op.input(1).size() > op.input(0).size() ? 1 : 0;
      const Labels depth = equation.with_role(equation.operands[larger], Role::kContracted);
      const Labels rows = add_factor(equation, op, left, batch, depth);
      const Labels columns = add_factor(equation, op, 1 - left, batch, depth);
      result = joined({batch, rows, columns});
    }
    const Shape result_shape = equation.shape_of(result);
    has_gaps_ = result_shape.element_count() != op.output_shape(0).element_count();
    place_.emplace(Layout(result_shape), ordered_layout(equation, equation.output, result));
  }

  void operator()(Run& op) const {
    const bool is_in_order = !has_gaps_ && place_->contiguous_offset();
    Tensor result = factors_[0].matrices(op);
    if (factors_.size() == 2) {
      const Tensor left = std::move(result);
      const Tensor right = factors_[1].matrices(op);
      const Shape shape{left.shape()[0], left.shape()[transposes_.a ? 2 : 1],
                        right.shape()[transposes_.b ? 1 : 2]};
      result = is_in_order ? op.output(0).reshaped(shape) : op.temporary(op.dtype(0), shape);
      kernels::matmul(left, right, transposes_, result, op.threads());
    }
    if (is_in_order) return op.set_output(0, result.reshaped(op.output_shape(0)));
    if (has_gaps_) fill_zeros(op.output(0));
    (*place_)(result, op.output(0), op.threads());
  }

 private:
  /// Plans the left factor, or after it the right one. Returns the order of its free labels.
  Labels add_factor(const EinsumEquation& equation, const Run& op, int input, const Labels& batch,
                    const Labels& depth) {
    const bool is_left = factors_.empty();
    const auto arranged = [&](const Labels& free, bool transposed) {
      return is_left != transposed ? Factor(equation, op, input, batch, free, depth)
                                   : Factor(equation, op, input, batch, depth, free);
    };
    Labels free = equation.with_role(equation.operands[input], Role::kFree);
    for (const bool transposed : {false, true}) {
      Factor operand = arranged(free, transposed);
      if (!operand.is_in_place()) continue;
      factors_.push_back(std::move(operand));
      (is_left ? transposes_.a : transposes_.b) = transposed;
      return free;
    }
    // It has to be copied, so it may as well take the output's order.
    std::ranges::sort(free, {}, [&](Label label) { return position(equation.output, label); });
    factors_.push_back(arranged(free, false));
    return free;
  }

  std::vector<Factor> factors_;
  kernels::Transposes transposes_;
  std::optional<StridedCopy> place_;
  bool has_gaps_;  // The output repeats a label, and is zero off that diagonal.
};

void infer_einsum(Infer& op) {
  if (const auto equation = read_equation(op)) {
    op.set_output(0, equation->shape_of(equation->output));
  }
}

void run_einsum(Run& op) {
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.input(i).size() == 0) return fill_zeros(op.output(0));
  }
  op.prepared([&] { return Einsum(*read_equation(op), op); })(op);
}

constexpr std::string_view kEllipsis = "...";

/// A value, with the subscripts of its axes.
struct Subscripted {
  Value value;
  std::string text;

  bool has(char letter) const { return text.find(letter) != std::string::npos; }
  bool has_ellipsis() const { return has('.'); }
  void replace_ellipsis(std::string_view letters) {
    if (has_ellipsis()) text.replace(text.find('.'), kEllipsis.size(), letters);
  }
};

/// `b` may lack a value.
Subscripted contract(const Subscripted& a, const Subscripted& b, const std::string& result) {
  std::vector<Operand> inputs{a.value};
  if (b.value.is_valid()) inputs.emplace_back(b.value);
  const std::string operands = b.value.is_valid() ? a.text + "," + b.text : a.text;
  return {emit("Einsum", inputs, {{"equation", operands + "->" + result}}), result};
}

/// As many letters as there are axes in the ellipsis of `term`, none of which `equation` uses.
std::optional<std::string> spell_ellipsis(const Subscripted& term, std::string_view equation) {
  if (!term.value.shape().has_rank()) return std::nullopt;
  const size_t count = term.value.shape().rank() + kEllipsis.size() - term.text.size();
  std::string letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::erase_if(letters, [&](char letter) { return equation.find(letter) != equation.npos; });
  return count <= letters.size() ? std::optional(letters.substr(0, count)) : std::nullopt;
}

/// The cotangent contracted with the other operand, and repeated along the axes that only `x` has.
Subscripted contract_into(const Subscripted& x, const Subscripted& other, const Subscripted& dy) {
  std::string shared = x.text;
  std::erase_if(shared, [&](char letter) { return !other.has(letter) && !dy.has(letter); });
  const Subscripted gradient = contract(dy, other, shared);
  return shared == x.text ? gradient : contract(gradient, {ones_like(x.value), x.text}, x.text);
}

Value operand_gradient(Subscripted x, Subscripted other, Subscripted dy,
                       std::string_view equation) {
  // Letters can be summed away within the product, which an ellipsis cannot.
  std::optional<std::string> letters;
  if (!dy.has_ellipsis() || (!x.has_ellipsis() && !other.has_ellipsis())) {
    letters = "";
  } else if (!x.has_ellipsis()) {
    letters = spell_ellipsis(other, equation);
  }
  if (letters) {
    for (Subscripted* term : {&x, &other, &dy}) term->replace_ellipsis(*letters);
  }
  if (!other.has_ellipsis()) return contract_into(x, other, dy).value;

  // Broadcasting is undone with the ellipsis in front.
  Subscripted led = x;
  led.replace_ellipsis("");
  led.text.insert(0, kEllipsis);
  const bool is_moved = x.has_ellipsis() && led.text != x.text;
  if (is_moved) led = contract(x, {}, led.text);
  const Value gradient = unbroadcast(contract_into(led, other, dy).value, led.value);
  return is_moved ? contract({gradient, led.text}, {}, x.text).value : gradient;
}

void vjp_einsum(Vjp& op) {
  const auto& equation = op.attr<std::string>("equation");
  const size_t arrow = equation.find("->");
  require(arrow != std::string::npos, "the equation '{}' has no '->'", equation);
  const size_t comma = std::min(equation.find(','), arrow);
  const Subscripted a{op.input(0), equation.substr(0, comma)};
  const Subscripted b =
      op.input_count() > 1 ? Subscripted{op.input(1), equation.substr(comma + 1, arrow - comma - 1)}
                           : Subscripted{};
  const Subscripted dy{op.cotangent(0), equation.substr(arrow + 2)};
  op.set_gradient(0, [&] { return operand_gradient(a, b, dy, equation); });
  if (op.input_count() > 1)
    op.set_gradient(1, [&] { return operand_gradient(b, a, dy, equation); });
}

/// The examples are one more label.
void vmap_einsum(Vmap& op) {
  std::string equation = op.attr<std::string>("equation");
  constexpr std::string_view kLetters = "zyxwvutsrqponmlkjihgfedcbaZYXWVUTSRQPONMLKJIHGFEDCBA";
  const size_t unused = kLetters.find_first_not_of(equation);
  batch_only_if(unused != std::string_view::npos);
  const char label = kLetters[unused];
  equation.insert(equation.find("->") + 2, 1, label);
  Vmap::Inputs inputs;
  for (int i = 0; i < op.input_count(); ++i) {
    inputs[i] = op.input(i);
    if (op.is_batched(i)) equation.insert(i == 0 ? 0 : equation.find(',') + 1, 1, label);
  }
  op.apply(inputs, {{"equation", equation}});
}

}  // namespace

void register_einsum_ops(OpRegistry& registry) {
  registry.add({
      .schema = "Einsum(inputs: N * T) -> (output: T) where equation: string, N: int, T: numeric",
      .infer = infer_einsum,
      .run = run_einsum,
      .vjp = vjp_einsum,
      .vmap = vmap_einsum,
  });
}

}  // namespace tenon::core
