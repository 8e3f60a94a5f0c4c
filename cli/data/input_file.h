// The files, pipes and standard input that values come from.
#pragma once

#include <optional>
#include <string>

#include "arguments.h"
#include "io/text_stream.h"

namespace tenon::cli {

/// The path that stands for standard input.
inline constexpr std::string_view kStandardInput = "-";

/// The encoding that the options name, with advice on --encoding for text that is in another.
TextEncoding text_encoding(const TextOptions& options);

/// The format that a name such as "rows.csv" or "rows.csv.gz" says.
std::optional<TextFormat> format_in_name(std::string_view path);

/// Is read only once, since it may be a pipe: through `bytes`, `text` or `stream`.
class InputFile {
 public:
  enum class Kind {
    kNpy,
    kNpz,
    kImage,
    kWav,
    kRecords,
    kCsv,
    kJsonLines,
    kJsonRows,
    kJsonValue,
    kUnknown
  };

  InputFile(const std::string& path, const TextOptions& options);

  const std::string& path() const { return path_; }
  /// Whether it is a pipe, a device or standard input, whose name says nothing of its format.
  bool is_stream() const { return is_stream_; }
  /// Whether it is text in a format that its name or --format gives.
  bool has_stated_format() const { return format_.has_value(); }

  /// What its first bytes say as they are stored: a binary format, or else `kUnknown`.
  Kind stored_kind();
  /// What it holds, going by its name, its first bytes and the options. From this call on, gzip
  /// data is decompressed.
  Kind kind();

  const std::string& bytes();
  TextStream& text();
  InputStream& stream() { return input_; }

 private:
  Kind find_kind();
  bool holds_records();

  std::string path_;
  TextEncoding encoding_;
  std::optional<TextFormat> format_;
  bool is_stream_;
  InputStream input_;
  std::optional<Kind> kind_;
  std::optional<std::string> bytes_;
  std::optional<TextStream> text_;
};

/// Whether it is fed row by row.
constexpr bool is_table(InputFile::Kind kind) {
  using enum InputFile::Kind;
  return kind == kRecords || kind == kCsv || kind == kJsonLines || kind == kJsonRows;
}

}  // namespace tenon::cli
