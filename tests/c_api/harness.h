// Checks for the C API's test program, which must pass on Tenon and on TensorFlow's own library.
// A check that fails prints its place and goes on. Whatever a test makes, it deletes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"

/// For every call that takes a status.
extern TF_Status* status;

/// False on TensorFlow. It guards what would crash there, and the differences that
/// docs/libtensorflow.md lists.
bool on_tenon(void);

// TensorFlow's headers and library no longer have these.
__attribute__((weak)) size_t TF_StringEncodedSize(size_t size);
__attribute__((weak)) size_t TF_StringEncode(const char* data, size_t size, char* encoded,
                                             size_t room, TF_Status* outcome);
__attribute__((weak)) size_t TF_StringDecode(const char* encoded, size_t room, const char** data,
                                             size_t* size, TF_Status* outcome);

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
/// Two arguments: an array of the values, and their number.
#define LIST(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define DIMS(...) LIST(int64_t, __VA_ARGS__)
#define SCALAR NULL, 0

/// A copy of `data`, as in `tensor_of(TF_INT32, DIMS(2), (int32_t[]){1, 2})`.
TF_Tensor* tensor_of(TF_DataType dtype, const int64_t* dims, int num_dims, const void* data);
/// As in `FLOATS(DIMS(1, 2), 0.5, 3)` or `INTS(SCALAR, 7)`.
#define FLOATS(dims, ...) tensor_of(TF_FLOAT, dims, (float[]){__VA_ARGS__})
#define INTS(dims, ...) tensor_of(TF_INT32, dims, (int32_t[]){__VA_ARGS__})
/// A tensor that owns copies of the strings.
TF_Tensor* string_tensor(const int64_t* dims, int num_dims, const char* const* strings);
#define STRINGS(dims, ...) string_tensor(dims, (const char*[]){__VA_ARGS__})

/// The path of a file in tests/data, which lasts until the next call.
const char* data_path(const char* name);
/// The path of a file in a folder that is removed at the end. It lasts until the next call.
const char* scratch_path(const char* name);
TF_Buffer* read_file(const char* path);

#define HERE __FILE__, __LINE__
#define CHECK(condition) check(HERE, condition, #condition)
#define CHECK_INT(actual, expected) check_int(HERE, (int64_t)(actual), (int64_t)(expected))
#define CHECK_TEXT(actual, expected) check_text(HERE, actual, expected)
/// These are about `status`. Only Tenon's message must hold `part`.
#define CHECK_OK() check_status(HERE, TF_OK, "")
#define CHECK_CODE(code) check_status(HERE, code, "")
#define CHECK_ERROR(code, part) check_status(HERE, code, part)
/// As in `CHECK_SHAPE(tensor, DIMS(2, 3))`.
#define CHECK_SHAPE(tensor, dims) check_shape(HERE, tensor, dims)
/// The elements of a float, double, int32, int64, uint8 or bool tensor, to five digits.
#define CHECK_VALUES(tensor, ...) check_values(HERE, tensor, LIST(double, __VA_ARGS__))
#define CHECK_STRINGS(tensor, ...) check_strings(HERE, tensor, LIST(const char*, __VA_ARGS__))

// Each returns whether it passed.
bool check(const char* file, int line, bool condition, const char* text);
bool check_int(const char* file, int line, int64_t actual, int64_t expected);
bool check_text(const char* file, int line, const char* actual, const char* expected);
bool check_status(const char* file, int line, TF_Code code, const char* part);
bool check_shape(const char* file, int line, const TF_Tensor* tensor, const int64_t* dims,
                 int num_dims);
bool check_values(const char* file, int line, const TF_Tensor* tensor, const double* values,
                  int count);
bool check_strings(const char* file, int line, const TF_Tensor* tensor, const char* const* strings,
                   int count);
