// One node of XLA's as a function.
#include <algorithm>
#include <stdexcept>

#include "base/text.h"
#include "graph/node_types.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "transforms/composites/decompose.h"
#include "transforms/stablehlo/interpreter.h"

namespace tenon::core {
namespace hlo {
namespace {

using Strings = std::vector<std::string>;

// Earlier versions of XlaCallModule hold MHLO as text.
constexpr int64_t kOldestCallVersion = 4;
constexpr int64_t kNewestCallVersion = 10;

bool is_token(const mlir::Definition& value) {
  return value.type->kind == mlir::Type::Kind::kToken;
}

/// What the node's attributes alone show that Tenon cannot do.
Strings obstacles_of_call(const Node& node) {
  Strings obstacles;
  const auto& platforms = node.attr<Strings>("platforms");
  if (!platforms.empty() && std::ranges::count(platforms, "CPU") == 0 &&
      std::ranges::count(node.attr<Strings>("disabled_checks"), "platform") == 0) {
    obstacles.push_back(fmt::format(
        "the module is for the platform {} alone, so export it with 'cpu' among its platforms",
        quoted_list(platforms)));
  }
  const int64_t version = node.attr<int64_t>("version");
  if (version < kOldestCallVersion || version > kNewestCallVersion) {
    obstacles.push_back(fmt::format("the node is of version {}, but Tenon knows {} to {}", version,
                                    kOldestCallVersion, kNewestCallVersion));
  }
  if (!node.attr<Strings>("dim_args_spec").empty())
    obstacles.emplace_back("dim_args_spec is not supported");
  return obstacles;
}

/// "main" also takes tokens, and the platform's index if there are several. The node has neither.
Arrays arguments_of_main(const Node& node, const mlir::Region& main, const Values& inputs) {
  const auto& platforms = node.attr<Strings>("platforms");
  Arrays arguments;
  size_t used = 0;
  for (const mlir::Definition& parameter : main.arguments) {
    const mlir::Type& type = *parameter.type;
    if (arguments.empty() && platforms.size() > 1) {
      const auto index =
          (std::ranges::find(platforms, "CPU") - platforms.begin()) % std::ssize(platforms);
      arguments.push_back(Array::scalar(static_cast<double>(index), type.dtype));
    } else if (is_token(parameter)) {
      arguments.push_back(Array::scalar(0, DType::kBool));
    } else {
      require(used < inputs.size(), "the module takes more than {} inputs", inputs.size());
      const Value& input = inputs[used++];
      if (type.dtype == DType::kInvalid)
        fail(Code::kUnimplemented, "an input holds {}", type.element_name);
      require(input.dtype() == type.dtype, "input {} is {}, but the module takes {}", used - 1,
              input.dtype(), type.dtype);
      arguments.push_back(Array::of(op("EnsureShape", {input}, {{"shape", type.shape}})));
    }
  }
  require(used == inputs.size(), "the module takes {} inputs, not {}", used, inputs.size());
  return arguments;
}

/// For each output, the input that it is, or -1.
Ints find_forwarded(const Arrays& results, const Values& inputs) {
  Ints forwarded;
  for (const Array& result : results) {
    const Value value = dense(result);
    const Node& check = producer_of(value);
    const auto is_source = [&](const Value& input) {
      return check.op == "EnsureShape" && check.inputs[0] == GraphBuilder::place_of(input);
    };
    const auto found = std::ranges::find_if(inputs, is_source);
    forwarded.push_back(found != inputs.end() ? found - inputs.begin() : -1);
  }
  return forwarded;
}

Arrays run_module(const Node& node, const Values& inputs, Target target) {
  Strings obstacles = obstacles_of_call(node);
  Arrays results;
  try {
    const mlir::Module module(node.attr<std::string>("module"));
    const mlir::Region& main = module.function("main");
    results = Interpreter(module, target).run_main(arguments_of_main(node, main, inputs));
    const auto tokens =
        std::min(std::ranges::count_if(main.arguments, is_token), std::ssize(results));
    results.erase(results.begin(), results.begin() + tokens);
  } catch (const Error& error) {
    if (obstacles.empty()) throw;
    if (error.code() == Code::kUnimplemented) obstacles.emplace_back(error.what());
  }
  if (!obstacles.empty()) fail(Code::kUnimplemented, "{}", join(obstacles, "; "));
  return results;
}

/// Small integers that are known become constants, since strides and the like are inputs.
Arrays older_inputs(const Values& inputs, const std::vector<Fact>& facts) {
  Arrays arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& known = facts[i].value;
    const bool is_copied =
        known.is_valid() && (known.size() == 1 || kIndex.contains(known.dtype()));
    if (!inputs[i].shape().has_rank())
      fail(Code::kUnimplemented, "the rank of input {} is not known", i);
    arrays.push_back(Array::of(is_copied ? constant(known) : inputs[i]));
  }
  return arrays;
}

std::vector<DType> dtypes_at(const std::vector<Port>& ports) {
  std::vector<DType> dtypes;
  dtypes.reserve(ports.size());
  for (const Port& port : ports) dtypes.push_back(port.dtype);
  return dtypes;
}

}  // namespace
}  // namespace hlo

Node translate_node(const Node& node, const std::vector<Fact>& inputs, FunctionLibrary& library,
                    Target target) try {
  using namespace hlo;  // NOLINT(google-build-using-namespace)
  if (is_composite(node.op)) {
    Node call = decompose(node, inputs, library);
    call.attrs.set(kForwardedInputs, Ints());
    return call;
  }
  Node typed = node;
  std::vector<DType> known;
  known.reserve(inputs.size());
  for (const Fact& input : inputs) known.push_back(input.dtype);
  resolve_types(typed, known);
  const std::vector<DType> taken = dtypes_at(input_ports(typed));
  const std::vector<DType> made = dtypes_at(output_ports(typed));
  const bool is_module = node.op == "XlaCallModule";
  std::vector<Fact> parameters;
  for (size_t i = 0; i < taken.size(); ++i) {
    parameters.push_back({taken[i], is_module ? Shape::unknown() : inputs[i].shape});
  }

  Ints forwarded;
  const auto code = [&](const Values& arguments) {
    const Arrays results =
        is_module ? run_module(node, arguments, target)
                  : run_older_op(node, older_inputs(arguments, inputs), library, target);
    require(std::ranges::equal(results, made, {}, &Array::dtype),
            "its results are not of the dtypes that the node states");
    forwarded = find_forwarded(results, arguments);
    return dense(results);
  };
  const std::string name =
      trace_function(fmt::format("translated_{}", library.size()), parameters, code, library);
  return make_node(
      library.at(name)->traits().is_stateful ? "StatefulPartitionedCall" : "PartitionedCall", {},
      {{"f", FunctionAttr{name}}, {"Tin", taken}, {"Tout", made}, {kForwardedInputs, forwarded}});
} catch (const std::logic_error&) {
  fail("its inputs and attributes do not suit each other");
}

}  // namespace tenon::core
