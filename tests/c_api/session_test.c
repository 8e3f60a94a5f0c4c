// Sessions: running, their options and devices, and how the library behaves in its host.
#define _GNU_SOURCE
#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "graph_tools.h"

static const char kLong[] = "longer than the twenty-two bytes that fit inside";

static TF_Session* configured_session(TF_Graph* graph, const char* config, size_t length) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetStatus(status, TF_OK, "");
  TF_SetConfig(options, config, length, status);
  CHECK_OK();
  TF_Session* session = TF_NewSession(graph, options, status);
  CHECK_OK();
  TF_DeleteSessionOptions(options);
  return session;
}

/// Takes the fed tensor.
static TF_Tensor* apply(TF_Session* session, TF_Output input, TF_Tensor* value, TF_Output output) {
  TF_Tensor* result = value;
  TF_SessionRun(session, NULL, &input, &value, 1, &output, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
  return result;
}

/// relu(input × weights + biases), whose input is declared as one row.
static TF_Buffer* dense_graph_def(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output input = add_placeholder(graph, "input", TF_FLOAT, DIMS(1, 3));
  const TF_Output weights =
      add_constant(graph, "weights", FLOATS(DIMS(3, 2), 1.43, 22.1, 44.8, 5.76, 7.12, 8.4));
  const TF_Output biases = add_constant(graph, "biases", FLOATS(DIMS(2), 3, 3));
  const TF_Output product = OP(graph, "MatMul", "MatMul", INPUTS(input, weights));
  const TF_Output sum = OP(graph, "Add", "add", INPUTS(product, biases));
  OP(graph, "Relu", "output", INPUTS(sum));
  TF_Buffer* graph_def = export_graph(graph);
  TF_DeleteGraph(graph);
  return graph_def;
}

static void import(TF_Graph* graph, TF_Buffer* graph_def) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  CHECK_OK();
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
}

/// What Tensorflex does to predict: it feeds three rows, and hands in a tensor for the result.
static void prediction(void) {
  TF_Graph* graph = TF_NewGraph();
  import(graph, dense_graph_def());
  char names[100] = "";
  size_t position = 0;
  for (TF_Operation* op; (op = TF_GraphNextOperation(graph, &position));) {
    strcat(strcat(names, TF_OperationName(op)), " ");
  }
  CHECK_TEXT(names, "input weights biases MatMul add output ");

  TF_Tensor* value = FLOATS(DIMS(3, 3), 1, 1, 1, 2, 2, 2, 3, 3, 3);
  TF_Tensor* offered = TF_AllocateTensor(TF_FLOAT, DIMS(3, 2), 24);
  TF_Tensor* result = offered;
  const TF_Output input = output_named(graph, "input"), output = output_named(graph, "output");
  TF_Session* session = configured_session(graph, "", 0);
  TF_SessionRun(session, NULL, &input, &value, 1, &output, &result, 1, NULL, 0, NULL, status);
  CHECK_OK();
  TF_CloseSession(session, status);
  CHECK_OK();
  CHECK(apply(session, input, value, output) == NULL);
  CHECK_CODE(TF_CANCELLED);
  TF_DeleteSession(session, status);
  CHECK_OK();

  CHECK(result != offered);
  CHECK_SHAPE(result, DIMS(3, 2));
  CHECK_VALUES(result, 56.35, 39.26, 109.7, 75.52, 163.05, 111.78);
  TF_DeleteTensor(result);
  TF_DeleteTensor(offered);
  TF_DeleteGraph(graph);
}

static void graph_grows_and_goes_first(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = configured_session(graph, "", 0);
  import(graph, dense_graph_def());
  const TF_Output input = output_named(graph, "input"), output = output_named(graph, "output");
  TF_Tensor* result = apply(session, input, FLOATS(DIMS(1, 3), 1, 0, 0), output);
  CHECK_VALUES(result, 4.43, 25.1);
  TF_DeleteTensor(result);

  const TF_Output negated = OP(graph, "Neg", "negated", INPUTS(output));
  TF_DeleteGraph(graph);
  result = apply(session, output_named(graph, "add"), FLOATS(DIMS(2), -1, 2), negated);
  CHECK_VALUES(result, 0, -2);
  TF_DeleteTensor(result);
  TF_DeleteSession(session, status);
}

static void mistakes(void) {
  TF_Graph* graph = TF_NewGraph();
  import(graph, dense_graph_def());
  TF_Session* session = configured_session(graph, "", 0);
  const TF_Output input = output_named(graph, "input"), output = output_named(graph, "output");
  CHECK(apply(session, input, FLOATS(DIMS(1, 2), 1, 2), output) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "inner dimensions");
  CHECK(apply(session, input, INTS(DIMS(1, 3), 1, 2, 3), output) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'input:0' must be float32");
  CHECK(apply(session, input, FLOATS(DIMS(1, 3), 1, 2, 3), (TF_Output){output.oper, 1}) == NULL);
  CHECK_ERROR(TF_OUT_OF_RANGE, "output");

  TF_Tensor* value = FLOATS(DIMS(1, 3), 1, 2, 3);
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &output, &result, 1, NULL, 0, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "input");
  TF_SessionRun(session, NULL, &input, &value, 1, NULL, NULL, 0, NULL, 0, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "an output or a target");
  TF_SessionRun(session, NULL, (TF_Output[]){input, input}, (TF_Tensor*[]){value, value}, 2,
                &output, &result, 1, NULL, 0, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "fed twice");

  TF_Buffer junk = {"junk", 4, NULL};
  TF_SessionRun(session, &junk, &input, &value, 1, &output, &result, 1, NULL, 0, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "RunOptions");
  TF_SessionRun(session, NULL, &input, &value, 1, &output, &result, 1, NULL, 0, &junk, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "not empty");
  const TF_Buffer timeout = {"\x10\xe0\xd4\x03", 4, NULL};
  TF_Buffer* metadata = TF_NewBuffer();
  TF_SessionRun(session, &timeout, &input, &value, 1, &output, &result, 1, NULL, 0, metadata,
                status);
  CHECK_OK();
  CHECK(metadata->data != NULL && metadata->length == 0);
  TF_DeleteBuffer(metadata);
  TF_DeleteTensor(result);

  if (on_tenon()) {
    // Tensorflex goes on like this after a misspelt name.
    result = apply(session, input, value, (TF_Output){TF_GraphOperationByName(graph, "outptu"), 0});
    CHECK_ERROR(TF_INVALID_ARGUMENT, "misspelt");
    CHECK(TF_NumDims(result) == 0 && TF_Dim(result, 1) == 0 && TF_TensorData(result) == NULL);
    value = NULL;
    CHECK(apply(session, input, NULL, output) == NULL);
    CHECK_ERROR(TF_INVALID_ARGUMENT, "the input 'input:0': the tensor is NULL");
  }
  TF_DeleteTensor(value);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void note_release(void* data, size_t length, void* is_released) {
  (void)data, (void)length;
  *(bool*)is_released = true;
}

static void feeds_stay_the_callers(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_INT32, DIMS(2));
  const TF_Output outputs[] = {
      OP(graph, "Neg", "negated", INPUTS(x)),
      OP(graph, "Fill", "filled", INPUTS(x, add_constant(graph, "7", INTS(SCALAR, 7))))};
  TF_Session* session = configured_session(graph, "", 0);
  _Alignas(64) int32_t data[] = {1, 0};
  bool is_released = false;
  TF_Tensor* value = TF_NewTensor(TF_INT32, DIMS(2), data, sizeof data, note_release, &is_released);
  for (data[1] = 1; data[1] < 4; ++data[1]) {
    TF_Tensor* results[2];
    TF_SessionRun(session, NULL, &x, &value, 1, outputs, results, 2, NULL, 0, NULL, status);
    CHECK_VALUES(results[0], -1, -data[1]);
    CHECK_SHAPE(results[1], DIMS(1, data[1]));
    TF_DeleteTensor(results[0]);
    TF_DeleteTensor(results[1]);
  }
  CHECK(!is_released);
  TF_DeleteTensor(value);
  CHECK(is_released);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void results_are_aligned(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1));
  TF_OperationDescription* desc = start_op(
      graph, "Split", "parts",
      INPUTS(add_constant(graph, "axis", INTS(SCALAR, 0)), OP(graph, "Neg", "negated", INPUTS(x))));
  TF_SetAttrInt(desc, "num_split", 2);
  const TF_Output second = {FINISH(desc).oper, 1};
  const int64_t sizes[] = {0, 2, 30002};
  for (int i = 0; i < COUNT(sizes); ++i) {
    TF_Tensor* fed = TF_AllocateTensor(TF_FLOAT, &sizes[i], 1, sizes[i] * sizeof(float));
    for (int j = 0; j < sizes[i]; ++j) ((float*)TF_TensorData(fed))[j] = (float)j;
    TF_Tensor* result = compute(graph, second, x, fed);
    const float* data = TF_TensorData(result);
    CHECK_INT((uintptr_t)data % 64, 0);
    if (CHECK(data != NULL) && sizes[i] > 0) CHECK_INT(data[0], -sizes[i] / 2);
    TF_DeleteTensor(result);
  }
  TF_DeleteGraph(graph);
}

static void strings(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output text = add_placeholder(graph, "text", TF_STRING, DIMS(-1));
  const TF_Output loud =
      OP(graph, "Add", "loud", INPUTS(text, add_constant(graph, "mark", STRINGS(SCALAR, "!"))));
  TF_Session* session = configured_session(graph, "", 0);

  struct {
    TF_TString kinds[4];
    char tail[8];
  } block = {.tail = "offset"};
  TF_StringCopy(&block.kinds[0], "small", 5);
  TF_StringCopy(&block.kinds[1], kLong, 23);
  block.kinds[2].u.offset.size = 6 * 4 + TF_TSTR_OFFSET;
  block.kinds[2].u.offset.offset = 2 * sizeof(TF_TString);
  TF_StringAssignView(&block.kinds[3], "views", 4);
  bool is_released = false;
  TF_Tensor* result = apply(
      session, text,
      TF_NewTensor(TF_STRING, DIMS(4), &block, sizeof block.kinds, note_release, &is_released),
      loud);
  CHECK_STRINGS(result, "small!", "longer than the twenty-!", "offset!", "view!");
  CHECK_INT(TF_TensorByteSize(result), sizeof block.kinds);
  // Some clients free a result's strings themselves.
  TF_StringDealloc((TF_TString*)TF_TensorData(result) + 1);
  TF_DeleteTensor(result);
  TF_StringDealloc(&block.kinds[1]);

  // An emptied string keeps a capacity whose first byte reads as a length in the old layout.
  TF_TString emptied;
  memcpy(&emptied, (uint64_t[]){0, 271, (uintptr_t)&emptied}, sizeof emptied);
  result = apply(
      session, text,
      TF_NewTensor(TF_STRING, SCALAR, &emptied, sizeof emptied, note_release, &is_released), loud);
  CHECK_STRINGS(result, "!");
  CHECK_INT((uintptr_t)TF_TensorData(result) % 64, 0);
  TF_DeleteTensor(result);

  if (on_tenon()) {
    // In the old layout these 15 bytes take as much room as a TF_TString.
    TF_Tensor* encoded = TF_AllocateTensor(TF_STRING, SCALAR, 24);
    TF_StringEncode(BYTES("fifteen letters"), (char*)TF_TensorData(encoded) + 8, 16, status);
    result = apply(session, text, encoded, loud);
    CHECK_STRINGS(result, "fifteen letters!");
    TF_DeleteTensor(result);

    // Two offsets and two strings, as before TensorFlow 2.4.
    char old[] = "\0\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\3old\6layout";
    result = apply(session, text, TF_NewTensor(TF_STRING, DIMS(2), old, 27, NULL, NULL), loud);
    CHECK_STRINGS(result, "old!", "layout!");
    TF_DeleteTensor(result);
    CHECK(!apply(session, text, TF_NewTensor(TF_STRING, DIMS(2), old, 26, NULL, NULL), loud));
    CHECK_ERROR(TF_INVALID_ARGUMENT, "24 bytes for each element");
  }
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void options_and_devices(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "junk", 4, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "ConfigProto");
  TF_SetTarget(options, "nonsense");
  CHECK(TF_NewSession(graph, options, status) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "'nonsense'");
  TF_DeleteSessionOptions(options);

  // No GPUs, two threads of each kind, growing GPU memory, and a field of the future.
  const char config[] = "\x0a\x07\x0a\x03GPU\x10\x00\x10\x02\x28\x02\x32\x02\x20\x01\xf8\x07\x01";
  TF_Session* session = configured_session(graph, config, sizeof config - 1);
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  CHECK_INT(TF_DeviceListCount(devices), 1);
  CHECK_TEXT(TF_DeviceListName(devices, 0, status), "/job:localhost/replica:0/task:0/device:CPU:0");
  CHECK_TEXT(TF_DeviceListType(devices, 0, status), "CPU");
  CHECK_INT(TF_DeviceListMemoryBytes(devices, 0, status), 256 << 20);
  CHECK(TF_DeviceListIncarnation(devices, 0, status) != 0);
  CHECK_OK();
  CHECK(TF_DeviceListName(devices, 1, status) == NULL);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_INT(TF_DeviceListMemoryBytes(devices, -1, status), -1);
  TF_DeleteDeviceList(devices);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

typedef struct {
  TF_Session* session;
  TF_Output input, output;
  int wrong_count;
} Caller;

static void* square_many(void* argument) {
  Caller* caller = argument;
  TF_Status* own = TF_NewStatus();
  for (int i = 0; i < 200; ++i) {
    TF_Tensor *value = INTS(SCALAR, i), *result;
    TF_SessionRun(caller->session, NULL, &caller->input, &value, 1, &caller->output, &result, 1,
                  NULL, 0, NULL, own);
    caller->wrong_count += !result || *(int32_t*)TF_TensorData(result) != i * i;
    TF_DeleteTensor(value);
    TF_DeleteTensor(result);
  }
  TF_DeleteStatus(own);
  return NULL;
}

static void threads_run_while_the_graph_grows(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_INT32, SCALAR);
  TF_Output last = OP(graph, "Square", "square", INPUTS(x));
  TF_Session* session = configured_session(graph, "", 0);
  pthread_t threads[6];
  Caller callers[COUNT(threads)];
  for (int i = 0; i < COUNT(threads); ++i) {
    callers[i] = (Caller){session, x, last, 0};
    pthread_create(&threads[i], NULL, square_many, &callers[i]);
    const char name[] = {'a' + i, 0};
    last = OP(graph, "Identity", name, INPUTS(last));
  }
  for (int i = 0; i < COUNT(threads); ++i) {
    pthread_join(threads[i], NULL);
    CHECK_INT(callers[i].wrong_count, 0);
  }
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void floating_point_mode(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(2));
  const TF_Output inverse = OP(graph, "Reciprocal", "inverse", INPUTS(x));
  TF_Session* session = configured_session(graph, "", 0);
  fesetround(FE_DOWNWARD);
  feenableexcept(FE_DIVBYZERO);
  TF_Tensor* result = apply(session, x, FLOATS(DIMS(2), 3, 0), inverse);
  volatile float smallest = FLT_MIN, one = 1;
  volatile float denormal = smallest / 2, third = one / 3;
  fesetenv(FE_DFL_ENV);

  CHECK(denormal > 0 && third < 1.0F / 3);
  const float* values = TF_TensorData(result);
  CHECK(values[0] == 1.0F / 3 && values[1] > FLT_MAX);
  TF_DeleteTensor(result);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static int thread_count(void) {
  DIR* tasks = opendir("/proc/self/task");
  int count = 0;
  for (const struct dirent* task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/// How many threads a large product leaves in a child of fork, apart from an emulator's own.
static int threads_after_run(const char* config, const char* from_environment) {
  const pid_t child = fork();
  if (child == 0) {
    const int foreign = thread_count() - 1;
    setenv("TF_NUM_INTRAOP_THREADS", from_environment, true);
    TF_Graph* graph = TF_NewGraph();
    const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1, -1));
    static float zeros[512 * 512];
    const TF_Tensor* result = apply(configured_session(graph, config, strlen(config)), x,
                                    tensor_of(TF_FLOAT, DIMS(512, 512), zeros),
                                    OP(graph, "MatMul", "product", INPUTS(x, x)));
    _exit(result ? thread_count() - foreign : 0);
  }
  int outcome = 0;
  waitpid(child, &outcome, 0);
  return WEXITSTATUS(outcome);
}

/// A third, by a product that is large enough to be rounded.
static void precision_from_the_environment(void) {
  enum { kSide = 16 };
  static float row[kSide] = {1};
  static float matrix[kSide * kSide] = {1.0F / 3};
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(1, kSide));
  const TF_Output w = add_constant(graph, "w", tensor_of(TF_FLOAT, DIMS(kSide, kSide), matrix));
  const TF_Output y = OP(graph, "MatMul", "y", INPUTS(x, w));
  setenv("TENON_PRECISION", "bfloat16", true);
  TF_Tensor* result = compute(graph, y, x, tensor_of(TF_FLOAT, DIMS(1, kSide), row));
  CHECK(*(const float*)TF_TensorData(result) == 171.0F / 512);
  TF_DeleteTensor(result);

  setenv("TENON_PRECISION", "half", true);
  TF_SessionOptions* options = TF_NewSessionOptions();
  CHECK(TF_NewSession(graph, options, status) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "TENON_PRECISION");
  unsetenv("TENON_PRECISION");
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

void test_session(void) {
  prediction();
  graph_grows_and_goes_first();
  mistakes();
  feeds_stay_the_callers();
  results_are_aligned();
  strings();
  options_and_devices();
  threads_run_while_the_graph_grows();
  if (!on_tenon()) return;
  floating_point_mode();
  precision_from_the_environment();
  CHECK_INT(threads_after_run("\x10\x01", "2"), 1);
  CHECK_INT(threads_after_run("\x10\x03", "2"), 3);
  CHECK_INT(threads_after_run("", "1"), 1);
}
