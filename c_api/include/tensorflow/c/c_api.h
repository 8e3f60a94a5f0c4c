// TensorFlow's C API, as Tenon provides it. This header includes all but the eager API and the
// checkpoint reader.
//
// What a function returns, the caller deletes with the matching `TF_Delete` function. Any pointer
// may be NULL: the function then reports `TF_INVALID_ARGUMENT`, or returns a harmless value.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_graph.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The release of TensorFlow whose behaviour this library follows.
TF_CAPI_EXPORT const char* TF_Version(void);

// Options for sessions

typedef struct TF_SessionOptions TF_SessionOptions;

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
/// A session can be made only for the empty target, which means this process.
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);
/// Replaces the options' ConfigProto, of which only the number of threads has an effect.
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t length,
                                 TF_Status* status);

// Sessions

/// A graph's variables and plans. Any number of threads may run it at once.
typedef struct TF_Session TF_Session;

/// The graph may still grow, and may be deleted before the session.
TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options,
                                         TF_Status* status);
/// Loads the MetaGraph that has exactly these tags into `graph`, which must be empty. The session
/// has its variables restored and its tables filled. `meta_graph_def`, if given, receives the
/// MetaGraphDef.
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                                        const TF_Buffer* run_options,
                                                        const char* folder, const char* const* tags,
                                                        int num_tags, TF_Graph* graph,
                                                        TF_Buffer* meta_graph_def,
                                                        TF_Status* status);
/// Makes later runs report `TF_CANCELLED`, and those under way too, unless they end first.
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

/// Computes `outputs` and runs `targets`. The input tensors stay the caller's. `output_values` is
/// overwritten with new tensors, or with NULLs on failure. `run_options` has no effect, and
/// `run_metadata` must have no data, and gets a message of no bytes.
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int num_inputs, const TF_Output* outputs,
                                  TF_Tensor** output_values, int num_outputs,
                                  const TF_Operation* const* targets, int num_targets,
                                  TF_Buffer* run_metadata, TF_Status* status);

// Devices, of which there is one: the CPU

typedef struct TF_DeviceList TF_DeviceList;

TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);
TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index,
                                                TF_Status* status);
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index,
                                                 TF_Status* status);

/// Starts a run whose inputs and outputs come in several steps, and names all of those. Free
/// `*handle` with `TF_DeletePRunHandle`.
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs,
                                        int num_inputs, const TF_Output* outputs, int num_outputs,
                                        const TF_Operation* const* targets, int num_targets,
                                        const char** handle, TF_Status* status);
/// One step. Each input is fed once and each output fetched once, and the run is over when all are.
/// `targets` is ignored: those of the set-up run as soon as their inputs have been fed.
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                                   TF_Tensor* const* input_values, int num_inputs,
                                   const TF_Output* outputs, TF_Tensor** output_values,
                                   int num_outputs, const TF_Operation* const* targets,
                                   int num_targets, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char* handle);

/// A serialised KernelList, with one kernel for each op. It is empty for an op that Tenon lacks.
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status);

// The rest lets clients load. Each function that takes a status reports `TF_UNIMPLEMENTED`.

typedef struct TF_Library TF_Library;

TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library* library);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library* library);

typedef struct TF_ApiDefMap TF_ApiDefMap;

TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap* map);
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length,
                                    TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t length,
                                          TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
