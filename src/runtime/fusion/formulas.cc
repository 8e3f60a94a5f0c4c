// Gathers elementwise float32 ops into formulas. A group has one node whose result is read from
// outside, and takes in each producer that it alone reads. So no group is part of a cycle, and none
// changes which tensors are dead.
#include <algorithm>
#include <map>

#include "graph/op.h"
#include "ops/math/formula.h"
#include "ops/registry.h"
#include "runtime/fusion/fused_product.h"
#include "runtime/fusion/gated_activations.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

using kernels::Binary;
using kernels::Reduction;
using kernels::Term;
using kernels::Unary;
using Kind = Term::Kind;

// A node gives two terms at most, and so does each of its two operands.
constexpr int kMostMembers = kernels::kMostTerms / 4 - 1;
// Longer rows would not stay in cache, and are better summed by a reduction that threads can share.
constexpr int64_t kLongestRow = 8192;

constexpr Term unary(Unary function) { return {.kind = Kind::kUnary, .unary = function}; }
constexpr Term binary(Binary function) { return {.kind = Kind::kBinary, .binary = function}; }
constexpr Term reduction(Reduction how) { return {.kind = Kind::kReduction, .reduction = how}; }

const Term* find_term(std::string_view op) {
  static const std::map<std::string_view, Term> terms{
      {"Abs", unary(Unary::kAbs)},
      {"Neg", unary(Unary::kNeg)},
      {"Sign", unary(Unary::kSign)},
      {"Floor", unary(Unary::kFloor)},
      {"Ceil", unary(Unary::kCeil)},
      {"Round", unary(Unary::kRound)},
      {"Square", unary(Unary::kSquare)},
      {"Pow", unary(Unary::kSquare)},  // Or whichever function its exponent calls for.
      {"Sqrt", unary(Unary::kSqrt)},
      {"Rsqrt", unary(Unary::kRsqrt)},
      {"Reciprocal", unary(Unary::kReciprocal)},
      {"Exp", unary(Unary::kExp)},
      {"Expm1", unary(Unary::kExpm1)},
      {"Log", unary(Unary::kLog)},
      {"Log1p", unary(Unary::kLog1p)},
      {"Sin", unary(Unary::kSin)},
      {"Cos", unary(Unary::kCos)},
      {"Tanh", unary(Unary::kTanh)},
      {"Erf", unary(Unary::kErf)},
      {"Erfc", unary(Unary::kErfc)},
      {"Sigmoid", unary(Unary::kSigmoid)},
      {"Relu", unary(Unary::kRelu)},
      {"Relu6", unary(Unary::kRelu6)},
      {"LeakyRelu", unary(Unary::kLeakyRelu)},
      {"Elu", unary(Unary::kElu)},
      {"Selu", unary(Unary::kSelu)},
      {"Softplus", unary(Unary::kSoftplus)},
      {"Softsign", unary(Unary::kSoftsign)},
      {"Add", binary(Binary::kAdd)},
      {"AddV2", binary(Binary::kAdd)},
      {"BiasAdd", binary(Binary::kAdd)},
      {"Sub", binary(Binary::kSub)},
      {"Mul", binary(Binary::kMul)},
      {"Div", binary(Binary::kDiv)},
      {"RealDiv", binary(Binary::kDiv)},
      {"Maximum", binary(Binary::kMaximum)},
      {"Minimum", binary(Binary::kMinimum)},
      {"SquaredDifference", binary(Binary::kSquaredDifference)},
      {"Sum", reduction(Reduction::kSum)},
      {"Mean", reduction(Reduction::kSum)},
      {"Max", reduction(Reduction::kMaximum)},
      {"Min", reduction(Reduction::kMinimum)},
  };
  const auto found = terms.find(op);
  return found != terms.end() ? &found->second : nullptr;
}

std::optional<float> constant_at(const BodyEditor& editor, Output output) {
  return editor.is_weight(output) ? known_scalar(editor.fact(output)) : std::nullopt;
}

/// Whether `axis` is known to name the last axis of `operand` alone, and that axis to be short.
bool runs_along_rows(const BodyEditor& editor, Output operand, Output axis) {
  const Shape& shape = editor.fact(operand).shape;
  const Tensor& axes = editor.fact(axis).value;
  if (shape.rank() < 1 || shape[-1] < 1 || shape[-1] > kLongestRow || !editor.is_weight(axis) ||
      !axes.is_valid() || axes.size() != 1 || axes.rank() > 1) {
    return false;
  }
  const int64_t index = to_ints(axes)[0];
  return index == -1 || index == shape.rank() - 1;
}

bool is_plain_bias(const BodyEditor& editor, const Node& node) {
  const Shape& value = editor.fact(node.inputs[0]).shape;
  return node.attr<std::string>("data_format") == "NHWC" && value.rank() >= 2 &&
         value[-1] != kUnknown && editor.fact(node.inputs[1]).shape == Shape{value[-1]};
}

/// The term that computes a node, without its operands.
std::optional<Term> term_for(const BodyEditor& editor, NodeId id) {
  const Node& node = editor.node(id);
  const Term* found = find_term(node.op);
  if (found == nullptr || node.fault || editor.is_weight({id, 0}) ||
      editor.fact({id, 0}).dtype != DType::kFloat32 ||
      (node.op == "BiasAdd" && !is_plain_bias(editor, node)) ||
      (found->kind == Kind::kReduction &&
       !runs_along_rows(editor, node.inputs[0], node.inputs[1]))) {
    return std::nullopt;
  }
  Term term = *found;
  if (node.op == "LeakyRelu") term.number = node.attr<float>("alpha");
  if (node.op != "Pow") return term;
  const std::optional<Unary> power =
      kernels::fixed_power(constant_at(editor, node.inputs[1]).value_or(0));
  return power ? std::optional(unary(*power)) : std::nullopt;
}

int operand_count(const Term& term) { return term.kind == Kind::kBinary ? 2 : 1; }

bool drops_axis(const Node& node, const Term& term) {
  return term.kind == Kind::kReduction && !node.attr<bool>("keep_dims");
}

/// Writes down the formula of one group.
class Composer {
 public:
  explicit Composer(const BodyEditor& editor) : editor_(editor) {}

  /// Members come in dependency order.
  void add(NodeId id, Term term) {
    const Node& node = editor_.node(id);
    controls_.insert(controls_.end(), node.controls.begin(), node.controls.end());
    for (int i = 0; i < operand_count(term); ++i) term.operands[i] = operand(node.inputs[i]);
    const Shape& rows = editor_.fact(node.inputs[0]).shape;
    int32_t result = simplified(push(term, {describe(node), rows}));
    if (node.op == "Mean") {
      Term division = binary(Binary::kDiv);
      division.operands = {result, constant(static_cast<float>(rows[-1]))};
      result = push(division);
    }
    terms_by_output_[{id, 0}] = result;
    formula_->drops_last_axis = drops_axis(node, term);
  }

  const std::vector<Output>& inputs() const { return inputs_; }
  const std::vector<NodeId>& controls() const { return controls_; }
  bool has(Kind kind) const {
    return std::ranges::find(formula_->terms, kind, &Term::kind) != formula_->terms.end();
  }

  Tensor finish() {
    drop_unread_terms();
    return object_tensor(DType::kVariant, formula_);
  }

 private:
  int32_t push(const Term& term, Formula::Origin origin = {}) {
    formula_->terms.push_back(term);
    formula_->origins.push_back(std::move(origin));
    return static_cast<int32_t>(formula_->terms.size()) - 1;
  }

  int32_t constant(float value) { return push({.kind = Kind::kConstant, .number = value}); }

  int32_t input(Output output) {
    const auto [entry, is_new] = terms_by_output_.try_emplace({output.node, output.index});
    if (!is_new) return entry->second;
    inputs_.push_back(output);
    return entry->second = push({Kind::kInput});
  }

  int32_t operand(Output output) {
    const auto known = terms_by_output_.find({output.node, output.index});
    if (known != terms_by_output_.end()) return known->second;
    if (const std::optional<float> value = constant_at(editor_, output)) return constant(*value);
    const Node& split = editor_.node(output.node);
    if (split.op != "Split" || split.fault || editor_.is_weight(output) ||
        !runs_along_rows(editor_, split.inputs[1], split.inputs[0]) ||
        editor_.fact(output).shape.rank() < 1) {
      return input(output);
    }
    controls_.insert(controls_.end(), split.controls.begin(), split.controls.end());
    const int64_t length = editor_.fact(output).shape[-1];
    return terms_by_output_[{output.node, output.index}] =
               push({.kind = Kind::kPart,
                     .operands = {input(split.inputs[1]), -1},
                     .start = output.index * length,
                     .length = length},
                    {describe(split), editor_.fact(split.inputs[1]).shape});
  }

  /// The terms that this replaces are dropped later, unless something else reads them.
  int32_t simplified(int32_t index) {
    const std::optional<Term> gated = as_gated_activation(formula_->terms, index);
    return gated ? push(*gated, formula_->origins[index]) : index;
  }

  void drop_unread_terms() {
    std::vector<Term> terms = std::exchange(formula_->terms, {});
    std::vector<Formula::Origin> origins = std::exchange(formula_->origins, {});
    std::vector<bool> is_read(terms.size(), false);
    is_read.back() = true;
    for (size_t i = terms.size(); i-- > 0;) {
      for (const int32_t operand : terms[i].operands) {
        if (is_read[i] && operand >= 0) is_read[operand] = true;
      }
    }
    const auto count = static_cast<size_t>(std::count(is_read.begin(), is_read.end(), true));
    formula_->terms.reserve(count);
    formula_->origins.reserve(count);
    std::vector<int32_t> position(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!is_read[i]) continue;
      for (int32_t& operand : terms[i].operands) operand = operand < 0 ? -1 : position[operand];
      position[i] = push(terms[i], std::move(origins[i]));
    }
  }

  const BodyEditor& editor_;
  std::shared_ptr<Formula> formula_ = std::make_shared<Formula>();
  std::map<std::pair<NodeId, int32_t>, int32_t> terms_by_output_;
  std::vector<Output> inputs_;
  std::vector<NodeId> controls_;
};

class Grouper {
 public:
  explicit Grouper(BodyEditor& editor)
      : editor_(editor), readers_(editor.count_readers()), claims_(editor.size()) {}

  void run() {
    for (NodeId id = editor_.size() - 1; id >= 0; --id) {
      const std::optional<Term> term = readers_[id] > 0 ? term_for(editor_, id) : std::nullopt;
      if (term) join(id, *term);
    }
    for (Group& group : groups_) replace(std::exchange(group, {}));
  }

 private:
  /// Nodes with their terms, the last to run first.
  using Group = std::vector<std::pair<NodeId, Term>>;

  /// The group that read a node last, and how often it reads it.
  struct Claim {
    size_t group = 0;
    int count = 0;
  };

  bool is_read_by_one_group(NodeId id) const { return claims_[id].count == readers_[id]; }

  void join(NodeId id, const Term& term) {
    const Node& node = editor_.node(id);
    size_t group = claims_[id].group;
    if (!is_read_by_one_group(id) || std::ssize(groups_[group]) == kMostMembers ||
        drops_axis(node, term)) {
      group = groups_.size();
      groups_.emplace_back();
    }
    groups_[group].emplace_back(id, term);
    for (int i = 0; i < operand_count(term); ++i) {
      Claim& claim = claims_[node.inputs[i].node];
      claim = {group, claim.group == group ? claim.count + 1 : 1};
    }
  }

  void replace(const Group& group) {
    Composer composer(editor_);
    for (auto member = group.rbegin(); member != group.rend(); ++member) {
      composer.add(member->first, member->second);
    }
    const std::vector<Output>& inputs = composer.inputs();
    const bool works_on_rows = composer.has(Kind::kPart) || composer.has(Kind::kReduction);
    const NodeId root = group.front().first;
    const NodeId product =
        inputs.size() == 1 && !works_on_rows ? product_behind(inputs[0]) : kNoNode;
    if (product != kNoNode) {
      Node activated = editor_.node(product);
      activated.attrs.set("formula", composer.finish());
      if (product == inputs[0].node) return replace(root, std::move(activated), composer);
      editor_.replace(product, std::move(activated));
      replace(root, editor_.node(inputs[0].node), composer);
    } else if (!inputs.empty() && (group.size() > 1 || composer.has(Kind::kPart))) {
      const Attrs attrs{{"N", std::ssize(inputs)}, {"formula", composer.finish()}};
      replace(root, make_node("_Formula", inputs, attrs), composer);
    }
  }

  void replace(NodeId root, Node node, const Composer& composer) {
    node.controls.insert(node.controls.end(), composer.controls().begin(),
                         composer.controls().end());
    editor_.replace(root, std::move(node));
  }

  /// The fused product whose result, reshaped or not, is a group's input and nothing else's.
  NodeId product_behind(Output input) const {
    if (!is_read_by_one_group(input.node) || editor_.is_weight(input)) return kNoNode;
    NodeId id = input.node;
    if (is_reshape(editor_.node(id))) {
      id = editor_.node(id).inputs[0].node;
      if (readers_[id] != 1) return kNoNode;
    }
    return product_of(editor_.node(id)) != nullptr ? id : kNoNode;
  }

  BodyEditor& editor_;
  const std::vector<int> readers_;
  std::vector<Claim> claims_;
  // A group comes before those that it reads, so it never meets a node that was replaced.
  std::vector<Group> groups_;
};

}  // namespace

void gather_formulas(BodyEditor& editor) { Grouper(editor).run(); }

}  // namespace tenon::core
