// What traced functions, branches and loops share.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "transforms/trace.h"

namespace tenon::core {

/// Finishes the trace as `Trace::finish` does, under the name `__inference_NAME_NUMBER`, and adds
/// the function and its callees to `library`.
std::shared_ptr<const Function> finish_named(Trace& trace, std::string_view name,
                                             const std::vector<Value>& results,
                                             const std::vector<Value>& captures,
                                             FunctionLibrary& library);

/// Adds a node that calls functions of `library`, and passes `captures` after its `inputs`.
std::vector<Value> apply_with_captures(GraphBuilder& builder, Node node, std::vector<Value> inputs,
                                       const std::vector<Value>& captures,
                                       const FunctionLibrary& library);

/// The builder of the first operand that is a value, else the open trace, else null.
GraphBuilder* builder_for(const std::vector<Operand>& operands);

/// The operand's dtype, where nothing else calls for one: plain numbers are int32 or float32.
DType own_dtype(const Operand& operand);

}  // namespace tenon::core
