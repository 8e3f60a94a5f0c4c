// The module itself and its exceptions.
#include <new>

#include "binding.h"

namespace tenon::python {
namespace {

void set_error(Code code, const char* message) noexcept {
  try {
    // A message may quote bytes from a model that are not UTF-8.
    const nb::object error = nb::module_::import_("tenon._errors")
                                 .attr("exception_for")(static_cast<int>(code), nb::bytes(message));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

void translate(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_error(error.code(), error.what());
  }
}

}  // namespace

void set_python_error() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(Code::kInternal, error.what());
  }
}

}  // namespace tenon::python

NB_MODULE(_core, module) {
  using namespace tenon::python;
  // Daemon threads and notebooks hold objects at exit, and nothing is printed unasked.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = TENON_VERSION;
  bind_arrays(module);
  bind_models(module);
  bind_builders(module);
}
