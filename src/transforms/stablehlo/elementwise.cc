#include "transforms/stablehlo/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::core::hlo {
namespace {

using enum Comparison;

bool is_bool(const Array& x) { return x.dtype() == DType::kBool; }
bool is_complex(const Array& x) { return kComplex.contains(x.dtype()); }
bool is_unsigned(const Array& x) { return kUnsigned.contains(x.dtype()); }
int bit_width(DType dtype) { return 8 * static_cast<int>(element_size(dtype)); }

DType integer_like(DType dtype, bool is_signed) {
  switch (element_size(dtype)) {
    case 1: return is_signed ? DType::kInt8 : DType::kUInt8;
    case 2: return is_signed ? DType::kInt16 : DType::kUInt16;
    case 4: return is_signed ? DType::kInt32 : DType::kUInt32;
    default: return is_signed ? DType::kInt64 : DType::kUInt64;
  }
}

/// The low bits of `pattern`, as a scalar of `x`'s integer dtype.
Array bits_like(const Array& x, uint64_t pattern) {
  return {constant(cast(Tensor::scalar(pattern), x.dtype()))};
}

Ints without_leading_spares(Ints layout) {
  layout.erase(layout.begin(), std::ranges::find_if(layout, [](int64_t a) { return a != kSpare; }));
  return layout;
}

/// Sizes that came from a shape operand are preferred, since a measured one keeps its tensor alive.
Sizes common_sizes(const Arrays& xs) {
  Sizes sizes;
  for (const Array& x : xs) {
    if (sizes.empty()) sizes = x.sizes;
    if (x.rank() == 0) continue;
    require(compatible(shape_for(sizes), shape_for(x.sizes)), "the operands are {} and {}",
            shape_for(sizes), shape_for(x.sizes));
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.sizes[axis].is_known() || (!sizes[axis].is_known() && !has_axis(x.layout, axis))) {
        sizes[axis] = x.sizes[axis];
      }
    }
  }
  return sizes;
}

/// The layout of an operand that varies along every axis that any does, if there is one.
Ints common_layout(const Arrays& xs, int64_t rank) {
  Ints varying = all_axes(rank);
  for (int64_t& axis : varying) {
    const auto varies = [&](const Array& x) { return has_axis(x.layout, axis); };
    if (std::ranges::none_of(xs, varies)) axis = kSpare;
  }
  const Ints* best = nullptr;
  for (const Array& x : xs) {
    const auto is_listed = [&](int64_t axis) { return axis == kSpare || has_axis(x.layout, axis); };
    if (std::ranges::all_of(varying, is_listed) &&
        (best == nullptr || x.layout.size() > best->size())) {
      best = &x.layout;
    }
  }
  return best != nullptr ? *best : without_leading_spares(varying);
}

Array part_of(std::string_view part, const Array& x) {
  return map(part, {x}, {{"Tout", x.dtype() == DType::kComplex64 ? f32 : f64}});
}

Array make_complex(const Arrays& x) {
  return map("Complex", x,
             {{"Tout", x.at(0).dtype() == f32 ? DType::kComplex64 : DType::kComplex128}});
}

Array extreme(const Arrays& x, bool is_maximum) {
  const Array& a = x.at(0);
  const Array& b = x.at(1);
  if (is_bool(a)) return is_maximum ? a | b : a & b;
  if (is_complex(a)) return select(compare(is_maximum ? kGe : kLe, a, b), a, b);
  const double neutral = (is_maximum ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (uniform_number(a) == neutral && a.rank() == b.rank()) return b;
  return map(is_maximum ? "Maximum" : "Minimum", x);
}

/// TensorFlow refuses to divide an integer by zero, where XLA gives `by_zero`.
Array divide_integers(std::string_view name, const Array& a, const Array& b, const Array& by_zero) {
  if (uniform_number(b).value_or(0) != 0) return map(name, {a, b});
  const Array is_zero = compare(kEq, b, like(b, 0));
  return select(is_zero, by_zero, map(name, {a, select(is_zero, like(b, 1), b)}));
}

Array divide(const Arrays& x) {
  if (!kInteger.contains(x.at(0).dtype())) return recognize(map("RealDiv", x));
  return divide_integers("TruncateDiv", x[0], x.at(1), bits_like(x[0], UINT64_MAX));
}

Array remainder(const Arrays& x) {
  const DType dtype = x.at(0).dtype();
  if (!kInteger.contains(dtype)) return map("TruncateMod", x);
  if (is_unsigned(x[0])) return divide_integers("FloorMod", x[0], x.at(1), x[0]);
  const DType wide = dtype == i64 ? i64 : i32;
  const Array a = cast_to(x[0], wide);
  return cast_to(divide_integers("TruncateMod", a, cast_to(x.at(1), wide), a), dtype);
}

/// An integer to a negative power is zero, unless it is 1 or -1.
Array power(const Arrays& x) {
  if (!kInteger.contains(x.at(0).dtype())) return map("Pow", x);
  const Array base = cast_to(x[0], i64);
  const Array exponent = cast_to(x.at(1), i64);
  const Array raised = map("Pow", {base, exponent & bits_like(exponent, INT64_MAX)});
  const Array vanishes =
      compare(kLt, x[1], like(x[1], 0)) & compare(kNe, map("Abs", {base}), like(base, 1));
  return cast_to(select(vanishes, like(base, 0), raised), x[0].dtype());
}

/// TensorFlow clamps the count, while XLA shifts everything out.
Array shift(std::string_view name, const Arrays& x, bool keeps_sign) {
  const DType dtype = x.at(0).dtype();
  const DType working = name == "LeftShift" ? dtype : integer_like(dtype, keeps_sign);
  const int width = bit_width(dtype);
  const auto shifted = [&](const Array& count) {
    return cast_to(map(name, {cast_to(x[0], working), cast_to(count, working)}), dtype);
  };
  if (const double known = uniform_number(x.at(1)).value_or(-1); known >= 0 && known < width) {
    return shifted(x[1]);
  }
  const Array count = cast_to(x[1], integer_like(dtype, false));
  const Array fits = compare(kLt, count, like(count, width));
  if (keeps_sign) return shifted(select(fits, count, like(count, width - 1)));
  return select(fits, shifted(count), like(x[0], 0));
}

/// Adds up neighbouring bits, then pairs, then nibbles and so on.
Array count_ones(const Array& x) {
  Array counts = cast_to(x, integer_like(x.dtype(), false));
  for (int width = 1; width < bit_width(x.dtype()); width *= 2) {
    const Array mask = bits_like(counts, UINT64_MAX / ((uint64_t{1} << width) + 1));
    counts = (counts & mask) + (counts >> width & mask);
  }
  return cast_to(counts, x.dtype());
}

Array count_leading_zeros(const Arrays& x) {
  Array smeared = x.at(0);
  for (int width = 1; width < bit_width(x[0].dtype()); width *= 2)
    smeared = smeared | smeared >> width;
  return count_ones(~smeared);
}

Array angle_of(const Arrays& x) {
  if (!is_complex(x.at(0))) return map("Atan2", x);
  const Array i{constant(cast(Tensor::scalar(complex128(0, 1)), x[0].dtype()))};
  const Array radius = map("Sqrt", {x[0] * x[0] + x.at(1) * x[1]});
  return map("Neg", {i}) * map("Log", {map("RealDiv", {x[1] + i * x[0], radius})});
}

Array cube_root(const Arrays& x) {
  const Array wide = cast_to(x.at(0), f64);
  const Array root = map("Pow", {map("Abs", {wide}), like(wide, 1.0 / 3)});
  return cast_to(map("Sign", {wide}) * root, x[0].dtype());
}

Array round_away_from_zero(const Arrays& x) {
  const Array even = map("Rint", x);
  const Array half = like(even, 0.5);
  const Array is_tie = compare(kEq, map("Abs", {x[0] - even}), half);
  return select(is_tie, x[0] + map("Sign", x) * half, even);
}

struct NamedRule {
  std::string_view name;
  ElementwiseRule rule;
};

template <size_t kLength>
struct OpName {
  constexpr OpName(const char (&given)[kLength]) { std::copy_n(given, kLength, text); }
  char text[kLength];
};

template <OpName kOp>
Array same_as(const Arrays& x) {
  return map(kOp.text, x);
}

constexpr NamedRule kElementwiseRules[] = {
    {"abs",
     [](const Arrays& x) {
       if (is_complex(x.at(0))) return part_of("ComplexAbs", x[0]);
       return is_unsigned(x[0]) ? x[0] : map("Abs", x);
     }},
    {"add", [](const Arrays& x) { return x.at(0) + x.at(1); }},
    {"and", [](const Arrays& x) { return x.at(0) & x.at(1); }},
    {"atan2", angle_of},
    {"cbrt", cube_root},
    {"ceil", same_as<"Ceil">},
    {"clamp",
     [](const Arrays& x) { return extreme({extreme({x.at(1), x[0]}, true), x.at(2)}, false); }},
    {"complex", make_complex},
    {"cosine", same_as<"Cos">},
    {"count_leading_zeros", count_leading_zeros},
    {"divide", divide},
    {"exponential", same_as<"Exp">},
    {"exponential_minus_one", same_as<"Expm1">},
    {"floor", same_as<"Floor">},
    {"imag",
     [](const Arrays& x) {
       return is_complex(x.at(0)) ? part_of("Imag", x[0]) : broadcast(like(x[0], 0), x[0].sizes);
     }},
    {"is_finite", same_as<"IsFinite">},
    {"log", same_as<"Log">},
    {"log_plus_one", same_as<"Log1p">},
    {"logistic", same_as<"Sigmoid">},
    {"maximum", [](const Arrays& x) { return extreme(x, true); }},
    {"minimum", [](const Arrays& x) { return extreme(x, false); }},
    {"multiply", [](const Arrays& x) { return x.at(0) * x.at(1); }},
    {"negate",
     [](const Arrays& x) { return is_unsigned(x.at(0)) ? like(x[0], 0) - x[0] : map("Neg", x); }},
    {"not", [](const Arrays& x) { return ~x.at(0); }},
    {"or", [](const Arrays& x) { return x.at(0) | x.at(1); }},
    {"popcnt", [](const Arrays& x) { return count_ones(x.at(0)); }},
    {"power", power},
    {"real", [](const Arrays& x) { return is_complex(x.at(0)) ? part_of("Real", x[0]) : x[0]; }},
    {"remainder", remainder},
    {"round_nearest_afz", round_away_from_zero},
    {"round_nearest_even", same_as<"Round">},
    {"rsqrt", same_as<"Rsqrt">},
    {"select", [](const Arrays& x) { return recognize(select(x.at(0), x.at(1), x.at(2))); }},
    {"shift_left", [](const Arrays& x) { return shift("LeftShift", x, false); }},
    {"shift_right_arithmetic", [](const Arrays& x) { return shift("RightShift", x, true); }},
    {"shift_right_logical", [](const Arrays& x) { return shift("RightShift", x, false); }},
    {"sign",
     [](const Arrays& x) {
       return is_unsigned(x.at(0)) ? map("Minimum", {x[0], like(x[0], 1)}) : map("Sign", x);
     }},
    {"sine", same_as<"Sin">},
    {"sqrt", same_as<"Sqrt">},
    {"subtract", same_as<"Sub">},
    {"tan", same_as<"Tan">},
    {"tanh", same_as<"Tanh">},
    {"xor", [](const Arrays& x) { return x.at(0) ^ x.at(1); }},
};

}  // namespace

Array map(std::string_view name, const Arrays& xs, const Attrs& attrs) {
  const Sizes sizes = common_sizes(xs);
  Ints layout = common_layout(xs, std::ssize(sizes));
  std::vector<Input> inputs;
  for (const Array& x : xs) {
    Ints own = layout;
    for (int64_t& axis : own) axis = has_axis(x.layout, axis) ? axis : kSpare;
    own = without_leading_spares(own);
    const bool fits = x.layout.size() <= layout.size() && without_leading_spares(x.layout) == own;
    inputs.emplace_back(fits ? x.data : arranged(x, own));
  }
  for (int64_t& axis : layout) axis = axis != kSpare && sizes[axis] == 1 ? kSpare : axis;
  return {op(name, inputs, attrs), layout, sizes};
}

Array operator+(const Array& a, const Array& b) {
  return is_bool(a) ? a | b : map("AddV2", {a, b});
}
Array operator-(const Array& a, const Array& b) { return map("Sub", {a, b}); }
Array operator*(const Array& a, const Array& b) { return is_bool(a) ? a & b : map("Mul", {a, b}); }
Array operator&(const Array& a, const Array& b) {
  return map(is_bool(a) ? "LogicalAnd" : "BitwiseAnd", {a, b});
}
Array operator|(const Array& a, const Array& b) {
  return map(is_bool(a) ? "LogicalOr" : "BitwiseOr", {a, b});
}
Array operator^(const Array& a, const Array& b) {
  return map(is_bool(a) ? "NotEqual" : "BitwiseXor", {a, b});
}
Array operator~(const Array& x) { return map(is_bool(x) ? "LogicalNot" : "Invert", {x}); }
Array operator<<(const Array& x, int count) { return map("LeftShift", {x, like(x, count)}); }
Array operator>>(const Array& x, int count) { return map("RightShift", {x, like(x, count)}); }

Array select(const Array& condition, const Array& yes, const Array& no) {
  return map("SelectV2", {condition, yes, no});
}

Array cast_to(const Array& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Array result = map("Cast", {x}, {{"DstT", dtype}});
  if (kIndex.contains(x.dtype()) && kIndex.contains(dtype)) {
    result.elements = x.rank() == 0 ? elements_of(x) : x.elements;
  }
  return result;
}

Array convert(const Array& x, DType dtype) {
  if (is_complex(x) && !kComplex.contains(dtype)) return convert(part_of("Real", x), dtype);
  if (!kFloating.contains(x.dtype()) || !kInteger.contains(dtype)) return cast_to(x, dtype);
  const Array wide = cast_to(x, x.dtype() == f64 ? f64 : f32);
  const bool is_signed = kSigned.contains(dtype);
  const int digits = bit_width(dtype) - (is_signed ? 1 : 0);
  const double bound = std::ldexp(1, digits);
  const Array number = select(map("IsNan", {wide}), like(wide, 0), wide);
  const Array whole = cast_to(map("Maximum", {number, like(wide, is_signed ? -bound : 0)}), dtype);
  const Array highest = bits_like(whole, UINT64_MAX >> (64 - digits));
  return select(compare(kGe, wide, like(wide, bound)), highest, whole);
}

Array bitcast(const Array& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Attrs attrs{{"type", dtype}};
  const int from = bit_width(x.dtype());
  const int to = bit_width(dtype);
  if (from == to) return map("Bitcast", {x}, attrs);
  Sizes sizes = x.sizes;
  sizes.resize(from > to ? sizes.size() + 1 : sizes.size() - 1, from / to);
  return Array::of(op("Bitcast", {dense(x)}, attrs), sizes);
}

Array reduce_precision(const Array& x, int64_t exponent_bits, int64_t mantissa_bits) {
  require(kFloating.contains(x.dtype()) && exponent_bits > 0 && mantissa_bits >= 0,
          "cannot keep {} and {} bits of {}", exponent_bits, mantissa_bits, x.dtype());
  const DType dtype = x.dtype();
  const int width = bit_width(dtype);
  const int mantissa = dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == DType::kFloat16 ? 10 : 7;
  const int exponent = width - 1 - mantissa;
  Array bits = bitcast(x, integer_like(dtype, false));
  const auto pattern = [&](uint64_t value) { return bits_like(bits, value); };
  if (mantissa_bits < mantissa) {
    // Adding just under half a step, and the last bit that stays, rounds ties to even.
    const int dropped = mantissa - static_cast<int>(mantissa_bits);
    const uint64_t step = uint64_t{1} << dropped;
    bits = (bits + pattern(step / 2 - 1) + (bits >> dropped & pattern(1))) & pattern(0 - step);
  }
  if (exponent_bits < exponent) {
    const uint64_t bias = (uint64_t{1} << (exponent - 1)) - 1;
    const uint64_t reach = (uint64_t{1} << (exponent_bits - 1)) - 1;
    const Array infinity = pattern((2 * bias + 1) << mantissa);
    const Array scale = bits & infinity;
    const Array sign = bits & pattern(uint64_t{1} << (width - 1));
    bits = select(compare(kGt, scale, pattern((bias + reach) << mantissa)), sign | infinity, bits);
    bits = select(compare(kLe, scale, pattern((bias - reach) << mantissa)), sign, bits);
  }
  return select(map("IsNan", {x}), x, bitcast(bits, dtype));
}

Array compare(Comparison how, const Array& a, const Array& b) {
  constexpr std::array kOps{"Equal", "NotEqual", "GreaterEqual", "Greater", "LessEqual", "Less"};
  const char* name = kOps.at(static_cast<size_t>(how));
  if (how == kEq || how == kNe) return map(name, {a, b});
  if (is_bool(a)) return map(name, {cast_to(a, i32), cast_to(b, i32)});
  if (!is_complex(a)) return map(name, {a, b});
  const Arrays reals{part_of("Real", a), part_of("Real", b)};
  return select(map("Equal", reals), map(name, {part_of("Imag", a), part_of("Imag", b)}),
                map(name, reals));
}

Array total_order_key(const Array& x) {
  if (!kFloating.contains(x.dtype())) return x;
  const int width = bit_width(x.dtype());
  const Array bits = bitcast(x, integer_like(x.dtype(), true));
  return bits ^ (bits >> (width - 1) & bits_like(bits, UINT64_MAX >> (65 - width)));
}

ElementwiseRule find_elementwise(std::string_view name) {
  const NamedRule* found = std::ranges::find(kElementwiseRules, name, &NamedRule::name);
  return found != std::end(kElementwiseRules) ? found->rule : nullptr;
}

}  // namespace tenon::core::hlo
