#include "ops/tokenizers/characters.h"

#include <re2/re2.h>
#include <utf8proc.h>

#include <string>

#include "codecs/text_encoding.h"
#include "ops/tokenizers/lazy_array.h"

namespace tenon::core {
namespace {

// Unicode's names for the scripts, at the positions that are ICU's numbers for them. The gaps are
// scripts that no character has.
// clang-format off
constexpr const char* kScriptNames[] = {
    "Common", "Inherited", "Arabic", "Armenian", "Bengali", "Bopomofo", "Cherokee", "Coptic",
    "Cyrillic", "Deseret", "Devanagari", "Ethiopic", "Georgian", "Gothic", "Greek", "Gujarati",
    "Gurmukhi", "Han", "Hangul", "Hebrew", "Hiragana", "Kannada", "Katakana", "Khmer", "Lao",
    "Latin", "Malayalam", "Mongolian", "Myanmar", "Ogham", "Old_Italic", "Oriya", "Runic",
    "Sinhala", "Syriac", "Tamil", "Telugu", "Thaana", "Thai", "Tibetan", "Canadian_Aboriginal",
    "Yi", "Tagalog", "Hanunoo", "Buhid", "Tagbanwa", "Braille", "Cypriot", "Limbu", "Linear_B",
    "Osmanya", "Shavian", "Tai_Le", "Ugaritic", "", "Buginese", "Glagolitic", "Kharoshthi",
    "Syloti_Nagri", "New_Tai_Lue", "Tifinagh", "Old_Persian", "Balinese", "Batak", "", "Brahmi",
    "Cham", "", "", "", "", "Egyptian_Hieroglyphs", "", "", "", "Pahawh_Hmong", "Old_Hungarian",
    "", "Javanese", "Kayah_Li", "", "", "Lepcha", "Linear_A", "Mandaic", "",
    "Meroitic_Hieroglyphs", "Nko", "Old_Turkic", "Old_Permic", "Phags_Pa", "Phoenician", "Miao",
    "", "", "", "", "", "", "Vai", "", "Cuneiform", "", "", "Carian", "", "Tai_Tham", "Lycian",
    "Lydian", "Ol_Chiki", "Rejang", "Saurashtra", "SignWriting", "Sundanese", "", "Meetei_Mayek",
    "Imperial_Aramaic", "Avestan", "Chakma", "", "Kaithi", "Manichaean", "Inscriptional_Pahlavi",
    "Psalter_Pahlavi", "", "Inscriptional_Parthian", "Samaritan", "Tai_Viet", "", "", "Bamum",
    "Lisu", "", "Old_South_Arabian", "Bassa_Vah", "Duployan", "Elbasan", "Grantha", "", "",
    "Mende_Kikakui", "Meroitic_Cursive", "Old_North_Arabian", "Nabataean", "Palmyrene",
    "Khudawadi", "Warang_Citi", "", "", "Mro", "Nushu", "Sharada", "Sora_Sompeng", "Takri",
    "Tangut", "", "Anatolian_Hieroglyphs", "Khojki", "Tirhuta", "Caucasian_Albanian", "Mahajani",
    "Ahom", "Hatran", "Modi", "Multani", "Pau_Cin_Hau", "Siddham", "Adlam", "Bhaiksuki", "Marchen",
    "Newa", "Osage", "", "", "", "Masaram_Gondi", "Soyombo", "Zanabazar_Square", "Dogra",
    "Gunjala_Gondi", "Makasar", "Medefaidrin", "Hanifi_Rohingya", "Sogdian", "Old_Sogdian",
    "Elymaic", "Nyiakeng_Puachue_Hmong", "Nandinagari", "Wancho", "Chorasmian", "Dives_Akuru",
    "Khitan_Small_Script", "Yezidi", "Cypro_Minoan", "Old_Uyghur", "Tangsa", "Toto", "Vithkuqi",
    "Kawi", "Nag_Mundari",
};
// clang-format on
constexpr size_t kScriptCount = std::size(kScriptNames);
constexpr uint8_t kUnknownScript = 103;

bool has_script(const std::string& character, size_t script) {
  static LazyArray<RE2, kScriptCount> patterns;
  if (*kScriptNames[script] == '\0') return false;
  // A pattern that names a script newer than RE2's tables matches nothing.
  return RE2::FullMatch(character, patterns.get(script, [&] {
    return std::make_unique<RE2>(std::string("\\p{") + kScriptNames[script] + "}", RE2::Quiet);
  }));
}

/// Tries `likely` first.
uint8_t search_script(int32_t code, uint8_t likely) {
  const utf8proc_category_t category = utf8proc_category(code);
  if (category == UTF8PROC_CATEGORY_CN || category == UTF8PROC_CATEGORY_CO ||
      category == UTF8PROC_CATEGORY_CS) {
    return kUnknownScript;
  }
  std::string character;
  append_utf8(code, character);
  if (has_script(character, likely)) return likely;
  for (uint8_t script = 0; script < kScriptCount; ++script) {
    if (has_script(character, script)) return script;
  }
  return kUnknownScript;
}

}  // namespace

bool is_white_space(int32_t code) {
  if (code < 0xA0) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_by_itself(int32_t code) {
  const auto within = [&](int32_t first, int32_t last) { return code >= first && code <= last; };
  if (code < 0x80) {
    return within('!', '/') || within(':', '@') || within('[', '`') || within('{', '~');
  }
  const bool is_chinese = within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) ||
                          within(0xF900, 0xFAFF) || within(0x20000, 0x2A6DF) ||
                          within(0x2A700, 0x2CEAF) || within(0x2F800, 0x2FA1F);
  const utf8proc_category_t category = utf8proc_category(code);
  return is_chinese || (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO);
}

int32_t script_of(int32_t code) {
  constexpr int32_t kPageSize = 128;
  using Page = std::array<uint8_t, kPageSize>;
  static LazyArray<Page, kCodePointCount / kPageSize> pages;
  if (code < 0 || code >= kCodePointCount) return -1;
  const int32_t place = code % kPageSize;
  return pages.get(code / kPageSize, [&] {
    constexpr uint8_t kLatin = 25;
    auto page = std::make_unique<Page>();
    uint8_t last = kLatin;
    for (int32_t i = 0; i < kPageSize; ++i)
      (*page)[i] = last = search_script(code - place + i, last);
    return page;
  })[place];
}

}  // namespace tenon::core
