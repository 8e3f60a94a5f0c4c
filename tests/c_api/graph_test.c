// Building graphs and looking into them.
#include <pthread.h>
#include <stdio.h>

#include "graph_tools.h"

static const TF_Output kNothing = {NULL, 0};

static void test_edges(TF_Graph* graph) {
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1, 2));
  const TF_Output two = add_constant(graph, "two", FLOATS(SCALAR, 2));
  const TF_Output first = OP(graph, "NoOp", "first", NO_INPUTS);
  TF_OperationDescription* desc = start_op(graph, "Mul", "product", INPUTS(x, two));
  TF_SetDevice(desc, "/cpu:0");
  TF_AddControlInput(desc, first.oper);
  TF_AddControlInput(desc, first.oper);
  TF_ColocateWith(desc, two.oper);
  const TF_Output product = FINISH(desc);

  CHECK_TEXT(TF_OperationName(product.oper), "product");
  CHECK_TEXT(TF_OperationOpType(product.oper), "Mul");
  CHECK_TEXT(TF_OperationDevice(product.oper), "/cpu:0");
  CHECK_TEXT(TF_OperationDevice(x.oper), "");
  CHECK(TF_GraphOperationByName(graph, "two") == two.oper);
  CHECK(TF_GraphOperationByName(graph, "two:0") == NULL);
  size_t position = 0;
  CHECK(TF_GraphNextOperation(graph, &position) == x.oper);
  CHECK(TF_GraphNextOperation(graph, &position) == two.oper);
  CHECK_INT(operation_count(graph), 4);

  CHECK_INT(TF_OperationNumInputs(product.oper), 2);
  CHECK_INT(TF_OperationNumOutputs(product.oper), 1);
  CHECK_INT(TF_OperationNumOutputs(first.oper), 0);
  CHECK_INT(TF_OperationInputType((TF_Input){product.oper, 1}), TF_FLOAT);
  CHECK_INT(TF_OperationOutputType(product), TF_FLOAT);
  CHECK(TF_OperationInput((TF_Input){product.oper, 1}).oper == two.oper);
  CHECK(TF_OperationInput((TF_Input){product.oper, 2}).oper == NULL);
  TF_Output inputs[2] = {kNothing, kNothing};
  TF_OperationAllInputs(product.oper, inputs, 1);
  CHECK(inputs[0].oper == x.oper && inputs[1].oper == NULL);

  TF_Input consumers[2];
  CHECK_INT(TF_OperationOutputConsumers(two, consumers, 2), 1);
  CHECK(consumers[0].oper == product.oper && consumers[0].index == 1);
  CHECK_INT(TF_OperationOutputNumConsumers(product), 0);
  const TF_Output square = OP(graph, "Mul", "square", INPUTS(product, product));
  CHECK_INT(TF_OperationOutputNumConsumers(product), 2);
  CHECK_INT(TF_OperationOutputConsumers(product, consumers, 1), 2);
  CHECK(consumers[0].oper == square.oper);

  TF_Operation* others[2];
  CHECK_INT(TF_OperationNumControlInputs(product.oper), 1);
  CHECK_INT(TF_OperationGetControlInputs(product.oper, others, 2), 1);
  CHECK(others[0] == first.oper);
  CHECK_INT(TF_OperationNumControlInputs(first.oper), 0);
  CHECK_INT(TF_OperationNumControlOutputs(first.oper), 1);
  CHECK_INT(TF_OperationGetControlOutputs(first.oper, others, 2), 1);
  CHECK(others[0] == product.oper);
  CHECK_INT(TF_OperationNumControlOutputs(square.oper), 0);

  TF_Buffer* node_def = TF_NewBuffer();
  TF_OperationToNodeDef(product.oper, node_def, status);
  CHECK_OK();

  CHECK(buffer_holds(node_def, BYTES("\n\7product\22\3Mul\32\1x\32\3two\32\6^first")));
  CHECK(buffer_holds(node_def, BYTES("\"\6/cpu:0")));
  CHECK(buffer_holds(node_def, BYTES("\n\1T\22\0020\1")));
  CHECK(buffer_holds(node_def, BYTES("loc:@two")));
  TF_OperationToNodeDef(product.oper, node_def, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "not empty");
  TF_DeleteBuffer(node_def);
  CHECK_FED(graph, square, x, FLOATS(DIMS(1, 2), 1, 3), 4, 36);
}

static void test_lists_of_inputs(TF_Graph* graph) {
  const TF_Output pair = add_constant(graph, "pair", FLOATS(DIMS(2), 1, 2));
  const TF_Output axis = add_constant(graph, "axis", INTS(SCALAR, 0));
  TF_OperationDescription* desc = TF_NewOperation(graph, "ConcatV2", "joined");
  TF_AddInputList(desc, INPUTS(pair, pair, pair));
  TF_AddInput(desc, axis);
  const TF_Output joined = FINISH(desc);
  CHECK_INT(TF_OperationInputListLength(joined.oper, "values", status), 3);
  CHECK_INT(TF_OperationInputListLength(joined.oper, "axis", status), 1);
  CHECK_INT(TF_OperationInputListLength(joined.oper, "output", status), -1);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'output'");
  CHECK_INT(TF_OperationInputType((TF_Input){joined.oper, 3}), TF_INT32);
  CHECK_RESULT(graph, joined, 1, 2, 1, 2, 1, 2);

  desc = TF_NewOperation(graph, "IdentityN", "mixed");
  TF_AddInputList(desc, INPUTS(pair, axis));
  TF_Operation* mixed = FINISH(desc).oper;
  CHECK_INT(TF_OperationOutputListLength(mixed, "output", status), 2);
  CHECK_INT(TF_OperationOutputType((TF_Output){mixed, 1}), TF_INT32);
  CHECK_INT(TF_OperationOutputListLength(mixed, "input", status), -1);
  CHECK_CODE(TF_INVALID_ARGUMENT);

  REFUSED(start_op(graph, "AddN", "a", INPUTS(pair)), TF_INVALID_ARGUMENT, "must be a list");
}

static TF_Output add_variable(TF_Graph* graph, const char* op, const char* name) {
  TF_OperationDescription* desc = TF_NewOperation(graph, op, name);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", DIMS(2));
  return FINISH(desc);
}

static void test_references(TF_Graph* graph) {
  const TF_Output variable = add_variable(graph, "VariableV2", "variable");
  const TF_Output pair = add_constant(graph, "pair", FLOATS(DIMS(2), 1, 2));
  const TF_Output assigned = OP(graph, "Assign", "assigned", INPUTS(variable, pair));
  const TF_Output read = OP(graph, "Identity", "read", INPUTS(assigned));
  CHECK_INT(TF_OperationOutputType(variable), TF_FLOAT + 100);
  CHECK_INT(TF_OperationInputType((TF_Input){assigned.oper, 0}), TF_FLOAT + 100);
  CHECK_INT(TF_OperationInputType((TF_Input){read.oper, 0}), TF_FLOAT);
  CHECK_RESULT(graph, read, 1, 2);
  REFUSED(start_op(graph, "Assign", "a", INPUTS(pair, pair)), TF_INVALID_ARGUMENT, "reference");
}

static TF_Output add_cast(TF_Graph* graph, const char* name, TF_Output x, TF_DataType dtype) {
  TF_OperationDescription* desc = start_op(graph, "Cast", name, INPUTS(x));
  TF_SetAttrType(desc, "DstT", dtype);
  return FINISH(desc);
}

static void check_run_fails(TF_Graph* graph, TF_Output output) {
  CHECK(compute(graph, output, (TF_Output){0}, NULL) == NULL);
  CHECK(TF_GetCode(status) != TF_OK);
}

static void test_nodes_that_only_a_run_refuses(TF_Graph* graph) {
  const TF_Output one = add_constant(graph, "one", FLOATS(SCALAR, 1));
  const TF_Output axis = add_constant(graph, "axis", INTS(SCALAR, 0));
  const TF_Output image = add_constant(graph, "image", FLOATS(DIMS(1, 1, 1, 1), 1));
  check_run_fails(graph, OP(graph, "ArgMax", "largest", INPUTS(one, axis)));

  TF_OperationDescription* desc = start_op(graph, "MaxPool", "pooled", INPUTS(image));
  TF_SetAttrIntList(desc, "ksize", DIMS(1, 1, 1, 2));
  TF_SetAttrIntList(desc, "strides", DIMS(1, 1, 1, 1));
  TF_SetAttrString(desc, "padding", BYTES("SAME"));
  check_run_fails(graph, FINISH(desc));

  const TF_Output handle = add_cast(graph, "handle", one, TF_RESOURCE);
  CHECK_INT(TF_OperationOutputType(handle), TF_RESOURCE);
  check_run_fails(graph, handle);
  check_run_fails(graph, OP(graph, "Identity", "copy", INPUTS(handle)));
  if (on_tenon()) CHECK_RESULT(graph, OP(graph, "Neg", "sound", INPUTS(one)), -1);
}

static void test_any_name(TF_Graph* graph) {
  TF_Output last = add_constant(graph, "x", FLOATS(SCALAR, 2));
  const char* const names[] = {"const/0/[1 2]", "_hidden", "x:0", "^x"};
  for (int i = 0; i < COUNT(names); ++i) {
    last = OP(graph, "Neg", names[i], INPUTS(last));
    CHECK(TF_GraphOperationByName(graph, names[i]) == last.oper);
    if (on_tenon()) CHECK_RESULT(graph, last, i % 2 == 0 ? -2 : 2);
  }
}

static void test_stopped_gradients(TF_Graph* graph) {
  const TF_Output x = add_constant(graph, "x", FLOATS(SCALAR, 3));
  const TF_Output w = add_constant(graph, "w", FLOATS(SCALAR, 5));
  TF_Output y = OP(graph, "Mul", "y", INPUTS(OP(graph, "StopGradient", "stop", INPUTS(x)), w));
  TF_Output gradients[2];
  TF_AddGradients(graph, &y, 1, (TF_Output[]){x, w}, 2, NULL, status, gradients);
  CHECK_OK();
  CHECK(gradients[0].oper == NULL && gradients[0].index == -1);
  CHECK_RESULT(graph, gradients[1], 3);

  y = OP(graph, "Floor", "floor", INPUTS(x));
  TF_AddGradients(graph, &y, 1, (TF_Output[]){x}, 1, NULL, status, gradients);
  CHECK(gradients[0].oper == NULL);
  y = OP(graph, "Sign", "sign", INPUTS(x));
  TF_AddGradients(graph, &y, 1, (TF_Output[]){x}, 1, NULL, status, gradients);
  if (CHECK(gradients[0].oper != NULL)) CHECK_RESULT(graph, gradients[0], 0);
}

static void test_refusals(TF_Graph* graph) {
  const TF_Output pair = add_constant(graph, "pair", FLOATS(DIMS(2), 1, 2));
  const TF_Output three = add_constant(graph, "three", FLOATS(DIMS(3), 1, 2, 3));
  const TF_Output whole = add_constant(graph, "whole", INTS(SCALAR, 1));
  REFUSED(start_op(graph, "Matmul", "a", INPUTS(pair, pair)), TF_INVALID_ARGUMENT, "'MatMul'");
  REFUSED(start_op(graph, "Neg", "pair", INPUTS(pair)), TF_INVALID_ARGUMENT, "'pair'");
  REFUSED(start_op(graph, "Add", "a", INPUTS(pair)), TF_INVALID_ARGUMENT, "takes 2 inputs");
  REFUSED(start_op(graph, "Neg", "a", INPUTS(pair, pair)), TF_INVALID_ARGUMENT, "takes 1 input");
  REFUSED(start_op(graph, "Add", "a", INPUTS(pair, whole)), TF_INVALID_ARGUMENT, "int32");
  REFUSED(start_op(graph, "Add", "a", INPUTS(pair, three)), TF_INVALID_ARGUMENT, "[3]");
  REFUSED(start_op(graph, "Neg", "a", INPUTS({pair.oper, 1})), TF_INVALID_ARGUMENT, "no output 1");
  REFUSED(start_op(graph, "Cast", "a", INPUTS(pair)), TF_INVALID_ARGUMENT, "'DstT'");

  TF_OperationDescription* desc = TF_NewOperation(graph, "Neg", "a");
  TF_AddInputList(desc, INPUTS(pair));
  REFUSED(desc, TF_INVALID_ARGUMENT, "a list");
  desc = start_op(graph, "Cast", "a", INPUTS(pair));
  TF_SetAttrInt(desc, "DstT", 3);
  REFUSED(desc, TF_INVALID_ARGUMENT, "'DstT'");
  CHECK_INT(operation_count(graph), 3);

  desc = start_op(graph, "Neg", "with_extra", INPUTS(pair));
  TF_SetAttrInt(desc, "unheard_of", 3);
  CHECK_RESULT(graph, FINISH(desc), -1, -2);
}

static void test_shapes(TF_Graph* graph) {
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, NULL, -1);
  CHECK_INT(TF_GraphGetTensorNumDims(graph, x, status), -1);
  TF_GraphGetTensorShape(graph, x, NULL, -1, status);
  CHECK_OK();
  TF_GraphSetTensorShape(graph, x, DIMS(-1, 3), status);
  CHECK_KNOWN_SHAPE(graph, x, DIMS(-1, 3));
  TF_GraphSetTensorShape(graph, x, DIMS(2, -1), status);
  TF_GraphSetTensorShape(graph, x, NULL, -1, status);
  CHECK_OK();
  TF_GraphSetTensorShape(graph, x, DIMS(2, 4), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "[2,3] and [2,4]");
  TF_SetStatus(status, TF_OK, "");  // TensorFlow's getters may keep an earlier error.
  CHECK_KNOWN_SHAPE(graph, x, DIMS(2, 3));
  int64_t dims[3];
  TF_GraphGetTensorShape(graph, x, dims, 3, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "rank 2");

  TF_OperationDescription* desc = start_op(graph, "MatMul", "gram", INPUTS(x, x));
  TF_SetAttrBool(desc, "transpose_a", 1);
  CHECK_KNOWN_SHAPE(graph, FINISH(desc), DIMS(3, 3));
  CHECK_KNOWN_SHAPE(graph, add_constant(graph, "one", INTS(SCALAR, 1)), SCALAR);
}

// HandleData that is set, with one float tensor of the shape [2].
#define HOLDS_PAIR "\10\1\22\10\n\4\22\2\10\2\20\1"

static void test_handle_shapes(TF_Graph* graph) {
  const TF_Output variable = add_variable(graph, "VarHandleOp", "variable");
  TF_Buffer* data =
      TF_GetHandleShapeAndType(graph, OP(graph, "Identity", "same", INPUTS(variable)));
  CHECK(buffer_holds(data, BYTES("\n\4\22\2\10\2\20\1")));
  TF_DeleteBuffer(data);

  const TF_Output handle = add_placeholder(graph, "handle", TF_RESOURCE, SCALAR);
  CHECK(TF_GetHandleShapeAndType(graph, handle) == NULL);
  TF_SetHandleShapeAndType(graph, handle, BYTES("\377\377"), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "HandleData");
  TF_SetHandleShapeAndType(graph, handle, BYTES(HOLDS_PAIR), status);
  CHECK_OK();
  data = TF_GetHandleShapeAndType(graph, handle);
  CHECK(buffer_holds(data, BYTES("\n\4\22\2\10\2\20\1")));
  TF_DeleteBuffer(data);
  TF_OperationDescription* desc = start_op(graph, "ReadVariableOp", "read", INPUTS(handle));
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  CHECK_KNOWN_SHAPE(graph, FINISH(desc), DIMS(2));
}

static void test_constants(TF_Graph* graph) {
  const TF_Output one = add_constant(graph, "one", FLOATS(SCALAR, 1));
  const TF_Output size = add_constant(graph, "size", INTS(DIMS(1), 100));
  const TF_Output axis = add_constant(graph, "axis", INTS(SCALAR, 0));
  const TF_Output ones = OP(graph, "Fill", "ones", INPUTS(size, one));
  const TF_Output total = OP(graph, "Sum", "total", INPUTS(ones, axis));
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(4, 5));
  TF_Tensor* value = NULL;
  CHECK_INT(TF_TryEvaluateConstant(graph, total, &value, status), 1);
  CHECK_VALUES(value, 100);
  TF_DeleteTensor(value);
  CHECK_INT(TF_TryEvaluateConstant(graph, OP(graph, "Shape", "shape", INPUTS(x)), &value, status),
            1);
  CHECK_VALUES(value, 4, 5);
  TF_DeleteTensor(value);

  TF_OperationDescription* desc = start_op(graph, "RandomUniform", "noise", INPUTS(size));
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  const TF_Output noise = FINISH(desc);
  desc = start_op(graph, "PlaceholderWithDefault", "optional", INPUTS(one));
  TF_SetAttrShape(desc, "shape", SCALAR);
  const TF_Output unsure[] = {noise, FINISH(desc), OP(graph, "Add", "sum", INPUTS(x, total))};
  for (int i = 0; i < COUNT(unsure); ++i) {
    CHECK_INT(TF_TryEvaluateConstant(graph, unsure[i], &value, status), 0);
    CHECK_OK();
    CHECK(value == NULL);
  }
}

static void test_definitions(TF_Graph* graph) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphVersions(graph, buffer, status);
  CHECK(buffer_is(buffer, BYTES("\10\321\20")));  // The producer is 2129.
  TF_GraphGetOpDef(graph, "Identity", renew(&buffer), status);
  CHECK(buffer_is(
      buffer, BYTES("\n\10Identity\22\n\n\5input\"\1T\32\13\n\6output\"\1T\"\t\n\1T\22\4type")));
  TF_GraphGetOpDef(graph, "ConcatV2", renew(&buffer), status);
  CHECK(buffer_holds(buffer, BYTES("\n\6values\"\1T*\1N")));
  CHECK(buffer_holds(buffer, BYTES("\n\4Tidx\22\4type\32\0020\3:")));
  TF_GraphGetOpDef(graph, "Conv2D", renew(&buffer), status);
  CHECK(buffer_holds(buffer, BYTES("\22\4SAME\22\5VALID")));
  TF_GraphGetOpDef(graph, "VarHandleOp", renew(&buffer), status);
  CHECK(buffer_holds(buffer, BYTES("\210\1\1")));  // It is stateful.
  TF_GraphGetOpDef(graph, "Unheard", renew(&buffer), status);
  CHECK_ERROR(TF_NOT_FOUND, "'Unheard'");
  TF_DeleteBuffer(buffer);

  buffer = TF_GetAllOpList();
  CHECK(buffer_holds(buffer, BYTES("\n\tIdentityN\22\n\n\5input2\1T")));
  CHECK(buffer_holds(buffer, BYTES("\n\6MatMul")));
  TF_DeleteBuffer(buffer);
}

static void test_gradients(TF_Graph* graph) {
  TF_Output xs[] = {add_constant(graph, "a", FLOATS(DIMS(2), 2, 3)),
                    add_constant(graph, "b", FLOATS(DIMS(2), 5, 7))};
  TF_Output ys[] = {OP(graph, "Mul", "product", xs, 2), OP(graph, "Square", "square", xs, 1)};
  TF_Output dy[2];
  TF_AddGradients(graph, ys, 2, xs, 2, NULL, status, dy);
  CHECK_OK();
  CHECK_RESULT(graph, dy[0], 9, 13);
  CHECK_RESULT(graph, dy[1], 2, 3);
  char scope[32];
  CHECK(sscanf(TF_OperationName(dy[0].oper), "%31[^/]", scope) == 1);
  CHECK_TEXT(scope, "gradients");

  TF_Output weight = add_constant(graph, "weight", FLOATS(DIMS(2), 10, -1));
  TF_AddGradientsWithPrefix(graph, NULL, ys, 1, xs, 1, &weight, status, dy);
  CHECK_RESULT(graph, dy[0], 50, -7);
  CHECK(sscanf(TF_OperationName(dy[0].oper), "%31[^/]", scope) == 1);
  CHECK_TEXT(scope, "gradients_1");
  TF_AddGradientsWithPrefix(graph, "slope", ys, 1, xs, 1, NULL, status, dy);
  CHECK(sscanf(TF_OperationName(dy[0].oper), "%31[^/]", scope) == 1);
  CHECK_TEXT(scope, "slope");
  TF_AddGradientsWithPrefix(graph, "slope", ys, 1, xs, 1, NULL, status, dy);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'slope'");
  TF_AddGradientsWithPrefix(graph, "product", ys, 1, xs, 1, NULL, status, dy);
  CHECK_CODE(TF_INVALID_ARGUMENT);

  TF_AddGradients(graph, ys, 1, &weight, 1, NULL, status, dy);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'weight:0'");
  TF_Output variable = add_variable(graph, "VariableV2", "variable");
  TF_Output assigned = OP(graph, "Assign", "assigned", INPUTS(variable, weight));
  TF_AddGradients(graph, &assigned, 1, &weight, 1, NULL, status, dy);
  CHECK_ERROR(TF_NOT_FOUND, "no gradient");
}

enum { kChainLength = 200 };

static void* extend_chain(void* graph) {
  TF_Status* own = TF_NewStatus();
  TF_Output last = {TF_GraphOperationByName(graph, "one"), 0};
  const TF_Output one = last;
  for (int i = 1; i <= kChainLength; ++i) {
    char name[32];
    snprintf(name, sizeof name, "sum%d", i);
    last.oper = TF_FinishOperation(start_op(graph, "Add", name, INPUTS(last, one)), own);
  }
  TF_DeleteStatus(own);
  return last.oper;
}

static void test_growing_while_running(TF_Graph* graph) {
  const TF_Output one = add_constant(graph, "one", INTS(SCALAR, 1));
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  pthread_t builder;
  CHECK(pthread_create(&builder, NULL, extend_chain, graph) == 0);
  TF_Tensor* result = NULL;
  for (int i = 0; i < 50; ++i) {
    TF_SessionRun(session, NULL, NULL, NULL, 0, &one, &result, 1, NULL, 0, NULL, status);
    CHECK_VALUES(result, 1);
    CHECK(TF_OperationOutputNumConsumers(one) <= kChainLength + 1);
    TF_DeleteTensor(result);
  }
  void* last = NULL;
  pthread_join(builder, &last);
  TF_SessionRun(session, NULL, NULL, NULL, 0, &(TF_Output){last, 0}, &result, 1, NULL, 0, NULL,
                status);
  CHECK_VALUES(result, kChainLength + 1);
  CHECK_INT(TF_OperationOutputNumConsumers(one), kChainLength + 1);
  TF_DeleteTensor(result);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
}

static void test_null_and_bad_indices(TF_Graph* graph) {
  if (!on_tenon()) return;
  CHECK_TEXT(TF_OperationName(NULL), "");
  CHECK_TEXT(TF_OperationOpType(NULL), "");
  CHECK_TEXT(TF_OperationDevice(NULL), "");
  CHECK_INT(TF_OperationNumInputs(NULL) + TF_OperationNumOutputs(NULL), 0);
  CHECK_INT(TF_OperationNumControlInputs(NULL) + TF_OperationNumControlOutputs(NULL), 0);
  CHECK(TF_GraphOperationByName(NULL, "x") == NULL && TF_GraphOperationByName(graph, NULL) == NULL);
  CHECK(TF_GraphNextOperation(graph, NULL) == NULL);
  CHECK_INT(TF_GraphNumFunctions(NULL), 0);
  CHECK_TEXT(TF_FunctionName(NULL), "");

  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, SCALAR);
  const TF_Output bad[] = {kNothing, {x.oper, -1}, {x.oper, 1}};
  for (int i = 0; i < COUNT(bad); ++i) {
    const TF_Input input = {bad[i].oper, bad[i].index};
    CHECK_INT(TF_OperationOutputType(bad[i]) + TF_OperationInputType(input), 0);
    CHECK_INT(TF_OperationOutputNumConsumers(bad[i]), 0);
    CHECK(TF_OperationInput(input).oper == NULL && TF_GetHandleShapeAndType(graph, bad[i]) == NULL);
    CHECK_INT(TF_GraphGetTensorNumDims(graph, bad[i], status), -1);
    CHECK_CODE(i == 0 ? TF_INVALID_ARGUMENT : TF_OUT_OF_RANGE);
    REFUSED(start_op(graph, "Neg", "a", &bad[i], 1), TF_INVALID_ARGUMENT, "'a'");
  }
  REFUSED(TF_NewOperation(NULL, "NoOp", "a"), TF_INVALID_ARGUMENT, "the graph is NULL");
  REFUSED(NULL, TF_INVALID_ARGUMENT, "NULL");
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "a");
  TF_SetAttrIntList(desc, "_sizes", NULL, 2);
  REFUSED(desc, TF_INVALID_ARGUMENT, "NULL");

  TF_Graph* other = TF_NewGraph();
  REFUSED(start_op(other, "Neg", "a", INPUTS(x)), TF_INVALID_ARGUMENT, "another graph");
  TF_DeleteGraph(other);
}

void test_graph(void) {
  RUN_EACH(test_edges, test_lists_of_inputs, test_references, test_nodes_that_only_a_run_refuses,
           test_any_name, test_stopped_gradients, test_refusals, test_shapes, test_handle_shapes,
           test_constants, test_definitions, test_gradients, test_growing_while_running,
           test_null_and_bad_indices);
  TF_DeleteGraph(NULL);
}
