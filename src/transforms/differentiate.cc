// Reverse mode walks from the outputs back to the inputs, asking each op for its derivative.
// Forward mode is reverse mode applied twice, so an op needs only the one rule.
#include "transforms/differentiate.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/emit/graph_builder.h"
#include "ops/state/variable.h"
#include "ops/vjp.h"
#include "tenon/gradient.h"
#include "transforms/differentiate_custom.h"
#include "transforms/function_gradient.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/stablehlo/translate.h"
#include "transforms/trace.h"

namespace tenon {
namespace core {
namespace {

Value total(const std::vector<Value>& terms) {
  if (terms.size() <= 1) return terms.empty() ? Value() : terms[0];
  return emit("AddN", std::vector<Operand>(terms.begin(), terms.end()));
}

class ReversePass {
 public:
  ReversePass(Differentiation& request, const std::vector<Value>& ys, const std::vector<Value>& xs)
      : request_(request), builder_(GraphBuilder::of(ys[0])), graph_(builder_.graph()), ys_(ys) {
    order_ancestors();
    refuse_hidden_variables(xs);
    for (const Value& x : xs) sources_.push_back(sources_of(x));
    for (const std::vector<Output>& sources : sources_) {
      for (const Output source : sources) varying_outputs_.insert(key(source));
    }
    mark_varying();
  }

  /// An invalid value for each x on which no y depends.
  std::vector<Value> run(const std::vector<Value>& cotangents) && {
    for (size_t i = 0; i < ys_.size(); ++i) {
      terms_[key(builder_.output(ys_[i]))].push_back(cotangents[i]);
    }
    while (!order_.empty()) {
      const NodeId id = order_.back();
      order_.pop_back();
      try {
        pull_back(id);
      } catch (const Error&) {
        throw current_error(fmt::format("cannot differentiate {}", describe(graph_[id])));
      }
    }
    std::vector<Value> results;
    for (const std::vector<Output>& sources : sources_) {
      std::vector<Value> parts;
      for (const Output source : sources) {
        if (Value part = cotangent_of(source); part.is_valid()) parts.push_back(std::move(part));
      }
      results.push_back(total(parts));
    }
    return results;
  }

 private:
  static uint64_t key(Output output) {
    return static_cast<uint64_t>(output.node) << 32 | static_cast<uint32_t>(output.index);
  }

  /// Lists the nodes that the ys are computed from, each after its inputs.
  void order_ancestors() {
    std::unordered_set<NodeId> reached;
    std::vector<std::pair<NodeId, size_t>> path;
    const auto reach = [&](NodeId id) {
      if (reached.insert(id).second) path.emplace_back(id, 0);
    };
    for (const Value& y : ys_) {
      reach(builder_.output(y).node);
      while (!path.empty()) {
        const auto [id, next] = path.back();
        ++path.back().second;
        if (next < graph_[id].inputs.size()) {
          reach(graph_[id].inputs[next].node);
        } else {
          order_.push_back(id);
          path.pop_back();
        }
      }
    }
    for (const NodeId id : order_) {
      if (is_variable(graph_[id])) variables_.emplace(variable_key(graph_[id]), id);
    }
  }

  /// A function may reach a variable by its shared name, without an input for it. No edge then
  /// leads from the variable to the call, so its gradient would silently be zero.
  void refuse_hidden_variables(const std::vector<Value>& xs) const {
    if (graph_.functions.empty()) return;
    std::unordered_set<std::string> wanted;
    for (const Value& x : xs) {
      const Node& source = producer_of(variable_behind(x).value_or(x));
      if (is_variable(source)) wanted.insert(variable_key(source));
    }
    if (wanted.empty()) return;
    std::vector<Output> results;
    for (const Value& y : ys_) results.push_back(builder_.output(y));
    for (const Node& node : inline_calls(cut(graph_, {}, results, {}), graph_.functions).nodes) {
      if (is_variable(node) && graph_.find(node.name) == kNoNode &&
          wanted.contains(variable_key(node))) {
        fail(Code::kUnimplemented, "cannot differentiate {}: it names a variable inside a function",
             describe(node));
      }
    }
  }

  /// The tensors whose gradients add up to that of `x`. For a variable, those are all its handles.
  std::vector<Output> sources_of(const Value& x) {
    const Output output = builder_.output(variable_behind(x).value_or(x));
    if (!is_variable(graph_[output.node])) return {builder_.output(x)};
    std::vector<Output> sources;
    const auto [first, last] = variables_.equal_range(variable_key(graph_[output.node]));
    for (auto entry = first; entry != last; ++entry) sources.push_back({entry->second, 0});
    return sources;
  }

  /// Finds what depends on an x. Loops of Merge and NextIteration take more than one round.
  void mark_varying() {
    const auto progress = [&] { return varying_.size() + varying_outputs_.size(); };
    for (size_t before = SIZE_MAX; before != progress();) {
      before = progress();
      for (const NodeId id : order_) {
        const Node& node = graph_[id];
        const bool is_custom = has_custom_gradient(node, request_.graph.functions);
        if (!is_custom && node.def != nullptr && node.def->vjp == vjp_zero) continue;
        if (std::ranges::none_of(node.inputs, [&](Output input) { return varies(input); }))
          continue;
        varying_.insert(id);
        if (!is_custom && functional_kind(node, request_.graph.functions) != Functional::kNone) {
          mark_outputs(id);
        }
      }
    }
  }

  /// Marks only those outputs of a call, conditional or loop that a varying input can reach.
  void mark_outputs(NodeId id) {
    const Node& node = graph_[id];
    if (!paths_.contains(id)) paths_[id] = request_.paths.through(node);
    for (int32_t index = 0; const Positions& inputs : paths_[id]) {
      const Output output{id, index++};
      if (may_carry_gradient(builder_.fact(output).dtype) &&
          std::ranges::any_of(inputs, [&](int32_t i) { return varies(node.inputs[i]); })) {
        varying_outputs_.insert(key(output));
      }
    }
  }

  bool varies(Output output) {
    if (varying_outputs_.contains(key(output))) return true;
    const auto paths = paths_.find(output.node);
    if (paths != paths_.end() && !paths->second.empty()) return false;
    return varying_.contains(output.node) && may_carry_gradient(builder_.fact(output).dtype);
  }

  Value cotangent_of(Output output) {
    const auto found = terms_.find(key(output));
    if (found == terms_.end()) return {};
    found->second = {total(found->second)};
    return found->second[0];
  }

  std::vector<Value> cotangents_of(NodeId id, size_t count) {
    std::vector<Value> cotangents(count);
    for (int32_t i = 0; i < std::ssize(cotangents); ++i) cotangents[i] = cotangent_of({id, i});
    return cotangents;
  }

  size_t output_count(const Node& node) const {
    if (node.def != nullptr) return output_ports(node).size();
    return find_function(request_.graph.functions, node.op).signature().outputs.size();
  }

  std::vector<Value> pull_back_functional(NodeId id, Node node, std::vector<bool> varying) {
    const size_t count = output_count(node);
    const bool is_loop = functional_kind(node, request_.graph.functions) == Functional::kLoop;
    const Site site{request_,
                    builder_,
                    id,
                    std::move(node),
                    paths_.at(id),
                    std::move(varying),
                    cotangents_of(id, count)};
    return is_loop ? pull_back_loop(site) : pull_back_branches(site);
  }

  /// Differentiates a translation of one of XLA's ops, which computes its results a second time.
  std::vector<Value> pull_back_translation(NodeId id, const Node& node) {
    std::vector<Value> xs;
    std::vector<Fact> facts;
    for (const Output input : node.inputs) {
      facts.push_back(builder_.fact(input));
      xs.push_back(emit("Identity", {builder_.value(input)}));
    }
    FunctionLibrary library = request_.graph.functions;
    const Node call = translate_node(node, facts, library, Target::kTensorFlow);
    for (const auto& [name, function] : functions_used({&call, 1}, library)) {
      add_function(request_.graph, function, {});
    }
    const std::vector<Value> results =
        builder_.apply(call, xs, {}, functions_used({&call, 1}, library));
    std::vector<Value> ys;
    std::vector<Value> cotangents;
    for (int32_t index = 0; const Value& cotangent : cotangents_of(id, results.size())) {
      const Value& y = results[index++];
      if (!cotangent.is_valid()) continue;
      ys.push_back(y);
      cotangents.push_back(cotangent);
    }
    return core::pull_back(request_, ys, xs, cotangents);
  }

  std::vector<Value> apply_rule(NodeId id, const Node& node, std::vector<bool> needs_gradient) {
    std::vector<Value> inputs;
    for (const Output input : node.inputs) inputs.push_back(builder_.value(input));
    std::vector<Value> outputs;
    for (int32_t index = 0, count = std::ssize(output_ports(node)); index < count; ++index) {
      outputs.push_back(builder_.value({id, index}));
    }
    std::vector<Value> cotangents = cotangents_of(id, outputs.size());
    Vjp context(node, std::move(inputs), std::move(outputs), std::move(cotangents),
                std::move(needs_gradient));
    node.def->vjp(context);
    return std::move(context).finish();
  }

  void pull_back(NodeId id) {
    const auto first_term = terms_.lower_bound(key({id, 0}));
    const bool has_cotangent = first_term != terms_.end() && first_term->first < key({id + 1, 0});
    if (!has_cotangent || !varying_.contains(id)) return;

    Node node = graph_[id];
    if (node.fault) throw Error(*node.fault);
    const bool is_functional = paths_.contains(id);
    const bool is_custom = has_custom_gradient(node, request_.graph.functions) &&
                           (node.def != nullptr || request_.graph.functions.contains(node.op));
    const bool is_translated = needs_translation(node);
    if (!is_functional && !is_custom && !is_translated &&
        (node.def == nullptr || node.def->vjp == nullptr)) {
      fail(Code::kUnimplemented, "the op has no gradient");
    }
    const std::vector<Output> inputs = node.inputs;
    std::vector<DType> dtypes;
    std::vector<bool> varying;
    for (const Output input : inputs) {
      dtypes.push_back(builder_.fact(input).dtype);
      varying.push_back(varies(input));
      if (!is_functional && varying.back() && kComplex.contains(dtypes.back())) {
        fail(Code::kUnimplemented, "complex values have no gradient");
      }
    }
    if (node.def != nullptr) resolve_types(node, dtypes);
    std::vector<Value> gradients;
    if (is_custom) {
      gradients = pull_back_custom(request_, builder_, id, cotangents_of(id, output_count(node)));
    } else if (is_translated) {
      gradients = pull_back_translation(id, node);
    } else if (is_functional) {
      gradients = pull_back_functional(id, std::move(node), varying);
    } else {
      gradients = apply_rule(id, node, varying);
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (varying[i] && gradients[i].is_valid()) terms_[key(inputs[i])].push_back(gradients[i]);
    }
  }

  Differentiation& request_;
  GraphBuilder& builder_;
  const Graph& graph_;
  const std::vector<Value>& ys_;
  std::vector<NodeId> order_;  // The nodes that are still to be visited, last first.
  std::multimap<std::string, NodeId> variables_;
  std::vector<std::vector<Output>> sources_;      // For each x, the tensors that stand for it.
  std::unordered_set<NodeId> varying_;            // The nodes with an input that depends on an x.
  std::unordered_set<uint64_t> varying_outputs_;  // The sources, and outputs of functions.
  std::unordered_map<NodeId, Paths> paths_;       // Of the varying nodes that use functions.
  std::map<uint64_t, std::vector<Value>> terms_;  // What each tensor's cotangent is the sum of.
};

}  // namespace

void check_floating(const std::vector<Value>& values) {
  for (const Value& value : values) {
    if (kFloating.contains(value.dtype())) continue;
    fail("only floating-point values can be differentiated, but '{}' is {}", value.name(),
         value.dtype());
  }
}

std::vector<Value> pull_back(Differentiation& request, const std::vector<Value>& ys,
                             const std::vector<Value>& xs, const std::vector<Value>& cotangents) {
  return ReversePass(request, ys, xs).run(cotangents);
}

void check_pairs(const std::vector<Value>& values, const std::vector<Value>& partners,
                 std::string_view kind) {
  require(values.size() == partners.size(), "there are {} {}s for {} values", partners.size(), kind,
          values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Value& value = values[i];
    const Value& partner = partners[i];
    if (partner.dtype() == value.dtype() && compatible(partner.shape(), value.shape())) continue;
    fail("the {} of '{}' must be {}, but is {}", kind, value.name(),
         describe(value.dtype(), value.shape()), describe(partner.dtype(), partner.shape()));
  }
}

}  // namespace core

std::vector<Value> vjp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                       const std::vector<Value>& cotangents) {
  core::check_floating(ys);
  core::check_floating(xs);
  core::check_pairs(ys, cotangents, "cotangent");
  if (!ys.empty() && core::GraphBuilder::of(ys[0]).is_eager()) {
    return core::GraphBuilder::of(ys[0]).on_tape(
        ys, [&](auto recall) { return vjp(recall(ys), recall(xs), recall(cotangents)); });
  }
  std::vector<Value> results(xs.size());
  if (!ys.empty()) {
    if (auto* trace = dynamic_cast<core::Trace*>(&core::GraphBuilder::of(ys[0]))) {
      trace->check_gradient_stays_inside(ys, xs);
    }
    core::Differentiation request{core::GraphBuilder::of(ys[0]).graph()};
    results = core::pull_back(request, ys, xs, cotangents);
  }
  for (size_t i = 0; i < xs.size(); ++i) {
    results[i] = results[i].is_valid() ? core::snapshot(results[i]) : zeros_like(xs[i]);
  }
  return results;
}

std::vector<Value> jvp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                       const std::vector<Value>& tangents) {
  core::check_pairs(xs, tangents, "tangent");
  // The pullback is linear in its cotangents, so its own pullback does not depend on their values.
  std::vector<Value> cotangents;
  cotangents.reserve(ys.size());
  for (const Value& y : ys) cotangents.push_back(zeros_like(y));
  return vjp(vjp(ys, xs, cotangents), cotangents, tangents);
}

std::vector<Value> gradients(const Value& y, const std::vector<Value>& xs) {
  core::check_floating({y});
  return vjp({y}, xs, {ones_like(y)});
}

Value gradient(const Value& y, const Value& x) { return gradients(y, {x})[0]; }

}  // namespace tenon
