// Unicode's normalization forms.
#pragma once

#include <string>
#include <string_view>

#include "base/counted.h"

namespace tenon::core {

/// The last is NFKC_Casefold, which also folds case and drops invisible characters.
enum class NormalForm : uint8_t { kNfd, kNfc, kNfkd, kNfkc, kNfkcCasefold };

/// A stretch of the source, in bytes, and the stretch of the result that took its place.
struct TextEdit {
  int64_t source_begin;
  int64_t source_end;
  int64_t result_begin;
  int64_t result_end;
};

/// Malformed bytes are kept as they are. The changes are appended to `edits` in order, if that is
/// given. The result may be 11 times as long as the text.
std::string normalize(std::string_view text, NormalForm form,
                      CountedVector<TextEdit>* edits = nullptr);

}  // namespace tenon::core
