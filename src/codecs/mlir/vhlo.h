// How the VHLO dialect, which is StableHLO with versions, encodes types, attributes and ops.
#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "codecs/mlir/cursor.h"
#include "codecs/mlir/module.h"

namespace tenon::mlir {

/// A module's types and attributes, which refer to each other by index. Each is decoded at its
/// first use, since most attributes are source locations. What Tenon has no use for is `kOther`.
class EntryTable {
 public:
  struct Encoded {
    std::string_view dialect;
    /// Empty for an entry that is stored as text.
    std::string_view bytes;
  };

  /// What is decoded goes into the two stores.
  EntryTable(std::deque<Type>& type_store, std::deque<Attribute>& attribute_store)
      : type_store_(type_store), attribute_store_(attribute_store) {}

  void add_type(Encoded encoded) { types_.push_back({encoded}); }
  void add_attribute(Encoded encoded) { attributes_.push_back({encoded}); }

  const Type& type(uint64_t index, int depth = 1);
  const Attribute& attribute(uint64_t index, int depth = 1);
  /// The attributes that a VHLO op, such as "slice_v1", stores without names, as a dictionary.
  const Attribute& properties(std::string_view op, Cursor bytes);

  std::vector<std::string_view> strings;

 private:
  template <class T>
  struct Slot {
    Encoded encoded;
    const T* decoded = nullptr;
  };

  Type decode_type(Cursor bytes, int depth);
  Attribute decode_vhlo_attribute(Cursor bytes, int depth);
  Attribute decode_builtin_attribute(Cursor bytes, int depth);
  Attribute decode_dictionary(Cursor bytes, int depth);

  std::deque<Type>& type_store_;
  std::deque<Attribute>& attribute_store_;
  std::vector<Slot<Type>> types_;
  std::vector<Slot<Attribute>> attributes_;
};

/// Throws `Code::kUnimplemented` if a producer such as "StableHLO_v1.15.0" is newer than the
/// reader.
void check_producer(std::string_view producer);

/// "add" for "add_v1".
std::string_view without_version(std::string_view op);

}  // namespace tenon::mlir
