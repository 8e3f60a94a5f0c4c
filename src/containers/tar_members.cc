// Tar archives in the POSIX and GNU forms.
#include <charconv>
#include <optional>

#include "base/fail.h"
#include "base/limits.h"
#include "containers/member.h"

namespace tenon {
namespace {

constexpr int64_t kTarBlock = 512;

[[noreturn]] void refuse_damaged_tar(std::string_view cause) {
  fail(Code::kDataLoss, "the tar archive is truncated or damaged: {}", cause);
}

std::string tar_text(std::string_view field) {
  return std::string(field.substr(0, field.find('\0')));
}

int64_t tar_digits(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int64_t number = 0;
  const std::errc error = std::from_chars(text.data(), text.data() + text.size(), number, base).ec;
  if (error != std::errc() || number < 0) refuse_damaged_tar("a number cannot be read");
  return number;
}

/// Octal, or big-endian binary after a first byte of 0x80.
int64_t tar_size(std::string_view field) {
  if (field.front() != '\x80') return tar_digits(field, 8);
  uint64_t number = 0;
  for (const char byte : field.substr(4)) number = number << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(number);
}

/// The sum of the header's bytes, with blanks in place of the sum itself.
void check_tar_header(std::string_view header) {
  int64_t sum = 0;
  for (size_t i = 0; i < header.size(); ++i) {
    sum += i >= 148 && i < 156 ? ' ' : static_cast<uint8_t>(header[i]);
  }
  if (sum != tar_digits(header.substr(148, 8), 8)) refuse_damaged_tar("a checksum is wrong");
}

class TarReader {
 public:
  TarReader(const std::shared_ptr<const File>& archive, bool is_gzipped) : archive_(archive) {
    if (is_gzipped) inflater_.emplace(archive, InflatingReader::Format::kGzip);
  }

  std::vector<Member> read() && {
    for (std::string header = next(kTarBlock)->read();
         header.find_first_not_of('\0') != std::string::npos; header = next(kTarBlock)->read()) {
      read_member(header);
    }
    // Gzip's checksum comes after the blocks that fill the archive's last record.
    std::vector<std::byte> rest(1 << 20);
    if (inflater_) inflater_->read_some(rest);
    return std::move(members_);
  }

 private:
  std::shared_ptr<const File> next(int64_t size) {
    if (inflater_) return inflater_->read_file(size);
    std::shared_ptr<const File> part = part_of_file(archive_, position_, size);
    position_ += size;
    return part;
  }

  void read_member(std::string_view header) {
    check_tar_header(header);
    const int64_t size = next_size_ ? *next_size_ : tar_size(header.substr(124, 12));
    next_size_.reset();
    const std::shared_ptr<const File> content = next(size);
    next(-size & (kTarBlock - 1));
    const char kind = header[156];
    if (kind == 'L') {
      next_name_ = tar_text(content->read());
    } else if (kind == 'x') {
      read_extended_header(content->read());
    } else if (kind != 'g' && kind != 'K') {
      add(take_name(header), kind, content);
    }
  }

  std::string take_name(std::string_view header) {
    if (!next_name_.empty()) return std::exchange(next_name_, {});
    const std::string name = tar_text(header.substr(0, 100));
    const bool has_folder = header[262] == '\0' && header[345] != '\0';
    return has_folder ? tar_text(header.substr(345, 155)) + "/" + name : name;
  }

  void add(std::string name, char kind, const std::shared_ptr<const File>& content) {
    if (kind == '5' || name.ends_with('/')) return;
    require(kind == '0' || kind == '\0' || kind == '7',
            "its member '{}' is a link or a special file; unpack the archive first", name);
    listed_bytes_ += kTarBlock + std::ssize(name);
    check_allocation(listed_bytes_, 1, "the list of the archive's members");
    members_.push_back({std::move(name), content});
  }

  /// Records of the form "LENGTH KEY=VALUE\n", which apply to the next member.
  void read_extended_header(std::string_view records) {
    while (!records.empty()) {
      const size_t length = tar_digits(records, 10);
      const size_t start = records.find(' ') + 1;
      if (length <= start || length > records.size()) refuse_damaged_tar("a record is cut short");
      const std::string_view record = records.substr(start, length - start - 1);
      if (record.starts_with("path=")) next_name_ = record.substr(5);
      if (record.starts_with("size=")) next_size_ = tar_digits(record.substr(5), 10);
      require(!record.starts_with("GNU.sparse."), "it has a sparse file; unpack the archive first");
      records.remove_prefix(length);
    }
  }

  std::shared_ptr<const File> archive_;
  std::optional<InflatingReader> inflater_;
  int64_t position_ = 0;
  int64_t listed_bytes_ = 0;
  std::string next_name_;
  std::optional<int64_t> next_size_;
  std::vector<Member> members_;
};

}  // namespace

std::vector<Member> tar_members(const std::shared_ptr<const File>& archive, bool is_gzipped) {
  return TarReader(archive, is_gzipped).read();
}

}  // namespace tenon
