// Eager contexts, their functions, and tensor handles.
#include "c_api/eager.h"

#include <new>

#include "c_api/graph.h"
#include "codecs/wire.h"
#include "protos/function_def.h"
#include "tensor/shapes.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

bool allows_soft_placement(std::string_view config) {
  constexpr uint32_t kAllowSoftPlacement = 7;
  return find_integer(config, kAllowSoftPlacement) != 0;
}

using MakeFunction =
    FunctionRef<std::shared_ptr<const core::Function>(const core::FunctionLibrary&)>;

void add_function(TFE_Context* given, MakeFunction make) {
  TFE_Context& context = deref(given, "the context");
  context.core.change_functions([&](core::FunctionLibrary& library) {
    const std::shared_ptr<const core::Function> function = make(library);
    core::add_callable(library, function, {});
    ++context.additions[function->name()];
  });
}

const Tensor& tensor_in(const TFE_TensorHandle* handle) {
  return deref(handle, "the handle").tensor;
}

}  // namespace

TFE_ContextOptions* TFE_NewContextOptions() {
  return guard(nullptr, [] { return new TFE_ContextOptions; });
}

void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t length,
                                 TF_Status* status) {
  guard(status, [&] {
    const std::string_view config = bytes_of(proto, length, "the config");
    deref(options, "the options") = {decode_config(config), allows_soft_placement(config)};
  });
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions* /*options*/, unsigned char /*enable*/) {}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* /*options*/,
                                                TFE_ContextDevicePlacementPolicy /*policy*/) {}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return guard(status, [&] { return new TFE_Context(deref(options, "the options")); });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }

TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status) {
  return guard(status, [&] {
    deref(context, "the context");
    return list_devices();
  });
}

void TFE_ContextClearCaches(TFE_Context* context) {
  guard(nullptr, [&] { deref(context, "the context").core.clear_caches(); });
}

void TFE_ContextStartStep(TFE_Context* /*context*/) {}

void TFE_ContextEndStep(TFE_Context* /*context*/) {}

void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char /*enable*/,
                                      TF_Status* status) {
  guard(status, [&] { deref(context, "the context"); });
}

TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context) {
  return context != nullptr ? new (std::nothrow) TFE_Executor : nullptr;
}

void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status) {
  guard(status, [&] { deref(executor, "the executor"); });
}

void TFE_DeleteExecutor(TFE_Executor* executor) { delete executor; }

void TFE_ContextAddFunctionDef(TFE_Context* context, const char* proto, size_t length,
                               TF_Status* status) {
  guard(status, [&] {
    add_function(context, [&](const core::FunctionLibrary& library) {
      return blame_argument("the bytes are no binary FunctionDef", [&] {
        return core::decode_function_def(bytes_of(proto, length, "the bytes"), library);
      });
    });
  });
}

void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status) {
  guard(status, [&] {
    add_function(context, [&](const core::FunctionLibrary& /*library*/) {
      return deref(function, "the function").function;
    });
  });
}

void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status) {
  guard(status, [&] {
    deref(context, "the context").core.change_functions([&](core::FunctionLibrary& library) {
      const auto counted = context->additions.find(text_of(name, "the name"));
      require(counted != context->additions.end(), "there is no function named '{}' to remove",
              name);
      if (--counted->second > 0) return;
      library.erase(counted->first);
      context->additions.erase(counted);
    });
  });
}

unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name) {
  return guard(nullptr, [&] {
    return deref(context, "the context").core.function(text_of(name, "the name")) != nullptr;
  });
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return guard(status, [&] { return new TFE_TensorHandle{to_tensor(tensor)}; });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return guard(status, [&] { return from_tensor(tensor_in(handle)); });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return guard(status, [&] { return new TFE_TensorHandle{tensor_in(handle)}; });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
                                               const char* device, TF_Status* status) {
  return guard(status, [&] {
    deref(context, "the context");
    const std::string_view name = text_of(device, "the device");
    require(name.empty() || name == "CPU:0" || name == "/device:CPU:0" || name == kDeviceName,
            "there is no device '{}': the only one is '{}'", name, kDeviceName);
    return new TFE_TensorHandle{tensor_in(handle)};
  });
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) {
  return handle ? from_dtype(handle->tensor.dtype()) : TF_DataType{};
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return guard(status, -1, [&] { return tensor_in(handle).rank(); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  return guard(status, -1, [&] {
    const Shape& shape = tensor_in(handle).shape();
    require(axis >= 0 && axis < shape.rank(), "the shape {} has no axis {}", shape, axis);
    return shape[axis];
  });
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return guard(status, -1, [&] { return tensor_in(handle).size(); });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return guard(status, [&] {
    tensor_in(handle);
    return kDeviceName;
  });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleDeviceName(handle, status);
}
