#include "serve/protocol/inflate.h"

#include <array>

#include "base/fail.h"
#include "codecs/inflate.h"

namespace tenon::serve {

std::string inflate_request(std::string_view zipped, const ProtocolOptions& options) try {
  const bool is_gzip = zipped.starts_with('\x1f');
  Inflater inflater(memory_source(zipped),
                    is_gzip ? Inflater::Format::kGzip : Inflater::Format::kZlib);
  std::string bytes;
  std::array<char, 32 << 10> chunk;
  while (const size_t size = inflater.read_some(std::as_writable_bytes(std::span(chunk)))) {
    check_request_size(static_cast<int64_t>(bytes.size() + size), 1, options);
    bytes.append(chunk.data(), size);
  }
  return bytes;
} catch (const Error& error) {
  if (error.code() != Code::kDataLoss) throw;
  fail("the request cannot be unzipped: {}", error.what());
}

}  // namespace tenon::serve
