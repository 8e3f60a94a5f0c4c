// Keeps the parts of a merge apart, by renaming their resources, colocation hints and functions.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "transforms/merge.h"

namespace tenon::core {

/// Puts under `scope` the node's name, its resource's, and those in its colocation hints.
void move_into_scope(Node& node, const std::string& scope);

/// Renames the functions that the node refers to, and says whether there were any.
bool rename_callees(Node& node, const NameMap& functions);

/// Makes one library of many. Functions of one name become one if they and all that they call are
/// equal and have no state of their own.
class LibraryMerger {
 public:
  /// Puts the functions' resources under `scope`. Gives the new names of those that need one.
  NameMap add(const FunctionLibrary& library, const std::string& scope);

  FunctionLibrary take() && { return std::move(merged_); }

 private:
  /// A function that later graphs may share.
  struct Variant {
    std::shared_ptr<const Function> original;
    std::string name;
  };

  std::string claim_name(const std::string& wanted, const std::string& scope);

  FunctionLibrary merged_;
  /// By a digest, so that a thousand bodies under one name are not each compared with all.
  std::unordered_map<std::string, std::vector<Variant>> variants_;
};

}  // namespace tenon::core
