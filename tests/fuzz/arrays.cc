// Files of inputs: .npy and .npz, and else CSV in any encoding or gzipped, with its numbers.
#include <optional>
#include <string>
#include <vector>

#include "codecs/npy.h"
#include "codecs/unicode.h"
#include "harness.h"
#include "io/csv.h"
#include "io/npz.h"

namespace tenon::fuzz {
namespace {

void write_and_read(const Tensor& tensor) {
  must_succeed([&] {
    const std::string name = "array";
    const std::string archive = encode_npz({&name, 1}, {&tensor, 1});
    expect(encode_npy(NpzReader(archive).read(0)) == encode_npy(tensor),
           "an array that was written reads the same");
  });
}

void read_archive(std::string_view bytes) {
  const NpzReader reader(bytes);
  for (size_t i = 0; i < reader.names().size(); ++i)
    attempt([&] { write_and_read(reader.read(i)); });
}

void use_cell(const std::string& cell, NumberReader& numbers) {
  csv_text(cell);
  utf8_to_upper(utf8_to_lower(cell));
  if (!NumberReader::is_number(cell)) return;
  attempt([&] {
    expect(NumberReader::is_number(numbers.plain(cell)), "the plain form of a number is one too");
  });
}

void read_table(std::string_view bytes) {
  constexpr std::optional<char> kMarks[] = {std::nullopt, '.', ','};
  constexpr const char* kEncodings[] = {"UTF-8", "CP1252", "SHIFT_JIS", "UTF-16BE"};
  InputStream input = InputStream::from_memory(std::string(bytes));
  input.decompress_gzip();
  TextStream text(std::move(input), {kEncodings[bytes.size() % std::size(kEncodings)]});
  CsvReader reader(text, take_separator(text));
  NumberReader numbers(kMarks[bytes.size() % std::size(kMarks)]);
  for (CsvRow row; reader.read(row);) {
    for (const std::string& cell : row.cells) use_cell(cell, numbers);
    expect(text.progress() >= 0 && text.progress() <= 1, "progress is from 0 to 1");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  attempt([&] {
    if (is_npy(bytes)) return write_and_read(decode_npy(bytes));
    if (is_zip(bytes)) return read_archive(bytes);
    read_table(bytes);
  });
  return 0;
}

}  // namespace tenon::fuzz
