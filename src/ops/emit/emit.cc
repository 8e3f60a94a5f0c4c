#include "ops/emit/emit.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

/// The argument that each of `count` inputs belongs to. A list takes what the other arguments
/// leave.
std::vector<const ArgSchema*> args_of_inputs(const Node& node, size_t count) {
  const std::vector<ArgSchema>& args = node.def->signature().inputs;
  const auto is_list = [](const ArgSchema& arg) {
    return arg.is_type_list || !arg.count_attr.empty();
  };
  const auto lists = static_cast<size_t>(std::count_if(args.begin(), args.end(), is_list));
  const size_t in_lists = count - std::min(count, args.size() - lists);
  std::vector<const ArgSchema*> owners;
  for (const ArgSchema& arg : args)
    owners.insert(owners.end(), is_list(arg) ? in_lists / lists : 1, &arg);
  owners.resize(count, nullptr);
  return owners;
}

/// The dtype for the plain numbers at `position`.
DType dtype_for_numbers(const Node& node, const std::vector<Operand>& inputs, size_t position) {
  const std::vector<const ArgSchema*> args = args_of_inputs(node, inputs.size());
  const Tensor& numbers = OperandParts(inputs[position]).tensor;
  DType fallback = numbers.dtype() == DType::kFloat64 ? DType::kFloat32 : numbers.dtype();
  if (fallback == DType::kInt64) {
    const auto fits = [](int64_t number) { return std::in_range<int32_t>(number); };
    const std::span values = numbers.values<int64_t>();
    if (std::all_of(values.begin(), values.end(), fits)) fallback = DType::kInt32;
  }
  const ArgSchema* arg = args[position];
  if (arg == nullptr || arg->is_type_list) return fallback;
  if (arg->type_attr.empty()) return arg->dtype;
  if (const AttrValue* given = node.attrs.find(arg->type_attr)) return given->get<DType>();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const OperandParts other(inputs[i]);
    if (args[i] != nullptr && args[i]->type_attr == arg->type_attr && !other.is_untyped) {
      return other.dtype();
    }
  }
  const DTypeSet allowed = node.def->signature().find_attr(arg->type_attr)->dtypes;
  for (const DType choice : {fallback, DType::kInt64, DType::kFloat32}) {
    if (allowed.contains(choice)) return choice;
  }
  return fallback;
}

/// Whether `converted` has the same numbers as `original`. The way back shows what was rounded
/// away, and float64 shows a change of sign between signed and unsigned integers.
bool has_same_numbers(const Tensor& original, const Tensor& converted) {
  const Tensor before = cast(original, f64);
  const Tensor after = cast(converted, f64);
  if (!std::ranges::equal(before.values<double>(), after.values<double>())) return false;
  if (!kInteger.contains(original.dtype())) return true;
  const Tensor restored = cast(converted, original.dtype());
  return std::ranges::equal(restored.bytes(), original.bytes());
}

Tensor convert_tensor(const Tensor& numbers, DType dtype) {
  Tensor converted = cast(numbers, dtype);
  if (dtype != numbers.dtype() && !kInexact.contains(dtype) &&
      !has_same_numbers(numbers, converted)) {
    fail("{} cannot be held in {}", to_string(numbers), dtype);
  }
  return converted;
}

/// `converted`, behind an assertion that makes the same test as `has_same_numbers` in the run.
Value with_conversion_check(GraphBuilder& builder, const Value& original, const Value& converted) {
  const auto add = [&](std::string_view op, const std::vector<Operand>& inputs, Attrs attrs = {}) {
    return emit_all(builder, op, inputs, std::move(attrs))[0];
  };
  const auto as = [&](const Value& x, DType dtype) { return add("Cast", {x}, {{"DstT", dtype}}); };
  const Value is_same =
      add("LogicalAnd", {add("Equal", {as(original, f64), as(converted, f64)}),
                         add("Equal", {original, as(converted, original.dtype())})});
  const Value all_same = add("All", {add("Reshape", {is_same, Ints{-1}}), 0});
  const std::string message = fmt::format("{} cannot hold these values:", converted.dtype());
  const Value check = add("Assert", {all_same, Tensor::scalar(message), original});
  return emit_all(builder, "Identity", {converted}, {}, {check})[0];
}

/// Orders the kinds of dtype: each can hold the values of those before it.
int kind_rank(DType dtype) {
  if (kComplex.contains(dtype)) return 3;
  if (kFloating.contains(dtype)) return 2;
  return kInteger.contains(dtype) ? 1 : 0;
}

/// The narrowest dtype that holds the values of both, as in NumPy. If none does, float64 or
/// complex128.
DType common_dtype(DType a, DType b) {
  const auto holds = [](DType wide, DType narrow) {
    if (wide == narrow || narrow == DType::kBool) return true;
    if (kind_rank(wide) < kind_rank(narrow)) return false;
    if (kUnsigned.contains(wide) && kSigned.contains(narrow)) return false;
    const auto precision = [](DType dtype) {
      return element_size(dtype) / (kComplex.contains(dtype) ? 2 : 1);
    };
    const bool same_precision_serves = kComplex.contains(wide) && kFloating.contains(narrow);
    return precision(wide) + (same_precision_serves ? 1 : 0) > precision(narrow);
  };
  for (const DType choice : {a, b, DType::kInt16, DType::kInt32, DType::kInt64, DType::kFloat32}) {
    if (holds(choice, a) && holds(choice, b)) return choice;
  }
  return kComplex.contains(a) || kComplex.contains(b) ? DType::kComplex128 : DType::kFloat64;
}

AttrValue to_attr_value(const Attribute& attribute, const AttrSchema& declared) {
  const bool wants_floats = declared.kind == AttrValue::Kind::kFloat;
  return std::visit(
      [&]<class T>(const T& value) -> AttrValue {
        if constexpr (std::is_same_v<T, double>) {
          return static_cast<float>(value);
        } else if constexpr (std::is_same_v<T, std::vector<double>>) {
          return std::vector<float>(value.begin(), value.end());
        } else if constexpr (std::is_same_v<T, int64_t>) {
          return wants_floats ? AttrValue(static_cast<float>(value)) : AttrValue(value);
        } else if constexpr (std::is_same_v<T, Tensor>) {
          return value.clone();
        } else {
          return value;
        }
      },
      attribute.value);
}

}  // namespace

GraphBuilder& builder_of(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    const OperandParts parts(operand);
    if (!parts.tensor.is_valid()) return GraphBuilder::of(parts.value);
  }
  fail("at least one operand must be a value of a graph");
}

std::vector<Value> emit_all(GraphBuilder& builder, std::string_view op,
                            const std::vector<Operand>& inputs, Attrs attrs,
                            const std::vector<Value>& controls) {
  Node node = make_node(op, {}, std::move(attrs));
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (size_t i = 0; node.def != nullptr && i < inputs.size(); ++i) {
    const OperandParts input(inputs[i]);
    const DType dtype = input.is_untyped ? dtype_for_numbers(node, inputs, i) : input.dtype();
    values.push_back(to_value(builder, inputs[i], dtype));
  }
  return builder.apply(std::move(node), values, controls, {});
}

std::vector<Value> emit_all(std::string_view op, const std::vector<Operand>& inputs, Attrs attrs) {
  return emit_all(builder_of(inputs), op, inputs, std::move(attrs));
}

Value emit(std::string_view op, const std::vector<Operand>& inputs, Attrs attrs) {
  return emit_all(op, inputs, std::move(attrs))[0];
}

Value to_value(GraphBuilder& builder, const Operand& operand, DType dtype) {
  const OperandParts parts(operand);
  const DType given = parts.dtype();
  if (kComplex.contains(given) && !kComplex.contains(dtype)) {
    fail("{} cannot be held in {}", given, dtype);
  }
  // A copy, since the caller may go on to change the tensor.
  if (parts.tensor.is_valid()) return builder.constant(convert_tensor(parts.tensor.clone(), dtype));
  if (given == dtype) return parts.value;
  Value converted =
      builder.apply(make_node("Cast", {}, {{"DstT", dtype}}), {&parts.value, 1}, {}, {})[0];
  if (kInexact.contains(dtype) || common_dtype(given, dtype) == dtype) return converted;
  const Tensor& known = fact_of(parts.value).value;
  if (!known.is_valid()) return with_conversion_check(builder, parts.value, converted);
  convert_tensor(known, dtype);
  return converted;
}

Value snapshot(const Value& x) { return variable_behind(x) ? emit("Identity", {x}) : x; }

DType promoted_dtype(const Operand& a, const Operand& b) {
  const OperandParts first(a);
  const OperandParts second(b);
  constexpr DTypeSet kPromotable = kNumeric | DType::kBool;
  if (first.dtype() == second.dtype()) return first.dtype();
  require(kPromotable.contains(first.dtype()) && kPromotable.contains(second.dtype()),
          "cannot combine {} with {}", first.dtype(), second.dtype());
  if (first.is_untyped == second.is_untyped) return common_dtype(first.dtype(), second.dtype());
  const DType numbers = first.is_untyped ? first.dtype() : second.dtype();
  const DType typed = first.is_untyped ? second.dtype() : first.dtype();
  return kind_rank(numbers) > kind_rank(typed) ? numbers : typed;
}

const Fact& fact_of(const Value& value) {
  return GraphBuilder::owner(value).fact(GraphBuilder::place_of(value));
}

const Node& producer_of(const Value& value) {
  return GraphBuilder::owner(value).producer(GraphBuilder::place_of(value));
}

std::optional<Ints> known_ints(const Value& value) {
  const Tensor& known = fact_of(value).value;
  return known.is_valid() ? std::optional(to_ints(known)) : std::nullopt;
}

std::optional<Value> variable_behind(const Value& value) {
  return GraphBuilder::owner(value).handle_behind(GraphBuilder::place_of(value));
}

Attrs to_attrs(std::string_view op, const std::vector<Attribute>& attributes) {
  const Op* def = builtin_ops().find(op);
  if (def == nullptr) return {};
  require(!def->is_internal(), "the op '{}' is internal", op);
  std::vector<Attr> attrs;
  for (const Attribute& attribute : attributes) {
    const AttrSchema* declared = def->signature().find_attr(attribute.name);
    if (declared == nullptr) {
      std::vector<std::string> names;
      for (const AttrSchema& attr : def->signature().attrs) names.push_back(attr.name);
      fail("{} has no attribute '{}'{}", op, attribute.name, suggest(attribute.name, names));
    }
    attrs.push_back({attribute.name, to_attr_value(attribute, *declared)});
  }
  return Attrs(std::move(attrs));
}

}  // namespace tenon::core
