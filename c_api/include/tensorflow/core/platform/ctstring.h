// The element of a string tensor. Clients compile these functions in, so its layout is fixed, and
// its memory comes from malloc.
#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_H_

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Only the little-endian layout of TF_TString is described here"
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   ///< Holds its bytes.
  TF_TSTR_LARGE = 1,   ///< Owns bytes on the heap.
  TF_TSTR_OFFSET = 2,  ///< Refers to bytes at a distance from itself.
  TF_TSTR_VIEW = 3,    ///< Refers to bytes anywhere.
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

/// Each `size` is four times the number of bytes, plus the type.
typedef struct TF_TString {
  union {
    struct {
      uint8_t size;
      char str[TF_TString_SmallCapacity + 1];
    } smll;
    struct {
      size_t size, cap;
      char* ptr;
    } large;
    struct {
      uint32_t size, offset, count;
    } offset;
    struct {
      size_t size;
      const char* ptr;
    } view;
  } u;
} TF_TString;

/// Makes an empty string of uninitialised memory.
static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof *string); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.smll.size % 4);
}

/// Frees what the string owns, which leaves it empty.
static inline void TF_TString_Dealloc(TF_TString* string) {
  if (TF_TString_GetType(string) != TF_TSTR_LARGE) return;
  free(string->u.large.ptr);
  TF_TString_Init(string);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return string->u.smll.size / 4;
    case TF_TSTR_LARGE: return string->u.large.size / 4;
    case TF_TSTR_OFFSET: return string->u.offset.size / 4;
    default: return string->u.view.size / 4;
  }
}

/// How long the string can grow in the memory that it owns.
static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return TF_TString_SmallCapacity;
    case TF_TSTR_LARGE: return string->u.large.cap;
    default: return 0;
  }
}

/// The bytes. A zero follows them if the string owns them.
static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return string->u.smll.str;
    case TF_TSTR_LARGE: return string->u.large.ptr;
    case TF_TSTR_OFFSET: return (const char*)string + string->u.offset.offset;
    default: return string->u.view.ptr;
  }
}

/// Makes the string own `size` bytes, which start with those that it had, and returns them. If
/// memory runs out, the result is NULL and the string is as it was.
static inline char* TF_TString_ResizeUninitialized(TF_TString* string, size_t size) {
  TF_TString old = *string;
  const size_t kept = TF_TString_GetSize(string) < size ? TF_TString_GetSize(string) : size;
  const char* source = TF_TString_GetDataPointer(TF_TString_GetType(string) ? string : &old);
  char* bytes = string->u.smll.str;
  if (size > TF_TString_SmallCapacity) {
    bytes = (char*)malloc((size | 15) + 1);
    if (!bytes) return bytes;
    string->u.large.size = size * 4 + TF_TSTR_LARGE;
    string->u.large.cap = size | 15;
    string->u.large.ptr = bytes;
  } else {
    string->u.smll.size = (uint8_t)(size * 4);
  }
  if (kept > 0) memcpy(bytes, source, kept);
  bytes[size] = '\0';
  TF_TString_Dealloc(&old);
  return bytes;
}

/// The same, with `filler` in each new byte.
static inline char* TF_TString_Resize(TF_TString* string, size_t size, char filler) {
  const size_t old_size = TF_TString_GetSize(string);
  char* bytes = TF_TString_ResizeUninitialized(string, size);
  if (bytes && size > old_size) memset(bytes + old_size, filler, size - old_size);
  return bytes;
}

/// The bytes, which the string first copies if it does not own them.
static inline char* TF_TString_GetMutableDataPointer(TF_TString* string) {
  if (TF_TString_GetCapacity(string) > 0) return (char*)TF_TString_GetDataPointer(string);
  return TF_TString_ResizeUninitialized(string, TF_TString_GetSize(string));
}

static inline void TF_TString_Copy(TF_TString* string, const char* data, size_t size) {
  TF_TString copy;
  char* bytes;
  TF_TString_Init(&copy);
  bytes = TF_TString_ResizeUninitialized(&copy, size);
  if (bytes && size > 0) memcpy(bytes, data, size);
  TF_TString_Dealloc(string);
  *string = copy;
}

/// Makes the string refer to `data`, which must outlive it.
static inline void TF_TString_AssignView(TF_TString* string, const char* data, size_t size) {
  TF_TString_Dealloc(string);
  string->u.view.size = size * 4 + TF_TSTR_VIEW;
  string->u.view.ptr = data;
}

/// `data` must not point into the string.
static inline void TF_TString_AppendN(TF_TString* string, const char* data, size_t size) {
  const size_t old_size = TF_TString_GetSize(string);
  char* bytes = TF_TString_ResizeUninitialized(string, old_size + size);
  if (bytes && size > 0) memcpy(bytes + old_size, data, size);
}

#ifdef __cplusplus
}
#endif

#endif
