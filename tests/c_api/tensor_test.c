// Statuses, buffers, tensors and strings.
#include <string.h>

#include "harness.h"

static const char kLong[] = "longer than the twenty-two bytes that fit inside";

static _Alignas(64) float memory[32] = {1, 2, 3, 4, 5};
static int release_count;

static void count_buffer_release(void* data, size_t length) {
  CHECK(data == memory && length == 8);
  ++release_count;
}

static void count_release(void* data, size_t length, void* expected_data) {
  CHECK(data == expected_data && length > 0);
  ++release_count;
}

static TF_Tensor* lend(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                       size_t length) {
  release_count = 0;
  return TF_NewTensor(dtype, dims, num_dims, data, length, count_release, data);
}

static void statuses(void) {
  CHECK(strncmp(TF_Version(), "2.", 2) == 0);
  TF_Status* own = TF_NewStatus();
  CHECK_INT(TF_GetCode(own), TF_OK);
  CHECK_TEXT(TF_Message(own), "");
  TF_SetStatus(own, TF_UNAUTHENTICATED, "who?");
  CHECK_INT(TF_GetCode(own), 16);
  CHECK_TEXT(TF_Message(own), "who?");
  TF_SetStatus(own, TF_OK, "dropped");
  CHECK_TEXT(TF_Message(own), "");
  TF_DeleteStatus(own);
}

static void buffers(void) {
  TF_Buffer* buffer = TF_NewBuffer();
  CHECK(buffer->data == NULL && buffer->length == 0 && buffer->data_deallocator == NULL);
  *buffer = (TF_Buffer){memory, 8, count_buffer_release};
  release_count = 0;
  TF_DeleteBuffer(buffer);
  CHECK_INT(release_count, 1);

  buffer = TF_NewBufferFromString(kLong, 6);
  const TF_Buffer copy = TF_GetBuffer(buffer);
  CHECK(copy.data != kLong && copy.length == 6 && memcmp(copy.data, "longer", 6) == 0);
  TF_DeleteBuffer(buffer);
}

static void element_sizes(void) {
  const size_t sizes[] = {0, 4, 8, 4, 1, 2,  1, 0, 8, 8, 1, 1, 1,
                          4, 2, 2, 2, 2, 16, 2, 0, 0, 4, 8, 1};
  for (int dtype = 0; dtype < COUNT(sizes); ++dtype)
    CHECK_INT(TF_DataTypeSize(dtype), sizes[dtype]);
  CHECK_INT(TF_DataTypeSize(TF_UINT4), 1);
}

static void lent_memory(void) {
  TF_Tensor* tensor = lend(TF_FLOAT, DIMS(2, 2), memory, 16);
  CHECK(TF_TensorData(tensor) == memory);
  CHECK_INT(TF_TensorType(tensor), TF_FLOAT);
  CHECK_SHAPE(tensor, DIMS(2, 2));
  CHECK(TF_TensorMaybeMove(tensor) == NULL);
  CHECK_INT(release_count, 0);
  TF_DeleteTensor(tensor);
  CHECK_INT(release_count, 1);

  tensor = lend(TF_FLOAT, DIMS(4), memory + 1, 16);
  CHECK_INT(release_count, 1);
  CHECK((uintptr_t)TF_TensorData(tensor) % 64 == 0);
  CHECK_VALUES(tensor, 2, 3, 4, 5);
  TF_DeleteTensor(tensor);
  CHECK_INT(release_count, 1);

  CHECK(lend(TF_FLOAT, DIMS(4), memory, 15) == NULL);
  CHECK_INT(release_count, 1);

  tensor = lend(TF_FLOAT, DIMS(2), memory, 40);
  CHECK_INT(TF_TensorByteSize(tensor), 40);
  CHECK_VALUES(tensor, 1, 2);
  TF_DeleteTensor(tensor);

  // Bytes that are no TF_TString are left alone.
  char text[] = "a word!";
  tensor = lend(TF_STRING, SCALAR, text, 7);
  CHECK(TF_TensorData(tensor) == text);
  TF_DeleteTensor(tensor);
  CHECK_INT(release_count, 1);

  if (!on_tenon()) return;
  CHECK(lend(TF_FLOAT, DIMS(-1, 2), memory, 16) == NULL);
  CHECK(lend(TF_FLOAT, DIMS(INT64_MAX, 2), memory, 16) == NULL);
  CHECK_INT(release_count, 1);
}

static void own_memory(void) {
  CHECK(TF_AllocateTensor(TF_DOUBLE, DIMS(3), 23) == NULL);
  TF_Tensor* empty = TF_AllocateTensor(TF_INT32, DIMS(0, 3), 0);
  CHECK_SHAPE(empty, DIMS(0, 3));
  CHECK_INT(TF_TensorByteSize(empty), 0);

  TF_Tensor* words = INTS(DIMS(2), 0x04030201, 0x08070605);
  CHECK(TF_TensorMaybeMove(words) == words);
  TF_TensorBitcastFrom(words, TF_UINT8, empty, DIMS(3), status);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "int32[2] as uint8[3]");
  TF_TensorBitcastFrom(words, TF_STRING, empty, SCALAR, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_TensorBitcastFrom(words, TF_UINT8, empty, DIMS(2, 4), status);
  CHECK_OK();
  CHECK(TF_TensorData(empty) == TF_TensorData(words));
  CHECK(TF_TensorMaybeMove(words) == NULL);
  TF_DeleteTensor(words);
  CHECK_SHAPE(empty, DIMS(2, 4));
  CHECK_VALUES(empty, 1, 2, 3, 4, 5, 6, 7, 8);
  TF_DeleteTensor(empty);

  if (on_tenon()) CHECK(TF_AllocateTensor(TF_UINT8, DIMS(1), (size_t)1 << 60) == NULL);
}

static void strings(void) {
  CHECK_INT(sizeof(TF_TString), 24);
  TF_TString string;
  TF_StringInit(&string);
  CHECK_INT(TF_StringGetSize(&string), 0);
  CHECK_TEXT(TF_StringGetDataPointer(&string), "");

  TF_StringCopy(&string, kLong, 22);
  CHECK_INT(TF_StringGetType(&string), TF_TSTR_SMALL);
  CHECK_TEXT(TF_TString_GetDataPointer(&string), "longer than the twenty");
  TF_StringCopy(&string, kLong, 23);
  CHECK_INT(TF_TString_GetType(&string), TF_TSTR_LARGE);
  CHECK_INT(TF_StringGetCapacity(&string), 31);
  // The header's functions and the library's free each other's memory.
  TF_TString_AppendN(&string, "three", 5);
  CHECK_TEXT(TF_TString_Resize(&string, 34, '!'), "longer than the twenty-three!!!!!!");
  CHECK_INT(TF_StringGetSize(&string), 34);

  TF_StringAssignView(&string, kLong, 6);
  CHECK_INT(TF_StringGetType(&string), TF_TSTR_VIEW);
  CHECK(TF_StringGetDataPointer(&string) == kLong);
  CHECK_TEXT(TF_TString_GetMutableDataPointer(&string), "longer");
  TF_TString_Copy(&string, kLong, sizeof kLong);
  TF_StringDealloc(&string);
  CHECK_INT(TF_StringGetSize(&string), 0);
}

static void encoded_strings(void) {
  CHECK_INT(TF_StringEncodedSize(127), 128);
  CHECK_INT(TF_StringEncodedSize(128), 130);
  const char text[200] = "text";
  char encoded[202];
  CHECK_INT(TF_StringEncode(text, 200, encoded, 201, status), 0);
  CHECK_ERROR(TF_INVALID_ARGUMENT, "needs 202 bytes");
  CHECK_INT(TF_StringEncode(text, 200, encoded, 202, status), 202);
  CHECK(memcmp(encoded, "\xc8\x01text", 6) == 0);

  const char* data = NULL;
  size_t size = 0;
  CHECK_INT(TF_StringDecode(encoded, 202, &data, &size, status), 202);
  CHECK(data == encoded + 2 && size == 200);
  for (size_t room = 0; room < 3; ++room) {
    CHECK_INT(TF_StringDecode(encoded, room, &data, &size, status), 0);
    CHECK_ERROR(TF_INVALID_ARGUMENT, "cut short");
  }
}

void test_tensor(void) {
  statuses();
  buffers();
  element_sizes();
  lent_memory();
  own_memory();
  strings();
  if (on_tenon()) encoded_strings();
}
