// The text files from which lookup tables are filled: an entry on each line.
#pragma once

#include <string_view>

#include "ops/state/table.h"

namespace tenon::core {

struct VocabularyFormat {
  /// In place of a column's position.
  static constexpr int64_t kWholeLine = -2;
  static constexpr int64_t kLineNumber = -1;

  int64_t key_column = kWholeLine;
  int64_t value_column = kLineNumber;
  /// The number of lines to read, or -1 for all.
  int64_t line_count = -1;
  char delimiter = '\t';
  /// Added to line numbers, which start at 0, and as in TensorFlow to a column of int32.
  int64_t offset = 0;
};

/// Carriage returns are dropped. As in TensorFlow, with which a model was trained, a byte order
/// mark is part of the first string; before a number it is skipped.
Table::Contents parse_vocabulary(std::string text, const VocabularyFormat& format,
                                 const Table::Type& type);

}  // namespace tenon::core
