// What the files of the native module share: the way between Python's values and Tenon's.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tenon/graph.h"
#include "tenon/tensor.h"

namespace tenon::python {

namespace nb = nanobind;

// Each of these adds its part to the module, in this order.
void bind_arrays(nb::module_& module);
void bind_models(nb::module_& module);
void bind_builders(nb::module_& module);

/// A copy of `value`, which is anything that NumPy can make an array of, as `dtype`. Throws if that
/// would change more than a float's last digits. Without a `dtype`, an array keeps its own, and
/// Python's numbers become float32 or int32, as in TensorFlow.
Tensor to_tensor(nb::handle value, DType dtype = DType::kInvalid);

/// Holds arrays whose elements are lent to a run. It must be destroyed with the GIL held.
class Lender {
 public:
  /// As `to_tensor`, but without a copy where the layout allows. Nothing may write to the result,
  /// or use it once the lender is gone.
  Tensor lend(nb::handle value, DType dtype);

 private:
  std::vector<nb::object> arrays_;
};

/// A NumPy array, which takes over the elements if nothing else shares them. Strings become `bytes`
/// objects, and bfloat16 and float8 become float32.
nb::object to_array(Tensor tensor);

/// From whatever `numpy.dtype` takes, or TensorFlow's name for a dtype.
DType to_dtype(nb::handle dtype);
/// A `numpy.dtype`, which is `object` for strings, or TensorFlow's name where NumPy has no such
/// type.
nb::object from_dtype(DType dtype);

/// From a sequence in which None or -1 is an unknown size, or from None for an unknown rank.
Shape to_shape(nb::handle shape);
/// A tuple with None for each unknown size, or None if the rank is unknown.
nb::object from_shape(const Shape& shape);

/// Between a graph and the package's class for it.
Graph to_graph(nb::handle graph);
nb::object from_graph(const Graph& graph);

/// From a `str`, `bytes` or `os.PathLike`.
std::string to_path(nb::handle path);

/// Makes the exception in flight Python's current one. Call it in a catch block.
void set_python_error() noexcept;

/// Calls `work`, which may not touch Python's objects, with the GIL released. Ctrl-C stops the runs
/// that it makes, and so do the end of `timeout` seconds and the event `cancel`.
void without_gil(FunctionRef<void()> work, std::optional<double> timeout = {},
                 nb::handle cancel = nb::none());

/// A caster made of two of the functions above. Since nanobind drops the reason why an argument was
/// refused, take an `nb::handle` and convert it by hand wherever that reason would help.
template <class T, auto FromPython, auto ToPython>
struct Caster {
  using Value = T;
  template <class U>
  using Cast = nb::detail::movable_cast_t<U>;
  template <class U>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle source, uint32_t, nb::detail::cleanup_list*) noexcept {
    try {
      value = FromPython(source);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
  template <class U>
  static nb::handle from_cpp(U&& source, nb::rv_policy, nb::detail::cleanup_list*) noexcept {
    try {
      return ToPython(std::forward<U>(source)).release();
    } catch (...) {
      set_python_error();
      return {};
    }
  }
  explicit operator T*() { return &value; }
  explicit operator T&() { return value; }
  explicit operator T&&() { return std::move(value); }

  T value{};
};

}  // namespace tenon::python

namespace nanobind::detail {

template <>
struct type_caster<tenon::DType>
    : tenon::python::Caster<tenon::DType, tenon::python::to_dtype, tenon::python::from_dtype> {
  static constexpr auto Name = io_name("numpy.typing.DTypeLike", "numpy.dtype[typing.Any] | str");
};

template <>
struct type_caster<tenon::Graph>
    : tenon::python::Caster<tenon::Graph, tenon::python::to_graph, tenon::python::from_graph> {
  static constexpr auto Name = const_name("tenon._graph.Graph");
};

/// An argument takes None only if it is marked with `.none()`.
template <>
struct type_caster<tenon::Shape>
    : tenon::python::Caster<tenon::Shape, tenon::python::to_shape, tenon::python::from_shape> {
  static constexpr auto Name =
      io_name("collections.abc.Sequence[int | None]", "tuple[int | None, ...] | None");
};

}  // namespace nanobind::detail
