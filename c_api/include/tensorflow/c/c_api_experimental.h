// Reading checkpoints.
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_CheckpointReader TF_CheckpointReader;

/// `prefix` is what comes before ".index", or the file of a V1 checkpoint.
TF_CAPI_EXPORT TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader* reader);

/// The number of variables.
TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader* reader);
/// The name of a variable. Names are sorted, and last as long as the reader.
TF_CAPI_EXPORT const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index);
TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader,
                                                                  const char* name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader,
                                                         const char* name);
/// `num_dims` must be the variable's rank.
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader,
                                                        const char* name, int64_t* dims,
                                                        int num_dims, TF_Status* status);
TF_CAPI_EXPORT TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader,
                                                       const char* name, TF_Status* status);

/// Reports `TF_UNIMPLEMENTED`.
TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);

#ifdef __cplusplus
}
#endif

#endif
