// Reading JSON in linear time, with each number's digits intact.
//
// Beyond the standard, it takes comments, and the NaN, Infinity and -Infinity that Python writes.
// As in TensorFlow Serving, {"b64": "..."} is a string of any bytes, given in base64.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/counted.h"
#include "io/tensor_builder.h"

namespace tenon {

struct JsonValue {
  /// True and false count as numbers.
  enum class Kind { kNull, kNumber, kString, kList, kObject };

  Kind kind = Kind::kNull;
  /// Its part of the text that was read.
  std::string_view json = {};
  /// The content of a string.
  std::string string = {};
  /// Its key, if it is a member of an object.
  std::string key = {};
};

/// Each call checks all of the UTF-8 text that it is given, and an error says where and why that is
/// not JSON. A reader keeps its buffers between calls, and serves one thread at a time.
class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  /// A number, a string, or nested lists of them. See `TensorBuilder` for the dtype.
  Tensor tensor(std::string_view json, DType dtype);
  /// As `tensor`, for a value that is one part of a larger tensor, such as a row of a batch.
  void add_to(TensorBuilder& builder, std::string_view json);

  struct Document {
    JsonValue root;
    /// The members of an object, in order and with any repeated keys. For a list, its items if it
    /// starts with an object, and otherwise none, since those are for `tensor` to read.
    CountedVector<JsonValue> parts;
  };
  /// The result borrows from `json`.
  Document split(std::string_view json);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

/// `text` as a JSON value that reads back the same: in quotes if it is UTF-8, and else in base64.
std::string json_string(std::string_view text);

}  // namespace tenon
