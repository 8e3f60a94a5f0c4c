// Changed copies of functions that were decoded. They keep all else that their FunctionDefs said.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "graph/function.h"

namespace tenon::core {

/// A function of `library` as if it had been decoded, which is what the rest of these need.
std::shared_ptr<const Function> as_decoded(const std::shared_ptr<const Function>& function,
                                           const FunctionLibrary& library);

/// The function's signature as an OpDef.
std::string encode_op_def(const Function& function);

/// A FunctionDef with another name and description.
std::string with_title(std::string_view function_def, std::string_view name,
                       std::string_view description);

std::shared_ptr<const Function> with_attr(const std::shared_ptr<const Function>& function,
                                          std::string_view name, const AttrValue& value);

/// `gradient` names a function, or is empty for none.
std::shared_ptr<const Function> with_gradient(const std::shared_ptr<const Function>& function,
                                              std::string_view gradient);

/// The function decoded again, knowing the outputs of those in `library` that it uses as ops.
std::shared_ptr<const Function> linked(const Function& function, const FunctionLibrary& library);

}  // namespace tenon::core
