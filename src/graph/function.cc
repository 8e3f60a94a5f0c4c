#include "graph/function.h"

#include "base/fail.h"

namespace tenon::core {

const Body& Function::body() const {
  const std::lock_guard lock(mutex_);
  if (make_body_) {
    try {
      body_ = make_body_();
    } catch (const Error&) {
      throw current_error(fmt::format("function '{}'", name()));
    }
    make_body_ = nullptr;
  }
  return body_;
}

const Function& find_function(const FunctionLibrary& library, std::string_view name) {
  const auto found = library.find(name);
  if (found == library.end()) {
    fail(Code::kNotFound,
         "the function '{}' is not in the graph's library; export the model again with its "
         "functions",
         name);
  }
  return *found->second;
}

}  // namespace tenon::core
