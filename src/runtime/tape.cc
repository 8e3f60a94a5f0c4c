#include "runtime/tape.h"

#include <atomic>
#include <utility>

#include "ops/emit/emit.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

thread_local std::weak_ptr<Tape> this_threads_tape;
std::atomic<uint64_t> escape_clock = 0;

}  // namespace

std::shared_ptr<Tape> Tape::open() {
  static std::atomic<uint64_t> opened = 0;
  std::shared_ptr<Tape> tape = current();
  if (!tape) this_threads_tape = tape = std::shared_ptr<Tape>(new Tape(++opened));
  return tape;
}

std::shared_ptr<Tape> Tape::current() { return this_threads_tape.lock(); }

uint64_t Tape::now() { return escape_clock.load(); }

void Tape::note_escape(Output output) {
  const std::lock_guard lock(escapes_mutex_);
  if (first_escape_ == UINT64_MAX) first_escape_ = ++escape_clock;
  new_escapes_.push_back(output);
}

void Tape::link_to_escapes(Node& constant) {
  static const auto fault = std::make_shared<const Error>(
      Code::kFailedPrecondition,
      "it may hold numbers that were taken out of a differentiated value, which cuts the gradient. "
      "to_tensor, numpy(), item(), float(), NumPy's own functions, sessions and other threads all "
      "take them out. Use Tenon's functions, or read stop_gradient(value) if no gradient should "
      "pass there");
  const std::lock_guard lock(escapes_mutex_);
  if (!new_escapes_.empty()) {
    if (all_escapes_ != kNoNode) new_escapes_.push_back({all_escapes_, 0});
    all_escapes_ =
        add({.name = "escapes", .op = "escapes", .inputs = std::exchange(new_escapes_, {})},
            {Fact{.dtype = f32}});
  }
  constant.def = nullptr;
  constant.inputs = {{all_escapes_, 0}};
  constant.fault = fault;
}

NodeId Tape::record(Node node, std::vector<Fact> outputs) {
  if (first_escape_ != UINT64_MAX && node.op == "Const" && kInexact.contains(outputs[0].dtype))
    link_to_escapes(node);
  return add(std::move(node), std::move(outputs));
}

NodeId Tape::add(Node node, std::vector<Fact> outputs) {
  node.name = builder_->unused_name(node.name);
  return builder_->add_known(std::move(node), std::move(outputs));
}

Output Tape::import(const Value& value, uint64_t made_at) {
  const Output place = GraphBuilder::place_of(value);
  const std::tuple key(&GraphBuilder::owner(value), place.node, place.index);
  if (const auto found = imports_.find(key); found != imports_.end()) return {found->second, 0};

  const Fact& fact = fact_of(value);
  Node node = producer_of(value);
  if (!fact.value.is_valid()) {
    node.inputs = {import(*variable_behind(value))};
    node.name = builder_->producer(node.inputs[0]).name + "/Read";
  } else if (node.op != "VarHandleOp") {
    node = make_constant(fact.value);
    node.name = node.op;
    if (made_at >= first_escape_ && kInexact.contains(fact.dtype)) link_to_escapes(node);
  }
  const NodeId id = add(std::move(node), {fact});
  imports_.emplace(key, id);
  sources_.emplace(id, value);
  return {id, 0};
}

Value Tape::variable_at(Output output) const {
  const auto found = sources_.find(output.node);
  const bool is_read = found != sources_.end() && !fact_of(found->second).value.is_valid();
  return is_read ? found->second : Value();
}

std::vector<Tensor> Tape::evaluate(std::span<const Output> outputs, EagerContext& context) const {
  struct Work {
    int readers = 0;
    std::vector<Tensor> outputs = {};
  };
  // A node comes after its inputs, so one pass back finds what is needed.
  std::map<NodeId, Work> work;
  const auto need = [&](Output output) {
    if (!builder_->fact(output).value.is_valid()) ++work[output.node].readers;
  };
  for (const Output output : outputs) need(output);
  for (auto entry = work.rbegin(); entry != work.rend(); ++entry) {
    for (const Output input : builder_->graph()[entry->first].inputs) need(input);
  }

  const auto take = [&](std::span<const Output> wanted) {
    std::vector<Tensor> tensors;
    tensors.reserve(wanted.size());
    for (const Output output : wanted) {
      tensors.push_back(builder_->fact(output).value);
      if (tensors.back().is_valid()) continue;
      Work& source = work.at(output.node);
      tensors.back() = source.outputs[output.index];
      if (--source.readers == 0) source.outputs.clear();
    }
    return tensors;
  };
  const FunctionLibrary& library = builder_->graph().functions;
  for (auto& [id, step] : work) {
    const Node& node = builder_->graph()[id];
    step.outputs = context.run(node.op, node.attrs, take(node.inputs), library);
  }
  return take(outputs);
}

}  // namespace tenon::core
