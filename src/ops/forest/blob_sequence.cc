#include "ops/forest/blob_sequence.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/fail.h"
#include "base/limits.h"
#include "codecs/byte_cursor.h"
#include "codecs/inflate.h"

namespace tenon::core {
namespace {

constexpr size_t kLengthBytes = 4;

void for_each_inflated_blob(std::string_view compressed,
                            FunctionRef<bool(std::string_view)> visit) {
  Inflater inflater(memory_source(compressed), Inflater::Format::kGzip);
  std::string bytes;
  // The buffer grows only as the data comes, since a damaged length may be huge.
  const auto read = [&](size_t size) {
    constexpr size_t kChunk = 1 << 16;
    for (bytes.clear(); bytes.size() < size;) {
      const size_t start = bytes.size();
      const size_t wanted = std::min(kChunk, size - start);
      if (start > 0) check_allocation(static_cast<int64_t>(start + wanted), 2, "a node of a tree");
      bytes.resize(start + wanted);
      const size_t count =
          inflater.read_some(std::as_writable_bytes(std::span(bytes).subspan(start)));
      bytes.resize(start + count);
      if (count < wanted) break;
    }
    return ByteCursor(bytes);
  };
  for (ByteCursor length = read(kLengthBytes); !length.at_end(); length = read(kLengthBytes)) {
    const uint64_t size = length.fixed(kLengthBytes);
    if (!visit(read(size).take(size))) return;
  }
}

}  // namespace

// The header is "BS", two bytes of version, one for the compression and three that are reserved.
void for_each_blob(std::string_view file, FunctionRef<bool(std::string_view)> visit) {
  constexpr size_t kHeaderBytes = 8;
  ByteCursor cursor(file);
  if (cursor.take(2) != "BS") fail(Code::kDataLoss, "it is not a blob sequence");
  const uint64_t version = cursor.fixed(2);
  const uint64_t compression = cursor.fixed(4) & (version == 0 ? 0 : 0xFF);
  if (version > 1 || compression > 1) {
    fail(Code::kUnimplemented, "it is a blob sequence of version {} with compression {}", version,
         compression);
  }
  if (compression == 1) return for_each_inflated_blob(file.substr(kHeaderBytes), visit);
  while (!cursor.at_end()) {
    if (!visit(cursor.take(cursor.fixed(kLengthBytes)))) return;
  }
}

}  // namespace tenon::core
