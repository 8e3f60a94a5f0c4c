// Strings, for languages that cannot use ctstring.h's inline functions. Clients test this header's
// guard to learn how string tensors are laid out.
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/core/platform/ctstring.h"

#ifdef __cplusplus
extern "C" {
#endif

TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* data, size_t size);
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* data, size_t size);
TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

// Before TensorFlow 2.4 a string tensor held a 64-bit offset for each element, and then the
// elements, each a varint length and its bytes. Such a tensor may still be fed. If it has just the
// size of an array of TF_TString, its elements must come from `TF_StringEncode`.

/// The room that a string of `size` bytes takes with its length.
TF_CAPI_EXPORT size_t TF_StringEncodedSize(size_t size);
/// Writes the length and the bytes to `encoded`, and returns the room that they took.
TF_CAPI_EXPORT size_t TF_StringEncode(const char* data, size_t size, char* encoded, size_t room,
                                      TF_Status* status);
/// Points `data` at the first string in `encoded`, and returns the room that it took.
TF_CAPI_EXPORT size_t TF_StringDecode(const char* encoded, size_t room, const char** data,
                                      size_t* size, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
