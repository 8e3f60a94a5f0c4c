// What clients use of TensorFlow's further eager functions.
#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Makes `op` as `TFE_NewOp` would, with no inputs or attributes. `device` may be NULL.
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op* op, const char* name, const char* device,
                                TF_Status* status);

/// Has no effect: nothing is logged.
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char enable,
                                                     TF_Status* status);

/// Ops run on their caller's thread, so an executor never has anything to wait for.
typedef struct TFE_Executor TFE_Executor;
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);

#ifdef __cplusplus
}
#endif

#endif
