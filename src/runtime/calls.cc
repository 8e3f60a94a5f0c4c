#include "runtime/calls.h"

#include <string>
#include <utility>

#include "base/fail.h"
#include "base/float_mode.h"
#include "base/fork.h"
#include "base/interruption.h"
#include "base/limits.h"
#include "ops/registry.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

thread_local int64_t nested_calls = 0;

}  // namespace

std::vector<DType> dtypes_of(std::span<const Tensor> tensors) {
  std::vector<DType> dtypes;
  dtypes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) dtypes.push_back(tensor.dtype());
  return dtypes;
}

Node make_call(const FunctionAttr& function, std::vector<DType> arguments,
               const FunctionLibrary& library) {
  std::vector<DType> results;
  for (const ArgSchema& result : find_function(library, function.name).signature().outputs) {
    const AttrValue* bound = function.attrs.find(result.type_attr);
    results.push_back(bound != nullptr ? bound->get<DType>() : result.dtype);
  }
  Node call =
      make_node("StatefulPartitionedCall", {},
                {{"f", function}, {"Tin", std::move(arguments)}, {"Tout", std::move(results)}});
  call.name = function.name;
  return call;
}

Body body_around(Node node, std::span<const DType> arguments, size_t output_count) {
  Body body;
  node.inputs.clear();
  for (const DType dtype : arguments) {
    node.inputs.push_back(append(body, make_argument(std::ssize(body.nodes), dtype)));
  }
  const NodeId id = append(body, std::move(node)).node;
  for (size_t i = 0; i < output_count; ++i) body.results.push_back({id, static_cast<int32_t>(i)});
  body.effects.push_back(id);
  return body;
}

NestedCall::NestedCall(const FunctionAttr& function) {
  try {
    check_depth(Limit::kCallDepth, nested_calls + 1, "calls");
  } catch (const Error&) {
    // In this form it passes the nodes of all the calls without gaining their names.
    throw Interrupted{current_error(fmt::format("the function '{}' recurses", function.name))};
  }
  ++nested_calls;
}

NestedCall::~NestedCall() { --nested_calls; }

void run_guarded(FunctionRef<void()> work) {
  const ForkGuard fork_guard;
  const FlushDenormals float_mode;
  try {
    work();
  } catch (const Interrupted& interrupted) {
    throw Error(interrupted.error);
  } catch (const std::exception&) {
    throw current_error({});
  }
}

}  // namespace tenon::core
