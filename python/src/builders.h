// The native functions behind the package's builders. They are private to it, and take arguments by
// position alone, so one converter serves them all: see `Builders`.
#pragma once

#include <any>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "binding.h"
#include "tenon/function.h"
#include "tenon/model.h"

namespace tenon::python {

using Values = std::vector<Value>;
using Numbers = std::vector<int64_t>;

/// A capsule that holds a C++ object.
nb::object box(std::any object);
/// What is in a capsule, or in the one that a Python object has as its `_handle`.
const std::any& unbox(nb::handle source);
[[noreturn]] void refuse_argument(nb::handle source, const char* wanted);

nb::object from_value(const Value& value);
/// From a value, a number, a list of integers or an array.
Operand to_operand(nb::handle source);
/// From a function that takes and gives a list of values. It is borrowed, and takes the GIL.
Callable to_callable(nb::handle function);

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Items>
inline constexpr bool kIs<Template<Items...>, Template> = true;

/// A string that Python has as `bytes`.
struct Bytes {
  std::string content;
};

/// Types that Python has no counterpart for cross in capsules.
template <class T>
T from_python(nb::handle source) {
  if constexpr (std::is_same_v<T, nb::handle>) {
    return source;
  } else if constexpr (std::is_same_v<T, DType>) {
    return to_dtype(source);
  } else if constexpr (std::is_same_v<T, Shape>) {
    return to_shape(source);
  } else if constexpr (std::is_same_v<T, Graph>) {
    return to_graph(source);
  } else if constexpr (std::is_same_v<T, Operand>) {
    return to_operand(source);
  } else if constexpr (std::is_same_v<T, Callable>) {
    return to_callable(source);
  } else if constexpr (std::is_same_v<T, bool>) {
    return static_cast<bool>(nb::bool_(source));
  } else if constexpr (std::is_same_v<T, double>) {
    if (nb::isinstance<nb::str>(source)) refuse_argument(source, "a number");
    return static_cast<double>(nb::float_(source));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    std::conditional_t<std::is_enum_v<T>, int, T> number = 0;
    if (PyIndex_Check(source.ptr()) == 0 || !nb::try_cast(source, number)) {
      refuse_argument(source, "an integer");
    }
    return static_cast<T>(number);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    const nb::bytes bytes(source);
    return {{bytes.c_str(), bytes.size()}};
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (nb::isinstance<nb::bytes>(source)) return from_python<Bytes>(source).content;
    if (!nb::isinstance<nb::str>(source)) refuse_argument(source, "a string");
    return from_python<Bytes>(source.attr("encode")("utf-8", "surrogateescape")).content;
  } else if constexpr (std::is_same_v<T, Model> || std::is_same_v<T, Session>) {
    if (!nb::isinstance<T>(source)) refuse_argument(source, "a model or session");
    return nb::cast<T>(source);
  } else if constexpr (kIs<T, std::optional>) {
    return source.is_none() ? T() : T(from_python<typename T::value_type>(source));
  } else if constexpr (kIs<T, std::vector>) {
    if (nb::isinstance<nb::str>(source)) refuse_argument(source, "a list");
    T items;
    for (const nb::handle item : source) items.push_back(from_python<typename T::value_type>(item));
    return items;
  } else if constexpr (kIs<T, std::pair>) {
    return {from_python<typename T::first_type>(source[0]),
            from_python<typename T::second_type>(source[1])};
  } else if constexpr (kIs<T, std::map>) {
    T items;
    for (const nb::handle key : source) {
      items.emplace(from_python<std::string>(key),
                    from_python<typename T::mapped_type>(source[key]));
    }
    return items;
  } else {
    const T* object = std::any_cast<T>(&unbox(source));
    if (object == nullptr) {
      refuse_argument(source, std::is_same_v<T, Value> ? "a tenon.Value" : "another type");
    }
    return *object;
  }
}

template <class T>
nb::object to_python(T source) {  // NOLINT(performance-unnecessary-value-param): most are moved.
  if constexpr (std::is_base_of_v<nb::object, T>) {
    return source;
  } else if constexpr (std::is_same_v<T, Value>) {
    return from_value(source);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return source.is_valid() ? to_array(std::move(source)) : nb::none();
  } else if constexpr (std::is_same_v<T, DType>) {
    return source == DType::kInvalid ? nb::none() : from_dtype(source);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return nb::bytes(source.content.data(), source.content.size());
  } else if constexpr (std::is_same_v<T, std::string>) {
    return to_python(Bytes{std::move(source)}).attr("decode")("utf-8", "backslashreplace");
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Shape> ||
                       std::is_same_v<T, Graph> || std::is_same_v<T, Model>) {
    return nb::cast(std::move(source));
  } else if constexpr (kIs<T, std::optional>) {
    return source ? to_python(std::move(*source)) : nb::none();
  } else if constexpr (kIs<T, std::vector>) {
    nb::list items;
    for (auto& item : source) items.append(to_python(std::move(item)));
    return items;
  } else if constexpr (kIs<T, std::map>) {
    nb::dict items;
    for (auto& [key, item] : source) items[to_python(key)] = to_python(std::move(item));
    return items;
  } else {
    return box(std::move(source));
  }
}

template <class... Items>
nb::object to_tuple(Items... items) {
  return nb::make_tuple(to_python(std::move(items))...);
}

/// Whether ops on it are computed at once, and not added to a graph or a trace.
bool computes_now(const Value& value);
bool computes_now(const Operand& operand);
bool computes_now(const Graph& graph);
bool computes_now(const Values& values);
template <class T>
bool computes_now(const T& /*other*/) {
  return false;
}

/// When a function releases the GIL. One that adds nodes keeps it, so that two threads cannot add
/// to a graph at once.
enum class Release : uint8_t { kNever, kIfEager, kAlways };

/// Fills a module with functions. Those of one signature share a template instance, which keeps the
/// module small.
class Builders {
 public:
  /// Binds a function that adds nodes, or that computes if its arguments are eager.
  template <class Code>
  void builder(const char* name, Code code) {
    add(name, +code, Release::kIfEager);
  }
  /// Binds a function that is quick or touches Python's objects, and so keeps the GIL.
  template <class Code>
  void helper(const char* name, Code code) {
    add(name, +code, Release::kNever);
  }
  /// Binds a function that runs a graph or uses files, and so releases the GIL.
  template <class Code>
  void job(const char* name, Code code) {
    add(name, +code, Release::kAlways);
  }

  /// For overloaded functions, and others that are bound as they are.
  template <class Signature>
  void table(std::initializer_list<std::pair<const char*, Signature*>> functions) {
    for (const auto& [name, function] : functions) builder(name, function);
  }

  nb::object module = nb::steal(PyModule_New("tenon._core.builders"));

 private:
  template <class... Types, size_t... kPlaces>
  static std::tuple<Types...> convert([[maybe_unused]] const nb::args& given,
                                      std::index_sequence<kPlaces...> /*places*/) {
    return std::tuple<Types...>{from_python<Types>(given[kPlaces])...};
  }

  template <class Result, class... Parameters>
  void add(const char* name, Result (*function)(Parameters...), Release release) {
    define(name, sizeof...(Parameters), [function, release](const nb::args& given) {
      auto arguments =
          convert<std::decay_t<Parameters>...>(given, std::index_sequence_for<Parameters...>());
      const bool releases =
          release == Release::kAlways ||
          (release == Release::kIfEager &&
           std::apply([](const auto&... each) { return (computes_now(each) || ...); }, arguments));
      if constexpr (std::is_void_v<Result>) {
        run(releases, [&] { std::apply(function, std::move(arguments)); });
        return nb::object(nb::none());
      } else {
        std::optional<Result> result;
        run(releases, [&] { result.emplace(std::apply(function, std::move(arguments))); });
        return to_python(std::move(*result));
      }
    });
  }

  void define(const char* name, size_t arity,
              std::function<nb::object(const nb::args&)> call) const;
  static void run(bool releases, FunctionRef<void()> work);
};

void add_op_builders(Builders& to);
void add_layer_builders(Builders& to);
void add_graph_builders(Builders& to);
void add_model_builders(Builders& to);
void add_training_builders(Builders& to);

}  // namespace tenon::python
