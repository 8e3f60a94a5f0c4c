// The derivative of While.
//
// The backward loop takes as many steps as the forward one did. It carries the cotangents of the
// variables that change, and sums the gradients of those that do not. A value that differs from
// step to step comes to it in a list, and any other just once.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/function_ref.h"
#include "graph/op.h"
#include "ops/vjp.h"
#include "transforms/function_gradient.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

bool hands_back(const Body& step, int32_t index) {
  const Node* node = &step.nodes[step.results[index].node];
  while (is_plain_identity(*node)) {
    node = &step.nodes[node->inputs[0].node];
  }
  return node->op == "_Arg" && node->attr<int64_t>("index") == index;
}

class LoopDerivative {
 public:
  LoopDerivative(const Site& site, const Route& route)
      : request_(site.request),
        graph_(site.request.graph),
        site_(site),
        callees_(callees_of(site.node, graph_.functions)),
        count_(static_cast<int32_t>(site.node.inputs.size())),
        step_(open_step()) {
    for (const int32_t i : route.inputs) {
      if (is_fixed_[i] ? !site.varies[i] : !site.output_varies(i)) continue;
      (is_fixed_[i] ? summed_ : carried_).push_back(i);
      if (!is_fixed_[i] && variables_[i].dtype == DType::kResource) {
        fail(Code::kUnimplemented, "its body gives another resource in place of input {}", i);
      }
    }
  }

  std::vector<Value> run() && {
    std::vector<Value> gradients(count_);
    for (const int32_t i : summed_) gradients[i] = site_.cotangents[i];
    if (carried_.empty()) return gradients;

    Pullback pullback = step_.detach(differentiate_step());
    const int32_t counter = find_or_add_counter();
    find_lists();
    find_steady_values();
    std::vector<Need> needs;
    for (const Value& need : pullback.needs) needs.push_back(save(need));

    const Backward backward = draft_backward(std::move(pullback.body), needs);
    const Twins step = add_twins(graph_, callees_[0], step_.draft, backward.step);
    const Twins test = add_twins(graph_, callees_[1], draft_forward_test(), backward.test);
    extend_forward(site_, {step.forward, test.forward}, std::span(variables_).subspan(count_),
                   added_inputs_);
    const std::vector<Value> results =
        add_backward(site_, {step.backward, test.backward}, first_values(counter, backward),
                     {{"output_shapes", backward.shapes}});
    auto next = results.begin() + 1;
    for (const int32_t i : carried_) gradients[i] = *next++;
    for (const int32_t i : summed_) gradients[i] = *next++;
    return gradients;
  }

 private:
  struct Need {
    SavedValue source;
    bool is_listed;
    Fact fact;
  };

  /// Its variables are the steps that are left, the cotangents, the sums, and what was saved.
  struct Backward {
    Draft step;
    Draft test;
    std::vector<Shape> shapes;
    std::vector<SavedValue> saved;
  };

  OpenFunction open_step() {
    Body body = instantiate(request_, site_.node, callees_[0], count_, count_);
    const auto& shapes = site_.node.attr<std::vector<Shape>>("output_shapes");
    for (int32_t i = 0; i < count_; ++i) {
      const Fact& initial = fact_of(site_.input(i));
      const Shape shape = std::ssize(shapes) == count_ ? shapes[i] : Shape::unknown();
      is_fixed_.push_back(hands_back(body, i));
      variables_.push_back(is_fixed_[i] ? initial : Fact{initial.dtype, shape});
    }
    return {callees_[0].name, std::move(body), variables_};
  }

  /// The gradients of the carried variables, and then of the summed ones that have one.
  std::vector<Value> differentiate_step() {
    std::vector<DType> dtypes;
    for (const int32_t i : carried_) dtypes.push_back(variables_[i].dtype);
    Positions wanted = carried_;
    wanted.insert(wanted.end(), summed_.begin(), summed_.end());
    const std::vector<Value> found = step_.differentiate(request_, carried_, dtypes, wanted);

    std::vector<Value> gradients;
    summed_.clear();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (i < carried_.size()) {
        const Value& argument = step_.draft.arguments[wanted[i]];
        gradients.push_back(found[i].is_valid() ? found[i] : zero_cotangent(argument, dtypes[i]));
      } else if (found[i].is_valid()) {
        summed_.push_back(wanted[i]);
        sum_dtypes_.push_back(gradients.emplace_back(found[i]).dtype());
      }
    }
    return gradients;
  }

  /// Adds a variable to the forward loop. `next` gives its next value from its current one.
  int32_t add_variable(const Value& initial, const Shape& shape,
                       FunctionRef<Value(const Value&)> next) {
    added_inputs_.push_back(initial);
    const Fact& fact = variables_.emplace_back(Fact{initial.dtype(), shape});
    step_.draft.results.push_back(next(step_.draft.add_argument(fact)));
    return static_cast<int32_t>(variables_.size()) - 1;
  }

  /// The `y` of a loop variable that each step updates as `x = op(x, y)`, or nothing.
  std::optional<Value> operand_of_update(int32_t variable, std::string_view op) const {
    const Node& update = producer_of(step_.origin(step_.draft.results[variable]));
    if (update.op != op || update.inputs.size() != 2) return std::nullopt;
    GraphBuilder& builder = step_.draft.builder();
    if (step_.argument_index(builder.value(update.inputs[0])) != variable) return std::nullopt;
    return step_.origin(builder.value(update.inputs[1]));
  }

  int32_t find_or_add_counter() {
    for (int32_t i = 0; i < count_; ++i) {
      if (variables_[i].dtype != DType::kInt32 || variables_[i].shape.rank() != 0) continue;
      const std::optional<Value> stride = operand_of_update(i, "AddV2");
      if (stride && known_ints(*stride) == Ints{1}) return i;
    }
    return add_variable(site_.builder.constant(Tensor::scalar(int32_t{0})), Shape::scalar(),
                        [](const Value& count) { return count + 1; });
  }

  /// Finds the lists that the loop already collects, as for an earlier gradient, to use them again.
  void find_lists() {
    for (int32_t i = 0; i < count_; ++i) {
      if (const std::optional<Value> item = operand_of_update(i, "TensorListPushBack")) {
        lists_.emplace(step_.key(*item), i);
      }
    }
  }

  /// Finds the loop-invariant nodes, whose values need no list.
  void find_steady_values() {
    const GraphBuilder& builder = step_.draft.builder();
    const bool keeps_variables = !request_.paths.writes_resources(site_.node);
    is_steady_.resize(builder.graph().size());
    for (int32_t i = 0; i < count_; ++i) {
      is_steady_[builder.output(step_.draft.arguments[i]).node] = is_fixed_[i];
    }
    for (NodeId id = 0; id < std::ssize(is_steady_); ++id) {
      const Node& node = builder.graph()[id];
      if (node.def == nullptr || node.def->run == nullptr) continue;
      is_steady_[id] =
          (node.def->effect == Effect::kPure || (node.op == "ReadVariableOp" && keeps_variables)) &&
          std::ranges::all_of(node.inputs, [&](Output input) { return is_steady_[input.node]; });
    }
  }

  Need save(const Value& value) {
    const Fact fact{value.dtype(), value.shape()};
    if (const std::optional<int32_t> i = step_.argument_index(value); i && is_fixed_[*i]) {
      return {{.is_output = false, .index = *i}, false, fact};
    }
    const OpenFunction::Key key = step_.key(value);
    if (is_steady_[key.first]) {
      std::optional<int32_t> last = step_.result_index(value);
      if (!last) {
        last = add_variable(absent_value(site_.builder, value), Shape::unknown(),
                            [&](const Value&) { return value; });
      }
      return {{.is_output = true, .index = *last}, false, fact};
    }
    if (!lists_.contains(key)) {
      lists_[key] = add_variable(
          empty_list(site_.builder, value.dtype()), Shape::scalar(),
          [&](const Value& list) { return emit("TensorListPushBack", {list, value}); });
    }
    return {{.is_output = true, .index = lists_[key]}, true, fact};
  }

  Draft draft_forward_test() const {
    Draft test;
    for (const Fact& variable : variables_) test.add_argument({variable.dtype});
    test.results =
        test.add_body(instantiate(request_, site_.node, callees_[1], count_, 1), test.arguments);
    return test;
  }

  Backward draft_backward(Body pullback, const std::vector<Need>& needs) const {
    Backward loop;
    Draft& step = loop.step;
    const auto add = [&](DType dtype, const Shape& shape) {
      loop.shapes.push_back(shape);
      loop.test.add_argument({dtype});
      return step.results.emplace_back(step.add_argument({dtype, shape}));
    };
    const Value steps_left = add(DType::kInt32, Shape::scalar());
    step.results[0] = steps_left - 1;
    loop.test.results = {loop.test.arguments[0] > 0};

    std::vector<Value> inputs;
    for (const int32_t i : carried_)
      inputs.push_back(add(variables_[i].dtype, variables_[i].shape));
    for (size_t i = 0; i < summed_.size(); ++i) {
      add(sum_dtypes_[i], cotangent_shape(site_.input(summed_[i])));
    }
    std::map<std::pair<SavedValue, bool>, Value> restored;
    for (const auto& [source, is_listed, fact] : needs) {
      Value& value = restored[{source, is_listed}];
      if (!value.is_valid()) {
        loop.saved.push_back(source);
        value = add(variables_[source.index].dtype, variables_[source.index].shape);
        if (is_listed) std::tie(step.results.back(), value) = pop(value, fact);
      }
      inputs.push_back(value);
    }

    const std::vector<Value> gradients = step.add_body(std::move(pullback), inputs);
    for (size_t i = 0; i < gradients.size(); ++i) {
      Value& next = step.results[1 + i];
      next = i < carried_.size() ? gradients[i] : emit("AddN", {next, gradients[i]});
    }
    return loop;
  }

  /// What the backward loop starts from, once the forward one is extended.
  std::vector<Value> first_values(int32_t counter, const Backward& loop) const {
    const Value end = site_.output(counter);
    std::vector<Value> values{counter < count_ ? end - site_.input(counter) : end};
    const auto add_cotangent = [&](int32_t i, DType dtype) {
      const Value& given = site_.cotangents[i];
      const Value last = is_fixed_[i] ? site_.input(i) : site_.output(i);
      values.push_back(given.is_valid() ? given : zero_cotangent(last, dtype));
    };
    for (const int32_t i : carried_) add_cotangent(i, variables_[i].dtype);
    for (size_t i = 0; i < summed_.size(); ++i) add_cotangent(summed_[i], sum_dtypes_[i]);
    for (const SavedValue saved : loop.saved) values.push_back(saved.at(site_));
    return values;
  }

  /// The list without its last item, and that item.
  static std::pair<Value, Value> pop(const Value& list, const Fact& item) {
    const Shape& shape = item.shape;
    const Operand sizes = shape.has_rank() ? Operand(Ints(shape.begin(), shape.end())) : -1;
    const std::vector<Value> parts =
        emit_all("TensorListPopBack", {list, sizes}, {{"element_dtype", item.dtype}});
    return {parts[0], parts[1]};
  }

  Differentiation& request_;
  Graph& graph_;
  const Site& site_;
  std::vector<FunctionAttr> callees_;
  int32_t count_;                // Of the variables that the loop had.
  std::vector<bool> is_fixed_;   // For each of those, whether the body hands it back unchanged.
  std::vector<Fact> variables_;  // What holds at every step, for the added ones too.
  OpenFunction step_;

  Positions carried_;
  Positions summed_;
  std::vector<DType> sum_dtypes_;
  std::vector<Value> added_inputs_;
  std::vector<bool> is_steady_;
  std::map<OpenFunction::Key, int32_t> lists_;  // The variable that collects a value.
};

}  // namespace

std::vector<Value> pull_back_loop(const Site& site) {
  const Route route = find_route(site);
  return route.outputs.empty() ? std::vector<Value>() : LoopDerivative(site, route).run();
}

}  // namespace tenon::core
