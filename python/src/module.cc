// The module itself, its exceptions and its limits.
#include <new>

#include "binding.h"
#include "tenon/limits.h"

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

using LimitsByName = nb::typed<nb::dict, nb::str, int64_t>;

constexpr std::pair<const char*, int64_t Limits::*> kLimitFields[] = {
    {"tensor_bytes", &Limits::tensor_bytes}, {"memory_bytes", &Limits::memory_bytes},
    {"graph_nodes", &Limits::graph_nodes},   {"call_depth", &Limits::call_depth},
    {"nesting", &Limits::nesting},
};
static_assert(sizeof(Limits) == std::size(kLimitFields) * sizeof(int64_t), "list each limit");

LimitsByName limits_by_name() {
  const Limits in_force = limits();
  LimitsByName named;
  for (const auto& [name, field] : kLimitFields) named[name] = in_force.*field;
  return named;
}

/// A limit that is left out takes its default.
void set_limits_by_name(const LimitsByName& named) {
  Limits chosen;
  for (const auto& [name, field] : kLimitFields) {
    if (named.contains(name)) chosen.*field = nb::cast<int64_t>(named[name]);
  }
  set_limits(chosen);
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
  module.def("limits", &limits_by_name);
  module.def("set_limits", &set_limits_by_name);
  bind_arrays(module);
  bind_models(module);
  bind_builders(module);
}
