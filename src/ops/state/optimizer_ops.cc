// Ops that take one step of an optimiser, on a variable and the slots that go with it.

// Eigen's quicker square root is a few bits off, and flushes the smallest squares to zero.
#define EIGEN_FAST_MATH 0

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <functional>

#include "kernels/accumulate.h"
#include "ops/registry.h"
#include "ops/state/row_updates.h"
#include "ops/state/variable_rules.h"

namespace tenon::core {
namespace {

constexpr int kMostVariables = 3;
constexpr int kMostInputs = 10;

/// The op's inputs with the variables' values in place of their handles.
using Operands = std::array<Tensor, kMostInputs>;
/// The values of the variables, while they are locked.
using Values = std::array<Tensor*, kMostVariables>;

/// A range of elements, short enough to stay in the cache while a rule passes over it again.
struct Stretch {
  int64_t begin;
  int64_t count;
  /// Where their gradients begin, which differs if the gradient has only some of the rows.
  int64_t gradient_begin;
};

template <class T>
struct Step {
  Operands& operands;
  bool option;
  int gradient;
  Stretch stretch;

  auto array(int input) const {
    const int64_t begin = input == gradient ? stretch.gradient_begin : stretch.begin;
    return Eigen::ArrayX<T>::Map(operands[input].data<T>() + begin, stretch.count);
  }
  T scalar(int input) const { return *operands[input].data<T>(); }
};

/// The variables come first among an op's inputs. All the rest but the gradient are scalars.
struct Signature {
  int variables;
  int gradient;
  /// The attribute that a rule sees as `Step::option`, if there is one.
  std::string_view option = {};
  /// Whether a row whose gradient is zeros changes all the same, as it does with momentum.
  bool moves_all_rows = true;
};

struct GradientDescent {
  static constexpr Signature kSignature = {.variables = 1, .gradient = 2, .moves_all_rows = false};

  template <class T>
  static void apply(const Step<T>& step) {
    step.array(0) -= step.array(2) * step.scalar(1);
  }
};

struct Momentum {
  static constexpr Signature kSignature = {.variables = 2, .gradient = 3, .option = "use_nesterov"};

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), velocity = step.array(1), gradient = step.array(3);
    const T rate = step.scalar(2), momentum = step.scalar(4);
    velocity = velocity * momentum + gradient;
    if (step.option) {
      weights -= gradient * rate + velocity * momentum * rate;
    } else {
      weights -= velocity * rate;
    }
  }
};

struct KerasMomentum {
  static constexpr Signature kSignature = Momentum::kSignature;

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), velocity = step.array(1), gradient = step.array(3);
    const T rate = step.scalar(2), momentum = step.scalar(4);
    velocity = velocity * momentum - gradient * rate;
    if (step.option) {
      weights += velocity * momentum - gradient * rate;
    } else {
      weights += velocity;
    }
  }
};

template <bool kHasEpsilon>
struct Adagrad {
  static constexpr Signature kSignature = {.variables = 2,
                                           .gradient = kHasEpsilon ? 4 : 3,
                                           .option = "update_slots",
                                           .moves_all_rows = false};

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), squares = step.array(1);
    const auto gradient = step.array(kSignature.gradient);
    const T rate = step.scalar(2), epsilon = kHasEpsilon ? step.scalar(3) : T(0);
    if (step.option) squares += gradient.square();
    weights -= gradient * rate / (squares.sqrt() + epsilon);
  }
};

struct RmsProp {
  static constexpr Signature kSignature = {.variables = 3, .gradient = 7};

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), squares = step.array(1), velocity = step.array(2);
    const auto gradient = step.array(7);
    const T rate = step.scalar(3), decay = step.scalar(4);
    const T momentum = step.scalar(5), epsilon = step.scalar(6);
    squares += (gradient.square() - squares) * (T(1) - decay);
    velocity = velocity * momentum + gradient * rate / (squares + epsilon).sqrt();
    weights -= velocity;
  }
};

struct Adadelta {
  static constexpr Signature kSignature = {.variables = 3, .gradient = 6};

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), squares = step.array(1), change_squares = step.array(2);
    const auto gradient = step.array(6);
    const T rate = step.scalar(3), decay = step.scalar(4), epsilon = step.scalar(5);
    for (int64_t i = 0; i < gradient.size(); ++i) {
      squares[i] = squares[i] * decay + gradient[i] * gradient[i] * (T(1) - decay);
      const T change =
          std::sqrt(change_squares[i] + epsilon) / std::sqrt(squares[i] + epsilon) * gradient[i];
      weights[i] -= change * rate;
      change_squares[i] = change_squares[i] * decay + change * change * (T(1) - decay);
    }
  }
};

struct Adam {
  static constexpr Signature kSignature = {.variables = 3, .gradient = 9, .option = "use_nesterov"};

  template <class T>
  static void apply(const Step<T>& step) {
    auto weights = step.array(0), mean = step.array(1), squares = step.array(2);
    const auto gradient = step.array(9);
    const T beta1_power = step.scalar(3), beta2_power = step.scalar(4);
    const T rate = step.scalar(5) * std::sqrt(T(1) - beta2_power) / (T(1) - beta1_power);
    const T beta1 = step.scalar(6), beta2 = step.scalar(7), epsilon = step.scalar(8);
    if constexpr (std::is_same_v<T, float>) {
      if (!step.option) {
        return kernels::adam_step({rate, beta1, beta2, epsilon}, gradient.data(), weights.data(),
                                  mean.data(), squares.data(), step.stretch.count);
      }
    }
    mean += (gradient - mean) * (T(1) - beta1);
    squares += (gradient.square() - squares) * (T(1) - beta2);
    if (step.option) {
      weights -= (gradient * (T(1) - beta1) + mean * beta1) * rate / (squares.sqrt() + epsilon);
    } else {
      weights -= mean * rate / (squares.sqrt() + epsilon);
    }
  }
};

using ApplyRule = void (*)(Operands& operands, bool option, const Stretch& stretch);

template <class Rule>
void apply_rule(Operands& operands, bool option, const Stretch& stretch) {
  visit_inexact(operands[0].dtype(), [&]<class T>() {
    Rule::apply(Step<T>{operands, option, Rule::kSignature.gradient, stretch});
  });
}

/// Whether the op's last input lists the rows that its gradient is for.
bool has_row_indices(const OpContext& op) { return op.node().def->is_internal(); }

bool is_lazy(const Node& node) {
  const AttrValue* lazy = node.attrs.find(kLazyUpdate);
  return lazy != nullptr && lazy->holds<bool>() && lazy->get<bool>();
}

void infer_step(Infer& op, const Signature& signature) {
  for (int i = signature.variables; i < op.input_count() - (has_row_indices(op) ? 1 : 0); ++i) {
    if (i != signature.gradient) with_rank(op.shape(i), 0, "each of the optimiser's parameters");
  }
  infer_reference(op);
}

// Locks the variables from the lowest address up, so that two steps never wait for each other.
void lock_variables(Run& op, const Signature& signature, std::span<int> left, Values& values,
                    FunctionRef<void()> then) {
  if (left.empty()) return then();
  const auto address = [&](int input) { return &variable_at(op, input); };
  std::iter_swap(left.begin(), std::ranges::min_element(left, std::less(), address));
  Variable& variable = variable_at(op, left.front());
  require(std::ranges::count(left, &variable, address) == 1, "the variable '{}' is given twice",
          variable.name());
  variable.update(op.dtype(signature.gradient), [&](Tensor& value) {
    Shape gradient = op.shape(signature.gradient);
    if (has_row_indices(op) && value.rank() > 0) gradient.set(0, value.shape()[0]);
    require(value.shape() == gradient,
            "the variable '{}' has the shape {}, but the gradient has {}", variable.name(),
            value.shape(), gradient);
    values[left.front()] = &value;
    lock_variables(op, signature, left.subspan(1), values, then);
  });
}

constexpr int64_t kChunk = 1024;
constexpr double kCyclesPerElement = 2;

bool is_all_zeros(const Tensor& tensor, int64_t begin, int64_t count) {
  return visit_inexact(tensor.dtype(), [&]<class T>() {
    return std::ranges::all_of(tensor.values<T>().subspan(begin, count),
                               [](T x) { return x == T(0); });
  });
}

/// Calls `apply` for the rows that the op lists, or else for all. A lazy step skips those whose
/// gradient is zeros.
void for_updated_rows(Run& op, const Values& variables, int variable_count, const Tensor& gradient,
                      FunctionRef<void(const Stretch&)> apply) {
  if (gradient.size() == 0) return;
  const int64_t count = gradient.rank() == 0 ? 1 : gradient.shape()[0];
  const int64_t width = gradient.size() / count;
  const int64_t* rows =
      has_row_indices(op) ? op.input(op.input_count() - 1).data<int64_t>() : nullptr;
  for (const Tensor* variable : std::span(variables).first(rows != nullptr ? variable_count : 0)) {
    const int64_t last = *std::max_element(rows, rows + count);
    require(last < variable->size() / width,
            "the gradient has a row {}, but the variable's shape is {}", last, variable->shape());
  }
  const bool skips_zeros = is_lazy(op.node());
  op.threads().for_ranges(count, kCyclesPerElement * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (skips_zeros && is_all_zeros(gradient, i * width, width)) continue;
      apply({(rows != nullptr ? rows[i] : i) * width, width, i * width});
    }
  });
}

void run_step(Run& op, const Signature& signature, ApplyRule apply) {
  const bool option =
      op.prepared([&] { return !signature.option.empty() && op.attr<bool>(signature.option); });
  const bool is_half = kHalves.contains(op.dtype(signature.gradient));

  std::array<int, kMostVariables> order = {0, 1, 2};
  Values values = {};
  lock_variables(op, signature, std::span(order).first(signature.variables), values, [&] {
    Operands operands;
    for (int i = 0; i < op.input_count() - (has_row_indices(op) ? 1 : 0); ++i) {
      const Tensor& given = i < signature.variables ? *values[i] : op.input(i);
      operands[i] = is_half ? cast(given, DType::kFloat32) : given;
    }
    if (has_row_indices(op) || is_lazy(op.node())) {
      for_updated_rows(op, values, signature.variables, operands[signature.gradient],
                       [&](const Stretch& row) { apply(operands, option, row); });
    } else {
      op.threads().for_ranges(
          values[0]->size(), kCyclesPerElement, [&](int64_t begin, int64_t end) {
            for (; begin < end; begin += kChunk)
              apply(operands, option, {begin, std::min(kChunk, end - begin), begin});
          });
    }
    for (int i = 0; is_half && i < signature.variables; ++i)
      convert_elements(operands[i], *values[i]);
  });
  pass_reference(op);
}

template <class Rule>
constexpr OpDef optimizer(std::string_view schema) {
  return {.schema = schema,
          .infer = [](Infer& op) { infer_step(op, Rule::kSignature); },
          .run = [](Run& op) { run_step(op, Rule::kSignature, apply_rule<Rule>); },
          .effect = Effect::kWrite};
}

/// A step that can be taken on some rows alone.
struct RowRule {
  std::string_view op;
  Signature signature;
  ApplyRule apply;
};

template <class Rule>
constexpr RowRule row_rule(std::string_view op) {
  return {op, Rule::kSignature, apply_rule<Rule>};
}

constexpr RowRule kRowRules[] = {
    row_rule<GradientDescent>("ResourceApplyGradientDescent"),
    row_rule<Momentum>("ResourceApplyMomentum"),
    row_rule<KerasMomentum>("ResourceApplyKerasMomentum"),
    row_rule<Adagrad<false>>("ResourceApplyAdagrad"),
    row_rule<Adagrad<true>>("ResourceApplyAdagradV2"),
    row_rule<RmsProp>("ResourceApplyRMSProp"),
    row_rule<Adam>("ResourceApplyAdam"),
};

/// Null if there is none.
const RowRule* find_row_rule(std::string_view op) {
  const RowRule* found = std::ranges::find(kRowRules, op, &RowRule::op);
  return found != std::end(kRowRules) ? found : nullptr;
}

constexpr OpDef kApplyToRows{
    .schema = "_ApplyToRows(inputs: Tin, indices: int64) -> () where Tin: list(type), op: string",
    .infer =
        [](Infer& op) { infer_step(op, find_row_rule(op.attr<std::string>("op"))->signature); },
    .run =
        [](Run& op) {
          const RowRule& rule = *find_row_rule(op.attr<std::string>("op"));
          run_step(op, rule.signature, rule.apply);
        },
    .effect = Effect::kWrite,
};

}  // namespace

int gradient_of_row_update(const Node& node) {
  const RowRule* rule = find_row_rule(node.op);
  const bool skips_zeros = rule != nullptr && (!rule->signature.moves_all_rows || is_lazy(node));
  return skips_zeros ? rule->signature.gradient : -1;
}

Node update_of_rows(const Node& node, Output indices, Output values) {
  const Signature& signature = find_row_rule(node.op)->signature;
  Node update =
      make_node("_ApplyToRows", node.inputs, {{"op", node.op}, {kLazyUpdate, is_lazy(node)}});
  if (!signature.option.empty())
    update.attrs.set(signature.option, node.attr_value(signature.option));
  update.inputs[signature.gradient] = values;
  update.inputs.push_back(indices);
  return update;
}

void register_optimizer_ops(OpRegistry& registry) {
  registry.add({
      kApplyToRows,
      optimizer<GradientDescent>(
          "ApplyGradientDescent(var: Ref(T), alpha: T, delta: T) -> (out: Ref(T)) "
          "where T: inexact, use_locking: bool = false"),
      optimizer<GradientDescent>(
          "ResourceApplyGradientDescent(var: resource, alpha: T, delta: T) -> () "
          "where T: inexact, use_locking: bool = false"),
      optimizer<Momentum>(
          "ApplyMomentum(var: Ref(T), accum: Ref(T), lr: T, grad: T, momentum: T) -> (out: Ref(T)) "
          "where T: inexact, use_locking: bool = false, use_nesterov: bool = false"),
      optimizer<Momentum>(
          "ResourceApplyMomentum(var: resource, accum: resource, lr: T, grad: T, momentum: T) -> "
          "() "
          "where T: inexact, use_locking: bool = false, use_nesterov: bool = false"),
      optimizer<KerasMomentum>(
          "ResourceApplyKerasMomentum(var: resource, accum: resource, lr: T, grad: T, momentum: T) "
          "-> () where T: inexact, use_locking: bool = false, use_nesterov: bool = false"),
      optimizer<Adagrad<false>>(
          "ApplyAdagrad(var: Ref(T), accum: Ref(T), lr: T, grad: T) -> (out: Ref(T)) "
          "where T: inexact, use_locking: bool = false, update_slots: bool = true"),
      optimizer<Adagrad<false>>(
          "ResourceApplyAdagrad(var: resource, accum: resource, lr: T, grad: T) -> () "
          "where T: inexact, use_locking: bool = false, update_slots: bool = true"),
      optimizer<Adagrad<true>>(
          "ResourceApplyAdagradV2(var: resource, accum: resource, lr: T, epsilon: T, grad: T) -> "
          "() "
          "where T: inexact, use_locking: bool = false, update_slots: bool = true"),
      optimizer<RmsProp>(
          "ApplyRMSProp(var: Ref(T), ms: Ref(T), mom: Ref(T), lr: T, rho: T, momentum: T, "
          "epsilon: T, grad: T) -> (out: Ref(T)) where T: inexact, use_locking: bool = false"),
      optimizer<RmsProp>(
          "ResourceApplyRMSProp(var: resource, ms: resource, mom: resource, lr: T, rho: T, "
          "momentum: T, epsilon: T, grad: T) -> () where T: inexact, use_locking: bool = false"),
      optimizer<Adadelta>(
          "ApplyAdadelta(var: Ref(T), accum: Ref(T), accum_update: Ref(T), lr: T, rho: T, "
          "epsilon: T, grad: T) -> (out: Ref(T)) where T: inexact, use_locking: bool = false"),
      optimizer<Adadelta>(
          "ResourceApplyAdadelta(var: resource, accum: resource, accum_update: resource, lr: T, "
          "rho: T, epsilon: T, grad: T) -> () where T: inexact, use_locking: bool = false"),
      optimizer<Adam>(
          "ApplyAdam(var: Ref(T), m: Ref(T), v: Ref(T), beta1_power: T, beta2_power: T, lr: T, "
          "beta1: T, beta2: T, epsilon: T, grad: T) -> (out: Ref(T)) "
          "where T: inexact, use_locking: bool = false, use_nesterov: bool = false"),
      optimizer<Adam>("ResourceApplyAdam(var: resource, m: resource, v: resource, beta1_power: T, "
                      "beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T) -> () "
                      "where T: inexact, use_locking: bool = false, use_nesterov: bool = false"),
  });
}

}  // namespace tenon::core
