// Reverse mode walks from the outputs back to the inputs, asking each op for its derivative.
// Forward mode is reverse mode applied twice, so an op needs only the one rule.
#include "transforms/differentiate.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/builders/graph_builder.h"
#include "ops/state/variable.h"
#include "ops/vjp.h"
#include "tenon/gradient.h"
#include "transforms/inline.h"
#include "transforms/prune.h"
#include "transforms/splice.h"

namespace tenon {
namespace core {
namespace {

/// An op of unknown type counts too, so that it is refused and not passed over.
bool may_carry_gradient(DType dtype) {
  return (kInexact | kObjects).contains(dtype) || dtype == DType::kInvalid;
}

Value total(const std::vector<Value>& terms) {
  if (terms.size() <= 1) return terms.empty() ? Value() : terms[0];
  return emit("AddN", std::vector<Operand>(terms.begin(), terms.end()));
}

bool is_call(const Node& node, const FunctionLibrary& library) {
  return node.def == nullptr ? library.contains(node.op) : node.op.ends_with("PartitionedCall");
}

/// Throws unless running the body a second time gives the same results and changes nothing.
void check_repeatable(const Body& body, const FunctionLibrary& library) {
  const auto is_state = [](const ArgSchema& arg) {
    return arg.is_ref || arg.dtype == DType::kResource;
  };
  for (const Node& node : inline_calls(body, library).nodes) {
    if (node.fault) throw Error(*node.fault);
    if (is_call(node, library)) fail(Code::kUnimplemented, "{} recurses", describe(node));
    if (node.def == nullptr) continue;
    const bool writes = node.def->effect == Effect::kWrite &&
                        std::ranges::any_of(node.def->signature().inputs, is_state);
    if (!writes && node.def->effect != Effect::kRandom) continue;
    fail(Code::kUnimplemented,
         "its function would have to run again, but {} {}; differentiate the results of "
         "Model::call instead",
         describe(node), writes ? "changes state" : "is random");
  }
}

class ReversePass {
 public:
  ReversePass(const std::vector<Value>& ys, const std::vector<Value>& xs)
      : builder_(GraphBuilder::of(ys[0])), graph_(builder_.graph()), ys_(ys) {
    order_ancestors();
    refuse_hidden_variables(xs);
    for (const Value& x : xs) sources_.push_back(sources_of(x));
    for (const std::vector<Output>& sources : sources_) {
      for (const Output source : sources) source_keys_.insert(key(source));
    }
    mark_varying(order_);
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

  /// A function that names a variable itself, and is not handed it, shows no path to follow.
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

  /// A variable may be read through any node that names it.
  std::vector<Output> sources_of(const Value& x) {
    const Output output = builder_.output(variable_behind(x).value_or(x));
    if (!is_variable(graph_[output.node])) return {builder_.output(x)};
    std::vector<Output> sources;
    const auto [first, last] = variables_.equal_range(variable_key(graph_[output.node]));
    for (auto entry = first; entry != last; ++entry) sources.push_back({entry->second, 0});
    return sources;
  }

  /// Finds the nodes that depend on an x. Loops take more than one round.
  void mark_varying(std::span<const NodeId> nodes) {
    for (size_t before = SIZE_MAX; before != varying_.size();) {
      before = varying_.size();
      for (const NodeId id : nodes) {
        const std::vector<Output>& inputs = graph_[id].inputs;
        if (graph_[id].def != nullptr && graph_[id].def->vjp == vjp_zero) continue;
        if (std::any_of(inputs.begin(), inputs.end(),
                        [&](Output input) { return varies(input); })) {
          varying_.insert(id);
        }
      }
    }
  }

  bool varies(Output output) {
    return source_keys_.contains(key(output)) ||
           (varying_.contains(output.node) && may_carry_gradient(builder_.fact(output).dtype));
  }

  Value cotangent_of(Output output) {
    const auto found = terms_.find(key(output));
    if (found == terms_.end()) return {};
    found->second = {total(found->second)};
    return found->second[0];
  }

  /// A call keeps its inner values to itself. So its cotangents go to a copy of the function's
  /// body, whose nodes have their turns next.
  void open_call(NodeId id) {
    Node call = graph_[id];
    const std::vector<Output> arguments = std::exchange(call.inputs, {});
    const std::vector<NodeId> controls = std::exchange(call.controls, {});
    Body body;
    for (const Output argument : arguments) {
      call.inputs.push_back(
          append(body, make_argument(std::ssize(body.nodes), builder_.fact(argument).dtype)));
    }
    const NodeId copy = append(body, std::move(call)).node;
    std::vector<Value> cotangents;
    for (auto term = terms_.lower_bound(key({id, 0}));
         term != terms_.end() && term->first < key({id + 1, 0}); ++term) {
      const auto index = static_cast<int32_t>(term->first - key({id, 0}));
      body.results.push_back({copy, index});
      cotangents.push_back(cotangent_of({id, index}));
    }
    check_repeatable(body, graph_.functions);

    const NodeId first = graph_.size();
    const std::vector<Output> results =
        splice(builder_, std::move(body), arguments, "recomputed", controls);
    for (NodeId added = first; added < graph_.size(); ++added) order_.push_back(added);
    mark_varying(std::span(order_).last(graph_.size() - first));
    for (size_t i = 0; i < results.size(); ++i) {
      terms_[key(results[i])].push_back(cotangents[i]);
    }
  }

  void pull_back(NodeId id) {
    const auto first_term = terms_.lower_bound(key({id, 0}));
    const bool has_cotangent = first_term != terms_.end() && first_term->first < key({id + 1, 0});
    if (!has_cotangent || !varying_.contains(id)) return;

    Node node = graph_[id];
    if (node.fault) throw Error(*node.fault);
    if (is_call(node, graph_.functions)) return open_call(id);
    if (node.def == nullptr || node.def->vjp == nullptr) {
      fail(Code::kUnimplemented, "the op has no gradient");
    }
    std::vector<Value> inputs;
    std::vector<DType> dtypes;
    std::vector<bool> needs_gradient;
    for (const Output input : node.inputs) {
      inputs.push_back(builder_.value(input));
      dtypes.push_back(inputs.back().dtype());
      needs_gradient.push_back(varies(input));
      if (needs_gradient.back() && kComplex.contains(dtypes.back())) {
        fail(Code::kUnimplemented, "complex values have no gradient");
      }
    }
    resolve_types(node, dtypes);
    std::vector<Value> outputs;
    std::vector<Value> cotangents;
    for (int32_t index = 0, count = std::ssize(output_ports(node)); index < count; ++index) {
      outputs.push_back(builder_.value({id, index}));
      cotangents.push_back(cotangent_of({id, index}));
    }

    Vjp context(node, std::move(inputs), std::move(outputs), std::move(cotangents),
                std::move(needs_gradient));
    node.def->vjp(context);
    const std::vector<Value> gradients = std::move(context).finish();
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].is_valid()) terms_[key(node.inputs[i])].push_back(gradients[i]);
    }
  }

  GraphBuilder& builder_;
  const Graph& graph_;
  const std::vector<Value>& ys_;
  std::vector<NodeId> order_;  // Of the nodes whose turn is still to come, from the back.
  std::multimap<std::string, NodeId> variables_;
  std::vector<std::vector<Output>> sources_;  // For each x, the tensors that stand for it.
  std::unordered_set<uint64_t> source_keys_;
  std::unordered_set<NodeId> varying_;
  std::map<uint64_t, std::vector<Value>> terms_;  // What each tensor's cotangent is the sum of.
};

void check_floating(const std::vector<Value>& values) {
  for (const Value& value : values) {
    if (kFloating.contains(value.dtype())) continue;
    fail("only floating-point values can be differentiated, but '{}' is {}", value.name(),
         value.dtype());
  }
}

}  // namespace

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
  std::vector<Value> results =
      ys.empty() ? std::vector<Value>(xs.size()) : core::ReversePass(ys, xs).run(cotangents);
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!results[i].is_valid()) results[i] = zeros_like(xs[i]);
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
