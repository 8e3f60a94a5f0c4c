// Arrays, dtypes and shapes. Only this file uses NumPy's C API, and only for arrays that are
// already as a tensor needs them: tenon/_arrays.py brings all other values into that form.
#include "binding.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tensor/tensors.h"

namespace tenon::python {
namespace {

struct Counterpart {
  DType dtype;
  int number;
};

/// The NumPy type that each dtype crosses as. Of those that share one, the first is its own.
constexpr auto kCounterparts = std::to_array<Counterpart>({
    {DType::kFloat32, NPY_FLOAT32},
    {DType::kInt32, NPY_INT32},
    {DType::kInt64, NPY_INT64},
    {DType::kFloat64, NPY_FLOAT64},
    {DType::kBool, NPY_BOOL},
    {DType::kString, NPY_OBJECT},
    {DType::kUInt8, NPY_UINT8},
    {DType::kInt8, NPY_INT8},
    {DType::kUInt16, NPY_UINT16},
    {DType::kInt16, NPY_INT16},
    {DType::kUInt32, NPY_UINT32},
    {DType::kUInt64, NPY_UINT64},
    {DType::kFloat16, NPY_FLOAT16},
    {DType::kComplex64, NPY_COMPLEX64},
    {DType::kComplex128, NPY_COMPLEX128},
    {DType::kBFloat16, NPY_FLOAT32},
    {DType::kFloat8E5M2, NPY_FLOAT32},
    {DType::kFloat8E4M3FN, NPY_FLOAT32},
    {DType::kQInt8, NPY_INT8},
    {DType::kQUInt8, NPY_UINT8},
    {DType::kQInt16, NPY_INT16},
    {DType::kQUInt16, NPY_UINT16},
    {DType::kQInt32, NPY_INT32},
});

/// `NPY_NOTYPE` if there is none.
int number_of(DType dtype) {
  const auto* found = std::ranges::find(kCounterparts, dtype, &Counterpart::dtype);
  return found == kCounterparts.end() ? NPY_NOTYPE : found->number;
}

DType dtype_of(int number) {
  const auto* found = std::ranges::find(kCounterparts, number, &Counterpart::number);
  return found == kCounterparts.end() ? DType::kInvalid : found->dtype;
}

int required_number(DType dtype) {
  const int number = number_of(dtype);
  require(number != NPY_NOTYPE, "a {} tensor cannot be a NumPy array", dtype);
  return number;
}

nb::object checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* as_array(nb::handle value) { return reinterpret_cast<PyArrayObject*>(value.ptr()); }

nb::object helper(const char* name) { return nb::module_::import_("tenon._arrays").attr(name); }

/// Whether every element of a row-major array of objects is `bytes` already.
bool holds_bytes(PyArrayObject* array) {
  const npy_intp count = PyArray_MultiplyList(PyArray_DIMS(array), PyArray_NDIM(array));
  return std::ranges::all_of(
      std::span(static_cast<PyObject**>(PyArray_DATA(array)), count),
      [](PyObject* item) { return item != nullptr && PyBytes_CheckExact(item); });
}

/// `value` as an aligned, row-major array of the counterpart of `dtype`.
nb::object conform(nb::handle value, DType dtype) {
  if (dtype == DType::kInvalid) return helper("conform")(value, nb::none());
  const int number = required_number(dtype);
  if (PyArray_CheckExact(value.ptr()) && PyArray_TYPE(as_array(value)) == number &&
      PyArray_ISCARRAY_RO(as_array(value)) &&
      (number != NPY_OBJECT || holds_bytes(as_array(value)))) {
    return nb::borrow(value);
  }
  return helper("conform")(value, checked(PyArray_DescrFromType(number)));
}

/// The elements of an array that `conform` gave. Only plain ones are left where they are.
Tensor view_of(nb::handle conformed, DType dtype) {
  PyArrayObject* array = as_array(conformed);
  if (dtype == DType::kInvalid) dtype = dtype_of(PyArray_TYPE(array));
  Shape shape;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) shape.push_back(PyArray_DIM(array, axis));
  if (dtype == DType::kString) {
    Tensor strings(dtype, std::move(shape));
    auto* const* item = static_cast<PyObject**>(PyArray_DATA(array));
    for (std::string& text : strings.values<std::string>()) {
      const auto bytes = nb::borrow<nb::bytes>(*item++);
      text.append(bytes.c_str(), bytes.size());
    }
    return strings;
  }
  const DType stored = number_of(dtype) == NPY_FLOAT32 ? f32 : dtype;
  const std::span bytes(static_cast<const std::byte*>(PyArray_DATA(array)),
                        shape.element_count() * element_size(stored));
  // NumPy does not align an empty array.
  Tensor view = bytes.empty() ? Tensor(stored, std::move(shape))
                              : Tensor::borrow(stored, std::move(shape), bytes);
  if (stored != dtype) return cast(view, dtype);
  return view;
}

/// An array over `data`, or with elements of its own if that is null.
nb::object new_array(const Shape& shape, int number, void* data) {
  std::array<npy_intp, NPY_MAXDIMS> dims;
  require(std::cmp_less_equal(shape.rank(), dims.size()), "a NumPy array cannot have {} dimensions",
          shape.rank());
  std::ranges::copy(shape, dims.begin());
  return checked(PyArray_New(&PyArray_Type, shape.rank(), dims.data(), number, nullptr, data, 0,
                             data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
}

nb::object strings_to_array(const Tensor& strings) {
  nb::object array = new_array(strings.shape(), NPY_OBJECT, nullptr);
  auto** item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : strings.values<std::string>()) {
    *item++ = nb::bytes(text.data(), text.size()).release().ptr();
  }
  return array;
}

}  // namespace

Tensor to_tensor(nb::handle value, DType dtype) {
  const nb::object array = conform(value, dtype);
  Tensor tensor = view_of(array, dtype);
  if (!is_unique(tensor)) return tensor.clone();
  return tensor;
}

Tensor Lender::lend(nb::handle value, DType dtype) {
  return view_of(arrays_.emplace_back(conform(value, dtype)), dtype);
}

nb::object to_array(Tensor tensor) {
  const int number = required_number(tensor.dtype());
  if (tensor.dtype() == DType::kString) return strings_to_array(tensor);
  if (number == NPY_FLOAT32) tensor = cast(tensor, f32);
  if (!is_unique(tensor)) tensor = tensor.clone();
  nb::object array = new_array(tensor.shape(), number, raw_data(tensor));
  nb::capsule owner(TensorStorage::detach(tensor),
                    [](void* buffer) noexcept { static_cast<Buffer*>(buffer)->release(); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

DType to_dtype(nb::handle dtype) {
  if (std::string_view text; nb::try_cast(dtype, text)) {
    if (const auto named = parse_dtype(text)) return *named;
  }
  const nb::str name(helper("dtype_name")(dtype));
  const std::optional<DType> named = parse_dtype(name.c_str());
  require(named.has_value(), "no tensor has the dtype {}", name.c_str());
  return *named;
}

nb::object from_dtype(DType dtype) {
  const int number = number_of(dtype);
  if (number == NPY_NOTYPE || dtype_of(number) != dtype) return nb::str(to_string(dtype).c_str());
  return checked(PyArray_DescrFromType(number));
}

Shape to_shape(nb::handle shape) {
  if (shape.is_none()) return Shape::unknown();
  Ints dims;
  for (const nb::handle size : shape) {
    dims.push_back(size.is_none() ? kUnknown : PyNumber_AsSsize_t(size.ptr(), PyExc_OverflowError));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return Shape(dims);
}

nb::object from_shape(const Shape& shape) {
  if (!shape.has_rank()) return nb::none();
  nb::list dims;
  for (const int64_t size : shape) dims.append(size == kUnknown ? nb::none() : nb::cast(size));
  return nb::tuple(dims);
}

std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &encoded) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

void bind_arrays(nb::module_&) {
  if (_import_array() < 0) throw nb::python_error();
}

}  // namespace tenon::python
