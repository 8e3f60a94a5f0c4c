// A queue that one thread fills while another empties it.
#include <pthread.h>

#include "graph_tools.h"

enum { kCapacity = 2, kBatch = 5, kBatches = 20 };

typedef struct {
  TF_Session* session;
  TF_Output value;
  const TF_Operation* put;
  const TF_Operation* close;
} Producer;

static void* produce(void* argument) {
  const Producer* producer = argument;
  TF_Status* outcome = TF_NewStatus();
  for (int32_t i = 0; i < kBatch * kBatches; ++i) {
    TF_Tensor* value = INTS(SCALAR, i);
    TF_SessionRun(producer->session, NULL, &producer->value, &value, 1, NULL, NULL, 0,
                  &producer->put, 1, NULL, outcome);
    TF_DeleteTensor(value);
  }
  TF_SessionRun(producer->session, NULL, NULL, NULL, 0, NULL, NULL, 0, &producer->close, 1, NULL,
                outcome);
  TF_DeleteStatus(outcome);
  return NULL;
}

static void test_batches_larger_than_the_queue(TF_Graph* graph) {
  TF_OperationDescription* desc = start_op(graph, "FIFOQueueV2", "queue", NO_INPUTS);
  TF_SetAttrTypeList(desc, "component_types", LIST(TF_DataType, TF_INT32));
  TF_SetAttrShapeList(desc, "shapes", (const int64_t*[]){NULL}, (int[]){0}, 1);
  TF_SetAttrInt(desc, "capacity", kCapacity);
  const TF_Output queue = FINISH(desc);
  Producer producer = {.value = add_placeholder(graph, "value", TF_INT32, SCALAR)};
  desc = start_op(graph, "QueueEnqueueV2", "put", INPUTS(queue));
  TF_AddInputList(desc, &producer.value, 1);
  producer.put = FINISH(desc).oper;
  producer.close = OP(graph, "QueueCloseV2", "close", INPUTS(queue)).oper;
  const TF_Output count = add_constant(graph, "count", INTS(SCALAR, kBatch));
  desc = start_op(graph, "QueueDequeueManyV2", "take", INPUTS(queue, count));
  TF_SetAttrTypeList(desc, "component_types", LIST(TF_DataType, TF_INT32));
  const TF_Output take = FINISH(desc);
  TF_SessionOptions* options = TF_NewSessionOptions();
  producer.session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);

  pthread_t thread;
  pthread_create(&thread, NULL, produce, &producer);
  for (int first = 0; first <= kBatch * kBatches; first += kBatch) {
    TF_Tensor* batch = NULL;
    TF_SessionRun(producer.session, NULL, NULL, NULL, 0, &take, &batch, 1, NULL, 0, NULL, status);
    if (first == kBatch * kBatches) {
      CHECK_ERROR(TF_OUT_OF_RANGE, "closed");
    } else if (CHECK_OK()) {
      CHECK_VALUES(batch, first, first + 1, first + 2, first + 3, first + 4);
    }
    TF_DeleteTensor(batch);
  }
  pthread_join(thread, NULL);
  TF_CloseSession(producer.session, status);
  TF_DeleteSession(producer.session, status);
}

void test_queue(void) { RUN_EACH(test_batches_larger_than_the_queue); }
