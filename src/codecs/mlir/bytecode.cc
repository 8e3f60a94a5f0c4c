// MLIR's container: a header, tables of strings, op names, types and attributes, and then the ops.
#include <algorithm>
#include <array>
#include <optional>

#include "base/limits.h"
#include "codecs/mlir/cursor.h"
#include "codecs/mlir/module.h"
#include "codecs/mlir/vhlo.h"

namespace tenon::mlir {
namespace {

constexpr std::string_view kMagic = "ML\xefR";
constexpr size_t kLongestOpName = 200;

/// The version of the container that brought each feature.
enum Since : uint8_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalLocations = 4,
  kProperties = 5,
  kNewestContainer = 6,
};

enum SectionId : uint8_t {
  kStringSection = 0,
  kDialectSection = 1,
  kEntrySection = 2,
  kEntrySizeSection = 3,
  kOpSection = 4,
  kPropertySection = 8,
  kSectionCount = 9,
};

/// The parts that an op may have.
enum OpPart : uint8_t {
  kHasAttributes = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseListOrders = 0x20,
  kHasProperties = 0x40,
};

/// The order in which a compiler lists the uses of some of `value_count` values.
void skip_use_list_orders(Cursor& bytes, size_t value_count) {
  for (size_t lists = value_count > 1 ? bytes.count() : 1; lists > 0; --lists) {
    if (value_count > 1) bytes.varint();
    for (uint64_t uses = bytes.flagged().number; uses > 0; --uses) bytes.varint();
  }
}

}  // namespace

class BytecodeReader {
 public:
  BytecodeReader(std::string_view bytecode, Module& module)
      : bytecode_(bytecode), module_(module), entries_(module.types_, module.attributes_) {}

  void read() {
    Cursor bytes(bytecode_);
    read_header(bytes);
    std::array<std::string_view, kSectionCount> sections;
    while (!bytes.at_end()) {
      const Section section = read_section(bytes);
      entry_at(sections, section.id) = section.bytes;
    }
    read_strings(Cursor(sections[kStringSection]));
    read_dialects(Cursor(sections[kDialectSection]));
    read_entries(Cursor(sections[kEntrySizeSection]), Cursor(sections[kEntrySection]));
    if (Cursor listed(sections[kPropertySection]); !listed.at_end()) {
      properties_.resize(listed.count());
      for (std::string_view& properties : properties_) properties = listed.blob();
    }
    Cursor ops(sections[kOpSection]);
    Scope scope;
    read_block(ops, module_.top_, scope, 0, 1);
    index_functions();
  }

 private:
  struct Section {
    uint8_t id;
    std::string_view bytes;
  };

  struct OpName {
    std::string_view plain;
    /// Empty unless the op is VHLO's.
    std::string_view versioned;
  };

  /// The values that ops can refer to by position, with -1 for those not yet defined. Each open
  /// region has a stretch of it.
  using Scope = std::vector<int32_t>;

  void read_header(Cursor& bytes) {
    if (!bytecode_.starts_with(kMagic)) fail(Code::kDataLoss, "the module is not MLIR bytecode");
    bytes.take(kMagic.size());
    version_ = bytes.varint();
    check_producer(bytes.take(bytes.rest().find('\0')));
    bytes.byte();
    if (version_ > kNewestContainer) {
      fail(Code::kUnimplemented, "the module's MLIR bytecode is of version {}, which is too new",
           version_);
    }
  }

  Section read_section(Cursor& bytes) const {
    constexpr uint8_t kIsAligned = 0x80;
    const uint8_t id = bytes.byte();
    const uint64_t size = bytes.varint();
    if ((id & kIsAligned) != 0) {
      const uint64_t alignment = std::max<uint64_t>(bytes.varint(), 1);
      const auto offset = static_cast<uint64_t>(bytes.rest().data() - bytecode_.data());
      bytes.take((alignment - offset % alignment) % alignment);
    }
    return {static_cast<uint8_t>(id & ~kIsAligned), bytes.take(size)};
  }

  /// The lengths come first, from the last string's to the first's. Each counts a final NUL.
  void read_strings(Cursor bytes) {
    std::vector<uint64_t> lengths(bytes.count());
    for (uint64_t& length : lengths) length = bytes.varint();
    for (auto length = lengths.rbegin(); length != lengths.rend(); ++length) {
      entries_.strings.push_back(bytes.take(*length).substr(0, *length - 1));
    }
  }

  std::string_view read_name(Cursor& bytes, bool has_flag, bool& flag) const {
    const auto [index, is_set] =
        has_flag ? bytes.flagged() : Cursor::Flagged{bytes.varint(), false};
    flag = is_set;
    return entry_at(entries_.strings, index).substr(0, kLongestOpName);
  }

  void read_dialects(Cursor bytes) {
    bool flag = false;
    dialects_.resize(bytes.count());
    for (std::string_view& dialect : dialects_) {
      dialect = read_name(bytes, version_ >= kDialectVersions, flag);
      if (flag) read_section(bytes);  // The dialect's own version.
    }
    if (version_ >= kOptionalLocations) bytes.varint();  // The number of op names.
    while (!bytes.at_end()) {
      const std::string_view dialect = entry_at(dialects_, bytes.varint());
      for (size_t left = bytes.count(); left > 0; --left) {
        const std::string_view op = read_name(bytes, version_ >= kProperties, flag);
        check_count(op_names_.size());
        if (dialect == "vhlo") {
          op_names_.push_back({without_version(op), op});
        } else {
          op_names_.push_back(
              {module_.op_names_.emplace_back(fmt::format("{}.{}", dialect, op)), {}});
        }
      }
    }
  }

  /// The attributes and then the types lie end to end in `data`, in runs of one dialect.
  void read_entries(Cursor sizes, Cursor data) {
    uint64_t attributes_left = sizes.varint();
    sizes.varint();  // The number of types.
    while (!sizes.at_end()) {
      const std::string_view dialect = entry_at(dialects_, sizes.varint());
      for (size_t left = sizes.count(); left > 0; --left) {
        const auto [size, is_binary] = sizes.flagged();
        const std::string_view bytes = data.take(size);
        const EntryTable::Encoded encoded{dialect, is_binary ? bytes : std::string_view()};
        if (attributes_left == 0) {
          entries_.add_type(encoded);
        } else {
          entries_.add_attribute(encoded);
          --attributes_left;
        }
      }
    }
  }

  static void check_count(size_t ops) {
    if (is_within(Limit::kGraphNodes, static_cast<int64_t>(ops))) return;
    refuse_over(Limit::kGraphNodes, "the module has too many ops");
  }

  Definition define(uint64_t type, Scope& scope, size_t& next) {
    entry_at(scope, next++) = value_count_;
    return {value_count_++, &entries_.type(type)};
  }

  void read_region(Cursor& bytes, Region& region, Scope& scope, int depth) {
    check_depth(Limit::kNesting, depth, "regions");
    const uint64_t blocks = bytes.varint();
    if (blocks == 0) return;
    if (blocks > 1) fail(Code::kDataLoss, "a region has {} blocks", blocks);
    const size_t first = scope.size();
    const size_t count = bytes.count();
    // Each value takes a byte of its own, so regions that claim more in all are damaged.
    claimed_values_ += count;
    if (claimed_values_ > bytecode_.size()) fail(Code::kDataLoss, "there are too many values");
    scope.resize(first + count, -1);
    read_block(bytes, region, scope, first, depth);
    scope.resize(first);
  }

  /// `next` is the place in `scope` of the block's first value.
  void read_block(Cursor& bytes, Region& region, Scope& scope, size_t next, int depth) {
    const auto [op_count, has_arguments] = bytes.flagged();
    for (size_t left = has_arguments ? bytes.count() : 0; left > 0; --left) {
      const auto [type, has_location] =
          version_ >= kOptionalLocations ? bytes.flagged() : Cursor::Flagged{bytes.varint(), true};
      if (has_location) bytes.varint();
      region.arguments.push_back(define(type, scope, next));
    }
    if (has_arguments && version_ >= kUseListOrders && bytes.byte() != 0) {
      skip_use_list_orders(bytes, region.arguments.size());
    }
    for (uint64_t i = 0; i < op_count; ++i) {
      check_count(++op_count_);
      read_op(bytes, region.operations.emplace_back(), scope, next, depth);
    }
  }

  void read_op(Cursor& bytes, Operation& op, Scope& scope, size_t& next, int depth) {
    const OpName& name = entry_at(op_names_, bytes.varint());
    op.name = name.plain;
    const uint8_t parts = bytes.byte();
    const auto has = [&](OpPart part) { return (parts & part) != 0; };
    bytes.varint();  // Its location in the source.
    if (has(kHasAttributes)) op.attributes = &entries_.attribute(bytes.varint());
    if (has(kHasProperties)) {
      const Cursor properties(entry_at(properties_, bytes.varint()));
      op.properties = &entries_.properties(name.versioned, properties);
    }
    for (size_t left = has(kHasResults) ? bytes.count() : 0; left > 0; --left) {
      op.results.push_back(define(bytes.varint(), scope, next));
    }
    for (size_t left = has(kHasOperands) ? bytes.count() : 0; left > 0; --left) {
      op.operands.push_back(entry_at(scope, bytes.varint()));
      if (op.operands.back() < 0) fail(Code::kDataLoss, "a value is used before it is defined");
    }
    if (has(kHasSuccessors)) fail(Code::kDataLoss, "an op jumps to another block");
    if (has(kHasUseListOrders)) skip_use_list_orders(bytes, op.results.size());
    if (has(kHasRegions)) read_regions(bytes, op, scope, depth + 1);
  }

  /// Regions that use no outer value number their own from zero, and lie in a section. Some writers
  /// give each region its own.
  void read_regions(Cursor& bytes, Operation& op, Scope& scope, int depth) {
    const auto [count, is_isolated] = bytes.flagged();
    const bool is_in_section = is_isolated && version_ >= kRegionSections;
    Scope own;
    Cursor section({});
    for (uint64_t i = 0; i < count; ++i) {
      check_count(++op_count_);
      if (is_in_section && section.at_end()) section = Cursor(read_section(bytes).bytes);
      read_region(is_in_section ? section : bytes, op.regions.emplace_back(),
                  is_isolated ? own : scope, depth);
    }
  }

  void index_functions() {
    const std::vector<Operation>& top = module_.top_.operations;
    if (top.size() != 1 || top[0].regions.size() != 1) {
      fail(Code::kDataLoss, "the bytecode does not hold one module");
    }
    for (const Operation& op : top[0].regions[0].operations) {
      if (op.name == "func.func") {
        fail(Code::kUnimplemented, "the module is not a portable artifact; export it again");
      }
      if (op.name != "func" || op.regions.size() != 1) continue;
      module_.functions_.emplace_back(op["sym_name"].string(), op.regions.data());
    }
    std::ranges::sort(module_.functions_);
  }

  std::string_view bytecode_;
  Module& module_;
  uint64_t version_ = 0;
  EntryTable entries_;
  std::vector<std::string_view> dialects_;
  std::vector<OpName> op_names_;
  std::vector<std::string_view> properties_;
  int32_t value_count_ = 0;
  size_t claimed_values_ = 0;
  size_t op_count_ = 0;
};

Module::Module(std::string_view bytecode) { BytecodeReader(bytecode, *this).read(); }

}  // namespace tenon::mlir
