// The custom calls and composites that JAX writes for a CPU.
#include <algorithm>
#include <cctype>

#include "transforms/stablehlo/interpreter.h"

namespace tenon::core::hlo {
namespace {

/// TensorFlow's op for a function of real numbers that XLA's dialects name, as in "chlo.erf".
std::optional<Array> special_function(std::string_view name, const Arrays& xs) {
  constexpr std::string_view kFunctions[] = {"acos", "acosh", "asin", "asinh", "atan", "atanh",
                                             "cosh", "erf",   "erfc", "sinh",  "tan"};
  if (!name.starts_with("chlo.") && !name.starts_with("mhlo.")) return std::nullopt;
  std::string function(name.substr(name.find('.') + 1));
  if (std::ranges::count(kFunctions, function) == 0 || xs.size() != 1 ||
      !kFloating.contains(xs[0].dtype())) {
    return std::nullopt;
  }
  function[0] = static_cast<char>(std::toupper(function[0]));
  return map(function, xs);
}

int64_t setting(const Call& c, std::string_view dictionary, std::string_view name) {
  const mlir::Attribute* found = c.op[dictionary].find(name);
  require(found != nullptr, "the setting '{}' is missing", name);
  return found->integer();
}

const mlir::Region& called_function(const Call& c) {
  return c.interpreter.module.function(c.op["called_computations"].items.at(0)->string());
}

/// The message refers to the operands after the first as {0}, {1} and so on.
Arrays assert_shapes(const Call& c) {
  constexpr size_t kLongestMessage = 2000;
  if (uniform_number(c[0]) == 1) return {};
  std::string message(c.op["error_message"].string().substr(0, kLongestMessage));
  message = message.substr(0, message.find(" Please see"));
  std::erase(message, '\'');  // Assert would escape them.
  std::vector<Input> inputs{dense(c[0]), constant(Tensor::scalar(message))};
  for (size_t i = 1; i < c.operands.size(); ++i) {
    inputs.emplace_back(constant(Tensor::scalar(fmt::format("{{{}}} =", i - 1))));
    inputs.emplace_back(dense(c[i]));
  }
  add_op("Assert", inputs);
  return {};
}

Arrays dynamic_reduce_window(const Call& c) {
  const size_t count = c.op.results.size();
  const size_t first = 2 * count;
  const auto numbers = [&](size_t i) {
    return to_numbers(c.sizes(first + i), "a stride or dilation");
  };
  const Window window{c.sizes(first), numbers(1), window_padding(c.sizes(first + 4), numbers(2)),
                      numbers(3)};
  return reduce_window(c.some(0, count), c.some(count, count), window,
                       c.combiner(called_function(c)));
}

/// On a CPU, XLA too finds the exact ones.
Arrays approximate_top_k(const Call& c, bool is_dynamic) {
  const int64_t axis = backend_setting(c, "reduction_dim");
  const size_t count = c.op.results.size();
  const int64_t stated = c.op.results.at(0).type->shape[axis];
  const Size kept = is_dynamic && stated == kUnknown ? c.sizes(2 * count).at(0) : Size(stated);
  Arrays sorted = sort_with(c, c.some(0, count), axis, called_function(c));
  for (Array& x : sorted) x = slice_axis(x, axis, 0, kept);
  return sorted;
}

}  // namespace

int64_t backend_setting(const Call& c, std::string_view name) {
  return setting(
      c, c.op.find("mhlo.backend_config") != nullptr ? "mhlo.backend_config" : "backend_config",
      name);
}

Arrays random_bits(int64_t algorithm, const Array& state, const Sizes& sizes, DType dtype) {
  constexpr int64_t kThreeFry = 1;  // The default on a CPU is Philox.
  return (algorithm == kThreeFry ? threefry_bits : philox_bits)(state, sizes, dtype);
}

Arrays custom_call(const Call& c) {
  constexpr std::string_view kHints[] = {"Sharding", "LayoutConstraint",
                                         "annotate_device_placement", "xla.sdy.FuncResultSharding"};
  const std::string_view name = c.op["call_target_name"].string();
  if (name == "shape_assertion") return assert_shapes(c);
  if (std::ranges::count(kHints, name) > 0) return c.operands;
  if (name == "mhlo.topk") return top_k(c[0], setting(c, "mhlo.attributes", "k"));
  if (name == "stablehlo.dynamic_top_k") return top_k(c[0], c.sizes(1).at(0));
  if (name == "ApproxTopK") return approximate_top_k(c, false);
  if (name == "stablehlo.dynamic_approx_top_k") return approximate_top_k(c, true);
  if (name == "stablehlo.dynamic_reduce_window") return dynamic_reduce_window(c);
  if (name == "stablehlo.dynamic_rng_bit_generator") {
    return random_bits(c.integer("rng_algorithm"), c[0], c.sizes(1), c.dtype(1));
  }
  if (const std::optional<Array> result = special_function(name, c.operands)) return {*result};
  if (name == "AllocateBuffer" && c.operands.empty()) {
    return {broadcast(Array::scalar(0, c.dtype()), c.stated_sizes())};
  }
  if (const std::optional<Arrays> results = lapack_call(c, name)) return *results;
  fail(Code::kUnimplemented, "the custom call '{}'", name.substr(0, 100));
}

Arrays composite(const Call& c) {
  const std::string_view name = c.op["name"].string();
  if (const std::optional<Array> result = special_function(name, c.operands)) return {*result};
  if (name == "chlo.top_k" && kReal.contains(c[0].dtype())) {
    return top_k(c[0], setting(c, "composite_attributes", "k"));
  }
  return c.interpreter.run(c.interpreter.module.function(c.op["decomposition"].string()),
                           c.operands, nullptr);
}

}  // namespace tenon::core::hlo
