// Running ops and functions at once, without a graph. The rules of tensorflow/c/c_api.h apply.
#ifndef TENSORFLOW_C_EAGER_C_API_H_
#define TENSORFLOW_C_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Options for contexts

typedef struct TFE_ContextOptions TFE_ContextOptions;

typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
  TFE_DEVICE_PLACEMENT_WARN = 1,
  TFE_DEVICE_PLACEMENT_SILENT = 2,
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
} TFE_ContextDevicePlacementPolicy;

TF_CAPI_EXPORT TFE_ContextOptions* TFE_NewContextOptions(void);
TF_CAPI_EXPORT void TFE_DeleteContextOptions(TFE_ContextOptions* options);
/// Takes a serialised ConfigProto, as `TF_SetConfig` does.
TF_CAPI_EXPORT void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto,
                                                size_t length, TF_Status* status);
/// Has no effect: an op has always finished when `TFE_Execute` returns.
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable);
/// Has no effect: there is one device.
TF_CAPI_EXPORT void TFE_ContextOptionsSetDevicePlacementPolicy(
    TFE_ContextOptions* options, TFE_ContextDevicePlacementPolicy policy);

// Contexts

/// Holds named resources and functions. Any number of threads may use it at once.
typedef struct TFE_Context TFE_Context;

TF_CAPI_EXPORT TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteContext(TFE_Context* context);
TF_CAPI_EXPORT TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status);
/// Forgets what was prepared for earlier ops and calls. Seeded random ops start again.
TF_CAPI_EXPORT void TFE_ContextClearCaches(TFE_Context* context);
/// These have no effect: what an op makes for one step goes with its last handle.
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context* context);

/// Takes a binary FunctionDef. A function may be added again, and then stays until it has been
/// removed as often. Another body under the same name is an error.
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(TFE_Context* context, const char* proto,
                                              size_t length, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function,
                                           TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(TFE_Context* context, const char* name,
                                              TF_Status* status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name);

// Handles

/// An op's input or output. It belongs to no context.
typedef struct TFE_TensorHandle TFE_TensorHandle;

/// Shares the tensor's elements, unless they are strings. The tensor may then be deleted.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);
/// A new tensor. Unless its elements are strings they are shared, so later ops see a write to them.
TF_CAPI_EXPORT TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle,
                                                                   TF_Status* status);
/// The device must be the one CPU, so this shares the elements too.
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle,
                                                              TFE_Context* context,
                                                              const char* device,
                                                              TF_Status* status);

TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
/// These give -1 on failure.
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle,
                                                             TF_Status* status);

// Ops

/// An op or a call that is being put together, by one thread at a time.
typedef struct TFE_Op TFE_Op;

/// `name` is that of an op, or of one of the context's functions.
TF_CAPI_EXPORT TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteOp(TFE_Op* op);
TF_CAPI_EXPORT const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);

/// The number of tensors that the op's argument of this name stands for, or -1. The attributes that
/// give the lengths of all its lists must be set, or have been revealed by inputs.
TF_CAPI_EXPORT int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status);
TF_CAPI_EXPORT int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status);

/// These also set the attributes that the inputs reveal. The handles may then be deleted.
TF_CAPI_EXPORT void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count,
                                       TF_Status* status);

TF_CAPI_EXPORT TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                                             TF_Status* status);

// An attribute keeps the first value that it is given. `TFE_Execute` reports any that is wrong. A
// shape with a negative `num_dims` has no known rank.

TF_CAPI_EXPORT void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value,
                                        size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value);
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value);
TF_CAPI_EXPORT void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value);
TF_CAPI_EXPORT void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value);
TF_CAPI_EXPORT void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims,
                                       int num_dims, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value,
                                        TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* function,
                                              size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                                            const size_t* lengths, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values,
                                         int count);
TF_CAPI_EXPORT void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values,
                                           int count);
TF_CAPI_EXPORT void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values,
                                          int count);
TF_CAPI_EXPORT void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values,
                                          int count);
TF_CAPI_EXPORT void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims,
                                           const int* num_dims, int count, TF_Status* status);

/// `*count` says how many handles `outputs` has room for, and receives the number of new ones. The
/// op keeps its attributes, but needs its inputs again before another run.
TF_CAPI_EXPORT void TFE_Execute(TFE_Op* op, TFE_TensorHandle** outputs, int* count,
                                TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
