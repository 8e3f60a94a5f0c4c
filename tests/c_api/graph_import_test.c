// Importing GraphDefs, and loops.
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "graph_tools.h"

/// A GraphDef written by hand, with fields of under 128 bytes.
typedef struct {
  char bytes[1024];
  size_t length;
} Message;

static void append(Message* message, const char* bytes, size_t length) {
  memcpy(message->bytes + message->length, bytes, length);
  message->length += length;
}

static void add_field(Message* message, int number, const char* bytes, size_t length) {
  append(message, (char[]){(char)(number << 3 | 2), (char)length}, 2);
  append(message, bytes, length);
}

/// `attrs` are encoded already.
static void add_node(Message* graph_def, const char* name, const char* op, const char* input,
                     const char* attrs, size_t attrs_length) {
  Message node = {.length = 0};
  add_field(&node, 1, name, strlen(name));
  add_field(&node, 2, op, strlen(op));
  if (input != NULL) add_field(&node, 3, input, strlen(input));
  append(&node, attrs, attrs_length);
  add_field(graph_def, 1, node.bytes, node.length);
}

#define T_FLOAT "*\7\n\1T\22\0020\1"
#define T_INT32 "*\7\n\1T\22\0020\3"
#define DTYPE_FLOAT "*\13\n\5dtype\22\0020\1"
#define EMPTY_SHAPE "*\13\n\5shape\22\2:\0"
#define RECORDED_SHAPE_7 "*\32\n\16_output_shapes\22\10\n\6:\4\22\2\10\7"
#define BESIDE_LOST "*\27\n\6_class\22\r\n\13\22\tloc:@lost"

// TensorFlow exports this, but its headers leave it out.
void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* options,
                                                              unsigned char enable);

static TF_ImportGraphDefOptions* options;

/// Uses the options up.
static void import(TF_Graph* graph, const void* bytes, size_t length) {
  TF_GraphImportGraphDef(graph, &(TF_Buffer){bytes, length, NULL}, options, status);
  TF_DeleteImportGraphDefOptions(options);
  options = TF_NewImportGraphDefOptions();
}

static Message with_input(void) {
  Message graph_def = {.length = 0};
  add_node(&graph_def, "x", "Placeholder", NULL, BYTES(DTYPE_FLOAT));
  return graph_def;
}

/// y = x * two, after `ready`.
static TF_Buffer* doubling_graph(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1));
  const TF_Output two = add_constant(graph, "two", FLOATS(SCALAR, 2));
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "ready");
  TF_SetDevice(desc, "/cpu:0");
  TF_Operation* ready = FINISH(desc).oper;
  desc = start_op(graph, "Mul", "y", INPUTS(x, two));
  TF_AddControlInput(desc, ready);
  TF_ColocateWith(desc, two.oper);
  FINISH(desc);
  TF_Buffer* graph_def = export_graph(graph);
  TF_DeleteGraph(graph);
  return graph_def;
}

static void test_names(TF_Graph* graph) {
  TF_Buffer* source = doubling_graph();
  import(graph, source->data, source->length);
  CHECK_OK();
  CHECK_KNOWN_SHAPE(graph, output_named(graph, "y"), DIMS(-1));
  CHECK_FED(graph, output_named(graph, "y"), output_named(graph, "x"), FLOATS(DIMS(1), 4), 8);
  import(graph, source->data, source->length);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'x'");
  CHECK_INT(operation_count(graph), 4);

  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  import(graph, source->data, source->length);
  CHECK_FED(graph, output_named(graph, "y_1"), output_named(graph, "x_1"), FLOATS(DIMS(1), 5), 10);

  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  import(graph, source->data, source->length);
  CHECK_TEXT(TF_OperationDevice(output_named(graph, "copy/y").oper), "/device:CPU:0");
  CHECK_TEXT(TF_OperationDevice(output_named(graph, "copy/ready").oper), "/cpu:0");
  TF_Buffer* hint = TF_NewBuffer();
  TF_OperationGetAttrValueProto(output_named(graph, "copy/y").oper, "_class", hint, status);
  CHECK(buffer_holds(hint, BYTES("loc:@copy/two")));
  TF_DeleteBuffer(hint);

  TF_ImportGraphDefOptionsSetPrefix(options, "copy/");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  import(graph, source->data, source->length);
  CHECK(TF_GraphOperationByName(graph, "copy_1/y") != NULL);
  TF_ImportGraphDefOptionsSetPrefix(options, "a b");
  import(graph, source->data, source->length);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'a b'");
  CHECK_INT(operation_count(graph), 16);
  TF_DeleteBuffer(source);
}

static void test_mappings(TF_Graph* graph) {
  TF_Buffer* source = doubling_graph();
  const TF_Output given = add_constant(graph, "given", FLOATS(DIMS(2), 3, 4));
  TF_Operation* gate = OP(graph, "NoOp", "gate", NO_INPUTS).oper;
  TF_Operation* start = OP(graph, "NoOp", "start", NO_INPUTS).oper;
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, given);
  TF_ImportGraphDefOptionsAddInputMapping(options, "y", 0, given);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, given);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "ready", gate);
  TF_ImportGraphDefOptionsAddControlDependency(options, start);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "two", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "y");
  CHECK_INT(TF_ImportGraphDefOptionsNumReturnOutputs(options), 2);
  CHECK_INT(TF_ImportGraphDefOptionsNumReturnOperations(options), 1);
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, source, options, status);
  CHECK_OK();

  int count = 0;
  TF_Output* outputs = NULL;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  const TF_Output two = output_named(graph, "two");
  CHECK(count == 2 && outputs[0].oper == two.oper && outputs[1].oper == given.oper);
  TF_Operation** opers = NULL;
  TF_ImportGraphDefResultsReturnOperations(results, &count, &opers);
  const TF_Output y = output_named(graph, "y");
  CHECK(count == 1 && opers[0] == y.oper);
  const char** names = NULL;
  int* indices = NULL;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  CHECK(count == 1 && strcmp(names[0], "absent") == 0 && indices[0] == 3);
  TF_DeleteImportGraphDefResults(results);

  CHECK_RESULT(graph, y, 6, 8);
  TF_Operation* control = NULL;
  CHECK(TF_OperationGetControlInputs(y.oper, &control, 1) == 1 && control == gate);
  CHECK(TF_OperationGetControlInputs(two.oper, &control, 1) == 1 && control == start);

  TF_Output returned[2];
  TF_ImportGraphDefOptionsSetPrefix(options, "again");
  TF_GraphImportGraphDefWithReturnOutputs(graph, source, options, returned, 1, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "2 outputs");
  TF_GraphImportGraphDefWithReturnOutputs(graph, source, options, returned, 2, status);
  CHECK_OK();
  CHECK_TEXT(TF_OperationName(returned[0].oper), "again/two");

  const int before = operation_count(graph) + 1;
  TF_ImportGraphDefOptionsSetPrefix(options, "refused");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0,
                                          add_constant(graph, "whole", INTS(SCALAR, 1)));
  import(graph, source->data, source->length);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "int32");
  TF_ImportGraphDefOptionsSetPrefix(options, "refused");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 1);
  import(graph, source->data, source->length);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'y:1'");
  TF_ImportGraphDefOptionsSetPrefix(options, "refused");
  TF_ImportGraphDefOptionsAddReturnOperation(options, "absent");
  CHECK(TF_GraphImportGraphDefWithResults(graph, source, options, status) == NULL);
  import(graph, source->data, source->length);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'absent'");
  CHECK_INT(operation_count(graph), before);
  TF_DeleteImportGraphDefResults(NULL);
  TF_DeleteBuffer(source);
}

/// Tries to import a placeholder "x" and one more node.
static void import_node(TF_Graph* graph, const char* name, const char* op, const char* input,
                        const char* attrs, size_t attrs_length) {
  Message graph_def = with_input();
  add_node(&graph_def, name, op, input, attrs, attrs_length);
  import(graph, graph_def.bytes, graph_def.length);
}

static void test_refusals(TF_Graph* graph) {
  import(graph, BYTES("not a graph"));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "GraphDef");
  import(graph, BYTES("\"\4\20\240\215\6"));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "version 100000");
  import_node(graph, "y", "Neg", "lost", BYTES(T_FLOAT));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'lost'");
  import_node(graph, "y", "Neg", "x:1", BYTES(T_FLOAT));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'x:1'");
  import_node(graph, "y", "Neg", "y", BYTES(T_FLOAT));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "cycle");
  import_node(graph, "y", "Neg", "x", BYTES(T_INT32));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "int32");
  import_node(graph, "y", "Neg", NULL, BYTES(T_FLOAT));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "has 0");
  import_node(graph, "x", "NoOp", NULL, BYTES(""));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "two nodes");
  import_node(graph, "a b", "NoOp", NULL, BYTES(""));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'a b'");
  import_node(graph, "y", "NoOp", NULL, BYTES(BESIDE_LOST));
  CHECK_ERROR(TF_INVALID_ARGUMENT, "loc:@lost");
  import(graph, BYTES(""));
  CHECK_OK();
  CHECK_INT(operation_count(graph), 0);

  TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, 0);
  import_node(graph, "y", "NoOp", NULL, BYTES(BESIDE_LOST));
  CHECK_OK();
  // A mapping may stand in for a node that the GraphDef lacks.
  TF_ImportGraphDefOptionsSetPrefix(options, "part");
  TF_ImportGraphDefOptionsAddInputMapping(options, "lost", 0, output_named(graph, "x"));
  import_node(graph, "y", "Neg", "lost", BYTES(T_FLOAT));
  CHECK_FED(graph, output_named(graph, "part/y"), output_named(graph, "x"), FLOATS(SCALAR, 3), -3);
}

static void test_order_versions_and_shapes(TF_Graph* graph) {
  Message graph_def = {.length = 0};
  add_node(&graph_def, "z", "Neg", "y", BYTES(T_FLOAT));
  add_node(&graph_def, "y", "Neg", "x", BYTES(T_FLOAT RECORDED_SHAPE_7));
  add_node(&graph_def, "x", "Placeholder", NULL, BYTES(DTYPE_FLOAT EMPTY_SHAPE));
  import(graph, graph_def.bytes, graph_def.length);
  CHECK_OK();
  size_t position = 0;
  CHECK_TEXT(TF_OperationName(TF_GraphNextOperation(graph, &position)), "x");
  CHECK_TEXT(TF_OperationName(TF_GraphNextOperation(graph, &position)), "y");
  CHECK_KNOWN_SHAPE(graph, output_named(graph, "z"), DIMS(7));
  // Before version 22, an empty shape stood for any shape.
  CHECK_INT(TF_GraphGetTensorNumDims(graph, output_named(graph, "x"), status), -1);
}

static void test_newer_version(TF_Graph* graph) {
  Message graph_def = {.length = 0};
  add_node(&graph_def, "scalar", "Placeholder", NULL, BYTES(DTYPE_FLOAT EMPTY_SHAPE));
  add_field(&graph_def, 4, BYTES("\10\26\20\14"));
  import(graph, graph_def.bytes, graph_def.length);
  CHECK_KNOWN_SHAPE(graph, output_named(graph, "scalar"), SCALAR);
  TF_Buffer* versions = TF_NewBuffer();
  TF_GraphVersions(graph, versions, status);
  CHECK(buffer_is(versions, BYTES("\10\26\20\14")));
  TF_DeleteBuffer(versions);
}

static void test_unknown_ops(TF_Graph* graph) {
  Message graph_def = with_input();
  add_node(&graph_def, "odd", "Unheard", "x", BYTES(""));
  add_node(&graph_def, "after", "Neg", "odd:2", BYTES(T_FLOAT));
  add_node(&graph_def, "beside", "Neg", "x", BYTES(T_FLOAT));
  import(graph, graph_def.bytes, graph_def.length);
  CHECK_CODE(on_tenon() ? TF_OK : TF_NOT_FOUND);
  if (!on_tenon()) return;
  TF_Operation* odd = output_named(graph, "odd").oper;
  CHECK_INT(TF_OperationNumOutputs(odd), 3);
  CHECK_INT(TF_OperationOutputType((TF_Output){odd, 2}), TF_FLOAT);
  CHECK_INT(TF_OperationInputType((TF_Input){odd, 0}), TF_FLOAT);
  CHECK_FED(graph, output_named(graph, "beside"), output_named(graph, "x"), FLOATS(SCALAR, 3), -3);
  TF_Buffer* exported = export_graph(graph);
  CHECK(buffer_holds(exported, BYTES("\n\3odd\22\7Unheard\32\1x")));
  TF_DeleteBuffer(exported);
}

/// Starts a loop over two variables, of which the first counts up to `limit`.
/// TensorFlow reads the array when the loop is finished.
static TF_WhileParams counting_loop(TF_Graph* graph, TF_Output* inputs, int limit) {
  TF_WhileParams loop = TF_NewWhile(graph, inputs, 2, status);
  CHECK_OK();
  CHECK(loop.ninputs == 2 && loop.name == NULL && loop.cond_output.oper == NULL);
  const TF_Output end = add_constant(loop.cond_graph, "end", INTS(SCALAR, limit));
  loop.cond_output = OP(loop.cond_graph, "Less", "less", INPUTS(loop.cond_inputs[0], end));
  const TF_Output one = add_constant(loop.body_graph, "one", INTS(SCALAR, 1));
  loop.body_outputs[0] = OP(loop.body_graph, "Add", "next", INPUTS(loop.body_inputs[0], one));
  loop.name = "loop";
  return loop;
}

static void* close_soon(void* session) {
  nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  TF_Status* own = TF_NewStatus();
  TF_CloseSession(session, own);
  TF_DeleteStatus(own);
  return NULL;
}

static void test_stopping(TF_Graph* graph) {
  // This loop's counter stands still.
  const TF_Output zero = add_constant(graph, "zero", INTS(SCALAR, 0));
  TF_Output inputs[] = {zero, zero};
  TF_WhileParams loop = counting_loop(graph, inputs, 1);
  loop.body_outputs[0] = loop.body_outputs[1] = loop.body_inputs[0];
  TF_Output last[2];
  TF_FinishWhile(&loop, status, last);
  CHECK_OK();

  TF_SessionOptions* defaults = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, defaults, status);
  const TF_Buffer twenty_milliseconds = {"\x10\x14", 2, NULL};
  TF_Tensor* result = NULL;
  TF_SessionRun(session, &twenty_milliseconds, NULL, NULL, 0, last, &result, 1, NULL, 0, NULL,
                status);
  CHECK_ERROR(TF_DEADLINE_EXCEEDED, "did not end");
  TF_SessionRun(session, NULL, NULL, NULL, 0, &zero, &result, 1, NULL, 0, NULL, status);
  CHECK_OK();
  TF_DeleteTensor(result);

  pthread_t closer;
  pthread_create(&closer, NULL, close_soon, session);
  TF_SessionRun(session, NULL, NULL, NULL, 0, last, &result, 1, NULL, 0, NULL, status);
  CHECK_CODE(TF_CANCELLED);
  pthread_join(closer, NULL);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(defaults);
}

static void test_nested_loops(TF_Graph* graph) {
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(2));
  TF_WhileParams outer =
      counting_loop(graph, (TF_Output[]){add_constant(graph, "zero", INTS(SCALAR, 0)), x}, 2);
  TF_WhileParams inner =
      counting_loop(outer.body_graph, (TF_Output[]){outer.body_inputs[0], outer.body_inputs[1]}, 3);
  inner.body_outputs[1] =
      OP(inner.body_graph, "Add", "twice", INPUTS(inner.body_inputs[1], inner.body_inputs[1]));
  inner.name = "inner";
  TF_Output last[2];
  TF_FinishWhile(&inner, status, last);
  CHECK_OK();
  outer.body_outputs[1] = last[1];
  TF_FinishWhile(&outer, status, last);
  CHECK_OK();
  CHECK_TEXT(TF_OperationName(last[1].oper), "loop/Exit_1");
  CHECK(TF_GraphOperationByName(graph, "loop/cond/less") != NULL);
  CHECK_FED(graph, last[0], x, FLOATS(DIMS(2), 1, 2), 2);

  if (!on_tenon())
    return;  // TensorFlow's optimiser loses the result of the inner loop that it built.
  CHECK_FED(graph, last[1], x, FLOATS(DIMS(2), 1, 2), 32, 64);

  // A copy of the loops, fed by the first, has frames of its own.
  TF_Buffer* graph_def = export_graph(graph);
  TF_ImportGraphDefOptionsSetPrefix(options, "second");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, last[1]);
  import(graph, graph_def->data, graph_def->length);
  CHECK_FED(graph, output_named(graph, "second/loop/Exit_1"), x, FLOATS(DIMS(2), 1, 2), 1024, 2048);
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, last[1]);
  import(graph, graph_def->data, graph_def->length);
  CHECK_FED(graph, output_named(graph, "loop/Exit_1_1"), x, FLOATS(DIMS(2), 1, 2), 1024, 2048);
  TF_DeleteBuffer(graph_def);
}

static void test_loop_that_changes_shape(TF_Graph* graph) {
  TF_Output first[] = {add_constant(graph, "zero", INTS(SCALAR, 0)),
                       add_constant(graph, "seed", FLOATS(DIMS(1), 7))};
  TF_WhileParams loop = counting_loop(graph, first, 2);
  TF_OperationDescription* desc = TF_NewOperation(loop.body_graph, "ConcatV2", "longer");
  TF_AddInputList(desc, INPUTS(loop.body_inputs[1], loop.body_inputs[1]));
  TF_AddInput(desc, add_constant(loop.body_graph, "axis", INTS(SCALAR, 0)));
  loop.body_outputs[1] = FINISH(desc);
  TF_Output last[2];
  TF_FinishWhile(&loop, status, last);
  CHECK_OK();
  CHECK_RESULT(graph, last[1], 7, 7, 7, 7);
}

static void test_bad_loops(TF_Graph* graph) {
  TF_Output x = add_placeholder(graph, "x", TF_FLOAT, SCALAR);
  TF_NewWhile(graph, &x, 0, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "at least one");
  const TF_WhileParams unwanted = TF_NewWhile(graph, &x, 1, status);
  CHECK_TEXT(TF_OperationName(unwanted.body_inputs[0].oper), "body_input0");
  TF_AbortWhile(&unwanted);
  CHECK_INT(operation_count(graph), 1);

  enum { kNoName, kNoCondition, kNoOutput, kFloatCondition, kMistakeCount };
  for (int mistake = 0; mistake < kMistakeCount; ++mistake) {
    TF_WhileParams loop = TF_NewWhile(graph, &x, 1, status);
    const TF_Output value = loop.cond_inputs[0];
    if (mistake != kNoName) loop.name = "loop";
    if (mistake != kNoCondition)
      loop.cond_output = OP(loop.cond_graph, "Less", "less", INPUTS(value, value));
    if (mistake != kNoOutput) loop.body_outputs[0] = loop.body_inputs[0];
    if (mistake == kFloatCondition) loop.cond_output = value;
    TF_Output last;
    TF_FinishWhile(&loop, status, &last);
    CHECK_ERROR(TF_INVALID_ARGUMENT, "the loop's");
  }
}

void test_graph_import(void) {
  options = TF_NewImportGraphDefOptions();
  RUN_EACH(test_names, test_mappings, test_refusals, test_order_versions_and_shapes,
           test_newer_version, test_unknown_ops, test_stopping, test_nested_loops,
           test_loop_that_changes_shape, test_bad_loops);
  TF_DeleteImportGraphDefOptions(options);
}
