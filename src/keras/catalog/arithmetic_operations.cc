// The operations that compute: what `x + y`, `keras.ops.mean(x)` or `tf.exp(x)` leaves in a model.
#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

#include "keras/catalog/catalog.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/creation.h"
#include "tenon/indexing.h"
#include "tenon/linalg.h"
#include "tenon/math.h"
#include "tenon/nn.h"
#include "tensor/tensors.h"

namespace tenon::keras {
namespace {

Value as_floating(const Value& x) { return kFloating.contains(x.dtype()) ? x : cast(x, f32); }
Value operand_of(const Call& call) { return call.tensor("x").value; }

/// Two arguments in one dtype. A constant follows the tensor, and integers become float32 if they
/// meet any float.
std::pair<Value, Value> in_one_dtype(const Call& call, const char* first, const char* second) {
  const char* const names[] = {first, second};
  Value values[2];
  std::optional<DType> dtype;
  bool has_fraction = false;
  for (const int i : {0, 1}) {
    values[i] = call.tensor(names[i]).value;
    const DType own = values[i].dtype();
    has_fraction = has_fraction || kFloating.contains(own);
    if (call.find(names[i])->literal != nullptr) continue;
    const bool is_mixed = dtype && kFloating.contains(*dtype) != kFloating.contains(own);
    dtype = !dtype                    ? own
            : !is_mixed               ? core::promoted_dtype(values[0], values[1])
            : kFloating.contains(own) ? own
                                      : *dtype;
  }
  if (!dtype || *dtype == DType::kBool) dtype = core::promoted_dtype(values[0], values[1]);
  if (has_fraction && !kFloating.contains(*dtype)) dtype = f32;
  for (const int i : {0, 1}) {
    // Constants are read again, since float64 needs all their digits.
    const Json* literal = call.find(names[i])->literal;
    values[i] = literal != nullptr && *dtype == f64
                    ? call.graph().constant(cast(to_tensor(*literal), f64))
                    : cast(values[i], *dtype);
  }
  return {values[0], values[1]};
}

template <Value (*kApply)(const Value&)>
Outputs unary(Call& call) {
  return kApply(operand_of(call));
}

template <Value (*kApply)(const Value&)>
Outputs floating_unary(Call& call) {
  return kApply(as_floating(operand_of(call)));
}

template <Value (*kApply)(const Operand&, const Operand&), bool kIsSwapped = false>
Outputs binary(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return kIsSwapped ? kApply(y, x) : kApply(x, y);
}

template <Value (*kApply)(const Operand&, const Operand&)>
Outputs logical(Call& call) {
  return kApply(cast(operand_of(call), DType::kBool), cast(call.tensor("y").value, DType::kBool));
}

Outputs build_divide(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return call.version().is_3() ? as_floating(x) / as_floating(y) : x / y;
}

Outputs build_divide_no_nan(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return core::emit("DivNoNan", {as_floating(x), as_floating(y)});
}

Outputs build_squared_difference(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return square(x - y);
}

Outputs build_where(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return where(cast(call.tensor("condition").value, DType::kBool), x, y);
}

Outputs build_clip(Call& call) {
  const auto [x, low] = in_one_dtype(call, "x", "low");
  return clip(x, low, cast(in_one_dtype(call, "x", "high").second, x.dtype()));
}

Outputs build_matmul(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  return matmul(x, y,
                {call.flag("transpose_a") || call.flag("adjoint_a"),
                 call.flag("transpose_b") || call.flag("adjoint_b")});
}

Outputs build_einsum(Call& call) {
  std::vector<Operand> operands;
  for (const KerasTensor& operand : call.tensors("operands")) operands.emplace_back(operand.value);
  return core::emit("Einsum", operands, {{"equation", call.text("subscripts")}});
}

/// The sum of products over pairs of axes. The result has the other axes of `x`, then those of `y`.
Value contract(const Value& x, const Value& y, const Ints& x_axes, const Ints& y_axes) {
  constexpr int kLetters = 26;
  const int x_rank = core::known_rank(x, "a product");
  const int y_rank = core::known_rank(y, "a product");
  require(x_rank + y_rank <= kLetters && x_axes.size() == y_axes.size(),
          "its axes do not suit its operands");
  std::string letters(x_rank + y_rank, 'a');
  std::iota(letters.begin(), letters.end(), 'a');
  std::string result = letters;
  for (size_t i = 0; i < x_axes.size(); ++i) {
    const char summed = letters[normalize_axis(x_axes[i], x_rank)];
    std::erase(result, std::exchange(letters[x_rank + normalize_axis(y_axes[i], y_rank)], summed));
    std::erase(result, summed);
  }
  return einsum(letters.insert(x_rank, ",") + "->" + result, {x, y});
}

Outputs build_tensordot(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  if (const Json& axes = call.option("axes"); axes.is_array()) {
    if (axes.size() != 2) call.refuse_option("axes");
    return contract(x, y, to_integers(axes[0]), to_integers(axes[1]));
  }
  const int64_t count = call.integer("axes", 2);
  if (count < 0 || count > kMaxRank) call.refuse_option("axes");
  Ints last(count);
  Ints first(count);
  std::iota(last.begin(), last.end(), -count);
  std::iota(first.begin(), first.end(), 0);
  return contract(x, y, last, first);
}

Outputs build_dot_product(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  if (x.shape().rank() == 0 || y.shape().rank() == 0) return x * y;
  return contract(x, y, {-1}, {y.shape().rank() == 1 ? 0 : -2});
}

Outputs build_sum_of_list(Call& call) {
  std::vector<Operand> terms;
  for (const KerasTensor& term : call.tensors("x")) terms.emplace_back(term.value);
  return core::emit("AddN", terms);
}

Outputs build_log_add_exp(Call& call) {
  const auto [x, y] = in_one_dtype(call, "x", "y");
  // Infinities of one sign have no difference.
  return maximum(x, y) + log1p(exp(-abs(where(equal(x, y), 0, x - y))));
}

Outputs build_round(Call& call) {
  const double scale = std::pow(10, call.integer("decimals", 0));
  if (scale == 1) return round(operand_of(call));
  if (!kFloating.contains(operand_of(call).dtype())) call.refuse_option("decimals");
  return round(operand_of(call) * scale) / scale;
}

Outputs build_nan_to_num(Call& call) {
  const Value x = operand_of(call);
  if (!kFloating.contains(x.dtype())) return x;
  const double largest = x.dtype() == f64 ? DBL_MAX : FLT_MAX;
  const Value bounded =
      where(x > largest, full(call.graph(), {}, call.number("posinf", largest), x.dtype()),
            where(x < -largest, call.number("neginf", -largest), x));
  return where(core::emit("IsNan", {x}), call.number("nan", 0), bounded);
}

ReduceOptions reduction_of(const Call& call) {
  if (call.has("axis") && call.integers("axis").empty()) call.refuse_option("axis");
  return {call.integers("axis"), call.flag("keepdims")};
}

template <Value (*kReduce)(const Value&, const ReduceOptions&)>
Outputs reduction(Call& call) {
  const Value x = operand_of(call);
  const Value y = kReduce(x, reduction_of(call));
  if (x.dtype() == DType::kBool) return cast(y, i32);
  return cast(y, x.dtype());
}

Outputs build_mean(Call& call) {
  const Value x = operand_of(call);
  if (call.version().is_3()) return mean(as_floating(x), reduction_of(call));
  return cast(mean(x, reduction_of(call)), x.dtype());
}

template <bool kIsAll>
Outputs boolean_reduction(Call& call) {
  const Value x = cast(operand_of(call), DType::kBool);
  ReduceOptions options = reduction_of(call);
  if (options.axes.empty()) {
    options.axes.resize(core::known_rank(x, "a reduction"));
    std::iota(options.axes.begin(), options.axes.end(), 0);
  }
  return core::emit(kIsAll ? "All" : "Any", {x, options.axes}, {{"keep_dims", options.keep_dims}});
}

Value variance_of(const Value& x, const ReduceOptions& options) {
  return mean(square(x - mean(x, {options.axes, true})), options);
}

Outputs build_moments(Call& call) {
  const Value x = operand_of(call);
  return std::vector{mean(x, reduction_of(call)), variance_of(x, reduction_of(call))};
}

Value deviation_of(const Value& x, const ReduceOptions& options) {
  return sqrt(variance_of(x, options));
}

Value log_sum_exp(const Value& x, const ReduceOptions& options) {
  const Value peak = max(x, {options.axes, true});
  return log(sum(exp(x - peak), options)) + max(x, options);
}

template <Value (*kFind)(const Value&, int64_t)>
Outputs position_of_extreme(Call& call) {
  const bool is_3 = call.version().is_3();
  const Value x = operand_of(call);
  if (call.flag("keepdims") && !call.has("axis")) call.refuse_option("keepdims");
  const int64_t axis = call.integer("axis", 0);
  Value y = kFind(is_3 && !call.has("axis") ? reshape(x, Shape{-1}) : x, axis);
  if (call.flag("keepdims")) y = expand_dims(y, axis);
  return cast(y, to_dtype(call.text("dtype", is_3 ? "int32" : "int64")));
}

template <bool kIsSum>
Outputs build_scan(Call& call) {
  const Value x = operand_of(call);
  const bool is_flat = call.version().is_3() && !call.has("axis");
  return core::emit(kIsSum ? "Cumsum" : "Cumprod",
                    {is_flat ? reshape(x, Shape{-1}) : x, call.integer("axis", 0)},
                    {{"exclusive", call.flag("exclusive")}, {"reverse", call.flag("reverse")}});
}

/// An activation of Keras 3 that has the operation's own name.
Outputs build_named_activation(Call& call) {
  const Layer& layer = call.layer();
  const std::string name =
      layer.class_name == "TFOpLambda" ? call.text("function") : snake_case(layer.class_name);
  const Version keras_3{.numbers = {3, 0, 0}};
  return find_activation(name.substr(name.rfind('.') + 1), keras_3)(as_floating(operand_of(call)));
}

Outputs build_gelu(Call& call) {
  const Value x = as_floating(operand_of(call));
  if (!call.flag("approximate", call.version().is_3())) return gelu(x);
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(slope * (x + 0.044715 * x * x * x)));
}

Outputs build_elu(Call& call) {
  const Value x = as_floating(operand_of(call));
  const double alpha = call.number("alpha", 1);
  return alpha == 1 ? elu(x) : where(x > 0, x, alpha * elu(x));
}

Outputs build_normalize(Call& call) {
  const Value x = as_floating(operand_of(call));
  const bool is_3 = call.version().is_3();
  if (call.integer("order", 2) != 2) call.refuse_option("order");
  const double epsilon = call.number("epsilon", is_3 ? 1e-7 : 1e-12);
  const Value squares = sum(square(x), {call.integers("axis"), true});
  return x * rsqrt(maximum(squares, is_3 ? epsilon * epsilon : epsilon));
}

Outputs build_norm(Call& call) {
  const bool is_euclidean = !call.has("ord") || call.option("ord") == "euclidean" ||
                            (call.option("ord") == 2 && call.integers("axis").size() == 1);
  if (!is_euclidean) call.refuse_option("ord");
  return sqrt(sum(square(as_floating(operand_of(call))), reduction_of(call)));
}

Value negated(const Value& x) { return -x; }
Value truncated(const Value& x) { return where(x < 0, ceil(x), floor(x)); }
Value power_of_two(const Value& x) { return pow(2, x); }
Value is_not_a_number(const Value& x) { return core::emit("IsNan", {x}); }
Value is_infinite(const Value& x) { return core::emit("IsInf", {x}); }
Value is_finite_number(const Value& x) { return core::emit("IsFinite", {x}); }

constexpr LayerKind operation(std::string_view names, Outputs (*build)(Call&),
                              std::string_view parameters = "x|features") {
  return {names, "", build, false, parameters};
}

constexpr std::string_view kPair = "x|x1 y|x2";
constexpr std::string_view kReduced = "x|input_tensor axis|reduction_indices keepdims|keep_dims";

constexpr LayerKind kArithmeticOperations[] = {
    operation("add", binary<add>, kPair),
    operation("subtract", binary<subtract>, kPair),
    operation("multiply", binary<multiply>, kPair),
    operation("divide true_divide truediv", build_divide, kPair),
    operation("divide_no_nan", build_divide_no_nan, kPair),
    operation("floor_divide floordiv floor_div", binary<floor_divide>, kPair),
    operation("mod floormod", binary<mod>, kPair),
    operation("power pow", binary<pow>, kPair),
    operation("maximum", binary<maximum>, kPair),
    operation("minimum", binary<minimum>, kPair),
    operation("squared_difference", build_squared_difference, kPair),
    operation("equal eq", binary<equal>, "x|x1|self y|x2|other"),
    operation("not_equal ne", binary<not_equal>, "x|x1|self y|x2|other"),
    operation("less", binary<less>, kPair),
    operation("less_equal", binary<less_equal>, kPair),
    operation("greater", binary<less, true>, kPair),
    operation("greater_equal", binary<less_equal, true>, kPair),
    operation("logical_and", logical<logical_and>, kPair),
    operation("logical_or", logical<logical_or>, kPair),
    operation("logical_xor", logical<not_equal>, kPair),
    operation(
        "logical_not",
        [](Call& call) -> Outputs { return logical_not(cast(operand_of(call), DType::kBool)); }),
    operation("where", build_where, "condition x|x1 y|x2"),
    operation("clip clip_by_value", build_clip,
              "x|t low|x_min|clip_value_min high|x_max|clip_value_max"),
    operation("matmul", build_matmul,
              "x|x1|a y|x2|b transpose_a transpose_b adjoint_a adjoint_b a_is_sparse b_is_sparse"),
    operation("tensordot", build_tensordot, "x|x1|a y|x2|b axes"),
    operation("keras.dot", build_dot_product, kPair),
    operation("tf.add_n", build_sum_of_list, "x|inputs"),
    operation("keras.logaddexp", build_log_add_exp, kPair),
    operation("keras.arctan2", binary<atan2>, kPair),
    operation("tf.atan2", binary<atan2, true>, "y x"),
    {"keras.einsum", "subscripts", build_einsum, false, "*operands"},

    operation("abs absolute", unary<abs>),
    operation("negative", unary<negated>),
    operation("sign", unary<sign>),
    operation("square", unary<square>),
    operation("floor", floating_unary<floor>),
    operation("ceil", floating_unary<ceil>),
    operation("round", build_round, "x decimals"),
    operation("keras.trunc", floating_unary<truncated>),
    operation("keras.exp2", floating_unary<power_of_two>),
    operation("isnan is_nan", floating_unary<is_not_a_number>),
    operation("isinf is_inf", floating_unary<is_infinite>),
    operation("isfinite is_finite", floating_unary<is_finite_number>),
    operation("keras.nan_to_num", build_nan_to_num, "x nan posinf neginf"),
    operation("reciprocal", floating_unary<reciprocal>),
    operation("sqrt", floating_unary<sqrt>),
    operation("rsqrt", floating_unary<rsqrt>),
    operation("exp", floating_unary<exp>),
    operation("expm1", floating_unary<expm1>),
    operation("log", floating_unary<log>),
    operation("log1p", floating_unary<log1p>),
    operation("log2", floating_unary<log2>),
    operation("log10", floating_unary<log10>),
    operation("sin", floating_unary<sin>),
    operation("cos", floating_unary<cos>),
    operation("tan", floating_unary<tan>),
    operation("asin arcsin", floating_unary<asin>),
    operation("acos arccos", floating_unary<acos>),
    operation("atan arctan", floating_unary<atan>),
    operation("sinh", floating_unary<sinh>),
    operation("cosh", floating_unary<cosh>),
    operation("erf", floating_unary<erf>),

    operation("relu relu6 selu silu swish sigmoid tanh softplus softsign log_sigmoid hard_sigmoid "
              "hard_silu hard_tanh mish",
              build_named_activation),
    operation("gelu", build_gelu, "x|features approximate"),
    operation("elu", build_elu, "x|features alpha"),
    operation(
        "leaky_relu",
        [](Call& call) -> Outputs {
          return leaky_relu(operand_of(call), call.number("slope", 0.2));
        },
        "x|features slope|negative_slope|alpha"),
    operation(
        "softmax",
        [](Call& call) -> Outputs { return softmax(operand_of(call), call.integer("axis", -1)); },
        "x|logits axis"),
    operation(
        "log_softmax",
        [](Call& call) -> Outputs {
          return log_softmax(operand_of(call), call.integer("axis", -1));
        },
        "x|logits axis"),
    operation("keras.normalize", build_normalize, "x axis order epsilon"),
    operation("tf.l2_normalize", build_normalize, "x axis|dim epsilon"),
    operation("norm", build_norm, "x|tensor ord axis keepdims|keep_dims"),

    operation("sum reduce_sum", reduction<sum>, kReduced),
    operation("prod reduce_prod", reduction<prod>, kReduced),
    operation("max amax reduce_max", reduction<max>, kReduced),
    operation("min amin reduce_min", reduction<min>, kReduced),
    operation("var reduce_variance", reduction<variance_of>, kReduced),
    operation("std reduce_std", reduction<deviation_of>, kReduced),
    operation("logsumexp reduce_logsumexp", reduction<log_sum_exp>, kReduced),
    operation("mean reduce_mean", build_mean, kReduced),
    operation("all reduce_all", boolean_reduction<true>, kReduced),
    operation("any reduce_any", boolean_reduction<false>, kReduced),
    operation("argmax", position_of_extreme<argmax>, "x|input axis dtype|output_type keepdims"),
    operation("argmin", position_of_extreme<argmin>, "x|input axis dtype|output_type keepdims"),
    operation("cumsum", build_scan<true>, "x axis exclusive reverse"),
    operation("cumprod", build_scan<false>, "x axis exclusive reverse"),
    {"keras.average", "axis", build_mean, false, "x"},
    operation("keras.moments", build_moments, "x axis|axes keepdims synchronized"),
};

}  // namespace

LayerTable arithmetic_operations() { return kArithmeticOperations; }

}  // namespace tenon::keras
