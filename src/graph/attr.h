#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {
class Weight;
}

namespace tenon::core {

struct FunctionAttr;

/// In a function's body, stands for the attribute of the call that has this name.
struct AttrPlaceholder {
  std::string name;
};

/// TensorFlow's formats do not say what an empty list would hold, so it reads as any list.
struct EmptyList {};

template <class T>
inline constexpr bool kIsList = false;
template <class T>
inline constexpr bool kIsList<std::vector<T>> = true;

/// An immutable attribute value. Copies are cheap.
class AttrValue {
 public:
  enum class Kind : uint8_t {
    kString,
    kInt,
    kFloat,
    kBool,
    kType,
    kShape,
    kTensor,
    kFunction,
    kPlaceholder,
    kNone,  // No value, or the elements of an `EmptyList`.
  };

  AttrValue() = default;
  AttrValue(std::string value);
  AttrValue(const char* value) : AttrValue(std::string(value)) {}
  AttrValue(int64_t value);
  AttrValue(int value) : AttrValue(int64_t{value}) {}
  AttrValue(float value);
  AttrValue(bool value);
  AttrValue(DType value);
  AttrValue(Shape value);
  AttrValue(Tensor value);
  AttrValue(FunctionAttr value);
  AttrValue(AttrPlaceholder value);
  AttrValue(EmptyList value);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<int64_t> values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<bool> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<Shape> values);
  AttrValue(std::vector<Tensor> values);
  AttrValue(std::vector<FunctionAttr> values);

  /// The kind of the value, or of its elements if it is a list.
  Kind kind() const { return kind_; }
  bool is_list() const { return is_list_; }

  /// Whether `get<T>` would succeed. `T` is the type of one of the constructors' parameters.
  template <class T>
  bool holds() const {
    return is_list_ == kIsList<T> && (kind_ == kind_of<T>() || (is_list_ && kind_ == Kind::kNone));
  }

  /// A large float32 tensor is held as a weight, so that products can pack it where it is. For any
  /// other value this is null.
  std::shared_ptr<Weight> weight() const;
  /// As `get<Tensor>`, but a weight is not made to keep its raw elements for good.
  Tensor tensor() const;

  /// Throws if the value is of another kind.
  template <class T>
  const T& get() const {
    if (!holds<T>()) refuse_kind(kind_of<T>(), kIsList<T>);
    if constexpr (kIsList<T>) {
      static const T empty;
      if (kind_ == Kind::kNone) return empty;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      if (is_weight_) return raw_weight();
    }
    return *static_cast<const T*>(value_.get());
  }

 private:
  template <class T>
  static constexpr Kind kind_of() {
    // clang-format off
    if constexpr (kIsList<T>) return kind_of<typename T::value_type>();
    else if constexpr (std::is_same_v<T, std::string>) return Kind::kString;
    else if constexpr (std::is_same_v<T, int64_t>) return Kind::kInt;
    else if constexpr (std::is_same_v<T, float>) return Kind::kFloat;
    else if constexpr (std::is_same_v<T, bool>) return Kind::kBool;
    else if constexpr (std::is_same_v<T, DType>) return Kind::kType;
    else if constexpr (std::is_same_v<T, Shape>) return Kind::kShape;
    else if constexpr (std::is_same_v<T, Tensor>) return Kind::kTensor;
    else if constexpr (std::is_same_v<T, FunctionAttr>) return Kind::kFunction;
    else {
      static_assert(std::is_same_v<T, AttrPlaceholder>, "no attribute has this type");
      return Kind::kPlaceholder;
    }
    // clang-format on
  }

  template <class T>
  void hold(T value);
  const Tensor& raw_weight() const;
  [[noreturn]] void refuse_kind(Kind wanted, bool wanted_list) const;

  std::shared_ptr<const void> value_;
  Kind kind_ = Kind::kNone;
  bool is_list_ = false;
  bool is_weight_ = false;
};

/// TensorFlow's name for a kind of attribute, such as "list(int)".
std::string kind_name(AttrValue::Kind kind, bool is_list);

struct Attr {
  std::string name;
  AttrValue value;
};

/// Attributes, sorted by name. Copies share them until one is changed.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Attr> attrs);
  /// Of two attributes with one name, the later counts.
  explicit Attrs(std::vector<Attr> attrs);

  /// Null if there is none of that name.
  const AttrValue* find(std::string_view name) const;
  void set(std::string_view name, AttrValue value);
  void erase(std::string_view name);

  const Attr* begin() const { return attrs_ ? attrs_->data() : nullptr; }
  const Attr* end() const { return attrs_ ? attrs_->data() + attrs_->size() : nullptr; }

 private:
  std::shared_ptr<const std::vector<Attr>> attrs_;
};

/// A function of the graph's library, with values for its attribute placeholders.
struct FunctionAttr {
  std::string name;
  Attrs attrs = {};
};

}  // namespace tenon::core
