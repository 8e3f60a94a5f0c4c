// Functions: made from graphs, written and read, and called.
#include <string.h>

#include "graph_tools.h"

static TF_Function* whole_graph_function(TF_Graph* body, const char* name, const TF_Output* inputs,
                                         int num_inputs, const TF_Output* outputs,
                                         int num_outputs) {
  return TF_GraphToFunction(body, name, 0, -1, NULL, num_inputs, inputs, num_outputs, outputs, NULL,
                            NULL, NULL, status);
}

/// A function of one float, which applies `op` to it.
static TF_Function* unary_function(const char* name, const char* op) {
  TF_Graph* body = TF_NewGraph();
  const TF_Output x = add_placeholder(body, "x", TF_FLOAT, NULL, -1);
  TF_Function* function =
      whole_graph_function(body, name, &x, 1, (TF_Output[]){OP(body, op, "y", &x, 1)}, 1);
  CHECK_OK();
  TF_DeleteGraph(body);
  return function;
}

/// (a, b) -> (sum, difference).
static TF_Function* butterfly(unsigned char append_hash) {
  TF_Graph* body = TF_NewGraph();
  const TF_Output inputs[] = {add_placeholder(body, "Left/A", TF_FLOAT, NULL, -1),
                              add_placeholder(body, "b", TF_FLOAT, NULL, -1)};
  const TF_Output outputs[] = {OP(body, "Add", "add", inputs, 2),
                               OP(body, "Sub", "sub", inputs, 2)};
  TF_Function* function =
      TF_GraphToFunction(body, "Butterfly", append_hash, -1, NULL, 2, inputs, 2, outputs,
                         (const char*[]){"sum", "difference"}, NULL, "Mixes two.", status);
  CHECK_OK();
  TF_DeleteGraph(body);
  return function;
}

/// Takes over the function.
static void give(TF_Graph* graph, TF_Function* function) {
  TF_GraphCopyFunction(graph, function, NULL, status);
  CHECK_OK();
  TF_DeleteFunction(function);
}

static void test_calls(TF_Graph* graph) {
  give(graph, butterfly(0));
  const TF_Output five = add_constant(graph, "five", FLOATS(SCALAR, 5));
  const TF_Output two = add_constant(graph, "two", FLOATS(SCALAR, 2));
  TF_Operation* call = OP(graph, "Butterfly", "call", INPUTS(five, two)).oper;
  CHECK_INT(TF_OperationNumOutputs(call), 2);
  CHECK_INT(TF_OperationOutputType((TF_Output){call, 1}), TF_FLOAT);
  CHECK_INT(TF_OperationOutputListLength(call, "difference", status), 1);
  CHECK_RESULT(graph, OP(graph, "Mul", "product", INPUTS({call, 0}, {call, 1})), 21);
  REFUSED(start_op(graph, "Butterfly", "a", INPUTS(five)), TF_INVALID_ARGUMENT, "2 inputs");
  const TF_Output whole = add_constant(graph, "whole", INTS(SCALAR, 2));
  REFUSED(start_op(graph, "Butterfly", "a", INPUTS(five, whole)), TF_INVALID_ARGUMENT, "int32");

  TF_OperationDescription* desc = TF_NewOperation(graph, "PartitionedCall", "partitioned");
  TF_AddInputList(desc, INPUTS(two, five));
  TF_SetAttrTypeList(desc, "Tout", LIST(TF_DataType, TF_FLOAT, TF_FLOAT));
  TF_SetAttrFuncName(desc, "f", BYTES("Butterfly"));
  const TF_Output difference = {FINISH(desc).oper, 1};
  CHECK_RESULT(graph, difference, -3);

  TF_Buffer* op_def = TF_NewBuffer();
  TF_GraphGetOpDef(graph, "Butterfly", op_def, status);
  CHECK(buffer_holds(op_def,
                     BYTES("\n\tButterfly\22\n\n\6left_a\30\1\22\5\n\1b\30\1\32\7\n\3sum\30\1")));
  CHECK(buffer_holds(op_def, BYTES("Mixes two.")));
  TF_DeleteBuffer(op_def);

  // Functions travel with their graph, and may be imported where they are already.
  TF_Buffer* graph_def = export_graph(graph);
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_Graph* others[] = {TF_NewGraph(), TF_NewGraph()};
  TF_GraphImportGraphDef(others[0], graph_def, options, status);
  CHECK_RESULT(others[0], output_named(others[0], "copy/product"), 21);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  CHECK_OK();
  CHECK_INT(TF_GraphNumFunctions(graph), 1);
  give(others[1], unary_function("Butterfly", "Neg"));
  TF_GraphImportGraphDef(others[1], graph_def, options, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'Butterfly'");
  CHECK_INT(operation_count(others[1]), 0);
  TF_DeleteGraph(others[0]);
  TF_DeleteGraph(others[1]);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
}

static void test_callee_in_either_order(TF_Graph* body) {
  give(body, butterfly(0));
  const TF_Output x = add_placeholder(body, "x", TF_FLOAT, NULL, -1);
  const TF_Output one = add_constant(body, "one", FLOATS(SCALAR, 1));
  const TF_Output less = {OP(body, "Butterfly", "call", INPUTS(x, one)).oper, 1};
  for (int callee_first = 0; callee_first < 2; ++callee_first) {
    TF_Graph* graph = TF_NewGraph();
    if (callee_first) give(graph, butterfly(0));
    give(graph, whole_graph_function(body, "Decrement", &x, 1, &less, 1));
    give(graph, butterfly(0));
    const TF_Output five = add_constant(graph, "five", FLOATS(SCALAR, 5));
    CHECK_RESULT(graph, OP(graph, "Decrement", "call", &five, 1), 4);
    TF_DeleteGraph(graph);
  }
}

static void test_part_of_a_graph(TF_Graph* graph) {
  const TF_Output x = add_constant(graph, "x", FLOATS(SCALAR, 3));
  const TF_Output negated = OP(graph, "Neg", "negated", &x, 1);
  const TF_Output square = OP(graph, "Square", "square", &negated, 1);
  const TF_Operation* opers[] = {square.oper, OP(graph, "NoOp", "effect", NO_INPUTS).oper};
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      graph, "Part", 0, 2, opers, 1, &negated, 2, (TF_Output[]){square, negated}, NULL, 1,
      &opers[1], (const char*[]){"done"}, NULL, NULL, status);
  CHECK_OK();
  TF_Buffer* function_def = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, function_def, status);
  CHECK(buffer_holds(function_def, BYTES("\n\4done\22\6effect")));
  CHECK(buffer_holds(function_def, BYTES("\n\6square\22")));
  TF_DeleteBuffer(function_def);
  give(graph, function);
  const TF_Output passed = {OP(graph, "Part", "call", &x, 1).oper, 1};
  CHECK_RESULT(graph, ((TF_Output){passed.oper, 0}), 9);
  CHECK_RESULT(graph, passed, 3);

  CHECK(TF_GraphToFunction(graph, "F", 0, 1, opers, 1, &x, 1, &square, NULL, NULL, NULL, status) ==
        NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'negated'");
  TF_GraphToFunction(graph, "F", 0, 1, opers, 1, &negated, 1, &x, NULL, NULL, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'x'");
  TF_GraphToFunction(graph, "F", 0, -1, NULL, 1, &x, 2, (TF_Output[]){square, negated},
                     (const char*[]){"same", "same"}, NULL, NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'same'");
  whole_graph_function(graph, "F", INPUTS(x, x), &square, 1);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "twice");
  whole_graph_function(graph, "F", &passed, 1, &square, 1);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "other outputs");
  whole_graph_function(graph, "F", INPUTS({x.oper, 2}), &square, 1);
  CHECK_ERROR(TF_OUT_OF_RANGE, "no output 2");
}

static void test_definitions(TF_Graph* graph) {
  TF_Function* function = butterfly(0);
  CHECK_TEXT(TF_FunctionName(function), "Butterfly");
  TF_FunctionSetAttrValueProto(function, "_level", BYTES("\30\1"), status);
  TF_FunctionSetAttrValueProto(function, "_level", BYTES("\30\2"), status);
  CHECK_OK();
  TF_FunctionSetAttrValueProto(function, "_level", BYTES("\377\377"), status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, buffer, status);
  TF_DeleteFunction(function);

  function = TF_FunctionImportFunctionDef(buffer->data, buffer->length, status);
  CHECK_OK();
  TF_FunctionGetAttrValueProto(function, "_level", renew(&buffer), status);
  CHECK(buffer_is(buffer, BYTES("\30\2")));
  TF_FunctionGetAttrValueProto(function, "_absent", renew(&buffer), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'_absent'");
  TF_DeleteBuffer(buffer);
  give(graph, function);
  const TF_Output two = add_constant(graph, "two", FLOATS(SCALAR, 2));
  CHECK_RESULT(graph, OP(graph, "Butterfly", "call", INPUTS(two, two)), 4);
  CHECK(TF_FunctionImportFunctionDef(BYTES("\377\377"), status) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "FunctionDef");

  TF_Function* hashed[] = {butterfly(1), butterfly(1)};
  CHECK(strncmp(TF_FunctionName(hashed[0]), BYTES("Butterfly_")) == 0);
  CHECK_TEXT(TF_FunctionName(hashed[0]), TF_FunctionName(hashed[1]));
  TF_DeleteFunction(hashed[0]);
  TF_DeleteFunction(hashed[1]);
  TF_DeleteFunction(NULL);
}

static void test_library(TF_Graph* graph) {
  TF_Function* functions[] = {unary_function("F", "Neg"), unary_function("G", "Abs"),
                              unary_function("H", "Exp"), unary_function("F", "Exp"),
                              unary_function("Add", "Exp")};
  TF_GraphCopyFunction(graph, functions[0], NULL, status);
  TF_GraphCopyFunction(graph, functions[0], functions[1], status);
  TF_GraphCopyFunction(graph, functions[0], functions[1], status);
  CHECK_OK();
  TF_GraphCopyFunction(graph, functions[0], NULL, status);
  CHECK_OK();
  TF_Buffer* graph_def = export_graph(graph);
  CHECK(buffer_holds(graph_def, BYTES("\22\6\n\1F\22\1G")));
  TF_DeleteBuffer(graph_def);

  TF_Function* held[3];
  CHECK_INT(TF_GraphNumFunctions(graph), 2);
  CHECK_INT(TF_GraphGetFunctions(graph, held, 1, status), 1);
  TF_DeleteFunction(held[0]);
  CHECK_INT(TF_GraphGetFunctions(graph, held, COUNT(held), status), 2);
  CHECK_INT(*TF_FunctionName(held[0]) + *TF_FunctionName(held[1]), 'F' + 'G');
  TF_DeleteFunction(held[0]);
  TF_DeleteFunction(held[1]);

  TF_GraphCopyFunction(graph, functions[0], functions[2], status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'G'");
  TF_GraphCopyFunction(graph, functions[3], NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'F'");
  TF_GraphCopyFunction(graph, functions[4], NULL, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'Add'");
  TF_GraphCopyFunction(graph, NULL, NULL, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  for (int i = 0; i < COUNT(functions); ++i) TF_DeleteFunction(functions[i]);
}

static void test_gradient_of_a_call(TF_Graph* graph) {
  give(graph, unary_function("SquaredByAFunction", "Square"));
  TF_Output x = add_constant(graph, "x", FLOATS(SCALAR, 3));
  TF_Output y = OP(graph, "SquaredByAFunction", "y", &x, 1);
  const char* op_type = TF_OperationOpType(y.oper);
  TF_Output slope;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  CHECK_CODE(on_tenon() ? TF_OK : TF_NOT_FOUND);
  if (on_tenon()) CHECK_RESULT(graph, slope, 6);
  CHECK_RESULT(graph, y, 9);
  CHECK_TEXT(op_type, "SquaredByAFunction");
}

static void test_a_function_with_a_gradient_of_its_own(TF_Graph* graph) {
  // G(x, dy) is x - dy, which is nothing like the derivative of F.
  TF_Graph* body = TF_NewGraph();
  const TF_Output arguments[] = {add_placeholder(body, "x", TF_FLOAT, NULL, -1),
                                 add_placeholder(body, "dy", TF_FLOAT, NULL, -1)};
  const TF_Output difference = OP(body, "Sub", "dx", arguments, 2);
  TF_Function* functions[] = {unary_function("F", "Square"),
                              whole_graph_function(body, "G", arguments, 2, &difference, 1)};
  TF_DeleteGraph(body);
  TF_GraphCopyFunction(graph, functions[0], functions[1], status);
  for (int i = 0; i < COUNT(functions); ++i) TF_DeleteFunction(functions[i]);

  TF_Output x = add_constant(graph, "x", FLOATS(SCALAR, 3));
  TF_OperationDescription* desc = TF_NewOperation(graph, "PartitionedCall", "partitioned");
  TF_AddInputList(desc, &x, 1);
  TF_SetAttrTypeList(desc, "Tout", LIST(TF_DataType, TF_FLOAT));
  TF_SetAttrFuncName(desc, "f", BYTES("F"));
  TF_Output y = FINISH(desc);
  TF_Output slope;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  CHECK_OK();
  CHECK_RESULT(graph, slope, 2);

  y = OP(graph, "F", "called", &x, 1);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  CHECK_CODE(on_tenon() ? TF_OK : TF_NOT_FOUND);
  if (on_tenon()) CHECK_RESULT(graph, slope, 2);
}

void test_graph_functions(void) {
  RUN_EACH(test_calls, test_callee_in_either_order, test_part_of_a_graph, test_definitions,
           test_library, test_gradient_of_a_call, test_a_function_with_a_gradient_of_its_own);
}
