// Ops that check values or print them.
#include <atomic>
#include <cmath>
#include <cstdio>

#include "graph/environment.h"
#include "ops/family.h"
#include "ops/text/summary.h"
#include "ops/vjp.h"
#include "ops/vmap.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

// The inputs after the first, each in brackets.
std::string summarize_data(const Run& op, std::string_view separator) {
  std::string text;
  TextMeter meter;
  for (int i = 1; i < op.input_count(); ++i) {
    const std::string summary = summarize_start(op.input(i), op.attr<int64_t>("summarize"));
    meter.append(text, fmt::format("{}[{}]", i > 1 ? separator : "", summary));
  }
  return text;
}

void print(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

/// One assertion checks all the examples, and shows all their data if it fails.
void vmap_assert(Vmap& op) {
  Vmap::Inputs inputs{{0, emit("All", {reshape(op.input(0), Shape{kUnknown}), 0})}};
  for (int i = 1; i < op.input_count(); ++i) inputs[i] = op.input(i);
  op.apply(inputs);
}

constexpr OpDef kAssert{
    .schema = "Assert(condition: bool, data: T) -> () where T: list(type), summarize: int = 3",
    .infer = [](Infer& op) { with_rank(op.shape(0), 0, "the condition"); },
    .run =
        [](Run& op) {
          if (!op.input(0).item<bool>()) fail("assertion failed: {}", summarize_data(op, " "));
        },
    .effect = Effect::kWrite,
    .vmap = vmap_assert,
};

void run_check_numerics(Run& op) {
  const Tensor& input = op.input(0);
  const Tensor wide = kHalves.contains(input.dtype()) ? cast(input, DType::kFloat32) : input;
  bool has_nan = false;
  bool has_infinity = false;
  visit_floating(wide.dtype(), [&]<class T>() {
    for (const T value : wide.values<T>()) {
      has_nan |= std::isnan(value);
      has_infinity |= std::isinf(value);
    }
  });
  if (has_nan || has_infinity) {
    const std::string_view found = !has_nan ? "Inf" : has_infinity ? "Inf and NaN" : "NaN";
    fail("{}: the tensor has {} values", op.attr<std::string>("message"), found);
  }
  run_forward(op);
}

constexpr OpDef kCheckNumerics{
    .schema = "CheckNumerics(tensor: T) -> (output: T) where T: floating, message: string",
    .infer = infer_same_shape,
    .run = run_check_numerics,
    .effect = Effect::kWrite,
    .vjp =
        [](Vjp& op) {
          const std::string message = "the gradient of " + op.attr<std::string>("message");
          op.set_gradient(0, emit("CheckNumerics", {op.cotangent(0)}, {{"message", message}}));
        },
    .vmap = vmap_leading_axes,
};

struct CallCount : Object {
  static constexpr std::string_view kKind = "call count";
  std::string_view kind() const override { return kKind; }

  std::atomic<int64_t> calls = 0;
};

int64_t count_call(Run& op) {
  const ObjectPtr count = op.environment().resources().find_or_create(
      resource_key(op.node(), CallCount::kKind), [] { return std::make_shared<CallCount>(); });
  return ++static_cast<CallCount&>(*count).calls;
}

void run_print(Run& op) {
  const int64_t first_n = op.attr<int64_t>("first_n");
  if (first_n < 0 || count_call(op) <= first_n) {
    print(stderr, op.attr<std::string>("message") + summarize_data(op, "") + '\n');
  }
  run_forward(op);
}

constexpr OpDef kPrint{
    .schema =
        "Print(input: T, data: U) -> (output: T) where T: type, U: list(type), "
        "message: string = '', first_n: int = -1, summarize: int = 3",
    .infer = infer_same_shape,
    .run = run_print,
    .effect = Effect::kWrite,
    .vjp =
        [](Vjp& op) {
          vjp_forward(op);
          for (int i = 1; i < op.input_count(); ++i) op.set_zero_gradient(i);
        },
};

std::FILE* output_stream(const OpContext& op) {
  const auto& name = op.attr<std::string>("output_stream");
  if (name.starts_with("file://")) {
    fail(Code::kPermissionDenied, "a model may print to stdout or stderr, but not to '{}'", name);
  }
  if (name == "stdout") return stdout;
  require(name == "stderr" || name == "log(info)" || name == "log(warning)" || name == "log(error)",
          "'{}' is not an output stream; use stdout or stderr", name);
  return stderr;
}

constexpr OpDef kPrintV2{
    .schema =
        "PrintV2(input: string) -> () "
        "where output_stream: string = 'stderr', end: string = '\n'",
    .infer = [](Infer& op) { with_rank(op.shape(0), 0, "the text"); },
    .run =
        [](Run& op) {
          print(output_stream(op), op.input(0).item<std::string>() + op.attr<std::string>("end"));
        },
    .effect = Effect::kWrite,
};

}  // namespace

void register_check_ops(OpRegistry& registry) {
  registry.add({kAssert, kCheckNumerics, kPrint, kPrintV2});
}

}  // namespace tenon::core
