// Does each job again and again, with its first allocation failing, then its second, and so on.
// An exception that left the library would end this program, as would a wrong result.
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* status;
/// How many more allocations succeed. Negative once one has failed.
static long allowance;
static enum { kNever, kOnce, kForGood } failing;

static bool is_refused(void) {
  if (failing == kNever || allowance-- > 0) return false;
  if (failing == kOnce) failing = kNever;
  errno = ENOMEM;
  return true;
}

void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

#pragma GCC visibility push(default)
void* malloc(size_t size) { return is_refused() ? NULL : __libc_malloc(size); }

void* aligned_alloc(size_t alignment, size_t size) {
  return is_refused() ? NULL : __libc_memalign(alignment, size);
}
#pragma GCC visibility pop

static void expect(bool condition, const char* what) {
  if (condition) return;
  failing = kNever;
  fprintf(stderr, "%s: %s\n", what, TF_Message(status));
  exit(1);
}

/// What follows a failure is handed NULL, and so blames its argument.
static bool succeeded(void) {
  const TF_Code code = TF_GetCode(status);
  const bool is_starved = code == TF_RESOURCE_EXHAUSTED || code == TF_INVALID_ARGUMENT;
  expect(code == TF_OK || (is_starved && allowance < 0), "an unexpected status");
  return code == TF_OK;
}

/// [[1, 1]], or NULL.
static TF_Tensor* ones(void) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 2}, 2, 2 * sizeof(float));
  float* values = TF_TensorData(tensor);
  if (values != NULL) values[0] = values[1] = 1;
  return tensor;
}

static void expect_result(TF_Tensor* result, float first) {
  expect(result != NULL && *(float*)TF_TensorData(result) == first, "a wrong result");
  TF_DeleteTensor(result);
}

/// A run that failed must work once there is memory. Deletes the session.
static void run(TF_Session* session, TF_Output x, TF_Output y, float first) {
  for (bool is_done = session == NULL || x.oper == NULL || y.oper == NULL; !is_done;) {
    const bool must_work = failing == kNever;
    TF_Tensor* input = ones();
    TF_Tensor* result = NULL;
    TF_SessionRun(session, NULL, &x, &input, 1, &y, &result, 1, NULL, 0, NULL, status);
    TF_DeleteTensor(input);
    is_done = succeeded();
    if (is_done) expect_result(result, first);
    expect(is_done || !must_work, "the session is spoilt");
    if (!is_done) failing = kNever;
  }
  TF_DeleteSession(session, status);
}

static TF_Output named(TF_Graph* graph, const char* name) {
  return (TF_Output){TF_GraphOperationByName(graph, name), 0};
}

static void load(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(NULL, NULL, TENON_TEST_DATA "/written/saved_model",
                                   (const char*[]){"serve"}, 1, graph, NULL, status);
  succeeded();
  run(session, named(graph, "x"), named(graph, "y"), 4.5F);
  TF_DeleteGraph(graph);
}

/// Gives the square of the placeholder "x".
static TF_Output add_square(TF_Graph* graph) {
  TF_OperationDescription* input = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(input, "dtype", TF_FLOAT);
  const TF_Output x = {TF_FinishOperation(input, status), 0};
  succeeded();
  TF_OperationDescription* square = TF_NewOperation(graph, "Square", "y");
  TF_AddInput(square, x);
  const TF_Output y = {TF_FinishOperation(square, status), 0};
  succeeded();
  return y;
}

static void differentiate(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output y = add_square(graph);
  TF_Output x = named(graph, "x");
  TF_Output slope = {NULL, 0};
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  if (succeeded()) run(TF_NewSession(graph, NULL, status), x, slope, 2);
  TF_DeleteGraph(graph);
}

static void import(void) {
  TF_Graph* source = TF_NewGraph();
  const bool is_whole = add_square(source).oper != NULL;
  TF_Buffer* graph_def = TF_NewBuffer();
  TF_GraphToGraphDef(source, graph_def, status);
  TF_DeleteGraph(source);
  if (succeeded() && is_whole) {
    TF_Graph* graph = TF_NewGraph();
    TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsSetPrefix(options, "a_prefix_that_needs_memory");
    TF_GraphImportGraphDef(graph, graph_def, options, status);
    TF_DeleteImportGraphDefOptions(options);
    const bool is_imported = succeeded();
    expect(!is_imported || named(graph, "y").oper == NULL, "the prefix was lost");
    if (is_imported) {
      run(TF_NewSession(graph, NULL, status), named(graph, "a_prefix_that_needs_memory/x"),
          named(graph, "a_prefix_that_needs_memory/y"), 1);
    }
    TF_DeleteGraph(graph);
  }
  TF_DeleteBuffer(graph_def);
}

static void execute(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TF_Tensor* input = ones();
  TFE_TensorHandle* x = TFE_NewTensorHandle(input, status);
  TFE_Op* op = TFE_NewOp(context, "MatMul", status);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_OpAddInput(op, x, status);
  if (succeeded()) TFE_OpAddInput(op, x, status);
  TFE_TensorHandle* y = NULL;
  if (succeeded()) TFE_Execute(op, &y, &(int){1}, status);
  if (succeeded()) {
    TF_Tensor* result = TFE_TensorHandleResolve(y, status);
    if (succeeded()) expect_result(result, 2);
  }
  TFE_DeleteTensorHandle(y);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(x);
  TF_DeleteTensor(input);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

/// Whether an allocation failed.
static bool try_job(void (*job)(void), long allowed, bool lasts) {
  allowance = allowed;
  failing = lasts ? kForGood : kOnce;
  job();
  failing = kNever;
  return allowance < 0;
}

static void starve(const char* name, void (*job)(void)) {
  allowance = 0;
  job();  // What is made once for the process takes too many allocations to fail each.
  long count = 0;
  while (try_job(job, count, false) && try_job(job, count, true)) ++count;
  printf("%s: %ld allocations failed in turn\n", name, count);
}

int main(void) {
  setenv("TF_NUM_INTRAOP_THREADS", "1", 1);
  status = TF_NewStatus();
  starve("load", load);
  starve("differentiate", differentiate);
  starve("import", import);
  starve("execute", execute);
  TF_DeleteStatus(status);
  return 0;
}
