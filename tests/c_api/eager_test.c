// Eager contexts, handles, ops and functions.
#include <stdio.h>
#include <string.h>

#include "harness.h"
#include "tensorflow/c/eager/c_api.h"

// TensorFlow's header for these is not C.
typedef struct TFE_Executor TFE_Executor;
TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* owner);
void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* outcome);
void TFE_DeleteExecutor(TFE_Executor* executor);
void TFE_OpReset(TFE_Op* op, const char* name, const char* device, TF_Status* outcome);
void TFE_ContextSetLogDevicePlacement(TFE_Context* owner, unsigned char enable, TF_Status* outcome);

static const char kCpu[] = "/job:localhost/replica:0/task:0/device:CPU:0";

static TFE_Context* context;

// Handles and resolved tensors are deleted at the end.
static TFE_TensorHandle* handles[256];
static int handle_count;
static TF_Tensor* tensors[128];
static int tensor_count;

static TFE_TensorHandle* kept(TFE_TensorHandle* handle) { return handles[handle_count++] = handle; }

static TFE_TensorHandle* hold(TF_Tensor* tensor) {
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  CHECK_OK();
  TF_DeleteTensor(tensor);
  return kept(handle);
}

static TF_Tensor* resolve(TFE_TensorHandle* handle) {
  return tensors[tensor_count++] = TFE_TensorHandleResolve(handle, status);
}

static TFE_Op* start(const char* name, TFE_TensorHandle** inputs, int count) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  CHECK_OK();
  for (int i = 0; i < count; ++i) TFE_OpAddInput(op, inputs[i], status);
  return op;
}
#define OP(name, ...) start(name, LIST(TFE_TensorHandle*, __VA_ARGS__))

/// Runs and deletes the op, and gives its first output, or NULL.
static TFE_TensorHandle* finish(TFE_Op* op) {
  TFE_TensorHandle* outputs[4] = {NULL};
  int count = COUNT(outputs);
  TFE_Execute(op, outputs, &count, status);
  for (int i = 0; TF_GetCode(status) == TF_OK && i < count; ++i) kept(outputs[i]);
  TFE_DeleteOp(op);
  return outputs[0];
}
#define RUN(...) finish(OP(__VA_ARGS__))

static TFE_Op* with_type(TFE_Op* op, const char* name, TF_DataType dtype) {
  TFE_OpSetAttrType(op, name, dtype);
  return op;
}

static TFE_Op* with_text(TFE_Op* op, const char* name, const char* text) {
  TFE_OpSetAttrString(op, name, text, strlen(text));
  return op;
}

static TFE_Op* with_function(TFE_Op* op, const char* name, const char* function) {
  TFE_OpSetAttrFunctionName(op, name, function, strlen(function));
  return op;
}

static TFE_Op* with_list(TFE_Op* op, TFE_TensorHandle** inputs, int count) {
  TFE_OpAddInputList(op, inputs, count, status);
  CHECK_OK();
  return op;
}
#define LIST_OP(name, ...) with_list(start(name, NULL, 0), LIST(TFE_TensorHandle*, __VA_ARGS__))

static TFE_Context* new_context(const char* config, size_t length) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, "\xff\xff", 2, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "ConfigProto");
  TF_SetStatus(status, TF_OK, "");  // TensorFlow leaves it as it is on success.
  TFE_ContextOptionsSetConfig(options, config, length, status);
  CHECK_OK();
  TFE_ContextOptionsSetAsync(options, 0);
  TFE_ContextOptionsSetDevicePlacementPolicy(options, TFE_DEVICE_PLACEMENT_SILENT);
  TFE_Context* made = TFE_NewContext(options, status);
  CHECK_OK();
  TFE_DeleteContextOptions(options);
  return made;
}

static void handles_share_their_elements(void) {
  TFE_TensorHandle* x = hold(FLOATS(DIMS(1, 2), 1, 2));
  CHECK_INT(TFE_TensorHandleDataType(x), TF_FLOAT);
  CHECK_INT(TFE_TensorHandleNumDims(x, status), 2);
  CHECK_INT(TFE_TensorHandleDim(x, 1, status), 2);
  CHECK_INT(TFE_TensorHandleNumElements(x, status), 2);
  CHECK_TEXT(TFE_TensorHandleDeviceName(x, status), kCpu);
  CHECK_TEXT(TFE_TensorHandleBackingDeviceName(x, status), kCpu);

  TFE_TensorHandle* shared = kept(TFE_TensorHandleCopySharingTensor(x, status));
  CHECK_VALUES(resolve(RUN("Neg", shared)), -1, -2);
  *(float*)TF_TensorData(resolve(x)) = 5;
  CHECK_VALUES(resolve(RUN("Neg", shared)), -5, -2);
  CHECK_VALUES(resolve(kept(TFE_TensorHandleCopyToDevice(x, context, "CPU:0", status))), 5, 2);
  CHECK(TFE_TensorHandleCopyToDevice(x, context, "GPU:0", status) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "no device 'GPU:0'");

  TFE_TensorHandle* axis = RUN("Neg", hold(INTS(SCALAR, 0)));
  CHECK_VALUES(resolve(RUN("Sum", x, axis)), 5, 2);
  *(int32_t*)TF_TensorData(resolve(axis)) = 1;
  CHECK_VALUES(resolve(RUN("Sum", x, axis)), 7);
}

static void inputs_reveal_attributes(void) {
  TFE_TensorHandle* x = RUN("Fill", hold(INTS(DIMS(1), 2)), hold(FLOATS(SCALAR, 1.5F)));
  TFE_TensorHandle* zero = hold(INTS(SCALAR, 0));
  CHECK_VALUES(resolve(RUN("Mul", RUN("Add", x, x), x)), 4.5, 4.5);
  CHECK_VALUES(resolve(RUN("Shape", RUN("ExpandDims", x, zero))), 1, 2);
  CHECK_VALUES(resolve(finish(with_type(OP("ArgMax", x, zero), "Tidx", TF_INT64))), 0);

  TFE_Op* concat = LIST_OP("ConcatV2", x, x);
  TFE_OpAddInput(concat, zero, status);
  CHECK_VALUES(resolve(finish(concat)), 1.5, 1.5, 1.5, 1.5);
  TFE_Op* pack = with_type(OP("Pack", zero, zero), "T", TF_INT32);
  TFE_OpSetAttrInt(pack, "N", 2);
  CHECK_VALUES(resolve(finish(pack)), 0, 0);
  CHECK_STRINGS(resolve(finish(with_text(LIST_OP("StringFormat", x, zero), "template", "%s, %s"))),
                "[1.5 1.5], 0");

  TFE_TensorHandle* half = finish(with_type(OP("Cast", x), "DstT", TF_HALF));
  TFE_Op* widen = with_type(OP("Cast", RUN("Square", half)), "DstT", TF_DOUBLE);
  TFE_TensorHandle* wide = finish(with_type(widen, "DstT", TF_INT32));
  CHECK_INT(TFE_TensorHandleDataType(wide), TF_DOUBLE);
  CHECK_VALUES(resolve(wide), 2.25, 2.25);
}

static void attributes_of_every_kind(void) {
  TFE_TensorHandle* x = hold(FLOATS(DIMS(1, 2), -1, 2));
  TFE_Op* op = OP("LeakyRelu", x);
  TFE_OpSetAttrFloat(op, "alpha", 0.5F);
  TFE_OpSetAttrBoolList(op, "_flags", LIST(unsigned char, 1, 0));
  TFE_OpSetAttrStringList(op, "_notes", (const void*[]){"a", "bc"}, LIST(size_t, 1, 2));
  CHECK_VALUES(resolve(finish(op)), -0.5, 2);

  op = OP("MatMul", x, x);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  CHECK_VALUES(resolve(finish(op)), 5);
  op = OP("Squeeze", x);
  TFE_OpSetAttrIntList(op, "squeeze_dims", DIMS(0));
  unsigned char is_list = 0;
  CHECK_INT(TFE_OpGetAttrType(op, "squeeze_dims", &is_list, status), TF_ATTR_INT);
  CHECK_INT(is_list, 1);
  CHECK_INT(TFE_OpGetAttrType(op, "T", &is_list, status), TF_ATTR_TYPE);
  CHECK_INT(is_list, 0);
  TFE_OpGetAttrType(op, "axis", &is_list, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "Squeeze has no attribute 'axis'");
  CHECK_SHAPE(resolve(finish(op)), DIMS(2));
  op = OP("Bucketize", x);
  TFE_OpSetAttrFloatList(op, "boundaries", LIST(float, 0, 1));
  CHECK_VALUES(resolve(finish(op)), 0, 2);

  op = OP("EnsureShape", x);
  TFE_OpSetAttrShape(op, "shape", DIMS(-1, 3), status);
  finish(op);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "[?,3]");
  op = with_type(start("Const", NULL, 0), "dtype", TF_FLOAT);
  TFE_OpSetAttrTensor(op, "value", resolve(x), status);
  CHECK_VALUES(resolve(finish(op)), -1, 2);
}

static void an_op_can_be_used_again(void) {
  TFE_TensorHandle* x = hold(FLOATS(DIMS(2), 1, 4));
  TFE_Op* op = OP("Unpack", x);
  CHECK_TEXT(TFE_OpGetName(op, status), "Unpack");
  CHECK(TFE_OpGetContext(op, status) == context);
  TFE_OpSetAttrInt(op, "num", 2);
  TFE_TensorHandle* outputs[3];
  int count = COUNT(outputs);
  TFE_Execute(op, outputs, &count, status);
  CHECK_INT(count, 2);
  CHECK_VALUES(resolve(kept(outputs[0])), 1);
  CHECK_VALUES(resolve(kept(outputs[1])), 4);
  TFE_Execute(op, outputs, &count, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "inputs");
  TFE_OpAddInput(op, x, status);
  count = 1;
  TFE_Execute(op, outputs, &count, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "gives 2 outputs, but there is room for 1");

  TFE_OpReset(op, "Sqrt", "/cpu:0", status);
  CHECK_TEXT(TFE_OpGetDevice(op, status), "/device:CPU:0");
  TFE_OpAddInput(op, x, status);
  CHECK_VALUES(resolve(finish(op)), 1, 2);
}

static TFE_TensorHandle* negate_on(const char* device) {
  TFE_Op* op = OP("Neg", hold(FLOATS(SCALAR, 1)));
  TFE_OpSetDevice(op, device, status);
  CHECK_OK();
  return finish(op);
}

static void there_is_one_device(void) {
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  CHECK_INT(TF_DeviceListCount(devices), 1);
  CHECK_TEXT(TF_DeviceListName(devices, 0, status), kCpu);
  TF_DeleteDeviceList(devices);

  CHECK(negate_on(kCpu) && negate_on("/device:CPU:*") && negate_on("/job:localhost"));
  CHECK(!negate_on("/job:local/device:CPU:0") && !negate_on("/gpu:0"));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "no device '/device:GPU:0'");
  TFE_Op* op = start("NoOp", NULL, 0);
  TFE_OpSetDevice(op, "CPU:0", status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "not a device's name");
  TFE_DeleteOp(op);

  TFE_Context* strict = context;
  context = new_context("\x38\x01", 2);  // allow_soft_placement: true
  CHECK_VALUES(resolve(negate_on("/gpu:0")), -1);
  TFE_DeleteTensorHandle(handles[--handle_count]);
  TFE_DeleteContext(context);
  context = strict;
}

static void mistakes_are_reported(void) {
  TFE_TensorHandle* x = hold(FLOATS(SCALAR, 1));
  CHECK(TFE_NewOp(context, "MatMull", status) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "did you mean 'MatMul'");
  RUN("Add", x, hold(INTS(SCALAR, 1)));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "input 1 ('y') must be float32");
  RUN("Cast", x);
  CHECK_ERROR(TF_NOT_FOUND, "'DstT' is missing");
  RUN("MatMul", x, x);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "MatMul");
  CHECK_INT(TFE_TensorHandleNumDims(NULL, status), -1);
  CHECK(TFE_TensorHandleResolve(NULL, status) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "the handle is NULL");
  TFE_DeleteOp(NULL);
  TFE_DeleteTensorHandle(NULL);
  TFE_DeleteContext(NULL);
  TFE_DeleteExecutor(NULL);
  if (!on_tenon()) return;

  CHECK_INT(TFE_TensorHandleDim(x, 0, status), -1);
  CHECK_INT(TFE_TensorHandleDataType(NULL), 0);
  CHECK(!TFE_ContextHasFunction(NULL, NULL));
  TFE_OpSetAttrInt(NULL, "N", 1);
  finish(NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "the op is NULL");
  TFE_Op* op = OP("Squeeze", x);
  TFE_OpSetAttrIntList(op, "squeeze_dims", NULL, 2);
  finish(op);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "NULL");
}

static TFE_TensorHandle* variable(const char* shared_name) {
  TFE_Op* op = with_text(start("VarHandleOp", NULL, 0), "shared_name", shared_name);
  TFE_OpSetAttrShape(op, "shape", SCALAR, status);
  return finish(with_type(op, "dtype", TF_FLOAT));
}

static TFE_TensorHandle* read_variable(TFE_TensorHandle* handle) {
  return finish(with_type(OP("ReadVariableOp", handle), "dtype", TF_FLOAT));
}

static float draw(void) {
  TFE_Op* op = with_type(OP("RandomUniform", hold(INTS(DIMS(1), 1))), "dtype", TF_FLOAT);
  TFE_OpSetAttrInt(op, "seed", 1);
  TFE_OpSetAttrInt(op, "seed2", 2);
  return *(float*)TF_TensorData(resolve(finish(op)));
}

static void state_lasts(void) {
  static const char kAnonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  TFE_TensorHandle* one = hold(FLOATS(SCALAR, 1));
  TFE_ContextStartStep(context);
  RUN("AssignVariableOp", variable("counter"), one);
  TFE_ContextEndStep(context);
  TFE_TensorHandle* before = read_variable(variable("counter"));
  RUN("AssignAddVariableOp", variable("counter"), one);
  CHECK_VALUES(resolve(before), 1);
  CHECK_VALUES(resolve(read_variable(variable("counter"))), 2);
  RUN("AssignVariableOp", variable(kAnonymous), one);
  CHECK_VALUES(resolve(RUN("VarIsInitializedOp", variable(kAnonymous))), 0);
  read_variable(variable("unset"));
  CHECK_ERROR(TF_FAILED_PRECONDITION, "has no value");

  const float first = draw();
  CHECK(draw() != first);
  TFE_ContextClearCaches(context);
  CHECK(draw() == first);

  FILE* file = fopen(scratch_path("eager.txt"), "w");
  CHECK(fputs("words", file) >= 0 && fclose(file) == 0);
  CHECK_STRINGS(resolve(RUN("ReadFile", hold(STRINGS(SCALAR, scratch_path("eager.txt"))))),
                "words");
}

/// A FunctionDef with a name of one letter, from x: float to y = OP(x), for an op of three letters.
#define FUNCTION_DEF(name, op)                     \
  "\n\x11\n\x01" name                              \
  "\x12\x05\n\x01x\x18\x01\x1a\x05\n\x01y\x18\x01" \
  "\x1a\x14\n\x01n\x12\x03" op                     \
  "\x1a\x01x*\x07\n\x01T\x12\x02\x30\x01\"\n"      \
  "\n\x01y\x12\x05n:y:0"
#define ADD_FUNCTION(bytes) TFE_ContextAddFunctionDef(context, bytes, sizeof(bytes) - 1, status)

static void functions_come_and_go(void) {
  TFE_TensorHandle* x = hold(FLOATS(DIMS(2), -1, 2));
  CHECK(!TFE_ContextHasFunction(context, "f"));
  ADD_FUNCTION("signature { name: 'f' }");
  CHECK_ERROR(TF_INVALID_ARGUMENT, "no binary FunctionDef");
  ADD_FUNCTION(FUNCTION_DEF("f", "Neg"));
  ADD_FUNCTION(FUNCTION_DEF("f", "Neg"));
  CHECK_OK();
  ADD_FUNCTION(FUNCTION_DEF("f", "Abs"));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "another body");
  CHECK_VALUES(resolve(RUN("f", x)), 1, -2);
  RUN("f", hold(INTS(SCALAR, 1)));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "must be float32");

  TFE_ContextRemoveFunction(context, "f", status);
  CHECK(TFE_ContextHasFunction(context, "f"));
  TFE_ContextRemoveFunction(context, "f", status);
  CHECK(!TFE_ContextHasFunction(context, "f"));
  TFE_ContextRemoveFunction(context, "f", status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "no function named 'f'");
  ADD_FUNCTION(FUNCTION_DEF("f", "Abs"));
  CHECK_VALUES(resolve(RUN("f", x)), 1, 2);
}

static TFE_TensorHandle* call(const char* function, TFE_TensorHandle* x) {
  TFE_Op* op = with_function(LIST_OP("StatefulPartitionedCall", x), "f", function);
  TFE_OpSetAttrTypeList(op, "Tout", LIST(TF_DataType, TF_FLOAT));
  unsigned char is_list = 0;
  CHECK_INT(TFE_OpGetAttrType(op, "f", &is_list, status), TF_ATTR_FUNC);
  return finish(op);
}

static void ops_call_functions(void) {
  static const char kDefinition[] = FUNCTION_DEF("g", "Neg");
  TF_Function* function = TF_FunctionImportFunctionDef(kDefinition, sizeof kDefinition - 1, status);
  TFE_ContextAddFunction(context, function, status);
  CHECK_OK();
  TF_DeleteFunction(function);
  TFE_TensorHandle* x = hold(FLOATS(DIMS(2), -1, 2));
  CHECK_VALUES(resolve(call("g", x)), 1, -2);
  call("missing", x);
  CHECK_ERROR(TF_NOT_FOUND, "'missing'");

  TFE_Op* op = with_list(OP("If", hold(INTS(SCALAR, 0))), &x, 1);
  TFE_OpSetAttrTypeList(op, "Tout", LIST(TF_DataType, TF_FLOAT));
  TFE_OpSetAttrShapeList(op, "output_shapes", (const int64_t*[]){NULL}, LIST(int, -1), status);
  CHECK_VALUES(
      resolve(finish(with_function(with_function(op, "then_branch", "g"), "else_branch", "f"))), 1,
      2);
}

static void argument_lengths(void) {
  TFE_TensorHandle* x = hold(FLOATS(SCALAR, 1));
  TFE_Op* op = start("IdentityN", NULL, 0);
  CHECK_INT(TFE_OpGetInputLength(op, "input", status), -1);
  CHECK_ERROR(TF_NOT_FOUND, "'T'");
  TFE_OpAddInputList(op, LIST(TFE_TensorHandle*, x, x), status);
  CHECK_INT(TFE_OpGetInputLength(op, "input", status), 2);
  CHECK_INT(TFE_OpGetOutputLength(op, "output", status), 2);
  CHECK_OK();
  CHECK_INT(TFE_OpGetOutputLength(op, "input", status), -1);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'input'");
  TFE_DeleteOp(op);
}

static void waiting_for_the_executor(void) {
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  CHECK_OK();
  TFE_DeleteExecutor(executor);
}

void test_eager(void) {
  context = new_context("\x10\x01", 2);  // intra_op_parallelism_threads: 1
  TFE_ContextSetLogDevicePlacement(context, 0, status);
  CHECK_OK();
  handles_share_their_elements();
  inputs_reveal_attributes();
  attributes_of_every_kind();
  an_op_can_be_used_again();
  there_is_one_device();
  mistakes_are_reported();
  state_lasts();
  functions_come_and_go();
  ops_call_functions();
  argument_lengths();
  waiting_for_the_executor();
  while (tensor_count > 0) TF_DeleteTensor(tensors[--tensor_count]);
  while (handle_count > 0) TFE_DeleteTensorHandle(handles[--handle_count]);
  TFE_DeleteContext(context);
}
