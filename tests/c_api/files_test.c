// SavedModels and checkpoints, and the functions that answer TF_UNIMPLEMENTED.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "graph_tools.h"
#include "tensorflow/c/c_api_experimental.h"

static TF_Session* load(const char* folder, const char* tag, TF_Graph* graph,
                        const TF_Buffer* run_options, TF_Buffer* meta_graph_def) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, run_options, data_path(folder), &tag,
                                                     1, graph, meta_graph_def, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static void checkpoint(const char* prefix) {
  TF_SetStatus(status, TF_OK, "");
  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix, status);
  if (!CHECK_OK()) return;
  CHECK_INT(TF_CheckpointReaderSize(reader), 2);
  CHECK_TEXT(TF_CheckpointReaderGetVariable(reader, 0), "bias");
  CHECK_TEXT(TF_CheckpointReaderGetVariable(reader, 1), "weight");
  CHECK_INT(TF_CheckpointReaderHasTensor(reader, "weight"), 1);
  CHECK_INT(TF_CheckpointReaderHasTensor(reader, "height"), 0);
  CHECK_INT(TF_CheckpointReaderGetVariableDataType(reader, "weight"), TF_FLOAT);
  CHECK_INT(TF_CheckpointReaderGetVariableNumDims(reader, "weight"), 2);
  if (on_tenon()) CHECK_INT(TF_CheckpointReaderGetVariableNumDims(reader, "height"), -1);

  int64_t dims[2] = {0};
  TF_CheckpointReaderGetVariableShape(reader, "weight", dims, 2, status);
  CHECK(dims[0] == 2 && dims[1] == 2);
  TF_CheckpointReaderGetVariableShape(reader, "bias", dims, 2, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'bias' has the shape [2]");
  CHECK(TF_CheckpointReaderGetTensor(reader, "height", status) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "height");

  TF_SetStatus(status, TF_OK, "");
  TF_Tensor* weight = TF_CheckpointReaderGetTensor(reader, "weight", status);
  TF_DeleteCheckpointReader(reader);
  CHECK_VALUES(weight, 1, 2, 3, 4);
  TF_DeleteTensor(weight);
}

static void saved_model(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* empty = TF_NewBufferFromString("", 0);
  TF_Buffer* meta_graph_def = TF_NewBuffer();
  TF_Session* session = load("written/saved_model", "serve", graph, empty, meta_graph_def);
  CHECK_OK();
  CHECK(memmem(meta_graph_def->data, meta_graph_def->length, "serving_default", 15));
  CHECK(memmem(meta_graph_def->data, meta_graph_def->length, "VarHandleOp", 11));
  TF_DeleteBuffer(meta_graph_def);
  TF_DeleteBuffer(empty);

  // Its variables are restored, its table is filled from an asset, and its saver may write.
  const TF_Output inputs[] = {output_named(graph, "x"), output_named(graph, "words"),
                              output_named(graph, "save/PlaceholderWithDefault")};
  TF_Tensor* values[] = {FLOATS(DIMS(1, 2), 1, 10), STRINGS(DIMS(2), "two", "three"),
                         STRINGS(SCALAR, scratch_path("saved"))};
  const TF_Output outputs[] = {OP(graph, "Neg", "added_later", INPUTS(output_named(graph, "y"))),
                               output_named(graph, "LookupTableFindV2")};
  const TF_Operation* save = TF_GraphOperationByName(graph, "save/Identity");
  TF_Tensor* results[COUNT(outputs)];
  TF_SessionRun(session, NULL, inputs, values, COUNT(inputs), outputs, results, COUNT(outputs),
                &save, 1, NULL, status);
  CHECK_OK();
  CHECK_VALUES(results[0], -31.5, -42.5);
  CHECK_VALUES(results[1], 2, -1);
  checkpoint(scratch_path("saved"));
  for (int i = 0; i < COUNT(values); ++i) TF_DeleteTensor(values[i]);
  for (int i = 0; i < COUNT(results); ++i) TF_DeleteTensor(results[i]);
  TF_DeleteSession(session, status);

  CHECK(load("written/saved_model", "serve", graph, NULL, NULL) == NULL);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_DeleteGraph(graph);
}

static void file_uris(void) {
  char uri[4096];
  snprintf(uri, sizeof uri, "file://%s", data_path("written/model"));
  checkpoint(uri);

  snprintf(uri, sizeof uri, "file://localhost%s", data_path("written/saved_model"));
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, uri, LIST(const char*, "serve"),
                                                     graph, NULL, status);
  TF_DeleteSessionOptions(options);
  if (CHECK_OK()) {
    const TF_Output prefix = output_named(graph, "save/PlaceholderWithDefault");
    const TF_Operation* save = TF_GraphOperationByName(graph, "save/Identity");
    snprintf(uri, sizeof uri, "file://%s", scratch_path("by_uri"));
    TF_Tensor* value = STRINGS(SCALAR, uri);
    for (int i = 0; i < 2; ++i) {
      TF_SessionRun(session, NULL, &prefix, &value, 1, NULL, NULL, 0, &save, 1, NULL, status);
      CHECK_OK();
    }
    TF_DeleteTensor(value);
    checkpoint(scratch_path("by_uri"));

    value = STRINGS(SCALAR, "nowhere://bucket/model");
    TF_SessionRun(session, NULL, &prefix, &value, 1, NULL, NULL, 0, &save, 1, NULL, status);
    CHECK_ERROR(TF_UNIMPLEMENTED, "nowhere://");
    TF_DeleteTensor(value);
    TF_DeleteSession(session, status);
  }
  TF_DeleteGraph(graph);
}

static void missing_files(void) {
  TF_Graph* graph = TF_NewGraph();
  CHECK(load("written/saved_model", "train", graph, NULL, NULL) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "{serve}");
  CHECK(load("written", "serve", graph, NULL, NULL) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "no saved_model.pb");
  CHECK(load("written/saved_model", "serve", graph, &(TF_Buffer){"junk", 4, NULL}, NULL) == NULL);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "RunOptions");
  TF_DeleteGraph(graph);
  CHECK(TF_NewCheckpointReader(data_path("written/none"), status) == NULL);
  CHECK_ERROR(TF_NOT_FOUND, "written/none");
}

#define CHECK_LACKING(call) (TF_SetStatus(status, TF_OK, ""), call, CHECK_CODE(TF_UNIMPLEMENTED))

static void lacking_features(void) {
  CHECK_LACKING(TF_DeleteLibraryHandle(TF_LoadLibrary("ops.so", status)));
  CHECK_INT(TF_GetOpList(NULL).length, 0);
  CHECK_LACKING(
      TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary("device.so", status)));
  CHECK_LACKING(TF_DeleteApiDefMap(TF_NewApiDefMap(NULL, status)));
  CHECK_LACKING(TF_ApiDefMapPut(NULL, "", 0, status));
  CHECK_LACKING(TF_ApiDefMapGet(NULL, "Add", 3, status));
}

void test_files(void) {
  checkpoint(data_path("written/model"));
  saved_model();
  file_uris();
  missing_files();
  if (on_tenon()) lacking_features();
}
