// Short ways to build, run and look into graphs. Each checks that it succeeds.
#pragma once

#include "harness.h"

#define INPUTS(...) LIST(TF_Output, __VA_ARGS__)
#define NO_INPUTS NULL, 0
/// Two arguments: the bytes of a string literal, and their number.
#define BYTES(literal) literal, sizeof(literal) - 1

/// A description with these inputs, to which more may be added.
TF_OperationDescription* start_op(TF_Graph* graph, const char* op, const char* name,
                                  const TF_Output* inputs, int count);
#define FINISH(desc) finish_op(HERE, desc)
#define OP(...) FINISH(start_op(__VA_ARGS__))
TF_Output finish_op(const char* file, int line, TF_OperationDescription* desc);
/// Checks that the operation cannot be added.
#define REFUSED(desc, code, part) \
  (CHECK(TF_FinishOperation(desc, status) == NULL), CHECK_ERROR(code, part))

/// Takes over the tensor.
TF_Output add_constant(TF_Graph* graph, const char* name, TF_Tensor* value);
/// A rank of -1 is unknown.
TF_Output add_placeholder(TF_Graph* graph, const char* name, TF_DataType dtype, const int64_t* dims,
                          int num_dims);
TF_Output output_named(TF_Graph* graph, const char* name);
int operation_count(TF_Graph* graph);
TF_Buffer* export_graph(TF_Graph* graph);

/// Runs the graph in a new session, with one feed, which it deletes, unless that is NULL.
TF_Tensor* compute(TF_Graph* graph, TF_Output fetch, TF_Output input, TF_Tensor* feed);
#define CHECK_FED(graph, fetch, input, feed, ...)           \
  do {                                                      \
    TF_Tensor* result = compute(graph, fetch, input, feed); \
    CHECK_OK();                                             \
    CHECK_VALUES(result, __VA_ARGS__);                      \
    TF_DeleteTensor(result);                                \
  } while (0)
#define CHECK_RESULT(graph, fetch, ...) CHECK_FED(graph, fetch, (TF_Output){0}, NULL, __VA_ARGS__)

#define CHECK_KNOWN_SHAPE(graph, output, dims) check_known_shape(HERE, graph, output, dims)
void check_known_shape(const char* file, int line, TF_Graph* graph, TF_Output output,
                       const int64_t* dims, int num_dims);

/// Whether the bytes are somewhere in the buffer, or are all of it.
bool buffer_holds(const TF_Buffer* buffer, const char* bytes, size_t length);
bool buffer_is(const TF_Buffer* buffer, const char* bytes, size_t length);
/// Empties a buffer, so that it can be filled again.
TF_Buffer* renew(TF_Buffer** buffer);

typedef void (*GraphTest)(TF_Graph* graph);
/// Gives each test an empty graph.
#define RUN_EACH(...) run_each(LIST(GraphTest, __VA_ARGS__))
void run_each(const GraphTest* tests, int count);
