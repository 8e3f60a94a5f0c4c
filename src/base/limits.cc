#include "base/limits.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string>

#include "base/fail.h"
#include "base/machine.h"
#include "base/text.h"
#include "tenon/limits.h"

namespace tenon {
namespace {

// Stands for `machine_share()`, which reads files, so that a small model never has to ask.
constexpr int64_t kAskMachine = 0;
constexpr int64_t kBytesOfAnyMachine = 16 << 20;

// Room for the work that the deepest level of a recursion does, such as planning or a kernel.
constexpr int64_t kStackReserve = 128 << 10;
// Finding a thread's stack is slow, and ordinary models never nest this far.
constexpr int64_t kDepthOfAnyStack = 8;

struct Field {
  std::string_view name;
  int64_t Limits::* member;
  int64_t standard;
};

// In the order of `Limit`.
constexpr std::array<Field, 5> kFields{{
    {"tensor_bytes", &Limits::tensor_bytes, kAskMachine},
    {"memory_bytes", &Limits::memory_bytes, kAskMachine},
    {"graph_nodes", &Limits::graph_nodes, 8'000'000},
    {"call_depth", &Limits::call_depth, 1000},
    {"nesting", &Limits::nesting, 100},
}};

alignas(64) std::atomic<int64_t> memory_taken = 0;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// Zero unless `text` is a number above zero, with perhaps K, M, G or T for a power of 1024.
int64_t parse_amount(std::string_view text) {
  constexpr std::string_view kUnits = "KkMmGgTt";
  int shift = 0;
  if (const size_t unit = text.empty() ? kUnits.size() : kUnits.find(text.back());
      unit < kUnits.size()) {
    shift = 10 * static_cast<int>(unit / 2 + 1);
    text.remove_suffix(1);
  }
  int64_t number = 0;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, number).ptr == end;
  return is_number && number > 0 && number <= INT64_MAX >> shift ? number << shift : 0;
}

void apply_entry(std::string_view entry, Limits& limits) {
  const size_t equals = std::min(entry.find('='), entry.size());
  const std::string_view name = trimmed(entry.substr(0, equals));
  const auto* field = std::ranges::find(kFields, name, &Field::name);
  if (field == kFields.end()) {
    std::array<std::string, kFields.size()> names;
    std::ranges::transform(kFields, names.begin(), &Field::name);
    fail("TENON_LIMITS names '{}', but the limits are {}", name, quoted_list(names));
  }
  limits.*field->member = parse_amount(trimmed(entry.substr(std::min(equals + 1, entry.size()))));
  require(limits.*field->member > 0,
          "TENON_LIMITS holds '{}', but a limit is a whole number above zero, which may end in K, "
          "M, G or T, as in {}=64K",
          entry, name);
}

Limits read_defaults() {
  Limits defaults;
  for (const Field& field : kFields) defaults.*field.member = field.standard;
  const char* setting = std::getenv("TENON_LIMITS");
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    if (!trimmed(entry).empty()) apply_entry(entry, defaults);
  }
  return defaults;
}

/// The process's limits.
class Settings {
 public:
  static Settings& instance() {
    static Settings settings;
    return settings;
  }

  int64_t operator[](Limit limit) const {
    return values_[static_cast<size_t>(limit)].load(std::memory_order_relaxed);
  }

  void replace(const Limits& limits) {
    for (size_t i = 0; i < kFields.size(); ++i) {
      const auto member = kFields[i].member;
      values_[i] = limits.*member != 0 ? limits.*member : defaults_.*member;
    }
  }

 private:
  Settings() { replace({}); }

  alignas(64) std::array<std::atomic<int64_t>, kFields.size()> values_;
  const Limits defaults_ = read_defaults();
};

/// The system grants more memory than it has, and ends the process when the pages are written.
int64_t machine_share() {
  static const int64_t bytes = machine_memory() / 10 * 9;
  return bytes;
}

int64_t value_of(Limit limit) {
  const int64_t value = Settings::instance()[limit];
  return value != kAskMachine ? value : machine_share();
}

[[noreturn]] void refuse_memory(std::string_view what, double bytes) {
  refuse_over(Limit::kMemoryBytes,
              fmt::format("{} of {} is too large, with {} in use", what, byte_size(bytes),
                          byte_size(static_cast<double>(memory_taken.load()))));
}

bool has_room_for(int64_t bytes) {
  int64_t total = 0;
  return !__builtin_add_overflow(memory_taken.load(std::memory_order_relaxed), bytes, &total) &&
         is_within(Limit::kMemoryBytes, total);
}

}  // namespace

Limits limits() {
  Limits current;
  for (size_t i = 0; i < kFields.size(); ++i) {
    current.*kFields[i].member = value_of(static_cast<Limit>(i));
  }
  return current;
}

void set_limits(const Limits& limits) {
  for (const Field& field : kFields) {
    require(limits.*field.member >= 0, "the limit {} cannot be {}", field.name,
            limits.*field.member);
  }
  Settings::instance().replace(limits);
}

bool is_within(Limit limit, int64_t amount) {
  const int64_t value = Settings::instance()[limit];
  if (value != kAskMachine) return amount <= value;
  return amount <= kBytesOfAnyMachine || amount <= machine_share();
}

void refuse_over(Limit limit, std::string_view cause) {
  fail(Code::kResourceExhausted,
       "{}: the limit is {}={}, which TENON_LIMITS or set_limits can raise", cause,
       kFields[static_cast<size_t>(limit)].name, value_of(limit));
}

void check_depth(Limit limit, int64_t depth, std::string_view what) {
  if (!is_within(limit, depth)) {
    refuse_over(limit, fmt::format("{} are nested too deeply", what));
  }
  if (depth > kDepthOfAnyStack && stack_left() < kStackReserve) {
    fail(Code::kResourceExhausted,
         "{} are nested too deeply: {} levels fill this thread's stack, so give it a larger one",
         what, depth);
  }
}

void check_allocation(int64_t count, size_t item_bytes, std::string_view what) {
  int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes) || !has_room_for(bytes)) {
    refuse_memory(what, static_cast<double>(count) * static_cast<double>(item_bytes));
  }
}

void take_memory(int64_t bytes) {
  // The first check keeps a hopeless request from failing those of other threads.
  if (has_room_for(bytes)) {
    const int64_t total = memory_taken.fetch_add(bytes, std::memory_order_relaxed) + bytes;
    if (is_within(Limit::kMemoryBytes, total)) return;
    give_back_memory(bytes);
  }
  refuse_memory("a tensor", static_cast<double>(bytes));
}

void give_back_memory(int64_t bytes) noexcept {
  memory_taken.fetch_sub(bytes, std::memory_order_relaxed);
}

void check_limits_setting() { Settings::instance(); }

}  // namespace tenon
