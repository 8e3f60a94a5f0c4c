// Letting go of the interpreter during a run, and hearing from it meanwhile.
#include <unistd.h>

#include <exception>

#include "base/fail.h"
#include "base/interruption.h"
#include "binding.h"

namespace tenon::python {
namespace {

/// An exiting Python ends a daemon thread that asks for the GIL by unwinding it, which would abort
/// the process. Such a thread waits here for the end instead.
void acquire_or_wait(FunctionRef<void()> acquire) {
  try {
    acquire();
  } catch (...) {
    for (;;) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() {
    acquire_or_wait([this] { PyEval_RestoreThread(state_); });
  }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};

/// Calls `work` with the GIL, which a callback further out may hold already. Gives what it threw.
std::exception_ptr with_gil(FunctionRef<void()> work) {
  PyGILState_STATE before{};
  acquire_or_wait([&] { before = PyGILState_Ensure(); });
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyGILState_Release(before);
  return failure;
}

/// Throws what a signal's handler raises, or an `Error` if the event is set.
void check_interpreter(nb::handle cancel) {
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
  if (!cancel.is_none() && nb::bool_(cancel.attr("is_set")())) {
    fail(Code::kCancelled, "the run was cancelled");
  }
}

}  // namespace

void without_gil(FunctionRef<void()> work, std::optional<double> timeout, nb::handle cancel) {
  const bool has_event = !cancel.is_none();
  if (has_event) check_interpreter(cancel);
  std::exception_ptr reason;
  try {
    const ReleasedGil released;
    const auto should_stop = [&] {
      // Only the main thread handles signals, so others need not wait for the GIL.
      if (!reason && (has_event || gettid() == getpid())) {
        reason = with_gil([&] { check_interpreter(cancel); });
      }
      return reason != nullptr;
    };
    StopConditions stops{.should_stop = should_stop};
    if (timeout) stops.timeout.emplace(*timeout);
    run_within(stops, work);
  } catch (const Error&) {
    if (!reason) throw;
  }
  if (reason) std::rethrow_exception(reason);
}

}  // namespace tenon::python
