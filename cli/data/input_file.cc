#include "data/input_file.h"

#include <filesystem>

#include "base/fail.h"
#include "codecs/npy.h"
#include "codecs/tfrecord.h"
#include "codecs/wav.h"
#include "data/media.h"
#include "io/json.h"
#include "io/zip.h"
#include "layout.h"

namespace tenon::cli {
namespace {

using FileKind = InputFile::Kind;

constexpr size_t kLongestSignature = 18;

bool names_stream(const std::string& path) {
  // A shell's redirection may put a regular file behind such a name.
  if (path == kStandardInput || path == "/dev/stdin" || path.starts_with("/dev/fd/")) return true;
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored);
}

/// Takes spaces and comments, and returns the byte after them, which is left to be taken.
int peek_json_token(TextStream& text) {
  while (true) {
    const int byte = text.peek();
    if (byte != ' ' && byte != '\t' && byte != '\n' && byte != '/') return byte;
    text.take();
    if (byte != '/') continue;
    if (text.peek() == '/') {
      std::string comment;
      text.take_line(comment);
    } else if (text.take() == '*') {
      while (text.peek() != TextStream::kEnd && (text.take() != '*' || text.peek() != '/'))
        continue;
      text.take();
    } else {
      return byte;
    }
  }
}

// These look ahead. They leave bad text for the reader that follows, which can say where it is.

bool starts_as_json(TextStream& text) try {
  const TextStream::LookAhead ahead(text);
  const int first = peek_json_token(text);
  return first == '[' || first == '{';
} catch (const Error&) {
  return false;
}

bool starts_list_of_objects(TextStream& text) try {
  const TextStream::LookAhead ahead(text);
  if (peek_json_token(text) != '[') return false;
  text.take();
  return peek_json_token(text) == '{';
} catch (const Error&) {
  return false;
}

/// Whether the first line is a whole value, and more follows it.
bool has_json_lines(TextStream& text) try {
  const TextStream::LookAhead ahead(text);
  std::string line;
  peek_json_token(text);
  text.take_line(line);
  if (peek_json_token(text) == TextStream::kEnd) return false;
  JsonReader().split(line);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

TextEncoding text_encoding(const TextOptions& options) {
  return {options.encoding,
          "; name its encoding with --encoding, such as cp1252, cp1251, shift_jis or utf-16le"};
}

std::optional<TextFormat> format_in_name(std::string_view path) {
  std::string ending = ending_of(path);
  if (ending == ".gz") ending = ending_of(path.substr(0, path.size() - ending.size()));
  if (ending == ".csv" || ending == ".tsv") return TextFormat::kCsv;
  if (ending == ".jsonl" || ending == ".ndjson") return TextFormat::kJsonLines;
  return ending == ".json" ? std::optional(TextFormat::kJson) : std::nullopt;
}

InputFile::InputFile(const std::string& path, const TextOptions& options)
    : path_(path),
      encoding_(text_encoding(options)),
      format_(format_in_name(path) ? format_in_name(path) : options.format),
      is_stream_(names_stream(path)),
      input_(path == kStandardInput ? InputStream::standard_input() : InputStream::open(path)) {}

bool InputFile::holds_records() {
  if (bytes_) return false;
  const bool needs_more = may_be_compressed(input_.peek(kLongestSignature));
  return find_record_compression(input_.peek(needs_more ? kRecordProbeBytes : kLongestSignature))
      .has_value();
}

FileKind InputFile::stored_kind() {
  if (holds_records()) return Kind::kRecords;
  const std::string_view head = bytes_ ? std::string_view(*bytes_) : input_.peek(kLongestSignature);
  if (is_npy(head)) return Kind::kNpy;
  if (is_zip(head)) return Kind::kNpz;
  if (is_image(head)) return Kind::kImage;
  return is_wav(head) ? Kind::kWav : Kind::kUnknown;
}

FileKind InputFile::kind() {
  if (!kind_) kind_ = find_kind();
  return *kind_;
}

FileKind InputFile::find_kind() {
  if (holds_records()) return Kind::kRecords;
  if (!bytes_) input_.decompress_gzip();
  if (const Kind binary = stored_kind(); binary != Kind::kUnknown && !format_in_name(path_)) {
    return binary;
  }
  if (!format_ && !is_stream_) return Kind::kUnknown;
  if (format_ ? format_ == TextFormat::kCsv : !starts_as_json(text())) return Kind::kCsv;
  const bool starts_rows = starts_list_of_objects(text());
  if ((format_ == TextFormat::kJsonLines && !starts_rows) || has_json_lines(text())) {
    return Kind::kJsonLines;
  }
  return starts_rows ? Kind::kJsonRows : Kind::kJsonValue;
}

const std::string& InputFile::bytes() {
  if (!bytes_) bytes_ = input_.take_all();
  return *bytes_;
}

TextStream& InputFile::text() {
  if (!text_) text_.emplace(std::move(input_), encoding_);
  return *text_;
}

}  // namespace tenon::cli
