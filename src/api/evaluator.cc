#include "tenon/evaluator.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/handles.h"
#include "base/fail.h"
#include "base/printable.h"
#include "drawing/dot.h"
#include "ops/emit/emit.h"
#include "ops/state/variable.h"
#include "runtime/evaluator.h"
#include "transforms/prune.h"
#include "transforms/write_order.h"

namespace tenon {
namespace {

Graph graph_of(const std::vector<Value>& outputs) {
  require(!outputs.empty(), "an evaluator needs at least one output");
  return outputs[0].graph();
}

/// Converts plain numbers as a builder would. A scratch graph keeps the constant out of the user's.
Tensor converted_numbers(const Operand& numbers, DType dtype, const Value& target) try {
  const Graph scratch;
  return core::fact_of(core::to_value(Handles::unwrap(scratch), numbers, dtype)).value;
} catch (const Error&) {
  throw current_error(fmt::format("'{}' cannot be assigned", target.name()));
}

/// The tensor, copied if the evaluator also holds it, so that the user may change it.
Tensor handed_out(Tensor tensor) {
  if (tensor.is_valid() && !is_unique(tensor)) return tensor.clone();
  return tensor;
}

std::vector<Tensor> handed_out(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) tensor = handed_out(std::move(tensor));
  return tensors;
}

}  // namespace

struct Evaluator::Impl {
  Impl(const std::vector<Value>& outputs, Session owner)
      : session(std::move(owner)),
        builder(Handles::unwrap(session.graph())),
        roots(locate(outputs)),
        evaluator(Handles::unwrap(session), roots) {}

  /// The keys of the variables that a step writes, once it also computes `source`.
  std::set<std::string> variables_written_with(core::Output source) const {
    std::vector<core::NodeId> nodes{source.node};
    for (const core::Output output : roots) nodes.push_back(output.node);
    for (const core::Output output : sources) nodes.push_back(output.node);
    const core::Graph& graph = builder.graph();
    return core::variables_written(core::cut(graph, {}, {}, nodes), graph.functions);
  }

  std::vector<core::Output> locate(const std::vector<Value>& values) const {
    std::vector<core::Output> outputs;
    outputs.reserve(values.size());
    for (const Value& value : values) outputs.push_back(builder.output(value));
    return outputs;
  }

  Tensor read(const Value& value) {
    const core::Output output = builder.output(value);
    return std::move(evaluator.read({&output, 1})[0]);
  }

  Session session;
  core::GraphBuilder& builder;
  std::vector<core::Output> roots;
  core::Evaluator evaluator;
  // What `step` assigns, and to what.
  std::vector<core::Output> sources;
  std::vector<core::Output> targets;
};

Evaluator::Evaluator(const std::vector<Value>& outputs, const SessionOptions& options)
    : Evaluator(outputs, Session(graph_of(outputs), options)) {}

Evaluator::Evaluator(const std::vector<Value>& outputs, const Session& session)
    : impl_(std::make_shared<Impl>(outputs, session)) {}

void Evaluator::assign(const Value& target, const Operand& value) try {
  core::Evaluator::Assignment assignment{impl_->builder.output(target), {}};
  const DType dtype = impl_->evaluator.accepted_by(assignment.target).dtype;
  const OperandParts given(value);
  if (given.is_untyped) {
    assignment.value = converted_numbers(value, dtype, target);
  } else if (given.value.is_valid()) {
    assignment.value = impl_->read(given.value);
  } else {
    require(given.tensor.is_valid(), "'{}' was given no tensor", target.name());
    assignment.value = given.tensor.clone();
  }
  impl_->evaluator.assign({&assignment, 1});
} catch (const std::exception&) {
  throw current_error({});
}

Tensor Evaluator::value(const Value& value) try {
  return handed_out(impl_->read(value));
} catch (const std::exception&) {
  throw current_error({});
}

std::vector<Tensor> Evaluator::evaluate() try {
  return handed_out(impl_->evaluator.evaluate());
} catch (const std::exception&) {
  throw current_error({});
}

void Evaluator::feed_back(const Value& source, const Value& target) {
  const core::Output from = impl_->builder.output(source);
  const core::Output to = impl_->builder.output(target);
  const core::Fact accepted = impl_->evaluator.accepted_by(to);
  require(source.dtype() == accepted.dtype && compatible(source.shape(), accepted.shape),
          "'{}' must be {}, so '{}' cannot feed it: that is {}", target.name(),
          tenon::describe(accepted.dtype, accepted.shape), source.name(),
          tenon::describe(source.dtype(), source.shape()));
  require(std::ranges::find(impl_->targets, to) == impl_->targets.end(), "'{}' is fed back already",
          target.name());
  if (const std::optional<Value> handle = core::variable_behind(target)) {
    const std::string key = core::variable_key(core::producer_of(*handle));
    require(!impl_->variables_written_with(from).contains(key),
            "'{}' cannot be fed back: evaluating also writes it, and that update would be lost",
            target.name());
  }
  impl_->sources.push_back(from);
  impl_->targets.push_back(to);
}

std::vector<Tensor> Evaluator::step() try {
  std::vector<Tensor> results = impl_->evaluator.evaluate(impl_->sources);
  std::vector<core::Evaluator::Assignment> assignments;
  for (auto target = impl_->targets.rbegin(); target != impl_->targets.rend(); ++target) {
    assignments.push_back({*target, std::move(results.back())});
    results.pop_back();
  }
  impl_->evaluator.assign(assignments);
  return handed_out(std::move(results));
} catch (const std::exception&) {
  throw current_error({});
}

void Evaluator::freeze(const Value& value) {
  impl_->evaluator.freeze(impl_->builder.output(value).node);
}

void Evaluator::unfreeze(const Value& value) {
  impl_->evaluator.unfreeze(impl_->builder.output(value).node);
}

void Evaluator::keep(const Value& value) {
  impl_->evaluator.keep(impl_->builder.output(value).node);
}

ValueStatus Evaluator::status(const Value& value) const {
  ValueStatus status = impl_->evaluator.status(impl_->builder.output(value));
  if (!status.shape.has_rank()) status.shape = value.shape();
  return status;
}

std::string Evaluator::describe(const Value& value) const {
  const ValueStatus known = status(value);
  const core::NodeId id = impl_->builder.output(value).node;
  const bool is_tensor = value.dtype() != DType::kInvalid;
  return printable(fmt::format("#{} {} ({}){}, {}", id, value.name(), impl_->builder.graph()[id].op,
                               is_tensor ? " " + tenon::describe(value.dtype(), known.shape) : "",
                               core::describe(known)));
}

std::size_t Evaluator::activation_bytes() const { return impl_->evaluator.activation_bytes(); }

std::string to_dot(const Graph& graph) { return core::to_dot(Handles::unwrap(graph)); }

std::string to_dot(const Evaluator& evaluator) {
  return core::to_dot(evaluator.impl_->builder, evaluator.impl_->evaluator);
}

}  // namespace tenon
