// Changing the dtype of a tensor.
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/convert.h"
#include "ops/math/elementwise.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"
#include "tensor/quantized.h"

namespace tenon::core {
namespace {

/// Bits of precision, or zero for a dtype that is not inexact.
int precision(DType dtype) {
  switch (dtype) {
    case DType::kBFloat16: return 8;
    case DType::kFloat16: return 11;
    case DType::kFloat32:
    case DType::kComplex64: return 24;
    case DType::kFloat64:
    case DType::kComplex128: return 53;
    default: return 0;
  }
}

/// A copy in which each number keeps only its first `bits` bits.
Tensor truncated(const Tensor& tensor, int bits) {
  const DType wide = kComplex.contains(tensor.dtype()) ? DType::kComplex128 : DType::kFloat64;
  Tensor result = uninitialized(wide, tensor.shape());
  convert_elements(tensor, result);
  const uint64_t mask = ~uint64_t{0} << (std::numeric_limits<double>::digits - bits);
  for (double& x : std::span(storage<double>(result), result.bytes().size() / sizeof(double))) {
    if (!std::isnan(x)) x = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & mask);
  }
  return result;
}

void convert(const Tensor& from, Tensor& to, const Threads& threads) {
  const kernels::ConvertLoop loop = kernels::convert_loop(from.dtype(), to.dtype());
  threads.for_ranges(from.size(), loop != nullptr ? 0.25 : 1, [&](int64_t begin, int64_t end) {
    if (loop != nullptr) {
      return loop(storage<char>(from) + begin * element_size(from.dtype()),
                  storage<char>(to) + begin * element_size(to.dtype()), end - begin);
    }
    if (end - begin == from.size()) return convert_elements(from, to);
    Tensor part = view(to, begin, {end - begin});
    convert_elements(view(from, begin, {end - begin}), part);
  });
}

void infer_cast(Infer& op) {
  const DType from = op.dtype(0);
  const DType to = op.output_dtype(0);
  if (from == to) return op.forward(0, 0);
  if (!kPlain.contains(from) || !kPlain.contains(to)) {
    fail(Code::kUnimplemented, "cannot cast {} to {}", from, to);
  }
  infer_same_shape(op);
}

void run_cast(Run& op) {
  const Tensor& input = op.input(0);
  const DType from = input.dtype();
  const DType to = op.output_dtype(0);
  if (from == to) return run_forward(op);
  const bool truncates = op.prepared([&] {
    return op.attr<bool>("Truncate") && precision(to) > 0 && precision(to) < precision(from);
  });
  Tensor& output = op.output(0);
  if (truncates) {
    convert(truncated(input, precision(to)), output, op.threads());
  } else if (kQuantized.contains(from) || kQuantized.contains(to)) {
    Tensor integers = reinterpret(output, without_quantization(to), output.shape());
    convert(reinterpret(input, without_quantization(from), input.shape()), integers, op.threads());
  } else {
    convert(input, output, op.threads());
  }
}

/// Narrower elements form a new last dimension, and wider ones use up the last dimension.
void infer_bitcast(Infer& op) {
  const auto from = static_cast<int64_t>(element_size(op.dtype(0)));
  const auto to = static_cast<int64_t>(element_size(op.output_dtype(0)));
  Shape shape = op.shape(0);
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    require(shape.rank() != 0 && (shape[-1] == kUnknown || shape[-1] == to / from),
            "to read {} as {}, the last dimension must be {}, but the shape is {}", op.dtype(0),
            op.output_dtype(0), to / from, shape);
    shape = subshape(shape, 0, -1);
  }
  op.set_output(0, std::move(shape));
}

void run_bitcast(Run& op) {
  op.set_output(0, reinterpret(op.take_input(0), op.output_dtype(0), op.output_shape(0)));
}

}  // namespace

void register_cast_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "Cast(x: SrcT) -> (y: DstT) where SrcT: type, DstT: type, Truncate: bool = false",
       .infer = infer_cast,
       .run = run_cast,
       .native_halves = true,
       .vjp = unary_vjp([](const UnaryPoint& at) { return cast(at.dy, at.x.dtype()); }),
       .vmap = vmap_elementwise},
      {.schema = "Bitcast(input: T) -> (output: type) "
                 "where T: numeric | quantized, type: numeric | quantized",
       .infer = infer_bitcast,
       .run = run_bitcast,
       .native_halves = true},
  });
}

}  // namespace tenon::core
