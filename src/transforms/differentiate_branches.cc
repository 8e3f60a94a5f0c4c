// The derivatives of conditionals and of calls, which are conditionals with one branch.
//
// Each value that a branch's gradient needs becomes an output of the conditional. The other
// branches give an empty tensor in its place, which their own gradients do not read.
#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/fail.h"
#include "ops/emit/emit.h"
#include "transforms/function_gradient.h"
#include "transforms/node_kinds.h"

namespace tenon::core {

/// The forward and backward functions of a call, or of each branch of a conditional.
struct FunctionPair {
  std::vector<FunctionAttr> forward = {};
  std::vector<FunctionAttr> backward = {};
  /// Those of the forward functions.
  std::vector<Fact> outputs = {};
  /// The backward functions take these after the cotangents,
  std::vector<SavedValue> saved = {};
  /// and give the gradients of these inputs.
  Positions inputs = {};
  std::vector<DType> gradient_dtypes = {};
};

namespace {

class BranchDerivative {
 public:
  BranchDerivative(const Site& site, Route route)
      : request_(site.request),
        graph_(site.request.graph),
        site_(site),
        callees_(callees_of(site.node, graph_.functions)),
        is_call_(functional_kind(site.node, graph_.functions) == Functional::kCall),
        first_argument_(is_call_ ? 0 : 1),
        seeded_(std::move(route.outputs)) {
    require(!callees_.empty(), "it has no branches");
    for (const int32_t output : seeded_) seed_dtypes_.push_back(site.cotangents[output].dtype());
    for (const int32_t input : route.inputs) {
      if (input >= first_argument_ && site.varies[input])
        wanted_.push_back(input - first_argument_);
    }
    for (int32_t i = first_argument_; i < std::ssize(site.node.inputs); ++i) {
      arguments_.push_back(fact_of(site.input(i)));
    }
  }

  std::vector<Value> run() && {
    std::vector<Value> gradients(site_.node.inputs.size());
    if (wanted_.empty()) return gradients;
    const std::shared_ptr<const FunctionPair> pair = find_or_build();
    if (pair->inputs.empty()) return gradients;
    extend_forward(site_, pair->forward, std::span(pair->outputs).subspan(site_.cotangents.size()));

    std::vector<Value> inputs;
    if (!is_call_) inputs.push_back(site_.input(0));
    for (const int32_t output : seeded_) inputs.push_back(site_.cotangents[output]);
    for (const SavedValue saved : pair->saved) inputs.push_back(saved.at(site_));
    const std::vector<Value> results =
        add_backward(site_, pair->backward, inputs, {{"Tout", pair->gradient_dtypes}});
    for (size_t i = 0; i < results.size(); ++i) {
      site_.builder.refine(site_.builder.output(results[i]),
                           cotangent_shape(site_.input(pair->inputs[i])));
      gradients[pair->inputs[i]] = results[i];
    }
    return gradients;
  }

 private:
  /// The key under which a pair is cached: all that it depends on, apart from its function.
  std::string describe_request() const {
    std::string text;
    for (const int32_t output : seeded_) text += fmt::format(" y{}", output);
    for (const int32_t argument : wanted_) text += fmt::format(" x{}", argument);
    for (const Fact& fact : arguments_) {
      text += fmt::format(" {}{}", fact.shape, fact.held_shape);
      if (!Draft::relies_on_value(fact)) continue;
      for (const int64_t number : to_ints(fact.value)) text += fmt::format("={}", number);
    }
    return text;
  }

  std::shared_ptr<const FunctionPair> find_or_build() {
    const FunctionAttr& callee = callees_[0];
    if (!is_call_ || !find_function(graph_.functions, callee.name).signature().attrs.empty()) {
      return build();
    }
    auto& pairs = site_.builder.function_pairs;
    const std::string request = describe_request();
    // A node whose op is the function's name runs all its writes, so it needs a pair of its own.
    const std::string key = (site_.node.def == nullptr ? " " : "") + callee.name + request;
    if (const auto found = pairs.find(key); found != pairs.end()) return found->second;
    const std::shared_ptr<const FunctionPair> pair = build();
    if (!pair->inputs.empty()) pairs[pair->forward[0].name + request] = pair;
    return pairs[key] = pair;
  }

  std::shared_ptr<const FunctionPair> build() {
    const size_t result_count = site_.cotangents.size();
    std::vector<std::vector<Value>> gradients;
    for (const FunctionAttr& callee : callees_) {
      OpenFunction& branch = branches_.emplace_back(
          callee.name, instantiate(request_, site_.node, callee, arguments_.size(), result_count),
          arguments_);
      gradients.push_back(branch.differentiate(request_, seeded_, seed_dtypes_, wanted_));
    }
    gradients = even_out(gradients);
    if (pair_.inputs.empty()) return std::make_shared<FunctionPair>();

    pair_.outputs.resize(result_count);
    std::vector<Pullback> pullbacks;
    std::vector<Positions> places(branches_.size());
    for (size_t i = 0; i < branches_.size(); ++i) {
      for (const Value& need : pullbacks.emplace_back(branches_[i].detach(gradients[i])).needs) {
        places[i].push_back(save(branches_[i], need));
      }
    }
    for (size_t i = 0; i < branches_.size(); ++i) {
      const Twins twins =
          add_twins(graph_, callees_[i], branches_[i].draft,
                    backward_draft(branches_[i], std::move(pullbacks[i].body), places[i]));
      pair_.forward.push_back(twins.forward);
      pair_.backward.push_back(twins.backward);
    }
    return std::make_shared<FunctionPair>(std::move(pair_));
  }

  /// Leaves out the gradients that are zero in every branch, and fills the other gaps with zeros.
  std::vector<std::vector<Value>> even_out(const std::vector<std::vector<Value>>& found) {
    std::vector<std::vector<Value>> gradients(found.size());
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const auto some =
          std::ranges::find_if(found, [&](const auto& branch) { return branch[i].is_valid(); });
      if (some == found.end()) continue;
      pair_.inputs.push_back(first_argument_ + wanted_[i]);
      const DType dtype = pair_.gradient_dtypes.emplace_back((*some)[i].dtype());
      for (size_t branch = 0; branch < found.size(); ++branch) {
        const Value& argument = branches_[branch].draft.arguments[wanted_[i]];
        const Value& gradient = found[branch][i];
        gradients[branch].push_back(gradient.is_valid() ? gradient
                                                        : zero_cotangent(argument, dtype));
      }
    }
    return gradients;
  }

  /// Makes a branch's value reach the backward node, and gives its place among the saved ones.
  int32_t save(OpenFunction& owner, const Value& need) {
    SavedValue saved{.is_output = true, .index = static_cast<int32_t>(pair_.outputs.size())};
    if (const std::optional<int32_t> argument = owner.argument_index(need)) {
      saved = {.is_output = false, .index = first_argument_ + *argument};
    } else if (const std::optional<int32_t> result = owner.result_index(need)) {
      saved.index = *result;
    } else {
      pair_.outputs.push_back({need.dtype(), is_call_ ? need.shape() : Shape::unknown()});
      for (OpenFunction& branch : branches_) {
        branch.draft.results.push_back(
            &branch == &owner ? need : absent_value(branch.draft.builder(), need));
      }
    }
    const auto [place, is_new] = places_.try_emplace(saved, pair_.saved.size());
    if (is_new) pair_.saved.push_back(saved);
    return place->second;
  }

  Draft backward_draft(const OpenFunction& branch, Body pullback, const Positions& places) const {
    Draft draft;
    for (const DType dtype : seed_dtypes_) draft.add_argument({dtype});
    std::vector<Value> inputs = draft.arguments;
    for (const auto [is_output, index] : pair_.saved) {
      draft.add_argument({is_output ? branch.draft.results[index].dtype()
                                    : arguments_[index - first_argument_].dtype});
    }
    for (const int32_t place : places) inputs.push_back(draft.arguments[seeded_.size() + place]);
    draft.results = draft.add_body(std::move(pullback), inputs);
    return draft;
  }

  Differentiation& request_;
  Graph& graph_;
  const Site& site_;
  std::vector<FunctionAttr> callees_;
  bool is_call_;
  int32_t first_argument_;
  Positions seeded_;
  std::vector<DType> seed_dtypes_;
  Positions wanted_;  // Among the arguments.
  std::vector<Fact> arguments_;

  std::deque<OpenFunction> branches_;
  FunctionPair pair_;
  std::map<SavedValue, int32_t> places_;
};

}  // namespace

std::vector<Value> pull_back_branches(const Site& site) {
  return BranchDerivative(site, find_route(site)).run();
}

}  // namespace tenon::core
