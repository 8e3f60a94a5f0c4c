#include "runtime/eager_builder.h"

#include <set>
#include <utility>

#include "graph/custom_gradient.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "runtime/interpret_call.h"
#include "runtime/tape.h"

namespace tenon::core {
namespace {

// A variable's cell has two outputs: the variable, whose tensor is read at each use, and its
// handle.
constexpr int32_t kHandleIndex = 1;

Fact fact_about(Tensor tensor) {
  Fact fact{tensor.dtype(), tensor.shape()};
  if (tensor.dtype() == DType::kResource && tensor.size() == 1) {
    const auto* variable = dynamic_cast<const Variable*>(storage<ObjectPtr>(tensor)->get());
    if (variable != nullptr) fact.held_shape = variable->shape();
  }
  fact.value = std::move(tensor);
  return fact;
}

/// Gives a VarHandleOp a unique `variable_key`, since eager variables may share a name.
void set_key(Node& node, const Tensor& handle) {
  node.attrs.set("container",
                 fmt::format("v{:x}", reinterpret_cast<uintptr_t>(&object_of<Variable>(handle))));
}

bool is_plain_constant(const Node& node) {
  if (node.op != "Const") return false;
  const AttrValue* value = node.attrs.find("value");
  const AttrValue* dtype = node.attrs.find("dtype");
  return value != nullptr && value->holds<Tensor>() && dtype != nullptr && dtype->holds<DType>() &&
         dtype->get<DType>() == value->get<Tensor>().dtype();
}

}  // namespace

struct EagerBuilder::Cell : std::enable_shared_from_this<Cell> {
  struct OfVariable {
    Node handle;
    std::mutex mutex = {};
    std::set<std::string, std::less<>> marks = {};
  };

  explicit Cell(EagerBuilder& builder)
      : owner(std::static_pointer_cast<EagerBuilder>(builder.shared_from_this())) {
    const std::lock_guard lock(owner->cells_mutex_);
    if (owner->free_slots_.empty()) {
      owner->cells_.push_back(nullptr);
      // So that the destructor need not allocate.
      owner->free_slots_.reserve(owner->cells_.capacity());
      owner->free_slots_.push_back(static_cast<NodeId>(owner->cells_.size()) - 1);
    }
    slot = owner->free_slots_.back();
    owner->free_slots_.pop_back();
    owner->cells_[slot] = this;
  }
  ~Cell() {
    const std::lock_guard lock(owner->cells_mutex_);
    owner->free_slots_.push_back(slot);
  }
  Cell(const Cell&) = delete;
  Cell& operator=(const Cell&) = delete;

  Value value(int32_t index) {
    return make_value({shared_from_this(), owner.get()}, {slot, index});
  }
  bool is_variable_at(int32_t index) const { return variable && index != kHandleIndex; }

  std::shared_ptr<EagerBuilder> owner;
  NodeId slot;
  Node node;
  std::vector<Fact> outputs;
  std::unique_ptr<OfVariable> variable;
  uint64_t made_at = Tape::now();
  // The tape that recorded it, if one did.
  std::weak_ptr<Tape> tape;
  uint64_t tape_serial = 0;
  NodeId node_on_tape = kNoNode;
};

EagerBuilder::EagerBuilder(SessionConfig config)
    : GraphBuilder(std::make_shared<Graph>()), context_(std::move(config)) {
  is_traceable = true;
}

EagerBuilder::Cell& EagerBuilder::cell_at(NodeId slot) const {
  const std::lock_guard lock(cells_mutex_);
  return *cells_[slot];
}

EagerBuilder::Cell& EagerBuilder::cell_of(const Value& value) const {
  if (&owner(value) != this) refuse_foreign(value);
  Cell& cell = cell_at(place_of(value).node);
  require(place_of(value).index != kEffect, "'{}' is an effect, not a tensor", cell.node.name);
  return cell;
}

std::shared_ptr<EagerBuilder::Cell> EagerBuilder::make_cell(Node node,
                                                            std::vector<Tensor> outputs) {
  auto cell = std::make_shared<Cell>(*this);
  if (node.name.empty()) node.name = node.op;
  if (node.op == "VarHandleOp") set_key(node, outputs[0]);
  cell->node = std::move(node);
  cell->outputs.reserve(outputs.size());
  for (Tensor& output : outputs) cell->outputs.push_back(fact_about(std::move(output)));
  return cell;
}

std::vector<Value> EagerBuilder::values_of(const std::shared_ptr<Cell>& cell) {
  std::vector<Value> values;
  for (int32_t i = 0; i < std::ssize(cell->outputs); ++i) values.push_back(cell->value(i));
  if (values.empty()) values.push_back(cell->value(kEffect));
  return values;
}

const Fact& EagerBuilder::fact(Output output) {
  static const Fact of_effect;
  return output.index == kEffect ? of_effect : cell_at(output.node).outputs[output.index];
}

const Node& EagerBuilder::producer(Output output) const {
  const Cell& cell = cell_at(output.node);
  return cell.variable && output.index == kHandleIndex ? cell.variable->handle : cell.node;
}

std::optional<Value> EagerBuilder::handle_behind(Output output) {
  Cell& cell = cell_at(output.node);
  if (cell.variable) return cell.value(kHandleIndex);
  return is_variable(cell.node) ? std::optional(cell.value(0)) : std::nullopt;
}

Tensor EagerBuilder::read(const Value& value) const {
  const Cell& cell = cell_of(value);
  const int32_t index = place_of(value).index;
  if (!cell.is_variable_at(index)) return cell.outputs[index].value;
  return object_of<Variable>(cell.outputs[kHandleIndex].value).read(cell.outputs[index].dtype);
}

void EagerBuilder::note_use_off_tape(const Value& value, const Tape* current) const {
  const Cell& cell = cell_of(value);
  if (cell.tape_serial == 0 || (current != nullptr && cell.tape_serial == current->serial()))
    return;
  if (const std::shared_ptr<Tape> other = cell.tape.lock()) {
    other->note_escape({cell.node_on_tape, place_of(value).index});
  }
}

Tensor EagerBuilder::take_out(const Value& value) const {
  const Cell& cell = cell_of(value);
  if (cell.is_variable_at(place_of(value).index) && open_trace() != nullptr) {
    fail(Code::kFailedPrecondition,
         "the variable '{}' cannot be read as numbers while a function is traced: every call would "
         "keep the value that it has now",
         cell.node.name);
  }
  Tensor tensor = read(value);
  if (kInexact.contains(tensor.dtype())) {
    const std::shared_ptr<Tape> tape = Tape::current();
    note_use_off_tape(value, tape.get());
    if (tape) tape->note_escape(place_on(*tape, value));
  }
  return tensor;
}

bool EagerBuilder::varies_with(const Value& value, const Value& source) {
  const std::shared_ptr<Tape> tape = Tape::current();
  if (!tape || &owner(source) != this) return false;
  GraphBuilder& recorded = tape->builder();
  return recorded.varies_with(recorded.value(place_on(*tape, value)),
                              recorded.value(place_on(*tape, source)));
}

std::vector<Tensor> EagerBuilder::read_all(std::span<const Value> values) const {
  std::vector<Tensor> tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(read(value));
  return tensors;
}

Value EagerBuilder::add_variable(const std::string& name, const Value& first, bool is_trainable) {
  const Tensor tensor = read(first);
  const auto variable = std::make_shared<Variable>(name, tensor.shape());
  variable->assign(tensor);
  const Tensor handle = object_tensor(DType::kResource, variable);

  Node node = make_node("ReadVariableOp", {}, {{"dtype", tensor.dtype()}});
  node.name = name;
  const std::shared_ptr<Cell> cell = make_cell(std::move(node), {tensor, handle});
  cell->outputs[0].value = {};
  node = make_node("VarHandleOp", {},
                   {{"dtype", tensor.dtype()}, {"shape", tensor.shape()}, {"shared_name", name}});
  node.name = name;
  set_key(node, handle);
  if (!is_trainable) mark_not_trainable(node);
  cell->variable = std::make_unique<Cell::OfVariable>();
  cell->variable->handle = std::move(node);
  return cell->value(0);
}

bool EagerBuilder::mark_variable(const Value& variable, std::string_view mark) {
  const std::unique_ptr<Cell::OfVariable>& held = cell_of(variable).variable;
  require(held != nullptr, "'{}' is not a variable", variable.name());
  const std::lock_guard lock(held->mutex);
  return held->marks.emplace(mark).second;
}

// Eager effects happen at once, so there is nothing to wait for in `controls`.
std::vector<Value> EagerBuilder::apply(Node node, std::span<const Value> inputs,
                                       std::span<const Value> controls,
                                       const FunctionLibrary& callees) {
  for (const Value& control : controls) {
    if (&owner(control) != this) refuse_foreign(control);
  }
  const std::shared_ptr<Tape> tape = Tape::current();
  for (const Value& input : inputs) note_use_off_tape(input, tape.get());
  const bool is_constant = inputs.empty() && is_plain_constant(node);
  if (tape && !is_constant) return run_on_tape(*tape, std::move(node), inputs, callees);
  std::vector<Tensor> outputs = is_constant
                                    ? std::vector{node.attr<Tensor>("value")}
                                    : context_.run(node.op, node.attrs, read_all(inputs), callees);
  if (!tape) return values_of(make_cell(std::move(node), std::move(outputs)));
  return record(*tape, std::move(node), {}, std::move(outputs));
}

std::vector<Value> EagerBuilder::run_on_tape(Tape& tape, Node node, std::span<const Value> inputs,
                                             const FunctionLibrary& callees) {
  std::vector<Value> snapshots;
  snapshots.reserve(inputs.size());
  for (const Value& input : inputs) {
    Cell& cell = cell_of(input);
    if (cell.is_variable_at(place_of(input).index)) {
      const Output handle = place_on(tape, cell.value(kHandleIndex));
      snapshots.push_back(
          record(tape, make_node(cell.node.op, {}, cell.node.attrs), {handle}, {read(input)})[0]);
    } else {
      snapshots.push_back(input);
    }
  }
  if (std::optional<std::vector<Value>> results = interpret_call(*this, node, snapshots, callees)) {
    if (results->empty()) return record(tape, make_node("NoOp"), {}, {});
    return std::move(*results);
  }
  std::vector<Tensor> outputs = context_.run(node.op, node.attrs, read_all(snapshots), callees);
  std::vector<Output> places;
  places.reserve(snapshots.size());
  for (const Value& input : snapshots) places.push_back(place_on(tape, input));
  if (gradient_function(node) != nullptr) {
    for (const auto& [name, function] : functions_used({&node, 1}, callees)) {
      add_function(tape.builder().graph(), function, {});
    }
  }
  return record(tape, std::move(node), std::move(places), std::move(outputs));
}

std::vector<Value> EagerBuilder::record(Tape& tape, Node node, std::vector<Output> inputs,
                                        std::vector<Tensor> outputs) {
  const std::shared_ptr<Cell> cell = make_cell(std::move(node), std::move(outputs));
  if (cell->outputs.empty()) return values_of(cell);
  Node recorded = cell->node;
  recorded.inputs = std::move(inputs);
  if (calls_functions(recorded)) {
    // The function ran as a plan, so the inner values that its gradient needs are gone.
    recorded.attrs = {};
    recorded.def = nullptr;
    recorded.op = "call";
    recorded.fault = std::make_shared<const Error>(
        Code::kUnimplemented, "a tape cannot follow a function with Switch, Merge or Enter nodes");
  }
  cell->tape = Tape::current();
  cell->tape_serial = tape.serial();
  cell->node_on_tape = tape.record(std::move(recorded), cell->outputs);
  return values_of(cell);
}

Output EagerBuilder::place_on(Tape& tape, const Value& value) const {
  Cell& cell = cell_of(value);
  if (cell.tape_serial == tape.serial()) return {cell.node_on_tape, place_of(value).index};
  // Importing the variable too lets `trainable_variables` find it from its handle.
  if (cell.variable) tape.import(cell.value(0));
  return tape.import(value, cell.made_at);
}

std::vector<Value> EagerBuilder::on_tape(const std::vector<Value>& results, TapeWork work) {
  const std::shared_ptr<Tape> tape = Tape::current();
  for (const Value& result : results) {
    const Cell& cell = cell_of(result);
    if (tape && (cell.tape_serial == tape->serial() || cell.variable)) continue;
    fail(Code::kFailedPrecondition,
         "how '{}' was computed is not known: make a Tape before it, and keep that until now",
         result.name());
  }
  const auto recall = [&](const std::vector<Value>& values) {
    std::vector<Value> recalled;
    recalled.reserve(values.size());
    for (const Value& value : values) {
      recalled.push_back(tape->builder().value(place_on(*tape, value)));
    }
    return recalled;
  };
  std::vector<Output> made;
  for (const Value& value : work(recall)) made.push_back(tape->builder().output(value));

  std::vector<Value> values;
  for (Tensor& tensor : tape->evaluate(made, context_)) {
    const Output source = made[values.size()];
    Value& value = values.emplace_back(tape->variable_at(source));
    if (value.is_valid()) continue;
    value = record(*tape, make_node("Identity"), {source}, {std::move(tensor)})[0];
  }
  return values;
}

}  // namespace tenon::core
