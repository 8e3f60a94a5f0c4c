// Graphs: building, inspecting, importing and exporting them, and their functions.
//
// A function that takes a status sets it, and on failure returns zero, -1 or NULL. Where there is
// no status, NULL or an index out of range gives an empty answer.
#ifndef TENSORFLOW_C_TF_GRAPH_H_
#define TENSORFLOW_C_TF_GRAPH_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Graph TF_Graph;
/// A node. It belongs to its graph, and stays where it is while others are added.
typedef struct TF_Operation TF_Operation;
typedef struct TF_OperationDescription TF_OperationDescription;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;
typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

// Graphs.

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);
/// The graph lasts until its sessions are deleted too.
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
/// Start with `*position` at 0, and call until it gives NULL.
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);
TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);
/// The OpDef of an op, or of one of the graph's functions.
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* op_def,
                                     TF_Status* status);
/// An OpList of all that Tenon can run. The caller deletes it.
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);

// What is known of a tensor before a run. A rank or a dimension of -1 is unknown.

TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
/// `num_dims` must be the rank.
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims,
                                           int num_dims, TF_Status* status);
/// Adds to what is known, and fails if it contradicts that.
TF_CAPI_EXPORT void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims,
                                           int num_dims, TF_Status* status);
/// A HandleData message about what a resource holds, which the caller deletes, or NULL.
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                                             size_t proto_len, TF_Status* status);
/// Gives 1 and a tensor, which the caller deletes, if the value needs no input and no state.
TF_CAPI_EXPORT unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output,
                                                    TF_Tensor** result, TF_Status* status);

// Building an operation. TF_FinishOperation reports the mistakes of the calls that have no status.

TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
                                                        const char* name);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription* desc, const char* device);
/// Call one of these two for each argument of the op, in order. They settle the attributes that
/// give the arguments' dtypes and lengths.
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription* desc, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs,
                                    int count);
TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input);
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* oper);

TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription* desc, const char* name,
                                     const void* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription* desc, const char* name,
                                         const void* const* values, const size_t* lengths,
                                         int count);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription* desc, const char* name, int64_t value);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription* desc, const char* name,
                                      const int64_t* values, int count);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription* desc, const char* name, float value);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* name,
                                        const float* values, int count);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription* desc, const char* name,
                                   unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* name,
                                       const unsigned char* values, int count);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription* desc, const char* name,
                                   TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* name,
                                       const TF_DataType* values, int count);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* name,
                                       const char* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription* desc, const char* name,
                                    const int64_t* dims, int num_dims);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* name,
                                        const int64_t* const* dims, const int* num_dims, int count);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* name,
                                               const void* proto, size_t proto_len,
                                               TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* name,
                                                   const void* const* protos,
                                                   const size_t* proto_lens, int count,
                                                   TF_Status* status);
/// Tensors are copied.
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription* desc, const char* name,
                                     TF_Tensor* value, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* name,
                                         TF_Tensor* const* values, int count, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* name,
                                         const void* proto, size_t proto_len, TF_Status* status);

/// Deletes `desc`, whether or not the operation could be added.
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status);
/// Changes an attribute of a finished operation, before any session has run it.
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* name,
                               TF_Buffer* attr_value, TF_Status* status);

// Inspecting an operation. A function that fills an array writes at most `room` items, and returns
// how many there are in all.

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* oper);
TF_CAPI_EXPORT void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def,
                                          TF_Status* status);

TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* oper);
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input input);
/// How many tensors the op's argument of this name stands for.
TF_CAPI_EXPORT int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name,
                                               TF_Status* status);
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input input);
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int room);

TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* oper);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name,
                                                TF_Status* status);
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room);

TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs,
                                                int room);
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs,
                                                 int room);

// Reading an attribute, or its default.

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  /// -1 unless it is a list.
  int64_t list_size;
  /// Of the value, or of the list's items.
  TF_AttrType type;
  /// The bytes of all its strings, or the dimensions of all its shapes. Otherwise -1.
  int64_t total_size;
} TF_AttrMetadata;

TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                                           TF_Status* status);
/// No NUL is added.
TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value,
                                              size_t room, TF_Status* status);
/// `values` will point into `storage`, which needs the metadata's `total_size` in bytes.
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name,
                                                  void** values, size_t* lengths, int room,
                                                  void* storage, size_t storage_size,
                                                  TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                                           TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name,
                                               int64_t* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                                             TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name,
                                                 float* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation* oper, const char* name,
                                            unsigned char* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name,
                                                unsigned char* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation* oper, const char* name,
                                            TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name,
                                                TF_DataType* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims,
                                             int room, TF_Status* status);
/// `dims` will point into `storage`, which needs the metadata's `total_size` in items.
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name,
                                                 int64_t** dims, int* num_dims, int room,
                                                 int64_t* storage, int storage_size,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name,
                                                        TF_Buffer* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name,
                                                  TF_Buffer* value, TF_Status* status);
/// The caller deletes the buffers and tensors that these three make.
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                                            TF_Buffer** values, int room,
                                                            TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name,
                                              TF_Tensor** value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name,
                                                  TF_Tensor** values, int room, TF_Status* status);

// Importing a GraphDef. The options copy the strings that they are given.

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options,
                                                      const char* prefix);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                                             const char* device);
/// Whether a name or prefix that the graph already has gets a number after it.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                                             unsigned char enable);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                                              unsigned char enable);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetValidateColocationConstraints(
    TF_ImportGraphDefOptions* options, unsigned char enable);
/// The new nodes use `replacement`, which is in the graph, where the GraphDef has this name.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options,
                                                            const char* name, int index,
                                                            TF_Output replacement);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsRemapControlDependency(
    TF_ImportGraphDefOptions* options, const char* name, TF_Operation* replacement);
/// All the new nodes will run after `oper`.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                                 TF_Operation* oper);
/// Asks what becomes of a tensor or node, by its name in the GraphDef.
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options,
                                                            const char* name, int index);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                               const char* name);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(
    const TF_ImportGraphDefOptions* options);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(
    const TF_ImportGraphDefOptions* options);

/// An import that fails leaves the graph as it was.
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options,
                                           TF_Status* status);
/// `count` must be the number of outputs that the options ask for.
TF_CAPI_EXPORT void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Output* outputs, int count,
                                                            TF_Status* status);
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);

/// The arrays that these give belong to `results`.
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
                                                          int* count, TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
                                                             int* count, TF_Operation*** opers);
/// The mapped tensors that the GraphDef neither has nor reads.
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(
    TF_ImportGraphDefResults* results, int* count, const char*** names, int** indices);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

// Loops. Build the condition and the body in their own graphs, from `cond_inputs` and
// `body_inputs`. Set `cond_output`, `body_outputs` and `name`. Then finish or abort.

typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

/// `inputs` are the first values of the loop's variables.
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int count,
                                          TF_Status* status);
/// Gives the variables' last values. Both of these delete what `params` points to.
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status,
                                   TF_Output* outputs);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams* params);

// Gradients of the sum of `y`, one in `dy` for each `x`. `dx` weighs each `y`, or is NULL for ones.

TF_CAPI_EXPORT void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx,
                                    TF_Output* dx, TF_Status* status, TF_Output* dy);
/// The new nodes go under `prefix`, which must be unused. NULL picks "gradients" or the like.
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y,
                                              int ny, TF_Output* x, int nx, TF_Output* dx,
                                              TF_Status* status, TF_Output* dy);

// Functions. Once one is copied into a graph, its name serves there as an op's.

/// The body is `opers`, or if `num_opers` is -1, all of the graph but the inputs' operations.
/// `output_names`, `options` and `description` may be NULL.
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, const TF_FunctionOptions* options,
    const char* description, TF_Status* status);
/// Each call also runs `controls`.
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, int num_controls,
    const TF_Operation* const* controls, const char* const* control_names,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len,
                                                         TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function* function);

/// Good until the function is changed or deleted.
TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function* function);
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def,
                                             TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name,
                                                 const void* proto, size_t proto_len,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name,
                                                 TF_Buffer* value, TF_Status* status);

/// `gradient` may be NULL. Fails if the graph has another function of either name, or another
/// gradient for this one. The gradient is only exported: as in TensorFlow, `TF_AddGradients`
/// reports `TF_NOT_FOUND` for a call of this function.
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function,
                                         const TF_Function* gradient, TF_Status* status);
TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph* graph);
/// Returns how many it wrote. The caller deletes them.
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int room,
                                        TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_TF_GRAPH_H_
