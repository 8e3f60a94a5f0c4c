// Graphs, their operations, and functions. Clients reach this header through c_api.h.
#ifndef TENSORFLOW_C_TF_GRAPH_H_
#define TENSORFLOW_C_TF_GRAPH_H_

typedef struct TF_Graph TF_Graph;
typedef struct TF_Operation TF_Operation;
typedef struct TF_Function TF_Function;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

#endif
