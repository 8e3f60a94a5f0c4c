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

/// Hears the values of a text in order, for a reader that makes several tensors in one pass. The
/// whole text is at depth 0, and `key` is empty for a value that is not a member of an object.
class JsonListener {
 public:
  /// `first` is the value's first character.
  virtual void begin(char first, std::string_view key, int depth) = 0;
  /// Comes once all that the value holds has been heard. An object in base64 ends as a string.
  virtual void end(JsonValue::Kind kind, std::string_view json, std::string_view string,
                   std::string_view key, int depth) = 0;
  /// Stands for both of the above, for a number in digits that is an item of a list. Nearly all the
  /// values of a large text are such, so a listener may take a short cut for them.
  virtual void listed_number(std::string_view json, int depth) {
    begin(json[0], {}, depth);
    end(JsonValue::Kind::kNumber, json, {}, {}, depth);
  }

 protected:
  ~JsonListener() = default;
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

  void read(std::string_view json, JsonListener& listener);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

/// `text` as a JSON value that reads back the same: in quotes if it is UTF-8, and else in base64.
std::string json_string(std::string_view text);

}  // namespace tenon
