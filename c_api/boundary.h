// What every function of the C API needs: checking its arguments, reporting its failure, and
// converting buffers, tensors and options.
#pragma once

#include <algorithm>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "runtime/session.h"
#include "tenon/tensor.h"
#include "tensorflow/c/c_api.h"

struct TF_Status {
  TF_Code code = TF_OK;
  std::string message;
};

namespace tenon::c_api {

/// Sets `status`, unless it is null, from the exception in flight. Call it in a catch block.
void report_exception(TF_Status* status) noexcept;

/// The result of `work()`, or `fallback` if that throws. Sets `status`, unless it is null.
template <class Work>
std::invoke_result_t<Work> guard(TF_Status* status, std::invoke_result_t<Work> fallback,
                                 Work&& work) noexcept {
  TF_SetStatus(status, TF_OK, nullptr);
  try {
    return work();
  } catch (...) {
    report_exception(status);
    return fallback;
  }
}

/// The same, for work whose fallback is zero, null or nothing.
template <class Work>
std::invoke_result_t<Work> guard(TF_Status* status, Work&& work) noexcept {
  if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
    guard(status, false, [&] { return work(), true; });
  } else {
    return guard(status, {}, work);
  }
}

/// The first failure among calls that have no status, kept for the call that depends on them.
class HeldFailure {
 public:
  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void raise() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

/// The result of `work()`, for where TensorFlow reports any mistake as `Code::kInvalidArgument`.
template <class Work>
auto blame_argument(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const bool lacks_room = error.code() == Code::kResourceExhausted;
    fail(lacks_room ? error.code() : Code::kInvalidArgument, "{}: {}", context, error.what());
  }
}

// These throw if the caller passed NULL. `what` names the argument, as in "the graph".

template <class T>
T& deref(T* pointer, std::string_view what) {
  require(pointer != nullptr, "{} is NULL", what);
  return *pointer;
}

inline std::string_view text_of(const char* text, std::string_view what) {
  return &deref(text, what);
}

/// An empty array may be NULL.
template <class T>
std::span<T> array_of(T* first, int64_t count, std::string_view what) {
  require(count >= 0, "the length of {} is {}", what, count);
  require(first != nullptr || count == 0, "the array of {} is NULL", what);
  return {first, static_cast<size_t>(count)};
}

inline std::string_view bytes_of(const void* data, size_t length, std::string_view what) {
  return {array_of(static_cast<const char*>(data), static_cast<int64_t>(length), what).data(),
          length};
}

inline std::string_view bytes_of(const TF_Buffer* buffer, std::string_view what) {
  const TF_Buffer& given = deref(buffer, what);
  return bytes_of(given.data, given.length, what);
}

/// Fills `places` with what `make` makes of each item, as far as there is room, and returns how
/// many it filled. If one fails, the caller is left with nothing to delete.
template <class Items, class T, class Make>
int give_each(Items&& items, T** places, int room, void (*destroy)(T*), const Make& make) {
  const std::span given =
      array_of(places, std::clamp<int64_t>(room, 0, std::ssize(items)), "results");
  std::ranges::fill(given, nullptr);
  try {
    auto item = items.begin();
    for (T*& place : given) place = make(*item++);
  } catch (...) {
    for (T*& place : given) destroy(std::exchange(place, nullptr));
    throw;
  }
  return static_cast<int>(given.size());
}

/// Gives `buffer` a copy of `bytes`. Throws unless it is empty.
void fill_buffer(TF_Buffer* buffer, std::string_view bytes);
/// A new buffer with a copy of `bytes`.
TF_Buffer* new_buffer(std::string_view bytes);

inline DType to_dtype(TF_DataType dtype) { return static_cast<DType>(dtype); }
inline TF_DataType from_dtype(DType dtype) { return static_cast<TF_DataType>(dtype); }

/// Plain elements are shared, and stay alive with the result. The caller of the API may still write
/// to them, so clone what must not change. Strings are copied.
Tensor to_tensor(const TF_Tensor* tensor);
/// The tensor, or a copy if its plain elements are not aligned to 64 bytes, as those of a slice may
/// not be. Clients count on that alignment.
Tensor aligned(Tensor tensor);
/// A new tensor for the caller of the API, which shares plain elements with `aligned(tensor)`.
TF_Tensor* from_tensor(Tensor tensor);

/// What a serialised ConfigProto asks for, with TensorFlow's leniency: any feed's shape, and any
/// file. The empty message gives the defaults.
core::SessionConfig decode_config(std::string_view proto);
/// With the precision that the environment variable TENON_PRECISION names, if it is set.
core::SessionConfig with_chosen_precision(core::SessionConfig config);

inline constexpr const char* kDeviceName = "/job:localhost/replica:0/task:0/device:CPU:0";
/// A new list of the one device.
TF_DeviceList* list_devices();

}  // namespace tenon::c_api
