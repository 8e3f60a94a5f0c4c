#include "transforms/stablehlo/scope.h"

#include <algorithm>
#include <unordered_map>

#include "base/limits.h"
#include "ops/registry.h"
#include "transforms/trace.h"

namespace tenon::core::hlo {
namespace {

/// Constants up to this size are shared, and their values are followed while translating.
constexpr int64_t kMostFollowedElements = 512;

/// What the functions of one translation share.
struct Translation {
  std::string stem;
  const FunctionLibrary& taken;
  int functions = 0;
  int64_t nodes = 0;

  std::string next_name() {
    std::string name;
    while (name.empty() || taken.contains(name)) name = fmt::format("{}_{}", stem, functions++);
    return name;
  }
};

class Scope : public Trace {
 public:
  explicit Scope(Translation& shared) : Trace("a translated function"), translation(shared) {}

  /// Finishes the function, and adds it and its callees to `library`.
  FunctionAttr close(const Values& results, const Values& outer, FunctionLibrary& library) {
    const std::string name = translation.next_name();
    library[name] = finish(name, results, outer);
    library.insert(graph().functions.begin(), graph().functions.end());
    return {name};
  }

  Translation& translation;
  /// The pure nodes, by all that decides their outputs, each with the number of those.
  std::unordered_map<std::string, std::pair<NodeId, int32_t>> nodes;
};

Scope& open_scope() { return dynamic_cast<Scope&>(*GraphBuilder::open_trace()); }
std::shared_ptr<Scope> inner_scope() { return std::make_shared<Scope>(open_scope().translation); }

/// Appends text that tells the value from any other. False for the kinds that it cannot spell.
bool spell_attr(const AttrValue& value, std::string& key) {
  if (value.holds<int64_t>()) {
    key += std::to_string(value.get<int64_t>());
  } else if (value.holds<bool>()) {
    key += value.get<bool>() ? 't' : 'f';
  } else if (value.holds<DType>()) {
    key += to_string(value.get<DType>());
  } else if (value.holds<Tensor>()) {
    const auto& tensor = value.get<Tensor>();
    if (!kPlain.contains(tensor.dtype())) return false;
    key += describe(tensor);
    key.append(storage<char>(tensor), tensor.bytes().size());
  } else {
    return false;
  }
  return true;
}

/// A value of an outer function is captured, unless it is a scalar that is known.
Output place_in(Scope& scope, const Value& value) {
  const Tensor& known = fact_of(value).value;
  const bool is_copied = &GraphBuilder::owner(value) != &scope && known.size() == 1;
  return scope.output(is_copied ? constant(known) : value);
}

Size combine_sizes(std::string_view name, const Size& a, const Size& b) {
  return Size(op(name, {a, b}));
}

Size unless_overflowed(bool overflowed, const int64_t& result) {
  require(!overflowed, "a size overflows");
  return result;
}

/// The captures of all the scopes, since the functions of one node take the same arguments.
Values share_captures(const std::vector<std::shared_ptr<Scope>>& scopes) {
  for (size_t i = 1; i < scopes.size(); ++i) {
    for (const Value& outer : scopes[i]->captures()) scopes[0]->capture(outer);
  }
  return scopes[0]->captures();
}

Values add_flow(std::string_view name, Attrs attrs, Values inputs, const Values& captures,
                const FunctionLibrary& callees) {
  const bool has_effects = std::ranges::any_of(
      callees, [](const auto& entry) { return entry.second->traits().is_stateful; });
  inputs.insert(inputs.end(), captures.begin(), captures.end());
  const std::string full_name = fmt::format("{}{}", has_effects ? "" : "Stateless", name);
  return open_scope().apply(make_node(full_name, {}, std::move(attrs)), inputs, {}, callees);
}

}  // namespace

Size::Size(const Value& scalar) {
  if (const std::optional<Ints> known = known_ints(scalar)) {
    number_ = known->at(0);
  } else {
    value_ = scalar.dtype() == i32 ? scalar : op("Cast", {scalar}, {{"DstT", i32}});
  }
}

int64_t Size::number(std::string_view what) const {
  if (!is_known()) fail(Code::kUnimplemented, "{} that is known only in a run", what);
  return number_;
}

Value Size::value() const { return is_known() ? Input(number_).value : value_; }

bool operator==(const Size& a, const Size& b) {
  if (a.is_known() != b.is_known()) return false;
  return a.is_known() ? a.number_ == b.number_ : is_same(a.value_, b.value_);
}

Size operator+(const Size& a, const Size& b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  if (!a.is_known() || !b.is_known()) return combine_sizes("AddV2", a, b);
  int64_t sum = 0;
  return unless_overflowed(__builtin_add_overflow(a.number_, b.number_, &sum), sum);
}

Size operator-(const Size& a, const Size& b) {
  if (a == b) return 0;
  return b.is_known() ? a + b * -1 : combine_sizes("Sub", a, b);
}

Size operator*(const Size& a, const Size& b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (!a.is_known() || !b.is_known()) return combine_sizes("Mul", a, b);
  int64_t result = 0;
  return unless_overflowed(__builtin_mul_overflow(a.number_, b.number_, &result), result);
}

Size operator/(const Size& a, const Size& b) {
  require(!b.is_known() || b.number_ > 0, "a stride or a count is {}", b.number_);
  if (b == 1) return a;
  if (!a.is_known() || !b.is_known()) return combine_sizes("FloorDiv", a, b);
  return a.number_ / b.number_ - (a.number_ % b.number_ < 0 ? 1 : 0);
}

Size larger(const Size& a, const Size& b) {
  if (a.is_known() && b.is_known()) return std::max(a.number_, b.number_);
  return combine_sizes("Maximum", a, b);
}

Sizes to_sizes(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }

Ints to_numbers(const Sizes& sizes, std::string_view what) {
  Ints numbers;
  for (const Size& size : sizes) numbers.push_back(size.number(what));
  return numbers;
}

Size product(const Sizes& sizes) {
  Size total = 1;
  for (const Size& size : sizes) total = total * size;
  return total;
}

Shape shape_for(const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) {
    require(!size.is_known() || size.number() >= 0, "an axis has a negative length");
    shape.push_back(size.is_known() ? size.number() : kUnknown);
  }
  return shape;
}

Input::Input(int64_t number) : value(constant(from_ints(Ints{number}, i32).reshaped({}))) {}
Input::Input(const Size& size) : value(size.value()) {}
Input::Input(const Ints& numbers) : value(constant(from_ints(numbers, i32))) {}
Input::Input(const Sizes& sizes)
    : value(std::ranges::all_of(sizes, &Size::is_known)
                ? Input(to_numbers(sizes, "")).value
                : op("Pack", std::vector<Input>(sizes.begin(), sizes.end()))) {}

Values add_op(std::string_view name, const std::vector<Input>& inputs, const Attrs& attrs) {
  Scope& scope = open_scope();
  // Shared nodes count too, so that the limit also bounds the time.
  if (!is_within(Limit::kGraphNodes, ++scope.translation.nodes)) {
    refuse_over(Limit::kGraphNodes, "the translation has too many nodes");
  }
  Node node = make_node(name, {}, attrs);
  std::string key(name);
  for (const Input& input : inputs) {
    const Output place = node.inputs.emplace_back(place_in(scope, input.value));
    key += fmt::format(" {}:{}", place.node, place.index);
  }
  bool is_shared = node.def != nullptr && node.def->effect == Effect::kPure;
  for (const Attr& attr : attrs) is_shared = is_shared && spell_attr(attr.value, key += attr.name);

  if (const auto found = scope.nodes.find(key); is_shared && found != scope.nodes.end()) {
    const auto [id, count] = found->second;
    Values outputs;
    for (int32_t index = 0; index < count; ++index) outputs.push_back(scope.value({id, index}));
    return outputs;
  }
  Values outputs = scope.add(std::move(node));
  if (is_shared) {
    scope.nodes.try_emplace(std::move(key), scope.output(outputs[0]).node, outputs.size());
  }
  return outputs;
}

Value op(std::string_view name, const std::vector<Input>& inputs, const Attrs& attrs) {
  return add_op(name, inputs, attrs)[0];
}

Value constant(const Tensor& tensor) {
  const Attrs attrs{{"dtype", tensor.dtype()}, {"value", tensor}};
  if (tensor.size() <= kMostFollowedElements) return op("Const", {}, attrs);
  // Knowing a weight's value would keep it raw beside its packed form.
  Scope& scope = open_scope();
  Node node = make_node("Const", {}, attrs);
  node.name = scope.unused_name("Const");
  return scope.value({scope.add_known(std::move(node), {{tensor.dtype(), tensor.shape()}}), 0});
}

bool is_same(const Value& a, const Value& b) {
  return &GraphBuilder::owner(a) == &GraphBuilder::owner(b) &&
         GraphBuilder::place_of(a) == GraphBuilder::place_of(b);
}

std::string trace_function(const std::string& stem, const std::vector<Fact>& arguments,
                           const Block& code, FunctionLibrary& library) {
  const GraphBuilder::Diversion apart_from_any_users_trace(nullptr);
  Translation translation{stem, library};
  const auto scope = std::make_shared<Scope>(translation);
  Values values;
  for (const Fact& argument : arguments) values.push_back(scope->add_argument("", argument));
  return scope->close(scope->record(code, values), {}, library).name;
}

Values add_loop(const Values& initial, const std::vector<Shape>& shapes, const Block& condition,
                const Block& body) {
  const auto record = [&](Scope& scope, const Block& code) {
    Values state;
    for (size_t i = 0; i < initial.size(); ++i) {
      state.push_back(scope.add_argument("state", {initial[i].dtype(), shapes[i]}));
    }
    return scope.record(code, state);
  };
  const std::shared_ptr<Scope> test = inner_scope();
  const std::shared_ptr<Scope> step = inner_scope();
  const Values verdict = record(*test, condition);
  Values next = record(*step, body);
  require(verdict.size() == 1 && verdict[0].dtype() == DType::kBool,
          "a loop's condition must give one boolean");
  require(std::ranges::equal(next, initial, {}, &Value::dtype, &Value::dtype),
          "a loop's body changes the types of its state");

  const Values captures = share_captures({step, test});
  std::vector<Shape> all_shapes = shapes;
  for (const Value& outer : captures) {
    next.push_back(step->capture(outer));
    all_shapes.push_back(outer.shape());
  }
  FunctionLibrary callees;
  const Attrs attrs{{"cond", test->close(verdict, captures, callees)},
                    {"body", step->close(next, captures, callees)},
                    {"output_shapes", std::move(all_shapes)}};
  Values last = add_flow("While", attrs, initial, captures, callees);
  last.resize(initial.size());
  return last;
}

Values add_branches(const Value& index, const std::vector<Block>& branches) {
  std::vector<std::shared_ptr<Scope>> scopes;
  std::vector<Values> results;
  for (const Block& branch : branches) {
    results.push_back(scopes.emplace_back(inner_scope())->record(branch, {}));
    require(std::ranges::equal(results.back(), results[0], {}, &Value::dtype, &Value::dtype),
            "the branches give different types");
  }
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < results.at(0).size(); ++i) {
    dtypes.push_back(results[0][i].dtype());
    Shape& shape = shapes.emplace_back(results[0][i].shape());
    for (const Values& given : results) shape = either(shape, given[i].shape());
  }
  const Values captures = share_captures(scopes);
  FunctionLibrary callees;
  std::vector<FunctionAttr> functions;
  for (size_t i = 0; i < scopes.size(); ++i) {
    functions.push_back(scopes[i]->close(results[i], captures, callees));
  }
  Attrs attrs{{"Tout", dtypes}, {"output_shapes", std::move(shapes)}};
  // More converters know If than Case.
  const bool is_if = functions.size() == 2;
  if (is_if) {
    attrs.set("then_branch", functions[0]);
    attrs.set("else_branch", functions[1]);
  } else {
    attrs.set("branches", std::move(functions));
  }
  const Value selector = is_if ? op("Equal", {index, 0}) : index;
  Values outputs = add_flow(is_if ? "If" : "Case", attrs, {selector}, captures, callees);
  outputs.resize(dtypes.size());
  return outputs;
}

}  // namespace tenon::core::hlo
