#define _GNU_SOURCE
#include "graph_tools.h"

#include <string.h>

TF_OperationDescription* start_op(TF_Graph* graph, const char* op, const char* name,
                                  const TF_Output* inputs, int count) {
  TF_OperationDescription* desc = TF_NewOperation(graph, op, name);
  for (int i = 0; i < count; ++i) TF_AddInput(desc, inputs[i]);
  return desc;
}

TF_Output finish_op(const char* file, int line, TF_OperationDescription* desc) {
  TF_Operation* oper = TF_FinishOperation(desc, status);
  check_status(file, line, TF_OK, "");
  return (TF_Output){oper, 0};
}

TF_Output add_constant(TF_Graph* graph, const char* name, TF_Tensor* value) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(desc, "dtype", TF_TensorType(value));
  TF_SetAttrTensor(desc, "value", value, status);
  CHECK_OK();
  TF_DeleteTensor(value);
  return FINISH(desc);
}

TF_Output add_placeholder(TF_Graph* graph, const char* name, TF_DataType dtype, const int64_t* dims,
                          int num_dims) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", dtype);
  TF_SetAttrShape(desc, "shape", dims, num_dims);
  return FINISH(desc);
}

TF_Output output_named(TF_Graph* graph, const char* name) {
  TF_Operation* oper = TF_GraphOperationByName(graph, name);
  check(HERE, oper != NULL, name);
  return (TF_Output){oper, 0};
}

int operation_count(TF_Graph* graph) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position) != NULL;) ++count;
  return count;
}

TF_Buffer* export_graph(TF_Graph* graph) {
  TF_Buffer* graph_def = TF_NewBuffer();
  TF_GraphToGraphDef(graph, graph_def, status);
  CHECK_OK();
  return graph_def;
}

TF_Tensor* compute(TF_Graph* graph, TF_Output fetch, TF_Output input, TF_Tensor* feed) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK();
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &input, &feed, feed != NULL, &fetch, &result, 1, NULL, 0, NULL,
                status);
  TF_Status* closing = TF_NewStatus();
  TF_DeleteSession(session, closing);
  TF_DeleteStatus(closing);
  TF_DeleteSessionOptions(options);
  TF_DeleteTensor(feed);
  return result;
}

void check_known_shape(const char* file, int line, TF_Graph* graph, TF_Output output,
                       const int64_t* dims, int num_dims) {
  if (!check_int(file, line, TF_GraphGetTensorNumDims(graph, output, status), num_dims)) return;
  int64_t known[8];
  TF_GraphGetTensorShape(graph, output, known, num_dims, status);
  check_status(file, line, TF_OK, "");
  for (int i = 0; i < num_dims; ++i) check_int(file, line, known[i], dims[i]);
}

bool buffer_holds(const TF_Buffer* buffer, const char* bytes, size_t length) {
  return buffer != NULL && buffer->data != NULL &&
         memmem(buffer->data, buffer->length, bytes, length) != NULL;
}

bool buffer_is(const TF_Buffer* buffer, const char* bytes, size_t length) {
  return buffer_holds(buffer, bytes, length) && buffer->length == length;
}

TF_Buffer* renew(TF_Buffer** buffer) {
  TF_DeleteBuffer(*buffer);
  return *buffer = TF_NewBuffer();
}

void run_each(const GraphTest* tests, int count) {
  for (int i = 0; i < count; ++i) {
    TF_Graph* graph = TF_NewGraph();
    tests[i](graph);
    TF_DeleteGraph(graph);
  }
}
