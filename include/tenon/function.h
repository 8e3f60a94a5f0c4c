// Functions: pieces of graph that are built once and called anywhere. See docs/functions.md.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/value.h"

namespace tenon {

/// What is known of an argument or a result.
struct Spec {
  DType dtype = DType::kFloat32;
  Shape shape = Shape::unknown();
  /// May be left empty. A function keeps it in small letters, digits and underscores.
  std::string name = {};
};

/// Code to trace. It takes up to eight values, or one `std::vector<Value>`, and gives a value, a
/// vector of them, or nothing. A `Function` or a `PolymorphicFunction` will do too.
class Callable {
 public:
  template <class Code>
    requires(!std::same_as<Code, Callable>)
  Callable(Code code) {
    if constexpr (std::is_pointer_v<Code> || requires { code.operator bool(); }) {
      if (!static_cast<bool>(code)) return;
    }
    if constexpr (requires { code.call(std::vector<Value>()); }) {
      code_ = [code = std::move(code)](const Values& values) { return code.call(values); };
    } else {
      hold(std::move(code), std::index_sequence<>());
    }
  }

  /// Throws if the code is empty, or takes another number of values.
  std::vector<Value> operator()(const std::vector<Value>& arguments) const;

 private:
  using Values = std::vector<Value>;
  template <std::size_t>
  using Argument = const Value&;
  static constexpr std::size_t kMostArguments = 8;

  template <class Code, std::size_t... kIndices>
  void hold(Code code, std::index_sequence<kIndices...> /*indices*/) {
    if constexpr (std::invocable<Code&, Argument<kIndices>...>) {
      arity_ = sizeof...(kIndices);
      code_ = [code = std::move(code)]([[maybe_unused]] const Values& values) mutable {
        return results_of(code, values[kIndices]...);
      };
    } else if constexpr (sizeof...(kIndices) < kMostArguments) {
      hold(std::move(code), std::make_index_sequence<sizeof...(kIndices) + 1>());
    } else {
      static_assert(std::invocable<Code&, const Values&>, "the code must take values");
      code_ = [code = std::move(code)](const Values& values) mutable {
        return results_of(code, values);
      };
    }
  }

  template <class Code, class... Arguments>
  static Values results_of(Code& code, const Arguments&... arguments) {
    using Result = std::invoke_result_t<Code&, const Arguments&...>;
    if constexpr (std::is_void_v<Result>) {
      code(arguments...);
      return {};
    } else if constexpr (std::convertible_to<Result, Value>) {
      return {code(arguments...)};
    } else {
      return code(arguments...);
    }
  }

  std::function<Values(const Values&)> code_;
  std::ptrdiff_t arity_ = -1;  // Negative if it takes any number.
};

/// An immutable function with the values that it captured. Copies are cheap.
class Function {
 public:
  /// From a binary FunctionDef. `callees` are the functions that it calls; without them, a graph
  /// that runs it must get them in another way. What were captures are now its last arguments.
  static Function parse(std::string_view bytes, const std::vector<Function>& callees = {});
  /// A binary FunctionDef. One that was read is given back byte for byte.
  std::string serialize() const;

  const std::string& name() const;
  std::vector<Spec> arguments() const;
  std::vector<Spec> results() const;
  /// What a call passes after the arguments. A variable is here as its handle.
  const std::vector<Value>& captures() const;
  /// The functions that it calls, directly or through others, by name.
  std::vector<Function> callees() const;

  /// Adds a call and gives its results, or its effect if it has none. A variable may stand for an
  /// argument that is a handle. If no argument or capture tells the graph, use `Graph::call`.
  std::vector<Value> call(const std::vector<Value>& arguments) const;
  /// The same for a function with at most one result. It takes tensors and plain numbers too.
  template <std::convertible_to<Operand>... Arguments>
  Value operator()(const Arguments&... arguments) const {
    return call_for_one({Operand(arguments)...});
  }

 private:
  friend struct Handles;
  struct Impl;

  explicit Function(std::shared_ptr<const Impl> impl);
  Value call_for_one(const std::vector<Operand>& arguments) const;

  std::shared_ptr<const Impl> impl_;
};

/// Calls `code` once, on values that stand for the arguments, and records all that this thread
/// builds meanwhile. The function is named `__inference_NAME_NUMBER`.
///
/// Values from outside become captures. Assignments and other effects happen at every call, in the
/// order in which they were built, and each use of a variable sees the assignments before it.
Function trace(std::string_view name, const std::vector<Spec>& arguments, const Callable& code);

/// Code that is traced once for each set of dtypes and shapes that it is called with. Copies share
/// the traces, and any number of threads may use them.
class PolymorphicFunction {
 public:
  PolymorphicFunction(std::string name, Callable code);

  /// The function for these dtypes and shapes, which is traced now if they are new.
  Function concrete(const std::vector<Spec>& arguments) const;
  /// In the order in which they were traced.
  std::vector<Function> concrete_functions() const;

  /// As `Function`'s. Plain numbers are int32, float32 or bool.
  std::vector<Value> call(const std::vector<Value>& arguments) const;
  template <std::convertible_to<Operand>... Arguments>
  Value operator()(const Arguments&... arguments) const {
    return concrete_for({Operand(arguments)...})(arguments...);
  }

 private:
  struct Impl;

  Function concrete_for(const std::vector<Operand>& arguments) const;

  std::shared_ptr<Impl> impl_;
};

}  // namespace tenon
