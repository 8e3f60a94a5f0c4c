#include "codecs/unicode.h"

#include <algorithm>
#include <span>

#include "base/integers.h"
#include "codecs/text_encoding.h"

namespace tenon {
namespace {

// Every `step`th code point from `first` to `last` moves by `shift`.
struct CaseRun {
  char32_t first;
  char32_t last;
  uint32_t step;
  int32_t shift;
};

// A character that becomes two or three.
struct CaseExpansion {
  char32_t from;
  char32_t to[3];
};

#include "codecs/case_table.inc"

struct CaseMap {
  std::span<const CaseRun> runs;
  std::span<const CaseExpansion> expansions;

  char32_t shifted(char32_t code) const {
    const auto run = std::partition_point(runs.begin(), runs.end(),
                                          [&](const CaseRun& other) { return other.last < code; });
    const bool moves =
        run != runs.end() && code >= run->first && (code - run->first) % run->step == 0;
    return moves ? code + run->shift : code;
  }

  const CaseExpansion* expansion(char32_t code) const {
    const auto found =
        std::partition_point(expansions.begin(), expansions.end(),
                             [&](const CaseExpansion& other) { return other.from < code; });
    return found != expansions.end() && found->from == code ? &*found : nullptr;
  }

  bool changes(char32_t code) const { return shifted(code) != code || expansion(code) != nullptr; }

  std::string apply(const std::u32string& codes) const {
    std::string text;
    for (const char32_t code : codes) {
      if (const CaseExpansion* several = expansion(code)) {
        for (const char32_t part : several->to) {
          if (part != 0) append_utf8(part, text);
        }
      } else {
        append_utf8(shifted(code), text);
      }
    }
    return text;
  }
};

constexpr CaseMap kToLower{kLowerRuns, kLowerExpansions};
constexpr CaseMap kToUpper{kUpperRuns, kUpperExpansions};

std::u32string decode(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) codes += take_utf8(text).value_or(kReplacementCharacter);
  return codes;
}

// Whether a letter with a case comes next, past any accents and the punctuation within words.
template <class Iterator>
bool reaches_cased_letter(const Iterator& from, const Iterator& end) {
  constexpr std::u32string_view kWithinWords = U"'.:^`\u00AD\u00B7\u0384\u0387\u2018\u2019";
  const Iterator next = std::find_if(from, end, [&](char32_t code) {
    return (code < 0x300 || code > 0x36F) && kWithinWords.find(code) == std::u32string_view::npos;
  });
  return next != end && (kToLower.changes(*next) || kToUpper.changes(*next));
}

}  // namespace

std::optional<char32_t> take_utf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return std::nullopt;

  const int followers = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  // The second byte's range rules out overlong forms, surrogates and codes past the last.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x3F >> followers);
  for (int i = 0; i < followers; ++i, low = 0x80, high = 0xBF) {
    if (text.empty()) return std::nullopt;
    const auto byte = static_cast<uint8_t>(text.front());
    if (byte < low || byte > high) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
    text.remove_prefix(1);
  }
  return code;
}

std::string utf8_to_lower(std::string_view text) {
  constexpr char32_t kCapitalSigma = 0x3A3;
  constexpr char32_t kFinalSigma = 0x3C2;
  std::u32string codes = decode(text);
  for (auto code = codes.begin(); code != codes.end(); ++code) {
    if (*code == kCapitalSigma && reaches_cased_letter(std::reverse_iterator(code), codes.rend()) &&
        !reaches_cased_letter(code + 1, codes.end())) {
      *code = kFinalSigma;
    }
  }
  return kToLower.apply(codes);
}

std::string utf8_to_upper(std::string_view text) { return kToUpper.apply(decode(text)); }

}  // namespace tenon
