// The batcher walks a body in order, and adds the batched form of each node to the open trace. An
// op without a rule runs in a loop over the examples. Where even that cannot work, because the op
// gives lists or tensors whose shapes may differ between examples, the whole body runs in one.
#include "api/batching/batcher.h"

#include <algorithm>
#include <map>
#include <utility>

#include "api/handles.h"
#include "api/tracing.h"
#include "graph/custom_gradient.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "tenon/control.h"
#include "tenon/indexing.h"
#include "tenon/transforms.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/open_function.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

using MappedList = std::vector<Mapped>;

std::vector<Value> values_in(const MappedList& tensors) {
  std::vector<Value> values;
  values.reserve(tensors.size());
  for (const Mapped& tensor : tensors) values.push_back(tensor.value);
  return values;
}

MappedList all_mapped(const std::vector<Value>& values, bool is_batched) {
  MappedList tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back({value, is_batched});
  return tensors;
}

bool any_batched(const MappedList& tensors) {
  return std::ranges::any_of(tensors, &Mapped::is_batched);
}

bool is_random_op(const Node& node) {
  return node.def != nullptr && node.def->effect == Effect::kRandom;
}

bool changes_resource(const Node& node) {
  return node.def != nullptr && node.def->effect == Effect::kWrite &&
         std::ranges::any_of(node.def->signature().inputs, [](const ArgSchema& arg) {
           return arg.is_ref || arg.dtype == DType::kResource;
         });
}

/// The node itself, or one in a function that it calls, for which `test` holds. Null if none does.
const Node* find_within(const Node& node, const FunctionLibrary& library,
                        bool (*test)(const Node&)) {
  if (test(node)) return &node;
  if (functional_kind(node, library) == Functional::kNone) return nullptr;
  for (const auto& [name, function] : functions_used({&node, 1}, library)) {
    const auto found = std::ranges::find_if(function->body().nodes, test);
    if (found != function->body().nodes.end()) return &*found;
  }
  return nullptr;
}

/// Whether a loop's body hands back one of its arguments unchanged.
bool is_handed_back(const Body& step, size_t index) {
  const Node* node = &step.nodes[step.results[index].node];
  while (is_plain_identity(*node)) node = &step.nodes[node->inputs[0].node];
  return node->op == "_Arg" && std::cmp_equal(node->attr<int64_t>("index"), index);
}

/// Makes `form` batched if `tensor` is, and says whether that changed it.
bool absorb_batching(Mapped& form, const Mapped& tensor) {
  if (form.is_batched || !tensor.is_batched) return false;
  form = {.value = {}, .is_batched = true, .item_dtype = tensor.item_dtype};
  return true;
}

Body flatten_calls(Body body, const FunctionLibrary& library) {
  return prune(inline_calls(prune(std::move(body)), library, ControlFlow::kKeep));
}

class Batcher {
 public:
  Batcher(const FunctionLibrary& library, Extent size)
      : library_(library), size_(std::move(size)) {}

  /// `body` is in dependency order, with its calls inlined. Throws `CannotBatch` if it can only run
  /// in a loop as a whole.
  MappedList batch(const Body& body, const MappedList& arguments) {
    return walk(body, arguments, [&](const Node& node, const MappedList& inputs) {
      if (is_plain_identity(node)) return inputs;
      const bool varies =
          any_batched(inputs) || find_within(node, library_, is_random_op) != nullptr;
      return varies ? batch_node(node, inputs) : share_node(node, inputs);
    });
  }

  MappedList loop_over_body(const Body& body, const MappedList& arguments) {
    MappedList results = loop(arguments, [&](const MappedList& example) {
      return values_in(walk(body, example, [&](const Node& node, const MappedList& inputs) {
        return share_node(node, inputs);
      }));
    });
    results.resize(body.results.size());
    // A result that is the same in every example is shared, as it would be without the loop.
    std::vector<bool> varies;
    for (const Node& node : body.nodes) {
      varies.push_back(
          (node.op == "_Arg" && arguments[node.attr<int64_t>("index")].is_batched) ||
          find_within(node, library_, is_random_op) != nullptr ||
          std::ranges::any_of(node.inputs, [&](Output input) { return varies[input.node]; }));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!varies[body.results[i].node]) results[i] = {slice(results[i].value, {0})};
    }
    return results;
  }

 private:
  using NodeRule = FunctionRef<MappedList(const Node&, const MappedList&)>;

  /// Control edges are left out, since a trace keeps effects in the order in which they are added.
  static MappedList walk(const Body& body, const MappedList& arguments, NodeRule rule) {
    std::vector<MappedList> outputs;
    const auto gather = [&](const std::vector<Output>& places) {
      MappedList tensors;
      for (const Output place : places) {
        require(place.index < std::ssize(outputs[place.node]), "{} has no output {}",
                describe(body.nodes[place.node]), place.index);
        tensors.push_back(outputs[place.node][place.index]);
      }
      return tensors;
    };
    for (const Node& node : body.nodes) {
      if (node.fault) throw Error(*node.fault);
      try {
        if (flow_of(node) != Flow::kNone) {
          fail(Code::kUnimplemented, "TensorFlow 1's branches and loops have no batched form");
        }
        if (node.op == "_Arg") {
          outputs.push_back({arguments.at(node.attr<int64_t>("index"))});
        } else {
          outputs.push_back(node.op == "NoOp" ? MappedList() : rule(node, gather(node.inputs)));
        }
      } catch (const Error&) {
        throw current_error(fmt::format("cannot batch {}", describe(node)));
      }
    }
    return gather(body.results);
  }

  Body open(const FunctionAttr& function, size_t argument_count) const {
    const Function& callee = find_function(library_, function.name);
    require(callee.signature().inputs.size() == argument_count,
            "the function '{}' has {} arguments, not {}", function.name,
            callee.signature().inputs.size(), argument_count);
    Body body = callee.body();
    for (Node& node : body.nodes) bind_attrs(node, function.attrs);
    return flatten_calls(std::move(body), library_);
  }

  /// Adds the node as it is.
  MappedList share_node(const Node& node, const MappedList& inputs) const {
    MappedList outputs = all_mapped(
        GraphBuilder::open_trace()->apply(make_node(node.op, {}, node.attrs), values_in(inputs), {},
                                          functions_used({&node, 1}, library_)),
        false);
    outputs[0].is_blank_list =
        node.op == "TensorListReserve" || node.op == "EmptyTensorList" ||
        (node.op == "ZerosLike" && outputs[0].value.dtype() == DType::kVariant);
    return outputs;
  }

  MappedList batch_node(Node node, const MappedList& inputs) {
    if (node.def == nullptr) fail(Code::kUnimplemented, "Tenon does not know the op");
    std::vector<Fact> facts;
    std::vector<DType> dtypes;
    for (const Mapped& input : inputs) dtypes.push_back(facts.emplace_back(input.example()).dtype);
    resolve_types(node, dtypes);
    const std::vector<Fact> examples = infer_examples(node, facts);
    try {
      const bool is_custom = gradient_override(node) != nullptr && !is_for_tensorflow_only(node);
      // A gradient that has only a name belongs to the node as it is.
      batch_only_if(!is_custom || gradient_function(node) != nullptr);
      MappedList outputs = apply_rule(node, inputs, examples);
      return is_custom ? with_batched_gradient(node, inputs, std::move(outputs)) : outputs;
    } catch (const CannotBatch&) {
      return loop_over_node(node, inputs, examples);
    }
  }

  /// What is known of the node's outputs in one example.
  static std::vector<Fact> infer_examples(const Node& node, const std::vector<Fact>& inputs) {
    std::vector<const Fact*> pointers;
    pointers.reserve(inputs.size());
    for (const Fact& input : inputs) pointers.push_back(&input);
    std::vector<Fact> outputs = infer_node(node, pointers);
    const AttrValue* stated = node.attrs.find("output_shapes");
    if (stated == nullptr || !stated->holds<std::vector<Shape>>()) return outputs;
    const auto& shapes = stated->get<std::vector<Shape>>();
    for (size_t i = 0; i < std::min(outputs.size(), shapes.size()); ++i) {
      outputs[i].shape = shapes[i];
    }
    return outputs;
  }

  MappedList apply_rule(const Node& node, const MappedList& inputs,
                        const std::vector<Fact>& examples) {
    if (node.op == "If" || node.op == "StatelessIf") return batch_branches(node, inputs);
    if (functional_kind(node, library_) == Functional::kLoop) {
      return batch_while(node, inputs, examples);
    }
    batch_only_if(node.def->vmap != nullptr);
    Vmap context(node, inputs, examples, size_);
    node.def->vmap(context);
    return std::move(context).finish();
  }

  // Loops over the examples

  /// Calls `code` for each example, with that example's part of each batched input.
  MappedList loop(const MappedList& inputs,
                  FunctionRef<std::vector<Value>(const MappedList&)> code) const {
    // The examples' numbers give the loop its length even if no input is batched.
    std::vector<Value> stacks =
        emit_all(*GraphBuilder::open_trace(), "Range", {0, size_.operand(), 1});
    for (const Mapped& input : inputs) {
      batch_only_if(!input.is_batched || input.value.dtype() != DType::kVariant);
      if (input.is_batched) stacks.push_back(input.value);
    }
    const auto step = [&](const std::vector<Value>& slices) {
      MappedList example = inputs;
      for (size_t next = 1; Mapped& input : example) {
        if (input.is_batched) input = {slices[next++]};
      }
      return code(example);
    };
    return all_mapped(map(step, stacks), true);
  }

  MappedList loop_over_node(const Node& node, const MappedList& inputs,
                            const std::vector<Fact>& examples) const {
    batch_only_if(std::ranges::all_of(examples, [](const Fact& output) {
      return output.shape.is_known() && !kObjects.contains(output.dtype);
    }));
    return loop(inputs,
                [&](const MappedList& example) { return values_in(share_node(node, example)); });
  }

  // Branches and loops that are the same for all the examples

  /// Which of a function's results are batched, if those of `arguments` are. They have no values.
  const MappedList& result_forms(const FunctionAttr& function, const Body& body,
                                 const MappedList& arguments, const std::vector<Shape>& shapes) {
    std::string key = function.name;
    for (const Mapped& argument : arguments) key += argument.is_batched ? '1' : '0';
    if (const auto known = forms_.find(key); known != forms_.end()) return known->second;

    // The body is batched in a trace that is then thrown away. A loop's state is not known there.
    const auto trial = std::make_shared<Trace>("a trial of vmap");
    MappedList inputs = arguments;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (is_handed_back(body, i)) continue;
      const Fact fact{inputs[i].value.dtype(), state_shape(inputs[i], shapes[i])};
      inputs[i].value = trial->add_argument("state", fact);
    }
    const GraphBuilder::Diversion diversion(trial.get());
    MappedList forms = batch(body, inputs);
    for (Mapped& form : forms) form.value = {};
    return forms_[key] = std::move(forms);
  }

  Shape state_shape(const Mapped& state, const Shape& example) const {
    if (kObjects.contains(state.value.dtype())) return example;
    return state.is_batched ? concat({size_.number()}, example) : example;
  }

  /// The tensor in the form that a branch's result, or a loop's state, must have.
  Value in_form(const Mapped& tensor, const Mapped& form) const {
    batch_only_if(form.is_batched || !tensor.is_batched);
    return form.is_batched ? to_batched(tensor, size_, form.item_dtype) : tensor.value;
  }

  MappedList batch_branches(const Node& node, const MappedList& inputs) {
    batch_only_if(!inputs[0].is_batched);
    const MappedList arguments(inputs.begin() + 1, inputs.end());
    MappedList outputs(output_ports(node).size());
    std::vector<Body> branches;
    for (const FunctionAttr& callee : callees_of(node, library_)) {
      const Body& body = branches.emplace_back(open(callee, arguments.size()));
      require(body.results.size() == outputs.size(), "a branch has {} results, not {}",
              body.results.size(), outputs.size());
      for (size_t i = 0; const Mapped& form : result_forms(callee, body, arguments, {})) {
        absorb_batching(outputs[i++], form);
      }
    }
    const auto branch = [&](const Body& body) {
      std::vector<Value> results;
      for (const Mapped& result : batch(body, arguments)) {
        results.push_back(in_form(result, outputs[results.size()]));
      }
      return results;
    };
    const std::vector<Value> results = cond(
        as_predicate(inputs[0].value), [&] { return branch(branches[0]); },
        [&] { return branch(branches[1]); });
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = results[i];
    return outputs;
  }

  static Value as_predicate(const Value& x) {
    return x.dtype() == DType::kBool && x.shape().rank() == 0 ? x : emit("ToBool", {x});
  }

  MappedList batch_while(const Node& node, const MappedList& inputs,
                         const std::vector<Fact>& examples) {
    const std::vector<FunctionAttr> callees = callees_of(node, library_);
    const Body step = open(callees[0], inputs.size());
    const Body test = open(callees[1], inputs.size());
    require(step.results.size() == inputs.size() && test.results.size() == 1,
            "its body or its condition has the wrong number of results");
    std::vector<Shape> shapes;
    shapes.reserve(examples.size());
    for (const Fact& example : examples) shapes.push_back(example.shape);

    // A variable is batched if it starts so, or if any step makes it so.
    MappedList state = inputs;
    std::vector<size_t> changing;
    for (size_t i = 0; i < state.size(); ++i) {
      if (is_handed_back(step, i)) continue;
      changing.push_back(i);
      state[i].is_blank_list = false;
    }
    settle_state(callees[0], step, inputs, shapes, state);

    WhileOptions options;
    std::vector<Operand> initial;
    for (const size_t i : changing) {
      initial.emplace_back(in_form(inputs[i], state[i]));
      options.shapes.push_back(state_shape(state[i], shapes[i]));
    }
    batch_only_if(!changing.empty());
    const auto with_values = [&](const std::vector<Value>& values) {
      MappedList all = state;
      for (size_t i = 0; i < changing.size(); ++i) all[changing[i]].value = values[i];
      return all;
    };
    const auto goes_on = [&](const std::vector<Value>& values) {
      return as_predicate(in_form(batch(test, with_values(values))[0], {}));
    };
    const auto advance = [&](const std::vector<Value>& values) {
      const MappedList results = batch(step, with_values(values));
      std::vector<Value> next;
      next.reserve(changing.size());
      for (const size_t i : changing) next.push_back(in_form(results[i], state[i]));
      return next;
    };
    return with_values(while_loop(goes_on, advance, initial, options));
  }

  /// Marks as batched each variable of `state` that some number of steps makes so.
  void settle_state(const FunctionAttr& function, const Body& step, const MappedList& initial,
                    const std::vector<Shape>& shapes, MappedList& state) {
    // Until a list is known to be batched, a step may find it as blank as it started.
    MappedList trial = initial;
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (size_t i = 0; const Mapped& form : result_forms(function, step, trial, shapes)) {
        if (absorb_batching(state[i], form)) {
          state[i].value = initial[i].value;
          trial[i] = state[i];
          has_changed = true;
        }
        ++i;
      }
    }
  }

  // Custom gradients

  /// Gives the node's batched outputs the batched form of its gradient function. That computes a
  /// gradient for each example, so an input that they share is repeated for it.
  MappedList with_batched_gradient(const Node& node, const MappedList& inputs, MappedList outputs) {
    const CustomGradient gradient = *custom_gradient_of(node);
    const Body pullback = open({gradient.function}, gradient.arguments.size());
    require(pullback.results.size() == gradient.inputs.size(),
            "its gradient '{}' has the wrong number of results", gradient.function);
    const auto at = [&](const MappedList& tensors, int64_t index) -> const Mapped& {
      require(index >= 0 && index < std::ssize(tensors),
              "its gradient '{}' needs a tensor that it does not have", gradient.function);
      return tensors[index];
    };
    std::vector<Value> ys;
    for (const auto [is_input, index] : gradient.arguments) {
      if (!is_input) ys.push_back(to_batched(at(outputs, index), size_));
    }
    std::vector<Value> xs;
    xs.reserve(gradient.inputs.size());
    for (const int64_t index : gradient.inputs) xs.push_back(to_batched(at(inputs, index), size_));

    ys = custom_vjp(ys, xs, [&](const std::vector<Value>& cotangents) {
      MappedList arguments;
      for (size_t next = 0; const auto [is_input, index] : gradient.arguments) {
        arguments.push_back(is_input ? at(inputs, index) : Mapped{cotangents[next++], true});
      }
      std::vector<Value> gradients;
      for (const Mapped& result : batch(pullback, arguments)) {
        gradients.push_back(to_batched(result, size_));
      }
      return gradients;
    });
    for (size_t next = 0; const auto [is_input, index] : gradient.arguments) {
      if (!is_input) outputs[index] = {ys[next++], true};
    }
    return outputs;
  }

  const FunctionLibrary& library_;
  Extent size_;
  /// By a function's name, and which of its arguments are batched.
  std::map<std::string, MappedList> forms_;
};

/// Records `code` on stand-ins for `arguments`, and adds a call of that to `builder`.
std::vector<Value> trace_and_call(
    GraphBuilder& builder, const MappedList& arguments,
    FunctionRef<std::vector<Value>(const MappedList&, const Extent&)> code) {
  const auto trace = std::make_shared<Trace>("the code that vmap makes");
  const auto record = [&](const std::vector<Value>&) {
    MappedList inputs = arguments;
    for (Mapped& input : inputs) {
      const Fact& known = fact_of(input.value);
      input.value = Draft::relies_on_value(known) ? trace->constant(known.value)
                                                  : trace->capture(input.value);
    }
    const auto size_is_known = [](const Mapped& input) {
      return input.is_batched && input.value.shape()[0] != kUnknown;
    };
    auto measured = std::ranges::find_if(inputs, size_is_known);
    if (measured == inputs.end()) measured = std::ranges::find_if(inputs, &Mapped::is_batched);
    const Extent size(measured->value, 0);
    for (Mapped& input : inputs) {
      if (&input == &*measured || !input.is_batched || size_is_known(input)) continue;
      // A run fails here unless the input has as many examples. One alone would be broadcast.
      const Value sizes = Vmap::prepend(size.operand(), slice(shape_of(input.value), {Slice{1}}));
      input.value = with_shape(reshape(input.value, sizes),
                               concat({size.number()}, subshape(input.value.shape(), 1)));
    }
    return code(inputs, size);
  };
  const std::vector<Value> returned = trace->record(record, {});
  FunctionState state{.captures = trace->captures()};
  state.function = finish_named(*trace, "vmap", returned, state.captures, state.library);
  return Handles::wrap(builder.shared_from_this()).call(Handles::wrap(std::move(state)));
}

}  // namespace

std::vector<Value> call_batched(GraphBuilder& builder, Body body, const FunctionLibrary& library,
                                const std::vector<Mapped>& arguments,
                                const std::vector<bool>& is_stacked) {
  body = flatten_calls(std::move(body), library);
  for (const Node& node : body.nodes) {
    if (const Node* writer = find_within(node, library, changes_resource)) {
      fail("vmap cannot change variables or tables, but the code has {}; use map for that",
           describe(*writer));
    }
  }
  const auto call = [&](MappedList (Batcher::*way)(const Body&, const MappedList&)) {
    return trace_and_call(builder, arguments, [&](const MappedList& inputs, const Extent& size) {
      Batcher batcher(library, size);
      std::vector<Value> results;
      for (const Mapped& result : (batcher.*way)(body, inputs)) {
        const size_t i = results.size();
        require(is_stacked[i] || !result.is_batched,
                "result {} depends on the example, so out_axes must give it an axis", i);
        results.push_back(is_stacked[i] ? to_batched(result, size) : result.value);
      }
      return results;
    });
  };
  try {
    return call(&Batcher::batch);
  } catch (const CannotBatch&) {
    return call(&Batcher::loop_over_body);
  }
}

}  // namespace tenon::core
