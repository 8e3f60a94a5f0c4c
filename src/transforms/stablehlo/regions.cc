// Telling what the body of a reduction or a sort computes, by its structure.
#include <algorithm>
#include <map>

#include "transforms/stablehlo/interpreter.h"

namespace tenon::core::hlo {
namespace {

/// Writes the values of a small region as expressions, such as "add(a,b)". Equal texts stand for
/// equal functions of the arguments.
class Speller {
 public:
  /// `names` has a letter for each argument. Any after those are nameless.
  Speller(const mlir::Region& region, std::string_view names) {
    constexpr size_t kMostOps = 40;
    for (size_t i = 0; i < std::min(region.arguments.size(), names.size()); ++i) {
      texts_[region.arguments[i].value] = names[i];
    }
    if (region.operations.size() > kMostOps) return;
    for (const mlir::Operation& op : region.operations) {
      if (op.results.size() == 1) spell(op);
    }
  }

  /// A value that is defined elsewhere, or by an op that is not understood, is given by its number.
  std::string operator()(int32_t value) const {
    const auto found = texts_.find(value);
    return found != texts_.end() ? found->second : fmt::format("%{}", value);
  }

 private:
  void spell(const mlir::Operation& op) {
    constexpr size_t kLongestText = 2000;
    std::string text(op.name);
    if (op.name == "compare") {
      text = fmt::format("compare{}{}", op["comparison_direction"].integer(),
                         is_total_order(op) ? "t" : "");
    } else if (op.name == "constant" && op["value"].bytes.size() < kLongestText) {
      for (const char byte : op["value"].bytes)
        text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
    } else if (op.name == "convert" || op.name == "bitcast_convert") {
      text += to_string(op.results[0].type->dtype);
    } else if (find_elementwise(op.name) == nullptr || op.operands.size() > 3) {
      return;
    }
    for (size_t i = 0; i < op.operands.size() && text.size() < kLongestText; ++i) {
      text += (i == 0 ? "(" : ",") + (*this)(op.operands[i]);
    }
    if (text.size() < kLongestText) texts_[op.results[0].value] = text + ")";
  }

  std::map<int32_t, std::string> texts_;
};

/// JAX's body: a NaN wins, and of equal values the lower index does.
bool finds_extreme(const Speller& spell, const std::vector<int32_t>& results, Comparison how) {
  const std::string wins = fmt::format("or(compare{}(a,c),compare1(a,a))", static_cast<int>(how));
  return spell(results[0]) == fmt::format("select({},a,c)", wins) &&
         spell(results[1]) ==
             fmt::format("select(or({},and(compare0(a,c),compare5(b,d))),b,d)", wins);
}

/// The comparison that a sort's body ends in, if it compares one function of both elements.
const mlir::Operation* find_key_comparison(const mlir::Region& body) {
  if (body.operations.size() < 2 || results_of(body).size() != 1) return nullptr;
  const mlir::Operation& last = body.operations.end()[-2];
  if (last.name != "compare" || last.operands.size() != 2 ||
      last.results.at(0).value != results_of(body)[0]) {
    return nullptr;
  }
  const auto how = static_cast<Comparison>(last["comparison_direction"].integer());
  const std::string left = Speller(body, "x!y!z!")(last.operands[0]);
  const bool is_key =
      left == Speller(body, "!x!y!z")(last.operands[1]) && left.find('!') == std::string::npos;
  return is_key && (how == Comparison::kLt || how == Comparison::kGt) ? &last : nullptr;
}

}  // namespace

bool is_total_order(const mlir::Operation& comparison) {
  constexpr int64_t kTotalOrder = 2;
  return comparison["compare_type"].integer() == kTotalOrder;
}

std::string_view kind_of(const mlir::Region& region) {
  const std::vector<int32_t>& results = results_of(region);
  const Speller spell(region, "abcd");
  if (results.size() == 2 && region.arguments.size() == 4) {
    if (finds_extreme(spell, results, Comparison::kGt)) return "argmax";
    return finds_extreme(spell, results, Comparison::kLt) ? "argmin" : "";
  }
  if (results.size() != 1 || region.arguments.size() != 2) return {};
  const std::string text = spell(results[0]);
  if (text == "b") return "second";
  if (text == "subtract(a,b)") return "subtract";
  for (const std::string_view name : {"add", "multiply", "maximum", "minimum", "and", "or"}) {
    if (text == fmt::format("{}(a,b)", name) || text == fmt::format("{}(b,a)", name)) return name;
  }
  return {};
}

Arrays sort_with(const Call& call, const Arrays& xs, int64_t axis, const mlir::Region& comparator) {
  if (axis < 0) axis += xs.at(0).rank();
  const mlir::Operation* comparison = find_key_comparison(comparator);
  if (comparison == nullptr) return sort(xs, axis, call.combiner(comparator));
  Arrays twice;
  for (const Array& x : xs) twice.insert(twice.end(), {x, x});
  Array key = call.interpreter.run_on_elements(comparator, twice, &call.frame,
                                               {comparison->operands[0]})[0];
  if (kComplex.contains(key.dtype())) return sort(xs, axis, call.combiner(comparator));
  if (key.dtype() == DType::kBool) key = cast_to(key, i32);
  if (kFloating.contains(key.dtype()) && !is_total_order(*comparison)) {
    key =
        select(compare(Comparison::kEq, key, like(key, 0)), like(key, 0), key);  // -0 ties with 0.
  }
  const auto how = static_cast<Comparison>((*comparison)["comparison_direction"].integer());
  return sort_by_key(xs, axis, total_order_key(key), how == Comparison::kGt);
}

}  // namespace tenon::core::hlo
