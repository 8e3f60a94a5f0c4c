#include "transforms/stablehlo/translate.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "graph/custom_gradient.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "transforms/body_builder.h"
#include "transforms/composites/decompose.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

bool holds_xla(const Body& body, Target target) {
  return std::ranges::any_of(body.nodes,
                             [&](const Node& node) { return needs_translation(node, target); });
}

/// The functions that hold XLA's ops, among those that the body may run. For TensorFlow that
/// includes gradients. What is damaged is left for the pass that needs it to report.
std::vector<std::string> functions_with_xla(const Body& body, const FunctionLibrary& library,
                                            Target target) {
  std::vector<std::string> found;
  std::set<std::string> entered;
  std::vector pending{&body};
  const auto enter = [&](const std::string& name) {
    const auto function = library.find(name);
    if (function == library.end() || !entered.insert(name).second) return;
    pending.push_back(&function->second->body());
    if (holds_xla(*pending.back(), target)) found.push_back(name);
  };
  while (!library.empty() && !pending.empty()) {
    const Body& caller = *pending.back();
    pending.pop_back();
    for (const Node& node : caller.nodes) {
      try {
        for (const FunctionAttr& callee : callees_of(node, library)) enter(callee.name);
        const std::string* gradient =
            target == Target::kTensorFlow ? gradient_function(node) : nullptr;
        if (gradient != nullptr) enter(*gradient);
      } catch (const Error&) {
        continue;
      }
    }
  }
  return found;
}

bool reaches_xla(const Body& body, const FunctionLibrary& library, Target target) {
  return holds_xla(body, target) || !functions_with_xla(body, library, target).empty();
}

/// What becomes of XLA's ops in a body.
enum class Treatment : uint8_t {
  kReplace,
  /// An older op stays if the rank of an input is not known, since inlining may reveal it.
  /// So does a composite op that needs sizes.
  kReplaceIfRanked,
  kKeep,
};

/// Whether the translation depends on more than the node's attributes.
bool needs_facts(const Node& node) {
  return is_composite(node.op) ? needs_sizes(node) : node.op != "XlaCallModule";
}

/// What is known of a body's tensors, as far as it has been translated.
class BodyFacts {
 public:
  BodyFacts(const Body& body, const FunctionLibrary& library) : body_(body), library_(library) {}

  std::vector<Fact> inputs_of(NodeId id) {
    const Node& node = body_.nodes[id];
    if (!needs_facts(node)) return std::vector<Fact>(node.inputs.size());
    while (builder_.size() < id) builder_.add(stand_in(body_.nodes[builder_.size()]));
    std::vector<Fact> facts;
    for (const Output input : node.inputs) {
      Fact& fact = facts.emplace_back(builder_.fact(input));
      if (!fact.shape.has_rank()) fact.shape = noted_shape(body_.nodes[input.node], input.index);
    }
    return facts;
  }

 private:
  /// What TensorFlow noted of an output. Nothing holds a run to the sizes, unless they are a
  /// variable's, so otherwise only the rank is taken.
  static Shape noted_shape(const Node& node, int32_t output) {
    const AttrValue* noted = node.attrs.find("_output_shapes");
    if (noted == nullptr || !noted->holds<std::vector<Shape>>()) return Shape::unknown();
    const auto& shapes = noted->get<std::vector<Shape>>();
    if (output >= std::ssize(shapes)) return Shape::unknown();
    return node.op == "ReadVariableOp" ? shapes[output] : unknown_dims(shapes[output].rank());
  }

  /// A node whose shape rule gives what is known of this one. XlaCallModule's states any shapes.
  Node stand_in(Node node) const {
    for (Output& input : node.inputs) {
      if (input.node >= builder_.size()) input = {};
    }
    if (node.fault) return node;
    if (!node.op.ends_with("PartitionedCall")) return node;
    const auto callee = library_.find(node.attr<FunctionAttr>("f").name);
    const AttrValue* shapes =
        callee != library_.end() ? callee->second->attrs().find(kResultShapes) : nullptr;
    if (shapes == nullptr) return node;
    return make_node(
        "XlaCallModule", {},
        {{"version", 0}, {"module", ""}, {"Sout", *shapes}, {"Tout", node.attr_value("Tout")}});
  }

  const Body& body_;

  const FunctionLibrary& library_;
  BodyBuilder builder_;
};

/// The body in dependency order, with every node that it had.
Body in_order(Body body) {
  const auto effects = static_cast<std::ptrdiff_t>(body.effects.size());
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) body.effects.push_back(id);
  body = prune(std::move(body));
  body.effects.erase(body.effects.begin() + effects, body.effects.end());
  return body;
}

/// Keras has its module return the variables that are not trained, such as a batch norm's, and
/// assigns them after every call. Variables that are written are no weights, so nothing could be
/// folded. This drops each assignment that stores what was read from the variable, unless something
/// else in the body might change it in between.
void drop_assignments(Body& body, const std::map<NodeId, Ints>& forwarded) {
  const auto origin = [&](Output value) {
    while (true) {
      const Node& node = body.nodes[value.node];
      const auto call = forwarded.find(value.node);
      int64_t input =
          node.op == "Identity" || node.op == "IdentityN" || node.op == "PreventGradient"
              ? value.index
              : -1;
      if (call != forwarded.end() && value.index < std::ssize(call->second))
        input = call->second[value.index];
      if (input < 0 || input >= std::ssize(node.inputs) || node.inputs[input].node >= value.node)
        return value;
      value = node.inputs[input];
    }
  };
  std::vector<int> other_users(body.nodes.size());
  for (const Node& node : body.nodes) {
    for (const Output input : node.inputs)
      other_users[input.node] += node.op != "ReadVariableOp" ? 1 : 0;
  }
  for (Node& node : body.nodes) {
    if (node.op != "AssignVariableOp" || node.fault || node.inputs.size() != 2) continue;
    const Output handle = node.inputs[0];
    const Node& read = body.nodes[origin(node.inputs[1]).node];
    if (read.op != "ReadVariableOp" || read.inputs != std::vector{handle} ||
        other_users[handle.node] != 1)
      continue;
    Node nothing = make_node("NoOp");
    nothing.name = std::move(node.name);
    nothing.controls = std::move(node.controls);
    node = std::move(nothing);
  }
}

Body translate_body(Body body, FunctionLibrary& library, Target target, Treatment treatment) {
  const bool keeps_nodes = treatment == Treatment::kKeep;
  body = in_order(std::move(body));
  BodyFacts facts(body, library);
  std::map<NodeId, Ints> forwarded;
  FunctionLibrary discarded = keeps_nodes ? library : FunctionLibrary();
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    Node& node = body.nodes[id];
    if (!needs_translation(node, target)) continue;
    try {
      const std::vector<Fact> inputs = facts.inputs_of(id);
      const bool is_ready =
          !needs_facts(node) ||
          (!needs_sizes(node) && std::ranges::all_of(inputs, &Shape::has_rank, &Fact::shape));
      if (!is_ready && treatment != Treatment::kReplace) continue;
      Node call = translate_node(node, inputs, keeps_nodes ? discarded : library, target);
      forwarded[id] = call.attr<Ints>(kForwardedInputs);
      if (keeps_nodes) continue;
      call.attrs.erase(kForwardedInputs);
      call.name = std::move(node.name);
      call.inputs = std::move(node.inputs);
      call.controls = std::move(node.controls);
      node = std::move(call);
    } catch (const Error& error) {
      if (keeps_nodes) continue;
      set_fault(node, error);
      if (target == Target::kTensorFlow) throw Error(*node.fault);
    }
  }
  drop_assignments(body, forwarded);
  return body;
}

Body translate_all(Body body, FunctionLibrary& library, Target target, Treatment treatment) {
  for (const std::string& name : functions_with_xla(body, library, target)) {
    const std::shared_ptr<const Function> old = library.at(name);
    FunctionTraits traits = old->traits();
    traits.encoded = nullptr;
    traits.as_saved = nullptr;
    Body translated = translate_body(old->body(), library, target, treatment);
    library[name] = std::make_shared<const Function>(
        old->signature(), old->attrs(),
        [made = std::move(translated)]() mutable { return std::move(made); }, std::move(traits));
  }
  if (!holds_xla(body, target)) return body;
  return translate_body(std::move(body), library, target, treatment);
}

}  // namespace

bool needs_translation(const Node& node, Target target) {
  if (node.def == nullptr || node.fault) return false;
  if (node.op.starts_with("Xla")) return node.def->run == nullptr || target == Target::kTensorFlow;
  return node.def->run == nullptr && is_composite(node.op);
}

Body inline_with_xla(Body body, const FunctionLibrary& library) {
  if (!reaches_xla(body, library, Target::kTenon)) return inline_calls(std::move(body), library);
  FunctionLibrary extended = library;
  return translate_and_inline(std::move(body), extended, Target::kTenon);
}

Body translate_and_inline(Body body, FunctionLibrary& library, Target target) {
  const ControlFlow flow = target == Target::kTenon ? ControlFlow::kLower : ControlFlow::kKeep;
  for (const Treatment treatment : {Treatment::kReplaceIfRanked, Treatment::kReplace}) {
    body = inline_calls(translate_all(std::move(body), library, target, treatment), library, flow);
    if (!reaches_xla(body, library, target)) break;
  }
  return body;
}

Body translate_xla(Body body, FunctionLibrary& library, Target target) {
  return translate_all(std::move(body), library, target, Treatment::kReplace);
}

Body drop_idle_assignments(Body body, FunctionLibrary& library) {
  return translate_all(std::move(body), library, Target::kTenon, Treatment::kKeep);
}

}  // namespace tenon::core
