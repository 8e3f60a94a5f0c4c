// Mutates one field of a protobuf message, at any depth, and mends the lengths around it. Left to
// itself, libFuzzer would break nearly every message that it makes longer or shorter.
#pragma once

#include <array>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/byte_cursor.h"
#include "codecs/wire.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace tenon::fuzz {

class MessageMutator {
 public:
  explicit MessageMutator(unsigned seed) : random_(seed) {}

  /// Changes the `size` bytes at `data`, which has `room` for more. Returns the new size.
  size_t mutate(uint8_t* data, size_t size, size_t room) {
    const Sites sites = sites_of(data, size);
    if (sites.size() == 1 || pick(16) == 0) return LLVMFuzzerMutate(data, size, room);
    const Site& site = sites[1 + pick(sites.size() - 1)];
    return store(replaced(sites, site, changed(site, sites)), data, room);
  }

  /// Writes `message` to `out` with a field of `other` in place of one of its own, or beside it.
  size_t graft(const uint8_t* message, size_t size, const uint8_t* other, size_t other_size,
               uint8_t* out, size_t room) {
    const Sites sites = sites_of(message, size);
    if (sites.size() == 1) return 0;
    const Site& site = sites[1 + pick(sites.size() - 1)];
    std::string fields(pick(2) == 0 ? site.whole : "");
    fields += kin_of(site, sites, sites_of(other, other_size));
    return store(replaced(sites, site, fields), out, room);
  }

 private:
  struct Site {
    uint64_t tag;
    std::string_view whole;
    /// Without the tag, and the length if there is one.
    std::string_view value;
    size_t parent;

    WireType type() const { return static_cast<WireType>(tag & 7); }
  };
  /// The first stands for the whole message.
  using Sites = std::vector<Site>;

  static bool take_number(std::string_view& bytes, uint64_t& number) {
    number = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      number |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  /// Most strings are no message, and an exception for each would take most of the time.
  static bool add_fields(Sites& sites, size_t parent) {
    for (std::string_view rest = sites[parent].value; !rest.empty();) {
      const char* first = rest.data();
      Site site{.tag = 0, .whole = {}, .value = {}, .parent = parent};
      if (!take_number(rest, site.tag) || site.tag < 8) return false;
      uint64_t length = site.type() == WireType::kFixed64 ? 8 : 4;
      if (site.type() == WireType::kVarint) {
        std::string_view after = rest;
        if (!take_number(after, length)) return false;
        length = rest.size() - after.size();
      } else if (site.type() == WireType::kBytes) {
        if (!take_number(rest, length)) return false;
      } else if (site.type() != WireType::kFixed64 && site.type() != WireType::kFixed32) {
        return false;
      }
      if (length > rest.size()) return false;
      site.value = rest.substr(0, length);
      rest.remove_prefix(length);
      site.whole = {first, rest.data()};
      sites.push_back(site);
    }
    return true;
  }

  static Sites sites_of(const uint8_t* data, size_t size) {
    const std::string_view message(reinterpret_cast<const char*>(data), size);
    Sites sites{{static_cast<uint64_t>(WireType::kBytes), message, message, 0}};
    for (size_t i = 0; i < sites.size(); ++i) {
      const size_t count = sites.size();
      if (sites[i].type() == WireType::kBytes && !add_fields(sites, i)) sites.resize(count);
    }
    return sites;
  }

  static std::string encoded(uint64_t tag, std::string_view value) {
    std::string field;
    append_varint(field, tag);
    if (static_cast<WireType>(tag & 7) == WireType::kBytes) append_varint(field, value.size());
    return field.append(value);
  }

  /// The whole message, with `fields` in place of the site.
  static std::string replaced(const Sites& sites, const Site& site, std::string fields) {
    for (const Site* inner = &site;; inner = &sites[inner->parent]) {
      const Site& outer = sites[inner->parent];
      std::string value(outer.value);
      value.replace(inner->whole.data() - outer.value.data(), inner->whole.size(), fields);
      if (inner->parent == 0) return value;
      fields = encoded(outer.tag, value);
    }
  }

  static size_t store(const std::string& message, uint8_t* out, size_t room) {
    return message.copy(reinterpret_cast<char*>(out), room);
  }

  size_t pick(size_t count) { return random_() % count; }

  /// One of `donors` that seems to be the same field of the same kind of message.
  std::string_view kin_of(const Site& site, const Sites& sites, const Sites& donors) {
    std::vector<std::string_view> kin;
    for (const Site& donor : donors) {
      if (donor.tag == site.tag && donors[donor.parent].tag == sites[site.parent].tag) {
        kin.push_back(donor.whole);
      }
    }
    return kin.empty() ? site.whole : kin[pick(kin.size())];
  }

  std::string changed(const Site& site, const Sites& sites) {
    switch (pick(10)) {
      case 0: return "";
      case 1: return std::string(site.whole).append(kin_of(site, sites, sites));
      case 2:
      case 3: return std::string(kin_of(site, sites, sites));
      case 4: return encoded((1 + pick(18)) << 3 | (site.tag & 7), site.value);
      default: return encoded(site.tag, changed_value(site));
    }
  }

  std::string changed_value(const Site& site) {
    std::string value;
    if (site.type() == WireType::kVarint) {
      // Small numbers, and those on either side of a power of two or of its negative.
      const uint64_t edge = (uint64_t{1} << pick(64)) + pick(3) - 1;
      append_varint(value, std::array{pick(4), pick(25), 0 - pick(4), edge, 0 - edge}[pick(5)]);
      return value;
    }
    // From nothing, libFuzzer often makes exactly one word of its dictionary.
    const bool has_length = site.type() == WireType::kBytes;
    if (!has_length || pick(3) != 0) value = site.value;
    const size_t size = value.size();
    value.resize(has_length ? size + 64 : size);
    const size_t used =
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(value.data()), size, value.size());
    if (has_length) value.resize(used);
    return value;
  }

  std::minstd_rand random_;
};

}  // namespace tenon::fuzz

// libFuzzer looks for these by name, so only one file of a target may include this header.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return tenon::fuzz::MessageMutator(seed).mutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* message, size_t size,
                                            const uint8_t* other, size_t other_size, uint8_t* out,
                                            size_t room, unsigned seed) {
  return tenon::fuzz::MessageMutator(seed).graft(message, size, other, other_size, out, room);
}
