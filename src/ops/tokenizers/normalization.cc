// Text falls into segments that normalize independently, and most are a single character. So what
// each character becomes alone is kept in a table, and utf8proc sees only the longer segments.
#include "ops/tokenizers/normalization.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "codecs/text_encoding.h"
#include "ops/tokenizers/characters.h"
#include "ops/tokenizers/lazy_array.h"

namespace tenon::core {
namespace {

using CodePoints = std::vector<int32_t>;

bool composes(NormalForm form) { return form != NormalForm::kNfd && form != NormalForm::kNfkd; }

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// Unicode has set these aside for invisible characters, and utf8proc knows only those in use.
bool is_reserved_as_ignorable(int32_t code) {
  return code == 0x2065 || (code >= 0xFFF0 && code <= 0xFFF8) ||
         (code >= 0xE0000 && code <= 0xE0FFF);
}

void append_decomposition(int32_t code, NormalForm form, CodePoints& codes) {
  int options = UTF8PROC_DECOMPOSE;
  if (form >= NormalForm::kNfkd) options |= UTF8PROC_COMPAT;
  if (form == NormalForm::kNfkcCasefold) {
    if (is_reserved_as_ignorable(code)) return;
    options |= UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
  }
  constexpr utf8proc_ssize_t kRoom = 32;  // The longest decomposition has 18.
  int32_t parts[kRoom];
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(code, parts, kRoom, static_cast<utf8proc_option_t>(options), nullptr);
  for (utf8proc_ssize_t i = 0; i < std::min(count, kRoom); ++i) codes.push_back(parts[i]);
}

/// Finishes what `append_decomposition` has given.
void append_normalized(CodePoints& codes, NormalForm form, std::string& text) {
  // The marks are ordered here, since utf8proc takes quadratic time for a long run of them.
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::ranges::find(run + 1, codes.end(), 0, combining_class);
    if (end - run > 2 || combining_class(*run) != 0) {
      std::ranges::stable_sort(run, end, {}, combining_class);
    }
    run = end;
  }
  if (composes(form) && codes.size() > 1) {
    constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kOptions));
  }
  for (const int32_t code : codes) append_utf8(code, text);
}

/// Whether the character can compose with one before it, as the vowels of Hangul do.
bool composes_backwards(int32_t code) {
  constexpr int32_t kFirst = 0x900;  // Below it only the marks do, which have a combining class.
  if (code < kFirst) return false;
  static LazyArray<CodePoints, 1> followers;
  return std::ranges::binary_search(
      followers.get(0,
                    [] {
                      auto found = std::make_unique<CodePoints>();
                      CodePoints parts;
                      for (int32_t composed = kFirst; composed < 0x20000; ++composed) {
                        parts.clear();
                        append_decomposition(composed, NormalForm::kNfd, parts);
                        for (size_t i = 1; i < parts.size(); ++i) {
                          const auto place = std::ranges::lower_bound(*found, parts[i]);
                          if (place == found->end() || *place != parts[i])
                            found->insert(place, parts[i]);
                        }
                      }
                      return found;
                    }),
      code);
}

struct CharacterForm {
  /// Whether nothing before the character affects what it and those after it become.
  bool starts_segment = true;
  /// Whether it cannot affect what the characters after it become.
  bool ends_segment = false;
  bool changes = false;
  /// What it becomes as a segment of its own, if it changes.
  std::string_view result = {};

  bool is_stable() const { return starts_segment && !changes; }
};

constexpr int32_t kFormPageSize = 128;
constexpr int32_t kFormPageCount = kCodePointCount / kFormPageSize;

struct FormPage {
  std::array<CharacterForm, kFormPageSize> characters;
  std::vector<std::unique_ptr<std::string>> results;
};

[[gnu::noinline]] std::unique_ptr<FormPage> make_form_page(int32_t first, NormalForm form) {
  auto page = std::make_unique<FormPage>();
  for (int32_t i = 0; i < kFormPageSize; ++i) {
    CodePoints codes;
    append_decomposition(first + i, form, codes);
    CharacterForm& character = page->characters[i];
    character.starts_segment = !codes.empty() && combining_class(codes[0]) == 0 &&
                               !(composes(form) && composes_backwards(codes[0]));
    character.ends_segment = !composes(form) && combining_class(codes.back()) == 0;
    std::string source;
    std::string result;
    append_utf8(first + i, source);
    append_normalized(codes, form, result);
    character.changes = result != source;
    if (character.changes) {
      character.result = *page->results.emplace_back(std::make_unique<std::string>(result));
    }
  }
  return page;
}

using FormTable = LazyArray<FormPage, kFormPageCount>;

FormTable& form_table(NormalForm form) {
  static FormTable tables[5];
  return tables[static_cast<int>(form)];
}

class Normalizer {
 public:
  Normalizer(std::string_view text, NormalForm form, CountedVector<TextEdit>* edits)
      : text_(text), form_(form), table_(form_table(form)), edits_(edits) {}

  std::string run() && {
    size_t segment = 0;
    const CharacterForm* alone = &form_of(kMalformed);  // Null for several characters.
    bool may_extend = false;
    for (size_t position = 0; position < text_.size();) {
      const size_t begin = position;
      const CharacterForm* character = &form_of(next_character(text_, position));
      if (may_extend && !character->starts_segment) {
        alone = nullptr;
        continue;
      }
      finish_segment(segment, begin, alone);
      segment = begin;
      if (character->is_stable()) {
        segment = last_of_stable_run(begin);
        position = segment;
        character = &form_of(next_character(text_, position));
      }
      alone = character;
      may_extend = !character->ends_segment;
    }
    finish_segment(segment, text_.size(), alone);
    return std::move(result_ += text_.substr(copied_));
  }

 private:
  const CharacterForm& form_of(int32_t code) const {
    static constexpr CharacterForm kUnchanged = {.ends_segment = true};
    if (code == kMalformed) return kUnchanged;
    const uint32_t page = static_cast<uint32_t>(code) / kFormPageSize;
    const auto make = [&] {
      return make_form_page(static_cast<int32_t>(page) * kFormPageSize, form_);
    };
    return table_.get(page, make).characters[static_cast<uint32_t>(code) % kFormPageSize];
  }

  /// Where the last of the stable characters from `position` on begins. Most text passes only
  /// through this loop.
  [[gnu::flatten]] size_t last_of_stable_run(size_t position) const {
    const std::string_view text = text_;
    const bool folds = form_ == NormalForm::kNfkcCasefold;
    size_t last = position;
    while (position < text.size()) {
      const size_t begin = position;
      const int32_t code = next_character(text, position);
      const bool is_ascii = static_cast<uint32_t>(code) < 0x80;
      if (is_ascii ? folds && code >= 'A' && code <= 'Z' : !form_of(code).is_stable()) break;
      last = begin;
    }
    return last;
  }

  void finish_segment(size_t begin, size_t end, const CharacterForm* alone) {
    if (alone == nullptr) return normalize_segment(begin, end);
    if (alone->changes) replace(begin, end, alone->result);
  }

  void normalize_segment(size_t begin, size_t end) {
    constexpr size_t kHarmless = 1 << 10;
    constexpr size_t kMostGrowth = 64;  // In bytes of work for each byte of text.
    if (end - begin > kHarmless) {
      check_allocation(static_cast<int64_t>(end - begin), kMostGrowth, "a run of combining marks");
    }
    codes_.clear();
    for (size_t position = begin; position < end;) {
      append_decomposition(next_character(text_, position), form_, codes_);
    }
    piece_.clear();
    append_normalized(codes_, form_, piece_);
    if (piece_ != text_.substr(begin, end - begin)) replace(begin, end, piece_);
  }

  void replace(size_t begin, size_t end, std::string_view replacement) {
    if (copied_ == 0) result_.reserve(text_.size() + text_.size() / 8);
    result_.append(text_.data() + copied_, begin - copied_);
    if (edits_ != nullptr) {
      edits_->push_back({static_cast<int64_t>(begin), static_cast<int64_t>(end),
                         std::ssize(result_), std::ssize(result_) + std::ssize(replacement)});
    }
    for (const char byte : replacement) result_.push_back(byte);
    copied_ = end;
  }

  std::string_view text_;
  NormalForm form_;
  FormTable& table_;
  CountedVector<TextEdit>* edits_;
  std::string result_;
  size_t copied_ = 0;  // The text up to here is in `result_`.
  CodePoints codes_;
  std::string piece_;
};

}  // namespace

std::string normalize(std::string_view text, NormalForm form, CountedVector<TextEdit>* edits) {
  constexpr size_t kHarmless = 1 << 12;
  if (text.size() > kHarmless) check_allocation(std::ssize(text), 11, "a normalized text");
  return Normalizer(text, form, edits).run();
}

}  // namespace tenon::core
