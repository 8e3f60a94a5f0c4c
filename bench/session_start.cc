// Times what Tensorflex does for each prediction: making a session, running one dense layer, and
// deleting the session. It runs on whichever libtensorflow LD_LIBRARY_PATH leads to.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tensorflow/c/c_api.h"

namespace {

constexpr int kRounds = 501;

void check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  std::fprintf(stderr, "%s\n", TF_Message(status));
  std::exit(1);
}

TF_Tensor* ones(const std::vector<int64_t>& dims) {
  size_t count = 1;
  for (const int64_t size : dims) count *= size;
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims.data(), static_cast<int>(dims.size()),
                                        count * sizeof(float));
  std::fill_n(static_cast<float*>(TF_TensorData(tensor)), count, 1.0F);
  return tensor;
}

struct DenseLayer {
  TF_Output add(const char* op, const char* name, const std::vector<TF_Output>& inputs,
                TF_Tensor* value = nullptr) const {
    TF_OperationDescription* description = TF_NewOperation(graph, op, name);
    for (const TF_Output operand : inputs) TF_AddInput(description, operand);
    if (inputs.empty()) TF_SetAttrType(description, "dtype", TF_FLOAT);
    if (value != nullptr) TF_SetAttrTensor(description, "value", value, status);
    TF_DeleteTensor(value);
    TF_Operation* operation = TF_FinishOperation(description, status);
    check(status);
    return {operation, 0};
  }

  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Output input = add("Placeholder", "input", {});
  TF_Output weights = add("Identity", "weights/read", {add("Const", "weights", {}, ones({3, 2}))});
  TF_Output biases = add("Identity", "biases/read", {add("Const", "biases", {}, ones({2}))});
  TF_Output product = add("MatMul", "MatMul", {input, weights});
  TF_Output output = add("Relu", "output", {add("Add", "add", {product, biases})});
};

void predict(const DenseLayer& layer, TF_Tensor* rows) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(layer.graph, options, layer.status);
  check(layer.status);
  TF_Tensor* result = nullptr;
  TF_SessionRun(session, nullptr, &layer.input, &rows, 1, &layer.output, &result, 1, nullptr, 0,
                nullptr, layer.status);
  check(layer.status);
  TF_DeleteTensor(result);
  TF_CloseSession(session, layer.status);
  TF_DeleteSession(session, layer.status);
  TF_DeleteSessionOptions(options);
}

}  // namespace

int main() {
  const DenseLayer layer;
  TF_Tensor* rows = ones({3, 3});
  std::vector<double> times;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    predict(layer, rows);
    const auto elapsed = std::chrono::steady_clock::now() - start;
    times.push_back(std::chrono::duration<double, std::micro>(elapsed).count());
  }
  const double first = times.front();
  std::ranges::sort(times);
  std::printf("first %.0f us, median %.1f us\n", first, times[kRounds / 2]);
  TF_DeleteTensor(rows);
  TF_DeleteGraph(layer.graph);
  TF_DeleteStatus(layer.status);
}
