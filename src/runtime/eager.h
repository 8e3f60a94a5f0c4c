#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/function.h"
#include "runtime/session.h"

namespace tenon::core {

class RandomStreams;

/// Runs ops and functions at once, with resources and a function library of its own. Any number of
/// threads may use it at once. Its caches of prepared ops and plans are bounded.
class EagerContext {
 public:
  explicit EagerContext(SessionConfig config);
  ~EagerContext();
  EagerContext(const EagerContext&) = delete;
  EagerContext& operator=(const EagerContext&) = delete;

  /// Runs an op, or the function of that name. Attributes that have defaults, or that the inputs
  /// reveal, may be left out. The inputs are not changed, but results may share their elements.
  ///
  /// A seeded random op goes on from where the last with the same op, seeds and dtype stopped.
  std::vector<Tensor> run(std::string_view op, const Attrs& attrs, std::vector<Tensor> inputs);
  /// The same with functions from `library`, which are not added to the context's own.
  std::vector<Tensor> run(std::string_view op, const Attrs& attrs, std::vector<Tensor> inputs,
                          const FunctionLibrary& library);

  /// Null if there is none of that name.
  std::shared_ptr<const Function> function(std::string_view name) const;
  /// That function and those that it calls, as far as the library has them.
  FunctionLibrary function_with_callees(std::string_view name) const;
  /// Lets `change` add, replace and remove functions. Plans that used one that is gone are dropped.
  void change_functions(FunctionRef<void(FunctionLibrary&)> change);

  RandomStreams& random_streams();
  /// Forgets plans and prepared ops, and starts seeded random ops again, as TensorFlow does.
  void clear_caches();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// A body that hands its arguments to one op or function. Throws unless they suit it.
Body checked_body(std::string_view op, const Attrs& attrs, const std::vector<DType>& inputs,
                  const FunctionLibrary& library);

/// As `add_function`, but also refuses an op's name, by which it could not be called.
void add_callable(FunctionLibrary& library, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees);

/// Throws `Code::kNotFound` for a name that is neither an op's nor a function's.
[[noreturn]] void refuse_callable(std::string_view name);

}  // namespace tenon::core
