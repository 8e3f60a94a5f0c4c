// Each kind of attribute, set and read back. Any op may have those whose names start with `_`.
#include <string.h>

#include "graph_tools.h"

// The TensorShapeProtos of [2,3] and of an unknown rank.
#define SHAPE_2_3 "\22\2\10\2\22\2\10\3"
#define SHAPE_UNKNOWN "\30\1"

/// A `size` of -1 stands for a value that is not a list.
#define CHECK_METADATA(oper, name, kind, size, total)                             \
  do {                                                                            \
    const TF_AttrMetadata seen = TF_OperationGetAttrMetadata(oper, name, status); \
    CHECK_OK();                                                                   \
    CHECK_INT(seen.type, kind);                                                   \
    CHECK_INT(seen.is_list, (size) >= 0);                                         \
    CHECK_INT(seen.list_size, size);                                              \
    CHECK_INT(seen.total_size, total);                                            \
  } while (0)

static void test_numbers(TF_Graph* graph) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "holder");
  TF_SetAttrInt(desc, "_int", -(INT64_C(1) << 40));
  TF_SetAttrIntList(desc, "_ints", DIMS(1, -2, 3));
  TF_SetAttrFloat(desc, "_float", 0.5F);
  TF_SetAttrFloatList(desc, "_floats", LIST(float, 1.5F, 2.5F));
  TF_SetAttrBool(desc, "_bool", 7);
  TF_SetAttrBoolList(desc, "_bools", LIST(unsigned char, 0, 2));
  TF_SetAttrType(desc, "_type", TF_HALF);
  TF_SetAttrTypeList(desc, "_types", LIST(TF_DataType, TF_BOOL, TF_STRING));
  TF_Operation* oper = FINISH(desc).oper;

  int64_t ints[3] = {0};
  CHECK_METADATA(oper, "_int", TF_ATTR_INT, -1, -1);
  CHECK_METADATA(oper, "_ints", TF_ATTR_INT, 3, -1);
  TF_OperationGetAttrInt(oper, "_int", ints, status);
  CHECK_INT(ints[0], -(INT64_C(1) << 40));
  TF_OperationGetAttrIntList(oper, "_ints", ints, 2, status);
  CHECK(ints[0] == 1 && ints[1] == -2 && ints[2] == 0);

  float floats[3] = {0};
  CHECK_METADATA(oper, "_floats", TF_ATTR_FLOAT, 2, -1);
  TF_OperationGetAttrFloat(oper, "_float", &floats[2], status);
  TF_OperationGetAttrFloatList(oper, "_floats", floats, 3, status);
  CHECK(floats[0] == 1.5F && floats[1] == 2.5F && floats[2] == 0.5F);

  unsigned char bools[3] = {9, 9, 9};
  CHECK_METADATA(oper, "_bools", TF_ATTR_BOOL, 2, -1);
  TF_OperationGetAttrBool(oper, "_bool", &bools[2], status);
  TF_OperationGetAttrBoolList(oper, "_bools", bools, 3, status);
  CHECK(bools[0] == 0 && bools[1] == 1 && bools[2] == 1);

  TF_DataType types[3];
  CHECK_METADATA(oper, "_types", TF_ATTR_TYPE, 2, -1);
  TF_OperationGetAttrType(oper, "_type", &types[2], status);
  TF_OperationGetAttrTypeList(oper, "_types", types, 3, status);
  CHECK(types[0] == TF_BOOL && types[1] == TF_STRING && types[2] == TF_HALF);

  TF_OperationGetAttrInt(oper, "_float", ints, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "'_float'");
  TF_OperationGetAttrIntList(oper, "_int", ints, 3, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

#define CHECK_ABSENT(getter, code, ...) \
  (TF_OperationGetAttr##getter(oper, "absent", __VA_ARGS__), CHECK_ERROR(code, "'absent'"))

static void test_absent(TF_Graph* graph) {
  TF_Operation* oper = OP(graph, "NoOp", "empty", NO_INPUTS).oper;
  TF_Tensor* tensor = NULL;
  CHECK_ABSENT(Metadata, TF_INVALID_ARGUMENT, status);
  CHECK_ABSENT(ValueProto, TF_INVALID_ARGUMENT, NULL, status);
  CHECK_ABSENT(String, TF_INVALID_ARGUMENT, NULL, 0, status);
  CHECK_ABSENT(StringList, TF_INVALID_ARGUMENT, NULL, NULL, 0, NULL, 0, status);
  CHECK_ABSENT(IntList, TF_INVALID_ARGUMENT, NULL, 0, status);
  CHECK_ABSENT(TensorShapeProto, TF_INVALID_ARGUMENT, NULL, status);
  CHECK_ABSENT(TensorShapeProtoList, TF_INVALID_ARGUMENT, NULL, 0, status);
  CHECK_ABSENT(Int, TF_NOT_FOUND, &(int64_t){0}, status);
  CHECK_ABSENT(Shape, TF_NOT_FOUND, NULL, 0, status);
  CHECK_ABSENT(ShapeList, TF_NOT_FOUND, NULL, NULL, 0, NULL, 0, status);
  CHECK_ABSENT(Tensor, TF_NOT_FOUND, &tensor, status);
  CHECK_ABSENT(TensorList, TF_NOT_FOUND, NULL, 0, status);
}

static void test_strings(TF_Graph* graph) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "holder");
  TF_SetAttrString(desc, "_string", BYTES("a\0bc"));
  TF_SetAttrStringList(desc, "_strings", (const void*[]){"one", "", "three"},
                       LIST(size_t, 3, 0, 5));
  TF_SetAttrFuncName(desc, "_function", "callee...", 6);
  TF_Operation* oper = FINISH(desc).oper;

  char text[8] = "-------";
  CHECK_METADATA(oper, "_string", TF_ATTR_STRING, -1, 4);
  TF_OperationGetAttrString(oper, "_string", text, 3, status);
  CHECK(memcmp(text, "a\0b-", 4) == 0);
  TF_OperationGetAttrString(oper, "_string", text, 8, status);
  CHECK(memcmp(text, "a\0bc-", 5) == 0);

  void* starts[3];
  size_t lengths[3];
  CHECK_METADATA(oper, "_strings", TF_ATTR_STRING, 3, 8);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 3, text, 8, status);
  CHECK_OK();
  CHECK(memcmp(text, "onethree", 8) == 0 && starts[2] == text + 3);
  CHECK(lengths[0] == 3 && lengths[1] == 0 && lengths[2] == 5);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 3, text, 7, status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "too small");

  TF_SetStatus(status, TF_OK, "");  // TensorFlow's getters may keep an earlier error.
  TF_Buffer* proto = TF_NewBuffer();
  CHECK_METADATA(oper, "_function", TF_ATTR_FUNC, -1, -1);
  TF_OperationGetAttrValueProto(oper, "_function", proto, status);
  CHECK(buffer_is(proto, BYTES("R\10\n\6callee")));
  TF_DeleteBuffer(proto);
}

static void test_shapes(TF_Graph* graph) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "holder");
  TF_SetAttrShape(desc, "_shape", DIMS(-1, 4));
  TF_SetAttrShape(desc, "_unknown", NULL, -1);
  TF_SetAttrShapeList(desc, "_shapes", (const int64_t*[]){(int64_t[]){5}, NULL, (int64_t[]){6, -1}},
                      LIST(int, 1, -1, 2));
  TF_SetAttrTensorShapeProto(desc, "_junk", BYTES("\377\377"), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "TensorShapeProto");
  TF_SetAttrTensorShapeProto(desc, "_proto", BYTES(SHAPE_2_3), status);
  CHECK_OK();
  TF_SetAttrTensorShapeProtoList(desc, "_protos", (const void*[]){SHAPE_2_3, SHAPE_UNKNOWN},
                                 LIST(size_t, 8, 2), status);
  CHECK_OK();
  TF_Operation* oper = FINISH(desc).oper;

  int64_t dims[3] = {0};
  CHECK_METADATA(oper, "_shape", TF_ATTR_SHAPE, -1, 2);
  CHECK_METADATA(oper, "_unknown", TF_ATTR_SHAPE, -1, -1);
  TF_OperationGetAttrShape(oper, "_shape", dims, 3, status);
  CHECK(dims[0] == -1 && dims[1] == 4 && dims[2] == 0);
  TF_OperationGetAttrShape(oper, "_unknown", NULL, -1, status);
  CHECK_OK();

  int64_t* starts[3];
  int ranks[3];
  CHECK_METADATA(oper, "_shapes", TF_ATTR_SHAPE, 3, 3);
  TF_OperationGetAttrShapeList(oper, "_shapes", starts, ranks, 3, dims, 3, status);
  CHECK_OK();
  CHECK(ranks[0] == 1 && ranks[1] == -1 && ranks[2] == 2);
  CHECK(starts[0][0] == 5 && starts[2][0] == 6 && starts[2][1] == -1);
  TF_OperationGetAttrShapeList(oper, "_shapes", starts, ranks, 3, dims, 2, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);

  TF_SetStatus(status, TF_OK, "");
  TF_Buffer* protos[2] = {TF_NewBuffer(), NULL};
  TF_OperationGetAttrTensorShapeProto(oper, "_proto", protos[0], status);
  CHECK(buffer_is(protos[0], BYTES(SHAPE_2_3)));
  TF_DeleteBuffer(protos[0]);
  TF_OperationGetAttrTensorShapeProtoList(oper, "_protos", protos, 2, status);
  CHECK(buffer_is(protos[0], BYTES(SHAPE_2_3)) && buffer_is(protos[1], BYTES(SHAPE_UNKNOWN)));
  TF_DeleteBuffer(protos[0]);
  TF_DeleteBuffer(protos[1]);
}

static void test_tensors(TF_Graph* graph) {
  TF_Tensor* tensors[] = {FLOATS(DIMS(2), 1, 2), STRINGS(DIMS(1), "text")};
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "holder");
  TF_SetAttrTensor(desc, "_tensor", tensors[0], status);
  TF_SetAttrTensorList(desc, "_tensors", tensors, 2, status);
  CHECK_OK();
  *(float*)TF_TensorData(tensors[0]) = 9;
  TF_Operation* oper = FINISH(desc).oper;
  TF_DeleteTensor(tensors[0]);
  TF_DeleteTensor(tensors[1]);

  CHECK_METADATA(oper, "_tensor", TF_ATTR_TENSOR, -1, -1);
  CHECK_METADATA(oper, "_tensors", TF_ATTR_TENSOR, 2, -1);
  for (int round = 0; round < 2; ++round) {  // A change to what is read does not reach the graph.
    TF_OperationGetAttrTensor(oper, "_tensor", &tensors[0], status);
    if (CHECK_VALUES(tensors[0], 1, 2)) *(float*)TF_TensorData(tensors[0]) = 9;
    TF_DeleteTensor(tensors[0]);
  }
  TF_OperationGetAttrTensorList(oper, "_tensors", tensors, 2, status);
  CHECK_VALUES(tensors[0], 1, 2);
  CHECK_STRINGS(tensors[1], "text");
  TF_DeleteTensor(tensors[0]);
  TF_DeleteTensor(tensors[1]);
  TF_OperationGetAttrTensor(oper, "_absent", &tensors[0], status);
  CHECK(tensors[0] == NULL);
}

static void test_defaults_and_changes(TF_Graph* graph) {
  const TF_Output x = add_constant(graph, "x", FLOATS(DIMS(2, 2), 1, 2, 3, 4));
  TF_OperationDescription* desc = start_op(graph, "MatMul", "product", INPUTS(x, x));
  TF_SetAttrValueProto(desc, "transpose_a", BYTES("\377\377"), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "AttrValue");
  TF_SetAttrValueProto(desc, "transpose_a", BYTES("(\1"), status);
  CHECK_OK();
  const TF_Output product = FINISH(desc);
  TF_DataType inferred = TF_BOOL;
  TF_OperationGetAttrType(product.oper, "T", &inferred, status);
  CHECK_INT(inferred, TF_FLOAT);
  TF_Buffer* proto = TF_NewBuffer();
  TF_OperationGetAttrValueProto(product.oper, "transpose_b", proto, status);
  CHECK(buffer_is(proto, BYTES("(\0")));
  TF_OperationToNodeDef(product.oper, renew(&proto), status);
  CHECK(buffer_holds(proto, BYTES("\n\13transpose_b\22\2(\0")));
  TF_GraphToGraphDef(graph, renew(&proto), status);
  CHECK(buffer_holds(proto, BYTES("\n\13transpose_b\22\2(\0")));
  TF_DeleteBuffer(proto);

  TF_SetAttr(graph, product.oper, "transpose_b", &(TF_Buffer){BYTES("(\1"), NULL}, status);
  CHECK_OK();
  CHECK_RESULT(graph, product, 7, 15, 10, 22);
  TF_SetAttr(graph, product.oper, "transpose_b", &(TF_Buffer){BYTES("\377\377"), NULL}, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);

  // An empty list has the type that its op declares.
  CHECK_METADATA(OP(graph, "Squeeze", "squeezed", INPUTS(x)).oper, "squeeze_dims", TF_ATTR_INT, 0,
                 -1);
}

void test_graph_attributes(void) {
  RUN_EACH(test_numbers, test_absent, test_strings, test_shapes, test_tensors,
           test_defaults_and_changes);
}
