#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/dtype.h"
#include "tenon/shape.h"

namespace tenon {

/// One of TensorFlow Federated's types. It never changes, and copies are cheap. Types nest 32 deep
/// at most. What makes or reads a type throws `Error` if it is misused.
class Type {
 public:
  enum class Kind { kTensor, kStruct, kSequence, kFunction };
  struct Field;

  static Type tensor(DType dtype, Shape shape = Shape::scalar());
  /// The fields are ordered, and no two have the same name.
  static Type structure(std::vector<Field> fields);
  /// An element is a tensor, or a struct of such elements.
  static Type sequence(Type element);
  static Type function(std::optional<Type> parameter, Type result);

  Kind kind() const;
  /// Of a tensor.
  DType dtype() const;
  const Shape& shape() const;
  /// Of a struct.
  const std::vector<Field>& fields() const;
  /// Of a sequence.
  const Type& element() const;
  /// Of a function.
  std::optional<Type> parameter() const;
  const Type& result() const;

  /// Names count, and an unknown size equals only an unknown size.
  friend bool operator==(const Type& a, const Type& b);

 private:
  struct Impl;

  explicit Type(Impl impl);
  const Impl& as(Kind kind) const;

  std::shared_ptr<const Impl> impl_;
};

struct Type::Field {
  Field(Type field_type) : type(std::move(field_type)) {}
  Field(std::string field_name, Type field_type)
      : name(std::move(field_name)), type(std::move(field_type)) {}

  /// Empty if it has none.
  std::string name;
  Type type;

  friend bool operator==(const Field&, const Field&) = default;
};

/// In TensorFlow Federated's notation, such as "(<x=float32[?,2],int64*> -> bool)".
std::string to_string(const Type& type);

}  // namespace tenon
