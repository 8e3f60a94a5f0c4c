// Statuses, buffers, devices, kernels, and what the library lacks.
#include <algorithm>
#include <memory>
#include <new>

#include "c_api/boundary.h"
#include "codecs/wire_writer.h"
#include "ops/registry.h"
#include "protos/node_def.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_DeviceList {};

namespace tenon::c_api {
namespace {

/// What TensorFlow says of any CPU. It limits nothing.
constexpr int64_t kDeviceMemory = int64_t{256} << 20;

template <class T>
T device_property(const TF_DeviceList* list, int index, TF_Status* status, T value, T fallback) {
  return guard(status, fallback, [&] {
    deref(list, "the device list");
    require(index == 0, "there is no device {}: the list holds one", index);
    return value;
  });
}

/// A KernelList with one kernel for each op, which takes all the dtypes that the op does.
TF_Buffer* new_kernel_list(std::span<const core::Op* const> ops) {
  enum : uint32_t { kKernel = 1 };
  enum : uint32_t { kOp = 1, kDeviceType = 2, kConstraint = 3 };
  enum : uint32_t { kName = 1, kAllowedValues = 2 };
  constexpr int kDTypeNumbers = 32;
  WireWriter list;
  for (const core::Op* op : ops) {
    if (op->is_internal()) continue;
    WireWriter kernel;
    kernel.bytes(kOp, op->name()).bytes(kDeviceType, "CPU");
    for (const core::AttrSchema& attr : op->signature().attrs) {
      std::vector<DType> allowed;
      for (int number = 1; number < kDTypeNumbers; ++number) {
        if (attr.dtypes.contains(static_cast<DType>(number)))
          allowed.push_back(static_cast<DType>(number));
      }
      if (allowed.empty()) continue;
      kernel.bytes(kConstraint,
                   WireWriter()
                       .bytes(kName, attr.name)
                       .bytes(kAllowedValues, core::encode_attr_value(std::move(allowed)))
                       .take());
    }
    list.bytes(kKernel, kernel.take());
  }
  return new_buffer(list.take());
}

std::nullptr_t lacking(TF_Status* status, std::string_view feature) {
  guard(status, [&] { fail(Code::kUnimplemented, "Tenon does not support {}", feature); });
  return nullptr;
}

}  // namespace

void report_exception(TF_Status* status) noexcept {
  try {
    const Error error = current_error({});
    TF_SetStatus(status, static_cast<TF_Code>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (...) {
    TF_SetStatus(status, TF_INTERNAL, "an unknown exception was thrown");
  }
}

void fill_buffer(TF_Buffer* buffer, std::string_view bytes) {
  require(deref(buffer, "the buffer to fill").data == nullptr, "the buffer to fill is not empty");
  char* copy = new char[bytes.size()];
  std::ranges::copy(bytes, copy);
  *buffer = {copy, bytes.size(), [](void* data, size_t) { delete[] static_cast<char*>(data); }};
}

TF_Buffer* new_buffer(std::string_view bytes) {
  auto buffer = std::make_unique<TF_Buffer>();
  fill_buffer(buffer.get(), bytes);
  return buffer.release();
}

TF_DeviceList* list_devices() { return new TF_DeviceList; }

}  // namespace tenon::c_api

const char* TF_Version() { return TENSORFLOW_VERSION; }

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }

void TF_DeleteStatus(TF_Status* status) { delete status; }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (status == nullptr) return;
  status->code = code;
  if (code == TF_OK || message == nullptr) return status->message.clear();
  try {
    status->message = message;
  } catch (const std::bad_alloc&) {
    status->message.clear();
  }
}

TF_Code TF_GetCode(const TF_Status* status) { return status ? status->code : TF_INVALID_ARGUMENT; }

const char* TF_Message(const TF_Status* status) {
  return status ? status->message.c_str() : "the status is NULL";
}

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer{}; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  return guard(nullptr, [&] { return new_buffer(bytes_of(data, length, "the bytes")); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer ? *buffer : TF_Buffer{}; }

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) { return list ? 1 : 0; }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return device_property<const char*>(list, index, status, kDeviceName, nullptr);
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return device_property<const char*>(list, index, status, "CPU", nullptr);
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return device_property<int64_t>(list, index, status, kDeviceMemory, -1);
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return device_property<uint64_t>(list, index, status, 1, 0);
}

TF_Library* TF_LoadLibrary(const char*, TF_Status* status) { return lacking(status, "plug-ins"); }

TF_Buffer TF_GetOpList(TF_Library*) { return {}; }

void TF_DeleteLibraryHandle(TF_Library*) {}

TF_Library* TF_LoadPluggableDeviceLibrary(const char*, TF_Status* status) {
  return lacking(status, "plug-ins");
}

void TF_DeletePluggableDeviceLibraryHandle(TF_Library*) {}

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer*, TF_Status* status) {
  return lacking(status, "API definitions");
}

void TF_DeleteApiDefMap(TF_ApiDefMap*) {}

void TF_ApiDefMapPut(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  lacking(status, "API definitions");
}

TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  return lacking(status, "API definitions");
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return guard(status, [] { return new_kernel_list(core::builtin_ops().all()); });
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status) {
  return guard(status, [&] {
    const core::Op* op = core::builtin_ops().find(text_of(name, "the op's name"));
    return new_kernel_list({&op, op != nullptr ? 1U : 0U});
  });
}
