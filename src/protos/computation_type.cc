#include "protos/computation_type.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "tensor/dtypes.h"
#include "tensor/shapes.h"

namespace tenon {

struct Type::Impl {
  Kind kind;
  DType dtype = DType::kInvalid;
  Shape shape = {};
  /// Also a sequence's element, or a function's parameter, if any, and result.
  std::vector<Field> fields = {};
  int depth = 1;
};

Type::Type(Impl impl) {
  for (const Field& field : impl.fields) {
    impl.depth = std::max(impl.depth, field.type.impl_->depth + 1);
  }
  core::check_type_depth(impl.depth);
  impl_ = std::make_shared<const Impl>(std::move(impl));
}

Type Type::tensor(DType dtype, Shape shape) {
  require(dtype > DType::kInvalid && dtype <= DType::kUInt64 && dtype != DType::kResource &&
              dtype != DType::kVariant,
          "a tensor type cannot have the dtype {}", dtype);
  return Type({.kind = Kind::kTensor, .dtype = dtype, .shape = std::move(shape)});
}

Type Type::structure(std::vector<Field> fields) {
  std::set<std::string> names;
  for (const Field& field : fields) {
    require(field.name.empty() || names.insert(field.name).second,
            "a struct cannot have two fields named '{}'", field.name);
  }
  return Type({.kind = Kind::kStruct, .fields = std::move(fields)});
}

Type Type::sequence(Type element) {
  for (const Type& leaf : core::leaves_of(element)) {
    require(leaf.kind() == Kind::kTensor, "a sequence holds tensors and structs, not {}", leaf);
  }
  return Type({.kind = Kind::kSequence, .fields = {std::move(element)}});
}

Type Type::function(std::optional<Type> parameter, Type result) {
  std::vector<Field> fields;
  if (parameter) fields.emplace_back(std::move(*parameter));
  fields.emplace_back(std::move(result));
  return Type({.kind = Kind::kFunction, .fields = std::move(fields)});
}

const Type::Impl& Type::as(Kind kind) const {
  constexpr std::array kNames = {"tensor", "struct", "sequence", "function"};
  require(impl_->kind == kind, "{} is not a {} type", *this, kNames[static_cast<int>(kind)]);
  return *impl_;
}

Type::Kind Type::kind() const { return impl_->kind; }

DType Type::dtype() const { return as(Kind::kTensor).dtype; }

const Shape& Type::shape() const { return as(Kind::kTensor).shape; }

const std::vector<Type::Field>& Type::fields() const { return as(Kind::kStruct).fields; }

const Type& Type::element() const { return as(Kind::kSequence).fields.front().type; }

std::optional<Type> Type::parameter() const {
  const std::vector<Field>& fields = as(Kind::kFunction).fields;
  return fields.size() == 2 ? std::optional(fields.front().type) : std::nullopt;
}

const Type& Type::result() const { return as(Kind::kFunction).fields.back().type; }

bool operator==(const Type& a, const Type& b) {
  return a.kind() == b.kind() && a.impl_->dtype == b.impl_->dtype &&
         a.impl_->shape == b.impl_->shape && a.impl_->fields == b.impl_->fields;
}

std::string to_string(const Type& type) {
  switch (type.kind()) {
    case Type::Kind::kTensor:
      if (!type.shape().has_rank()) return to_string(type.dtype()) + "(shape=None)";
      return to_string(type.dtype()) + (type.shape().rank() > 0 ? to_string(type.shape()) : "");
    case Type::Kind::kSequence: return to_string(type.element()) + "*";
    case Type::Kind::kFunction: {
      const std::optional<Type> parameter = type.parameter();
      return fmt::format("({} -> {})", parameter ? to_string(*parameter) : "", type.result());
    }
    case Type::Kind::kStruct: break;
  }
  std::vector<std::string> fields;
  for (const Type::Field& field : type.fields()) {
    fields.push_back(fmt::format("{}{}{}", field.name, field.name.empty() ? "" : "=", field.type));
  }
  return fmt::format("<{}>", join(fields, ","));
}

namespace core {

void check_type_depth(int depth) {
  require(depth <= kDeepestType, "types may nest {} deep at most", kDeepestType);
}

std::vector<Type> leaves_of(const Type& type) {
  if (type.kind() != Type::Kind::kStruct) return {type};
  std::vector<Type> leaves;
  for (const Type::Field& field : type.fields()) {
    std::ranges::move(leaves_of(field.type), std::back_inserter(leaves));
  }
  return leaves;
}

}  // namespace core
}  // namespace tenon
