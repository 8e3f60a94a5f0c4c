// Attributes' values from a caller's arguments, for the operations of graphs and for eager ones.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "c_api/boundary.h"
#include "codecs/tensor_proto.h"

namespace tenon::c_api {

inline std::string string_of(const void* data, size_t length) {
  return std::string(bytes_of(data, length, "bytes"));
}

/// A reference's dtype stands for that of its value.
inline DType dtype_of(TF_DataType dtype) { return decode_dtype(dtype); }

/// A negative `num_dims` is an unknown rank.
inline Shape shape_of(const int64_t* dims, int num_dims) {
  return num_dims < 0 ? Shape::unknown() : Shape(array_of(dims, num_dims, "dimensions"));
}

inline Tensor copy_of(const TF_Tensor* tensor) { return to_tensor(tensor).clone(); }

template <class T, class Item, class Convert = std::identity>
std::vector<T> list_of(const Item* items, int count, const Convert& convert = {}) {
  std::vector<T> values;
  for (const Item& item : array_of(items, count, "values")) values.push_back(convert(item));
  return values;
}

/// For items that come with an array of their lengths.
template <class T, class Item, class Length, class Convert>
std::vector<T> list_of(const Item* items, const Length* lengths, int count,
                       const Convert& convert) {
  auto length = array_of(lengths, count, "lengths").begin();
  return list_of<T>(items, count, [&](const Item& item) { return convert(item, *length++); });
}

}  // namespace tenon::c_api
