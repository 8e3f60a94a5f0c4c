// A StableHLO program, as read from a portable artifact: MLIR bytecode in the VHLO dialect.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/tensor.h"
#include "tensor/shapes.h"

namespace tenon::mlir {

/// The type of a value, or of a tensor's elements.
struct Type {
  enum class Kind : uint8_t { kOther, kElement, kTensor, kToken, kTuple };

  Kind kind = Kind::kOther;
  /// Invalid for an element type that Tenon lacks, which `element_name` then names.
  DType dtype = DType::kInvalid;
  std::string_view element_name = "an unknown element type";
  Shape shape = Shape::unknown();
};

/// A constant that belongs to an op. The accessors throw if it is of another kind.
struct Attribute {
  /// Booleans and enums are integers.
  enum class Kind : uint8_t { kOther, kInteger, kFloat, kString, kTensor, kArray, kDictionary };

  Kind kind = Kind::kOther;
  int64_t whole = 0;
  double real = 0;
  /// The characters of a string, or the elements of a tensor.
  std::string_view bytes = {};
  const Type* type = nullptr;
  std::vector<const Attribute*> items = {};
  /// For a dictionary, sorted by name.
  std::vector<std::pair<std::string_view, const Attribute*>> entries = {};

  int64_t integer() const;
  double number() const;
  std::string_view string() const;
  /// A tensor whose elements are all stored as one is given as a scalar.
  Tensor compact_tensor() const;
  /// The elements of a small tensor of integers or booleans.
  Ints ints() const;
  /// Null if the dictionary has no such entry.
  const Attribute* find(std::string_view name) const;
};

/// Values are numbered through the whole module.
struct Definition {
  int32_t value;
  const Type* type;
};

struct Operation;

/// StableHLO's regions have one block each. Its last op returns the region's results.
struct Region {
  std::vector<Definition> arguments;
  std::vector<Operation> operations;
};

struct Operation {
  /// StableHLO's name without a version, such as "add". Other dialects' ops keep their prefix.
  std::string_view name;
  std::vector<int32_t> operands;
  std::vector<Definition> results;
  std::vector<Region> regions;
  /// Two dictionaries, either of which may be null. Old versions keep everything in the second.
  const Attribute* properties = nullptr;
  const Attribute* attributes = nullptr;

  const Attribute* find(std::string_view attribute) const;
  /// Throws if there is none of that name.
  const Attribute& operator[](std::string_view attribute) const;
};

/// Refers to the bytes that it was read from, which must outlive it.
class Module {
 public:
  /// Throws `Code::kDataLoss` for damage, and `Code::kUnimplemented` for a newer version.
  explicit Module(std::string_view bytecode);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() = default;

  /// The body of a function. Throws if there is none of that name.
  const Region& function(std::string_view name) const;

  /// The bodies of all the functions, sorted by name.
  const auto& functions() const { return functions_; }

 private:
  friend class BytecodeReader;

  std::deque<Type> types_;
  std::deque<Attribute> attributes_;
  std::deque<std::string> op_names_;
  Region top_;
  std::vector<std::pair<std::string_view, const Region*>> functions_;  // Sorted by name.
};

}  // namespace tenon::mlir
