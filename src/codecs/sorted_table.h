// The file of sorted keys and values, in LevelDB's layout, on which checkpoints are built.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_system.h"
#include "base/function_ref.h"

namespace tenon {

/// Reads blocks as they are needed. Damage throws `Code::kDataLoss`; the caller names the file.
class SortedTable {
 public:
  using Visitor = FunctionRef<void(std::string_view key, std::string_view value)>;

  /// Whether the file ends as a table does.
  static bool recognizes(const File& file);

  explicit SortedTable(std::unique_ptr<File> file);

  void for_each(Visitor visit) const;
  /// Visits the entry with this key, or returns false if there is none.
  bool find(std::string_view key, Visitor visit) const;

 private:
  struct Block {
    std::string last_key;  // Or any key between that and the next block's first.
    uint64_t offset;
    uint64_t size;
  };

  void scan(const Block& block, Visitor visit) const;

  std::unique_ptr<File> file_;
  std::vector<Block> blocks_;
};

/// The bytes of a table file.
std::string encode_sorted_table(const std::map<std::string, std::string>& entries);

}  // namespace tenon
