#include "runtime/fusion/gated_activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

namespace tenon::core {
namespace {

using kernels::Binary;
using kernels::Term;
using kernels::Unary;

/// Constants that were rounded to float32 differ by this much from the exact ones.
bool is_close(double got, double wanted) {
  return std::abs(got - wanted) <= 2e-7 * std::abs(wanted);
}

class GateMatcher {
 public:
  explicit GateMatcher(std::span<const Term> terms) : terms_(terms) {}

  std::optional<Term> match(int32_t index) const {
    const Multiple whole = as_multiple(index);
    const Term& product = terms_[whole.of];
    for (int side = 0; side < 2 && is_binary(product, Binary::kMul); ++side) {
      const Multiple gate = as_multiple(product.operands[side]);
      const Multiple x = as_multiple(product.operands[1 - side]);
      const Term& shape = terms_[gate.of];
      const double factor = whole.factor * gate.factor;
      if (factor == 1 && is_unary(shape, Unary::kSigmoid) &&
          is_polynomial(shape.operands[0], x.of, {0, x.factor})) {
        return apply(Unary::kSwish, product.operands[1 - side]);
      }
      if (is_close(factor * x.factor, 1.0 / 6) && is_unary(shape, Unary::kRelu6) &&
          is_polynomial(shape.operands[0], x.of, {3, 1})) {
        return apply(Unary::kHardSwish, x.of);
      }
      if (factor * x.factor != 0.5) continue;
      if (const std::optional<Unary> gelu = as_gelu(shape, x.of)) return apply(*gelu, x.of);
    }
    return std::nullopt;
  }

 private:
  /// A term as a constant multiple of another.
  struct Multiple {
    double factor;
    int32_t of;
  };

  /// Its coefficients, from the constant one on.
  using Cubic = std::array<double, 4>;

  static Term apply(Unary function, int32_t operand) {
    return {.kind = Term::Kind::kUnary, .operands = {operand, -1}, .unary = function};
  }
  static bool is_unary(const Term& term, Unary function) {
    return term.kind == Term::Kind::kUnary && term.unary == function;
  }
  static bool is_binary(const Term& term, Binary function) {
    return term.kind == Term::Kind::kBinary && term.binary == function;
  }
  bool is_constant(int32_t index) const { return terms_[index].kind == Term::Kind::kConstant; }

  Multiple as_multiple(int32_t index) const {
    for (double factor = 1;;) {
      const Term& step = terms_[index];
      const auto [first, second] = step.operands;
      if (is_unary(step, Unary::kNeg)) {
        factor = -factor;
        index = first;
      } else if (is_binary(step, Binary::kDiv) && is_constant(second)) {
        factor /= terms_[second].number;
        index = first;
      } else if (is_binary(step, Binary::kMul) && (is_constant(first) || is_constant(second))) {
        factor *= terms_[is_constant(first) ? first : second].number;
        index = is_constant(first) ? second : first;
      } else {
        return {factor, index};
      }
    }
  }

  static std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
    Cubic product{};
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < b.size(); ++j) {
        if (a[i] == 0 || b[j] == 0) continue;
        if (i + j >= product.size()) return std::nullopt;
        product[i + j] += a[i] * b[j];
      }
    }
    return product;
  }

  /// A term as a polynomial of the term `x`, if it takes no more than `depth` operations in a row.
  std::optional<Cubic> as_cubic(int32_t index, int32_t x, int depth) const {
    if (index == x) return Cubic{0, 1};
    const Term& term = terms_[index];
    if (is_constant(index)) return Cubic{term.number};
    if (depth == 0 || term.operands[0] < 0) return std::nullopt;
    const std::optional<Cubic> a = as_cubic(term.operands[0], x, depth - 1);
    if (!a) return a;
    if (is_unary(term, Unary::kNeg)) return times(*a, {-1});
    if (is_unary(term, Unary::kSquare)) return times(*a, *a);
    if (is_unary(term, Unary::kCube)) {
      const std::optional<Cubic> square = times(*a, *a);
      return square ? times(*square, *a) : square;
    }
    if (term.kind != Term::Kind::kBinary) return std::nullopt;
    std::optional<Cubic> b = as_cubic(term.operands[1], x, depth - 1);
    if (!b) return b;
    if (term.binary == Binary::kMul) return times(*a, *b);
    if (term.binary == Binary::kDiv && is_constant(term.operands[1])) {
      return times(*a, {1 / b->front()});
    }
    if (term.binary != Binary::kAdd) return std::nullopt;
    std::ranges::transform(*a, *b, b->begin(), std::plus());
    return b;
  }

  bool is_polynomial(int32_t index, int32_t x, const Cubic& wanted) const {
    constexpr int kDeepest = 6;
    const std::optional<Cubic> found = as_cubic(index, x, kDeepest);
    return found && std::ranges::equal(*found, wanted, is_close);
  }

  /// The GELU whose gate is half of this.
  std::optional<Unary> as_gelu(const Term& gate, int32_t x) const {
    constexpr double kRootHalf = std::numbers::sqrt2 / 2;
    if (is_unary(gate, Unary::kErfc) && is_polynomial(gate.operands[0], x, {0, -kRootHalf})) {
      return Unary::kGelu;
    }
    for (int side = 0; side < 2 && is_binary(gate, Binary::kAdd); ++side) {
      if (!is_constant(gate.operands[side]) || terms_[gate.operands[side]].number != 1) continue;
      const Term& curve = terms_[gate.operands[1 - side]];
      if (is_unary(curve, Unary::kErf) && is_polynomial(curve.operands[0], x, {0, kRootHalf})) {
        return Unary::kGelu;
      }
      constexpr Cubic kArgument{0, kernels::kGeluSlope, 0,
                                kernels::kGeluSlope * kernels::kGeluCubic};
      if (is_unary(curve, Unary::kTanh) && is_polynomial(curve.operands[0], x, kArgument)) {
        return Unary::kTanhGelu;
      }
    }
    return std::nullopt;
  }

  std::span<const Term> terms_;
};

}  // namespace

std::optional<Term> as_gated_activation(std::span<const Term> terms, int32_t index) {
  return GateMatcher(terms).match(index);
}

}  // namespace tenon::core
