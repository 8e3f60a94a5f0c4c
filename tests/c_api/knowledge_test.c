// What the library knows without a run: kernels, shapes beyond each op's rule, and stopped
// gradients.
#include "graph_tools.h"

static void test_kernel_lists(void) {
  TF_Buffer* all = TF_GetAllRegisteredKernels(status);
  CHECK_OK();
  CHECK(buffer_holds(all, BYTES("\x0a\x06MatMul\x12\x03"
                                "CPU")));
  TF_Buffer* some = TF_GetRegisteredKernelsForOp("Tanh", status);
  CHECK(buffer_holds(some, BYTES("\x0a\x04Tanh\x12\x03"
                                 "CPU\x1a")));
  CHECK(!buffer_holds(some, BYTES("MatMul")));
  TF_Buffer* none = TF_GetRegisteredKernelsForOp("Unheard", status);
  CHECK_OK();
  CHECK_INT(none->length, 0);
  TF_DeleteBuffer(all);
  TF_DeleteBuffer(some);
  TF_DeleteBuffer(none);
}

static void test_partly_known_sizes(TF_Graph* graph) {
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1, 2, 4));
  const TF_Output zero = add_constant(graph, "zero", INTS(DIMS(1), 0));
  const TF_Output one = add_constant(graph, "one", INTS(DIMS(1), 1));
  const TF_Output sizes = OP(graph, "Shape", "sizes", INPUTS(x));
  TF_OperationDescription* desc =
      start_op(graph, "StridedSlice", "batch", INPUTS(sizes, zero, one, one));
  TF_SetAttrInt(desc, "shrink_axis_mask", 1);
  const TF_Output batch = FINISH(desc);
  const TF_Output width = add_constant(graph, "width", INTS(SCALAR, 8));
  desc = start_op(graph, "Pack", "dims", NO_INPUTS);
  TF_AddInputList(desc, INPUTS(batch, width));
  const TF_Output dims = FINISH(desc);
  const TF_Output flat = OP(graph, "Reshape", "flat", INPUTS(x, dims));
  CHECK_KNOWN_SHAPE(graph, OP(graph, "Tanh", "later", INPUTS(flat)), DIMS(-1, 8));
  CHECK_KNOWN_SHAPE(graph, OP(graph, "Fill", "filled", INPUTS(dims, width)), DIMS(-1, 8));
}

static void test_the_shape_of_a_call(TF_Graph* graph) {
  TF_Graph* body = TF_NewGraph();
  const TF_Output feed = add_placeholder(body, "feed", TF_FLOAT, NULL, -1);
  TF_Function* function =
      TF_GraphToFunction(body, "Same", 0, -1, NULL, 1, &feed, 1, &feed, NULL, NULL, NULL, status);
  TF_Buffer* definition = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, definition, status);
  // The result has the first pick of names.
  CHECK(buffer_holds(definition, BYTES("\x0a\x04"
                                       "feed\x12\x06"
                                       "feed_0")));
  TF_GraphCopyFunction(graph, function, NULL, status);
  const TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(-1, 3));
  CHECK_KNOWN_SHAPE(graph, OP(graph, "Same", "call", INPUTS(x)), DIMS(-1, 3));
  TF_DeleteBuffer(definition);
  TF_DeleteFunction(function);
  TF_DeleteGraph(body);
}

static void test_no_gradient_passes_a_stop(TF_Graph* graph) {
  TF_Output x = add_placeholder(graph, "x", TF_FLOAT, DIMS(3));
  const TF_Output axis = add_constant(graph, "axis", INTS(SCALAR, 0));
  const TF_Output best = OP(graph, "ArgMax", "best", INPUTS(x, axis));
  TF_Output y = OP(graph, "StopGradient", "y", INPUTS(best));
  TF_Output gradient = x;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &gradient);
  CHECK_OK();
  CHECK(gradient.oper == NULL);
}

void test_knowledge(void) {
  test_kernel_lists();
  RUN_EACH(test_partly_known_sizes, test_the_shape_of_a_call, test_no_gradient_passes_a_stop);
}
