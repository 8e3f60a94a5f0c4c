// usage: c_api_test [AREA...]
#define _GNU_SOURCE
#include "harness.h"

#include <dlfcn.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TF_Status* status;

static int check_count;
static int failure_count;
static char scratch_folder[] = "/tmp/c_api_test.XXXXXX";

bool on_tenon(void) { return dlsym(RTLD_DEFAULT, "TF_StringEncode") != NULL; }

static size_t element_count(const int64_t* dims, int num_dims) {
  size_t count = 1;
  for (int i = 0; i < num_dims; ++i) count *= dims[i];
  return count;
}

TF_Tensor* tensor_of(TF_DataType dtype, const int64_t* dims, int num_dims, const void* data) {
  const size_t length = element_count(dims, num_dims) * TF_DataTypeSize(dtype);
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims, num_dims, length);
  if (length > 0) memcpy(TF_TensorData(tensor), data, length);
  return tensor;
}

static void free_strings(void* data, size_t length, void* arg) {
  (void)arg;
  for (size_t i = 0; i < length / sizeof(TF_TString); ++i) TF_StringDealloc((TF_TString*)data + i);
  free(data);
}

TF_Tensor* string_tensor(const int64_t* dims, int num_dims, const char* const* strings) {
  const size_t count = element_count(dims, num_dims);
  TF_TString* elements = aligned_alloc(64, (count * sizeof *elements | 63) + 1);
  for (size_t i = 0; i < count; ++i) {
    TF_StringInit(&elements[i]);
    TF_StringCopy(&elements[i], strings[i], strlen(strings[i]));
  }
  return TF_NewTensor(TF_STRING, dims, num_dims, elements, count * sizeof *elements, free_strings,
                      NULL);
}

const char* data_path(const char* name) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", TENON_TEST_DATA, name);
  return path;
}

const char* scratch_path(const char* name) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", scratch_folder, name);
  return path;
}

static void free_data(void* data, size_t length) {
  (void)length;
  free(data);
}

TF_Buffer* read_file(const char* path) {
  TF_Buffer* buffer = TF_NewBuffer();
  FILE* file = fopen(path, "rb");
  if (!check(HERE, file != NULL, path)) return buffer;
  fseek(file, 0, SEEK_END);
  const size_t length = ftell(file);
  rewind(file);
  void* data = malloc(length);
  *buffer = (TF_Buffer){data, fread(data, 1, length, file), free_data};
  fclose(file);
  return buffer;
}

__attribute__((format(printf, 4, 5))) static bool expect(const char* file, int line, bool condition,
                                                         const char* format, ...) {
  ++check_count;
  if (condition) return true;
  ++failure_count;
  va_list arguments;
  va_start(arguments, format);
  printf("%s:%d: ", file, line);
  vprintf(format, arguments);
  putchar('\n');
  va_end(arguments);
  return false;
}

bool check(const char* file, int line, bool condition, const char* text) {
  return expect(file, line, condition, "failed: %s", text);
}

bool check_int(const char* file, int line, int64_t actual, int64_t expected) {
  return expect(file, line, actual == expected, "got %" PRId64 ", not %" PRId64, actual, expected);
}

bool check_text(const char* file, int line, const char* actual, const char* expected) {
  return expect(file, line, actual && strcmp(actual, expected) == 0, "got \"%s\", not \"%s\"",
                actual ? actual : "(NULL)", expected);
}

bool check_status(const char* file, int line, TF_Code code, const char* part) {
  const char* message = TF_Message(status);
  return expect(file, line, TF_GetCode(status) == code && (!on_tenon() || strstr(message, part)),
                "got status %d \"%s\", not %d \"%s\"", TF_GetCode(status), message, code, part);
}

bool check_shape(const char* file, int line, const TF_Tensor* tensor, const int64_t* dims,
                 int num_dims) {
  bool same = check(file, line, tensor != NULL, "there is a tensor") &&
              check_int(file, line, TF_NumDims(tensor), num_dims);
  for (int i = 0; same && i < num_dims; ++i) {
    same = check_int(file, line, TF_Dim(tensor, i), dims[i]);
  }
  return same;
}

static double element(const TF_Tensor* tensor, int i) {
  const void* data = TF_TensorData(tensor);
  switch (TF_TensorType(tensor)) {
    case TF_FLOAT: return ((const float*)data)[i];
    case TF_DOUBLE: return ((const double*)data)[i];
    case TF_INT32: return ((const int32_t*)data)[i];
    case TF_INT64: return ((const int64_t*)data)[i];
    case TF_UINT8:
    case TF_BOOL: return ((const uint8_t*)data)[i];
    default: return NAN;
  }
}

static bool check_size(const char* file, int line, const TF_Tensor* tensor, int count) {
  return check(file, line, tensor != NULL, "there is a tensor") &&
         check_int(file, line, TF_TensorElementCount(tensor), count);
}

bool check_values(const char* file, int line, const TF_Tensor* tensor, const double* values,
                  int count) {
  bool same = check_size(file, line, tensor, count);
  for (int i = 0; same && i < count; ++i) {
    const double actual = element(tensor, i);
    same = expect(file, line, fabs(actual - values[i]) <= 1e-5 * fmax(fabs(values[i]), 0.1),
                  "element %d is %.9g, not %.9g", i, actual, values[i]);
  }
  return same;
}

bool check_strings(const char* file, int line, const TF_Tensor* tensor, const char* const* strings,
                   int count) {
  bool same = check_size(file, line, tensor, count) &&
              check_int(file, line, TF_TensorType(tensor), TF_STRING);
  for (int i = 0; same && i < count; ++i) {
    const TF_TString* string = (const TF_TString*)TF_TensorData(tensor) + i;
    const char* data = TF_StringGetDataPointer(string);
    const size_t size = TF_StringGetSize(string);
    same = expect(file, line, size == strlen(strings[i]) && memcmp(data, strings[i], size) == 0,
                  "element %d is \"%.*s\", not \"%s\"", i, (int)size, data, strings[i]);
  }
  return same;
}

#define AREA(name) void test_##name(void);
#include "areas.inc"
#undef AREA

static bool is_chosen(const char* area, int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (strcmp(argv[i], area) == 0) return true;
  }
  return argc == 1;
}

static int remove_entry(const char* path, const struct stat* facts, int kind, struct FTW* place) {
  (void)facts, (void)kind, (void)place;
  return remove(path);
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (!CHECK(mkdtemp(scratch_folder) != NULL)) return 1;
  status = TF_NewStatus();
#define AREA(name) \
  if (is_chosen(#name, argc, argv)) test_##name();
#include "areas.inc"
  TF_DeleteStatus(status);
  nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  printf("%d of %d checks failed on %s\n", failure_count, check_count,
         on_tenon() ? "Tenon" : "TensorFlow");
  return failure_count > 0;
}
