// Bytes that pass between the library and its caller, usually a serialised message.
#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The caller may fill one in. One that a function is to fill must be empty.
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  /// If set, `TF_DeleteBuffer` calls it.
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

/// An empty buffer.
TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);
/// A buffer that owns a copy of the bytes.
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* data, size_t length);
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);
/// `*buffer`, for languages that cannot read a struct through a pointer.
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
