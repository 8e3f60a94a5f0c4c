// Runs that are fed and fetched in several steps.
#include "graph_tools.h"

static TF_Session* session;
static const char* handle;

static void set_up(TF_Graph* graph, const TF_Output* inputs, int num_inputs,
                   const TF_Output* outputs, int num_outputs, const TF_Operation* target) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);
  TF_SessionPRunSetup(session, inputs, num_inputs, outputs, num_outputs, &target, target != NULL,
                      &handle, status);
  CHECK_OK();
}

static void tear_down(void) {
  TF_DeletePRunHandle(handle);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
}

/// Feeds `value` unless `input` is NULL, and gives the float scalar that it fetches, or -1.
static float step(const TF_Output* input, float value, TF_Output output) {
  TF_Tensor* feed = FLOATS(SCALAR, value);
  TF_Tensor* result = NULL;
  TF_SessionPRun(session, handle, input, &feed, input != NULL, &output, &result, 1, NULL, 0,
                 status);
  const float number = result != NULL ? *(float*)TF_TensorData(result) : -1;
  TF_DeleteTensor(result);
  TF_DeleteTensor(feed);
  return number;
}

static void test_steps(TF_Graph* graph) {
  const TF_Output a = add_placeholder(graph, "a", TF_FLOAT, SCALAR);
  const TF_Output b = add_placeholder(graph, "b", TF_FLOAT, SCALAR);
  const TF_Output square = OP(graph, "Square", "square", INPUTS(a));
  const TF_Output sum = OP(graph, "Add", "sum", INPUTS(square, b));
  set_up(graph, INPUTS(a, b), INPUTS(square, sum), NULL);
  CHECK(step(&a, 3, square) == 9);
  step(NULL, 0, sum);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'b:0', which has not been fed");
  step(&a, 4, sum);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "fed already");
  step(NULL, 0, square);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "fetched already");
  CHECK(step(&b, 1, sum) == 10);
  CHECK_OK();
  step(NULL, 0, sum);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "finished");
  tear_down();
}

static void test_random_numbers_are_drawn_once(TF_Graph* graph) {
  const TF_Output b = add_placeholder(graph, "b", TF_FLOAT, SCALAR);
  const TF_Output no_dims = add_constant(graph, "dims", INTS(DIMS(0), 0));
  TF_OperationDescription* desc = start_op(graph, "RandomUniform", "draw", INPUTS(no_dims));
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  const TF_Output draw = FINISH(desc);
  const TF_Output first = OP(graph, "Neg", "first", INPUTS(draw));
  const TF_Output second = OP(graph, "Mul", "second", INPUTS(draw, b));
  set_up(graph, INPUTS(b), INPUTS(first, second), NULL);
  const float negated = step(NULL, 0, first);
  CHECK(step(&b, -1, second) == negated);
  CHECK_OK();
  tear_down();
}

static void test_effects_happen_once(TF_Graph* graph) {
  TF_OperationDescription* desc = start_op(graph, "FIFOQueueV2", "queue", NO_INPUTS);
  TF_SetAttrTypeList(desc, "component_types", LIST(TF_DataType, TF_FLOAT));
  const TF_Output queue = FINISH(desc);
  const TF_Output size = OP(graph, "QueueSizeV2", "size", INPUTS(queue));
  TF_Output inputs[2], outputs[2];
  TF_Operation* puts[2];
  for (int i = 0; i < 2; ++i) {
    inputs[i] = add_placeholder(graph, i == 0 ? "a" : "b", TF_FLOAT, SCALAR);
    desc = start_op(graph, "QueueEnqueueV2", i == 0 ? "put_a" : "put_b", INPUTS(queue));
    TF_AddInputList(desc, &inputs[i], 1);
    puts[i] = FINISH(desc).oper;
    desc = start_op(graph, "Neg", i == 0 ? "minus_a" : "minus_b", &inputs[i], 1);
    TF_AddControlInput(desc, puts[0]);
    outputs[i] = FINISH(desc);
  }
  set_up(graph, inputs, 2, outputs, 2, puts[1]);
  CHECK(step(&inputs[0], 2, outputs[0]) == -2);
  CHECK(step(&inputs[1], 3, outputs[1]) == -3);
  TF_Tensor* count = NULL;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &size, &count, 1, NULL, 0, NULL, status);
  CHECK_VALUES(count, 2);
  TF_DeleteTensor(count);
  tear_down();
}

static void test_a_branch_across_steps(TF_Graph* graph) {
  const TF_Output a = add_placeholder(graph, "a", TF_FLOAT, SCALAR);
  const TF_Output b = add_placeholder(graph, "b", TF_FLOAT, SCALAR);
  const TF_Output is_true = OP(graph, "Equal", "is_true", INPUTS(a, a));
  const TF_Output dead = OP(graph, "Switch", "switch_a", INPUTS(a, is_true));
  const TF_Output other = OP(graph, "Switch", "switch_b", INPUTS(b, is_true));
  const TF_Output square = OP(graph, "Square", "square", INPUTS({dead.oper, 1}));
  const TF_Output sum = OP(graph, "Add", "sum", INPUTS(square, {other.oper, 1}));
  TF_Output merged[2];
  for (int i = 0; i < 2; ++i) {
    TF_OperationDescription* desc =
        start_op(graph, "Merge", i == 0 ? "first" : "second", NO_INPUTS);
    TF_AddInputList(desc, INPUTS(dead, i == 0 ? square : sum));
    merged[i] = FINISH(desc);
  }
  set_up(graph, INPUTS(a, b), merged, 2, NULL);
  CHECK(step(&a, 3, merged[0]) == 9);
  CHECK(step(&b, 1, merged[1]) == 10);
  tear_down();
}

void test_partial_run(void) {
  RUN_EACH(test_steps, test_random_numbers_are_drawn_once, test_effects_happen_once,
           test_a_branch_across_steps);
}
