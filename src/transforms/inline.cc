#include "transforms/inline.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/copy.h"
#include "graph/custom_gradient.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "transforms/extension.h"
#include "transforms/inlined_size.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

// Marks a call that runs exactly when its control inputs do, whatever its arguments.
constexpr std::string_view kGatedByControls = "_gated_by_controls";

// More control inputs than this are gathered under a NoOp, so that the pass stays linear.
constexpr size_t kMostRepeatedControls = 4;

constexpr size_t kLongestScope = 512;

using Outputs = std::vector<Output>;

std::vector<DType> result_dtypes(const Function& function) {
  std::vector<DType> dtypes;
  for (const ArgSchema& output : function.signature().outputs) dtypes.push_back(output.dtype);
  return dtypes;
}

/// For each node, whether it is one of the body's effects, or a NoOp that waits only for those.
std::vector<bool> find_always_run(const Body& body) {
  std::vector<bool> is_effect(body.nodes.size());
  for (const NodeId effect : body.effects) is_effect[effect] = true;
  std::vector<bool> always_runs = is_effect;
  for (size_t id = 0; id < body.nodes.size(); ++id) {
    const Node& node = body.nodes[id];
    if (node.op == "NoOp" &&
        std::ranges::all_of(node.controls, [&](NodeId control) { return is_effect[control]; })) {
      always_runs[id] = true;
    }
  }
  return always_runs;
}

/// Whether a loop's body hands argument `index` back unchanged.
bool is_invariant(const Body& body, int32_t index, const std::vector<bool>& always_runs) {
  const Node* node = &body.nodes[body.results[index].node];
  for (size_t hops = 0; hops < body.nodes.size(); ++hops) {
    if (!is_plain_identity(*node)) break;
    // An invariant's Identity is dropped from the loop, so its control inputs must run without it.
    if (!std::ranges::all_of(node->controls, [&](NodeId id) { return always_runs[id]; })) break;
    node = &body.nodes[node->inputs[0].node];
  }
  return node->op == "_Arg" && node->attr<int64_t>("index") == index;
}

/// What goes before the names of a call's nodes. It does not grow with the depth of the calls.
std::string scope_name(const std::string& call) {
  if (call.size() <= kLongestScope) return call + "/";
  return fmt::format("{}...{:x}/", call.substr(0, kLongestScope / 4),
                     std::hash<std::string>()(call));
}

/// How many ordinary nodes take as much memory as this one.
int64_t bulk_of(const Node& node) {
  constexpr size_t kOrdinaryBytes = 1024;
  const size_t bytes = node.name.size() + node.op.size() + node.device.size() +
                       (node.inputs.size() + node.controls.size()) * sizeof(Output);
  return 1 + static_cast<int64_t>(bytes / kOrdinaryBytes);
}

/// The first of the `arguments` that a loop's condition reads, or else the first of them. The nodes
/// of each iteration wait for this loop variable. Choosing one that is needed anyway lets unused
/// counters be pruned.
int32_t first_read(const Body& condition, const std::vector<int32_t>& arguments) {
  for (const Node& node : condition.nodes) {
    for (const Output input : node.inputs) {
      const Node& source = condition.nodes[input.node];
      if (source.op != "_Arg") continue;
      const auto index = static_cast<int32_t>(source.attr<int64_t>("index"));
      if (std::binary_search(arguments.begin(), arguments.end(), index)) return index;
    }
  }
  return arguments[0];
}

class Inliner {
 public:
  Inliner(Body body, const FunctionLibrary& library, ControlFlow control_flow)
      : body_(std::move(body)),
        library_(library),
        control_flow_(control_flow),
        scope_of_(body_.nodes.size(), kTopScope) {}

  Body run() && {
    // What an expansion appends is met later in this loop, so nothing recurses.
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      try {
        if (!body_.nodes[id].fault) expand(id);
      } catch (const Error& error) {
        if (added_ > 0) check_size();
        set_fault(body_.nodes[id], error);
      }
    }
    if (outputs_.empty()) return std::move(body_);
    for (Node& node : body_.nodes) {
      for (Output& input : node.inputs) redirect(input);
    }
    for (Output& result : body_.results) redirect(result);
    return prune(std::move(body_));
  }

 private:
  static constexpr int kTopScope = -1;

  /// One inlined call, for telling when a function is entered from within itself.
  struct Scope {
    const Function* function;
    int caller;
  };

  /// What stands for a node: its outputs, and the nodes that have run once it has.
  struct Expansion {
    Outputs outputs = {};
    std::vector<NodeId> finished = {};
  };

  void expand(NodeId id) {
    if (!is_inlined(body_.nodes[id], library_, control_flow_)) return;
    const Functional kind = functional_kind(body_.nodes[id], library_);
    const bool is_direct = body_.nodes[id].def == nullptr;
    std::optional<Node> overridden;
    if (gradient_override(body_.nodes[id]) != nullptr) overridden = body_.nodes[id];
    if (is_direct) call_through_op(body_.nodes[id]);
    node_ = body_.nodes[id];
    scope_ = scope_of_[id];
    resolve_types(node_, std::vector(node_.inputs.size(), DType::kInvalid));
    // Each argument will repeat these control inputs.
    if (node_.controls.size() > kMostRepeatedControls) {
      node_.controls = {add("NoOp", {}, node_.controls).node};
    }

    Expansion expansion;
    if (kind == Functional::kBranches) {
      expansion = node_.op.ends_with("If") ? expand_if() : expand_case();
    } else if (kind == Functional::kLoop) {
      expansion = expand_while(fmt::format("{}#{}", node_.name, id));
    } else {
      const Function& function = find_function(library_, node_.attr<FunctionAttr>("f").name);
      if (is_running(function)) return;
      expansion = expand_call(function, is_direct, id);
    }
    if (overridden) keep_override(*overridden, expansion.outputs);
    outputs_[id] = std::move(expansion.outputs);
    body_.nodes[id] = make_node("NoOp");
    body_.nodes[id].name = node_.name;
    body_.nodes[id].controls = std::move(expansion.finished);
  }

  /// Turns a node whose op is a function's name into an ordinary call.
  void call_through_op(Node& node) const {
    const Function& function = find_function(library_, node.op);
    const auto dtypes = [&](const std::vector<ArgSchema>& args) {
      std::vector<DType> found;
      found.reserve(args.size());
      for (const ArgSchema& arg : args) {
        found.push_back(arg.type_attr.empty() ? arg.dtype : node.attr<DType>(arg.type_attr));
      }
      return found;
    };
    node.attrs = {{"f", FunctionAttr{node.op, node.attrs}},
                  {"Tin", dtypes(function.signature().inputs)},
                  {"Tout", dtypes(function.signature().outputs)}};
    node.op = "StatefulPartitionedCall";
    node.def = builtin_ops().find(node.op);
  }

  bool is_running(const Function& function) const {
    if (!entered_.contains(&function)) return false;
    for (int scope = scope_; scope != kTopScope; scope = scopes_[scope].caller) {
      if (scopes_[scope].function == &function) return true;
    }
    return false;
  }

  void redirect(Output& output) const {
    const auto found = outputs_.find(output.node);
    if (found != outputs_.end() && output.index < std::ssize(found->second)) {
      output = found->second[output.index];
    }
  }

  /// Functions that each call the next twice would otherwise grow without bound.
  void check_size() const {
    if (is_within(Limit::kGraphNodes, given_ + added_)) return;
    refuse_over(Limit::kGraphNodes, "with its functions inlined, the graph has too many nodes");
  }

  Output add(Node node) {
    if (node.name.empty()) node.name = node_.name;
    added_ += bulk_of(node);
    check_size();
    scope_of_.push_back(scope_);
    return append(body_, std::move(node));
  }

  Output add(std::string_view op, Outputs inputs, std::vector<NodeId> controls = {},
             Attrs attrs = {}) {
    Node node = make_node(op, std::move(inputs), std::move(attrs));
    node.controls = std::move(controls);
    return add(std::move(node));
  }

  int64_t awaited_outputs() const {
    const AttrValue* count = node_.attrs.find(kAwaitedOutputs);
    return count != nullptr ? count->get<int64_t>() : INT64_MAX;
  }

  /// A call that runs when `pivot` does.
  NodeId add_call(const FunctionAttr& function, Outputs arguments, std::vector<DType> dtypes,
                  std::vector<DType> results, NodeId pivot) {
    return add("StatefulPartitionedCall", std::move(arguments), {pivot},
               {{"f", function},
                {"Tin", std::move(dtypes)},
                {"Tout", std::move(results)},
                {kAwaitedOutputs, awaited_outputs()},
                {std::string(kGatedByControls), true}})
        .node;
  }

  Expansion expand_call(const Function& function, bool runs_every_write, NodeId call) {
    const Body& callee = function.body();
    const size_t result_count = node_.attr<std::vector<DType>>("Tout").size();
    require(node_.inputs.size() == function.signature().inputs.size() &&
                result_count == callee.results.size(),
            "the function '{}' has {} arguments and {} results, not {} and {}", function.name(),
            function.signature().inputs.size(), callee.results.size(), node_.inputs.size(),
            result_count);

    // The function's nodes without inputs wait for the pivot, a NoOp that runs when the call would.
    // That keeps them in the call's branch and loop.
    Outputs arguments;
    std::vector<NodeId> awaited = node_.controls;
    for (const Output input : node_.inputs) {
      arguments.push_back(add("Identity", {input}, node_.controls));
      if (node_.attrs.find(kGatedByControls) == nullptr) awaited.push_back(arguments.back().node);
    }
    const NodeId pivot = add("NoOp", {}, std::move(awaited)).node;

    entered_.insert(&function);
    scopes_.push_back({&function, scope_});
    scope_ = static_cast<int>(scopes_.size()) - 1;
    const auto first = static_cast<NodeId>(body_.nodes.size());
    const std::string scope = scope_name(node_.name);
    const std::string frame_prefix =
        fmt::format("{}#{}/", node_.name.substr(0, kLongestScope), call);
    std::vector<NodeId> effects{pivot};
    for (const NodeId effect : callee.effects) effects.push_back(first + effect);
    for (const Node& original : callee.nodes) {
      Node node = original.op == "_Arg" ? make_node("Identity", {argument_for(original, arguments)})
                                        : copy_into_call(original, first, scope, frame_prefix);
      if (node.inputs.empty() && node.controls.empty()) node.controls.push_back(pivot);
      const NodeId copy = add(std::move(node)).node;
      if (runs_every_write && runs_in_direct_call(original)) effects.push_back(copy);
    }

    Expansion expansion{.finished = {add("NoOp", {}, std::move(effects)).node}};
    for (const Output result : callee.results) {
      expansion.outputs.push_back(
          add("Identity", {{first + result.node, result.index}}, {expansion.finished[0]}));
      if (std::ssize(expansion.outputs) > awaited_outputs()) continue;
      expansion.finished.push_back(expansion.outputs.back().node);
    }
    // A conditional or a loop is differentiated through its functions' bodies.
    if (!function.traits().gradient.empty() && node_.attrs.find(kGatedByControls) == nullptr) {
      const int64_t first_argument = std::ssize(expansion.outputs);
      set_custom_gradient(pass_with_inputs(expansion.outputs),
                          library_gradient(function, first_argument));
    }
    return expansion;
  }

  static Output argument_for(const Node& parameter, const Outputs& arguments) {
    const int64_t index = parameter.attr<int64_t>("index");
    require(index >= 0 && index < std::ssize(arguments), "there is no argument {}", index);
    return arguments[index];
  }

  /// A function's node as it stands in the call that is being expanded, which starts at `first`.
  Node copy_into_call(const Node& original, NodeId first, const std::string& scope,
                      const std::string& frame_prefix) const {
    Node node = original;
    node.name.insert(0, scope);
    bind_attrs(node, node_.attr<FunctionAttr>("f").attrs);
    renumber(node, [&](NodeId id) { return first + id; }, frame_prefix);
    return node;
  }

  /// Passes the results of the node that is being expanded through an IdentityN, followed by its
  /// inputs. That is the form in which tf.custom_gradient attaches a gradient to many nodes.
  Node& pass_with_inputs(Outputs& results) {
    Node node = make_node("IdentityN", results);
    node.inputs.insert(node.inputs.end(), node_.inputs.begin(), node_.inputs.end());
    std::vector<DType> dtypes;
    for (const Port& port : output_ports(node_)) dtypes.push_back(port.dtype);
    for (const Port& port : input_ports(node_)) dtypes.push_back(port.dtype);
    node.attrs.set("T", std::move(dtypes));
    const NodeId id = add(std::move(node)).node;
    for (int32_t i = 0; i < std::ssize(results); ++i) results[i] = {id, i};
    return body_.nodes[id];
  }

  void keep_override(const Node& original, Outputs& results) {
    std::optional<CustomGradient> gradient = custom_gradient_of(original);
    Node& bearer = pass_with_inputs(results);
    bearer.attrs.set(kGradientOpType, *gradient_override(original));
    if (!gradient) return;
    for (auto& [is_input, index] : gradient->arguments) index += is_input ? std::ssize(results) : 0;
    for (int64_t& input : gradient->inputs) input += std::ssize(results);
    set_custom_gradient(bearer, *gradient);
  }

  Expansion expand_if() {
    return expand_branches(
        {add("ToBool", {node_.inputs[0]}, node_.controls)},
        {node_.attr<FunctionAttr>("then_branch"), node_.attr<FunctionAttr>("else_branch")});
  }

  Expansion expand_case() {
    const auto& branches = node_.attr<std::vector<FunctionAttr>>("branches");
    require(!branches.empty(), "it has no branches");
    // The constants wait for the index, so that they are in the same loop.
    const Output index = add("Identity", {node_.inputs[0]}, node_.controls);
    Outputs tests;
    for (int32_t branch = 0; branch + 1 < std::ssize(branches); ++branch) {
      const Output number = add("Const", {}, {index.node},
                                {{"dtype", DType::kInt32}, {"value", Tensor::scalar(branch)}});
      tests.push_back(add("Equal", {index, number}));
    }
    return expand_branches(tests, branches);
  }

  /// Takes the first branch whose test holds, or else the last, which has none.
  Expansion expand_branches(const Outputs& tests, const std::vector<FunctionAttr>& branches) {
    const auto& result_types = node_.attr<std::vector<DType>>("Tout");
    // The selector travels with the arguments, to tell which branch is taken.
    Outputs untaken = node_.inputs;
    untaken[0] = add("Identity", {untaken[0]}, node_.controls);
    std::vector<NodeId> calls;
    Outputs finished;
    for (size_t branch = 0; branch < branches.size(); ++branch) {
      Outputs taken = untaken;
      for (size_t i = 0; branch < tests.size() && i < taken.size(); ++i) {
        untaken[i] = add("Switch", {untaken[i], tests[branch]});
        taken[i] = {untaken[i].node, 1};
      }
      const Output pivot = add("Identity", {taken[0]});
      calls.push_back(add_call(branches[branch], {taken.begin() + 1, taken.end()},
                               node_.attr<std::vector<DType>>("Tin"), result_types, pivot.node));
      finished.push_back(add("Identity", {pivot}, {calls.back()}));
    }

    Expansion expansion{.finished = {add("Merge", finished).node}};
    for (int32_t index = 0; index < std::ssize(result_types); ++index) {
      Outputs choices;
      for (const NodeId call : calls) choices.push_back({call, index});
      expansion.outputs.push_back(add("Merge", choices, {}, {{"T", result_types[index]}}));
    }
    return expansion;
  }

  /// The positions of the values that change from one iteration to the next. There is at least one.
  std::vector<int32_t> loop_variables() const {
    const Body& step = find_function(library_, node_.attr<FunctionAttr>("body").name).body();
    require(!node_.inputs.empty() && step.results.size() == node_.inputs.size(),
            "its body gives {} values for {} loop variables", step.results.size(),
            node_.inputs.size());
    const std::vector<bool> always_runs = find_always_run(step);
    std::vector<int32_t> changing;
    for (int32_t i = 0; i < std::ssize(node_.inputs); ++i) {
      if (!is_invariant(step, i, always_runs)) changing.push_back(i);
    }
    return changing.empty() ? std::vector{0} : changing;
  }

  Expansion expand_while(const std::string& frame) {
    const auto& dtypes = node_.attr<std::vector<DType>>("T");
    const auto& cond = node_.attr<FunctionAttr>("cond");
    const std::vector<DType> cond_types = result_dtypes(find_function(library_, cond.name));
    require(cond_types.size() == 1, "its condition gives {} values, not one", cond_types.size());
    const std::vector<int32_t> changing = loop_variables();
    const int32_t leader = first_read(find_function(library_, cond.name).body(), changing);

    Outputs current;
    for (int32_t i = 0; i < std::ssize(dtypes); ++i) {
      const bool changes = std::binary_search(changing.begin(), changing.end(), i);
      const Output entered =
          add("Enter", {node_.inputs[i]}, node_.controls,
              {{"T", dtypes[i]}, {"frame_name", frame}, {"is_constant", !changes}});
      current.push_back(changes ? add("Merge", {entered}, {}, {{"T", dtypes[i]}}) : entered);
    }
    Output test{add_call(cond, current, dtypes, cond_types, current[leader].node)};
    if (cond_types[0] != DType::kBool) test = add("ToBool", {test});
    test = add("LoopCond", {test});

    Expansion expansion{.outputs = Outputs(dtypes.size())};
    Outputs arguments = current;
    for (const int32_t i : changing) {
      const Output stopped = add("Switch", {current[i], test});
      arguments[i] = {stopped.node, 1};
      expansion.outputs[i] = add("Exit", {stopped});
      if (i == leader || i < awaited_outputs())
        expansion.finished.push_back(expansion.outputs[i].node);
    }
    const NodeId pivot = add("Identity", {arguments[leader]}).node;
    const NodeId step =
        add_call(node_.attr<FunctionAttr>("body"), arguments, dtypes, dtypes, pivot);
    for (const int32_t i : changing) {
      const Output next = add("NextIteration", {{step, i}});
      body_.nodes[current[i].node].inputs.push_back(next);
    }
    for (size_t i = 0; i < dtypes.size(); ++i) {
      if (expansion.outputs[i].node != kNoNode) continue;
      expansion.outputs[i] = add("Identity", {node_.inputs[i]}, {expansion.outputs[leader].node});
    }
    return expansion;
  }

  Body body_;
  const FunctionLibrary& library_;
  ControlFlow control_flow_;
  int64_t given_ = std::ssize(body_.nodes);
  int64_t added_ = 0;  // A sum of `bulk_of`.
  std::unordered_set<const Function*> entered_;
  std::vector<Scope> scopes_;
  std::vector<int> scope_of_;
  std::unordered_map<NodeId, Outputs> outputs_;  // Of the nodes that were expanded.
  Node node_;                                    // The one being expanded,
  int scope_ = kTopScope;                        // and the scope of the nodes that it adds.
};

}  // namespace

bool is_inlined(const Node& node, const FunctionLibrary& library, ControlFlow control_flow) {
  const Functional kind = functional_kind(node, library);
  return kind == Functional::kCall ||
         (kind != Functional::kNone && control_flow == ControlFlow::kLower);
}

void bind_attrs(Node& node, const Attrs& bound) {
  const Attrs declared = node.attrs;
  for (const Attr& attr : declared) {
    if (!attr.value.holds<AttrPlaceholder>()) continue;
    const AttrValue* value = bound.find(attr.value.get<AttrPlaceholder>().name);
    if (value != nullptr) node.attrs.set(attr.name, *value);
  }
}

bool runs_in_direct_call(const Node& node) {
  return node.def == nullptr || node.def->effect == Effect::kWrite;
}

Body inline_calls(Body body, const FunctionLibrary& library, ControlFlow control_flow) {
  const auto is_replaced = [&](const Node& node) {
    return is_inlined(node, library, control_flow);
  };
  if (std::ranges::none_of(body.nodes, is_replaced)) return body;
  // A few kilobytes can call for gigabytes of nodes, which are refused before any is made.
  if (!library.empty()) {
    const int64_t size = inlined_size(body, library, control_flow);
    if (size > std::ssize(body.nodes) && !is_within(Limit::kGraphNodes, size)) {
      refuse_over(Limit::kGraphNodes, "inlining its functions would give the graph too many nodes");
    }
  }
  return Inliner(std::move(body), library, control_flow).run();
}

}  // namespace tenon::core
