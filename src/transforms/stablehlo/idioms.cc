// Functions that JAX spells out, and for which TensorFlow has one op. Each is matched whole, with
// its constants, among the nodes that were just added.
#include <algorithm>

#include "ops/emit/graph_builder.h"
#include "transforms/stablehlo/elementwise.h"

namespace tenon::core::hlo {
namespace {

/// An op with its operands, a number, or a name for any tensor, which is the same wherever it
/// recurs.
struct Pattern {
  enum Name : uint8_t { kNone, kX, kParameter, kNameCount };

  Pattern(const char* op_name, std::vector<Pattern> given)
      : op(op_name), operands(std::move(given)) {}
  Pattern(double value) : number(static_cast<float>(value)) {}
  Pattern(Name given) : name(given) {}

  std::string_view op;
  std::vector<Pattern> operands;
  float number = 0;
  Name name = kNone;
};

using Bindings = std::array<Value, Pattern::kNameCount>;

bool matches(const Pattern& pattern, const Value& value, Bindings& bound) {
  if (pattern.name != Pattern::kNone) {
    if (!bound[pattern.name].is_valid()) bound[pattern.name] = value;
    return is_same(bound[pattern.name], value);
  }
  if (pattern.op.empty()) return uniform_number({value}) == pattern.number;
  const Node& node = producer_of(value);
  if (node.op != pattern.op || node.inputs.size() != pattern.operands.size()) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value input = GraphBuilder::owner(value).value(node.inputs[i]);
    if (!matches(pattern.operands[i], input, bound)) return false;
  }
  return true;
}

/// By Horner's rule, from the highest power down.
Pattern polynomial(const Pattern& x, std::initializer_list<double> coefficients) {
  Pattern sum = *coefficients.begin();
  for (const double next : std::span(coefficients).subspan(1)) {
    sum = {"AddV2", {{"Mul", {sum, x}}, next}};
  }
  return sum;
}

/// XLA's expansion for float32, which has the approximations of the Cephes library.
Pattern erfc_pattern() {
  const Pattern x = Pattern::kX;
  const Pattern square{"Mul", {x, x}};
  const Pattern exponent{"Neg", {square}};
  const Pattern magnitude{"Abs", {x}};
  const Pattern inverse_square{"RealDiv", {1.0, square}};
  const Pattern series{
      "SelectV2",
      {{"Less", {magnitude, 2.0}},
       polynomial(inverse_square,
                  {2.326820e-2, -0.138703942, 0.368742466, -0.582473278, 0.621000468, -0.494451523,
                   0.3404880, -0.274112701, 0.563825965}),
       polynomial(inverse_square, {-10.477664, 12.97720, -7.49551868, 2.92101908, -1.01526523,
                                   0.42184633, -0.282076746, 0.564189494})}};
  const Pattern decay{"Mul", {{"Exp", {exponent}}, {"RealDiv", {1.0, magnitude}}}};
  const Pattern tail{"SelectV2",
                     {{"Less", {exponent, -88.7228394}}, 0.0, {"Mul", {decay, series}}}};
  const Pattern erf{"Mul",
                    {x, polynomial(square, {7.85386146e-5, -8.0101937e-4, 0.00518832775,
                                            -0.0268538129, 0.112835854, -0.37612626, 1.12837911})}};
  return {"SelectV2",
          {{"Less", {magnitude, 1.0}},
           {"Sub", {1.0, erf}},
           {"SelectV2", {{"Less", {x, 0.0}}, {"Sub", {2.0, tail}}, tail}}}};
}

struct Idiom {
  std::string_view op;
  Pattern pattern;
};

std::vector<Idiom> make_idioms() {
  const Pattern x = Pattern::kX;
  const Pattern parameter = Pattern::kParameter;
  const Pattern powers{"Exp", {{"Sub", {x, {"Max", {x, parameter}}}}}};
  return {
      {"Softmax", {"RealDiv", {powers, {"Sum", {powers, parameter}}}}},
      {"Sigmoid", {"RealDiv", {1.0, {"AddV2", {1.0, {"Exp", {{"Neg", {x}}}}}}}}},
      {"LeakyRelu", {"SelectV2", {{"GreaterEqual", {x, 0.0}}, x, {"Mul", {parameter, x}}}}},
      {"Erfc", erfc_pattern()},
  };
}

}  // namespace

Array recognize(const Array& x) {
  static const std::vector<Idiom> idioms = make_idioms();
  if (!kFloating.contains(x.dtype())) return x;
  const int64_t rank = std::ssize(x.layout);
  for (const auto& [name, pattern] : idioms) {
    Bindings bound;
    if (!matches(pattern, x.data, bound) || bound[Pattern::kX].shape().rank() != rank) continue;
    const Value& parameter = bound[Pattern::kParameter];
    Attrs attrs;
    // The translation's reductions always keep their axes.
    if (name == "Softmax" && known_ints(parameter) != Ints{rank - 1}) continue;
    if (name == "Erfc" && x.dtype() != f32) continue;
    if (name == "LeakyRelu") {
      const std::optional<double> slope = uniform_number({parameter});
      if (!slope || x.dtype() != f32) continue;
      attrs.set("alpha", static_cast<float>(*slope));
    }
    return {op(name, {bound[Pattern::kX]}, attrs), x.layout, x.sizes};
  }
  return x;
}

}  // namespace tenon::core::hlo
