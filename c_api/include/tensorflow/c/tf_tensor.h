// Dense arrays in row-major order. An element of a `TF_STRING` tensor is a `TF_TString`.
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Tensor TF_Tensor;

/// A tensor over the caller's `data`, or NULL if `length` bytes are too few for the shape.
///
/// Plain elements that are not aligned to 64 bytes are copied. `deallocator` is called once, as
/// soon as `data` is no longer needed, which may be before this returns.
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims,
                                       void* data, size_t length,
                                       void (*deallocator)(void* data, size_t length, void* arg),
                                       void* arg);
/// A tensor of `length` bytes for the caller to fill, or NULL if those are too few for the shape.
/// Strings that the caller puts in it stay the caller's to free.
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims,
                                            size_t length);
TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);

/// `tensor` if the library made its elements and nothing else shares them, else NULL.
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);
/// Makes `to` share the bytes of `from`, under a dtype and a shape that take as many.
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                                         const int64_t* dims, int num_dims, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
