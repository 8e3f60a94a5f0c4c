// Ops that make evenly spaced numbers.
#include <cmath>
#include <limits>

#include "ops/array/moves.h"
#include "ops/vjp_tools.h"

namespace tenon::core {
namespace {

/// A known scalar parameter, converted to `T`.
template <class T>
T number(const OpContext& op, int input) {
  return cast(*op.value(input), kDTypeOf<T>).template item<T>();
}

/// `value` with the precision of `dtype`. A range's length hangs on the rounding of each step.
template <class T>
T rounded(T value, DType dtype) {
  return cast(cast(Tensor::scalar(value), dtype), kDTypeOf<T>).template item<T>();
}

template <class T>
int64_t range_length(const OpContext& op) {
  const T start = number<T>(op, 0);
  const T limit = number<T>(op, 1);
  const T delta = number<T>(op, 2);
  require(delta != 0, "delta must not be zero");
  require(delta > 0 ? start <= limit : start >= limit, "steps of {} do not lead from {} to {}",
          delta, start, limit);
  const auto checked = [&](auto length) {
    require(length < static_cast<decltype(length)>(std::numeric_limits<int64_t>::max()),
            "the range from {} to {} in steps of {} is too large", start, limit, delta);
    return static_cast<int64_t>(length);
  };
  if constexpr (std::is_integral_v<T>) {
    // The distance may not fit a signed number.
    const auto distance = static_cast<uint64_t>(delta > 0 ? limit - start : start - limit);
    const auto step = static_cast<uint64_t>(delta > 0 ? delta : -delta);
    return checked(distance / step + (distance % step != 0 ? 1 : 0));
  } else {
    const T distance = rounded(limit - start, op.dtype(0));
    return checked(std::ceil(std::abs(rounded(distance / delta, op.dtype(0)))));
  }
}

void infer_range(Infer& op) {
  expect_single(op, 0, "start");
  expect_single(op, 1, "limit");
  expect_single(op, 2, "delta");
  if (op.value(0) == nullptr || op.value(1) == nullptr || op.value(2) == nullptr) {
    return op.set_output(0, {kUnknown});
  }
  const DType dtype = op.dtype(0);
  op.set_output(0, {kInteger.contains(dtype)   ? range_length<int64_t>(op)
                    : dtype == DType::kFloat64 ? range_length<double>(op)
                                               : range_length<float>(op)});
}

template <class T>
void fill_steps(std::span<T> values, T start, T step) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<T>(i) * step;
}

void run_range(Run& op) {
  if (kHalves.contains(op.dtype(0))) {
    Tensor wide = op.temporary(DType::kFloat32, op.output_shape(0));
    fill_steps(wide.values<float>(), number<float>(op, 0), number<float>(op, 2));
    return convert_elements(wide, op.output(0));
  }
  visit_real(op.dtype(0), [&]<class T>() {
    fill_steps(op.output(0).values<T>(), op.input(0).item<T>(), op.input(2).item<T>());
  });
}

void vjp_range(Vjp& op) {
  const Value dy = op.cotangent(0);
  set_total_gradient(op, 0, [&] { return op.cotangent(0); });
  op.set_zero_gradient(1);
  set_total_gradient(op, 2, [&] { return dy * cast(numbered(sizes_of(dy)), dy.dtype()); });
}

void infer_linspace(Infer& op) {
  expect_single(op, 0, "start");
  expect_single(op, 1, "stop");
  const std::optional<int64_t> count = op.integer(2);
  require(count.value_or(1) > 0, "num must be positive, but is {}", count.value_or(1));
  op.set_output(0, {count.value_or(kUnknown)});
}

void run_linspace(Run& op) {
  visit_floating(op.dtype(0), [&]<class T>() {
    const T start = op.input(0).item<T>();
    const T stop = op.input(1).item<T>();
    const std::span values = op.output(0).values<T>();
    if (values.size() > 1) {
      fill_steps(values, start, (stop - start) / static_cast<T>(values.size() - 1));
      values.back() = stop;
    }
    values.front() = start;
  });
}

void vjp_linspace(Vjp& op) {
  const Value dy = op.cotangent(0);
  const Value progress = emit("LinSpace", {0, 1, op.input(2)}, {{"T", dy.dtype()}});
  set_total_gradient(op, 0, [&] { return dy * (1 - progress); });
  set_total_gradient(op, 1, [&] { return dy * progress; });
}

}  // namespace

void register_sequence_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx) "
                 "where Tidx: floating | signed | uint16 | uint32 = int32",
       .infer = infer_range,
       .run = run_range,
       .native_halves = true,
       .vjp = vjp_range},
      {.schema = "LinSpace(start: T, stop: T, num: Tidx) -> (output: T) "
                 "where T: floating, Tidx: index = int32",
       .infer = infer_linspace,
       .run = run_linspace,
       .vjp = vjp_linspace},
  });
}

}  // namespace tenon::core
