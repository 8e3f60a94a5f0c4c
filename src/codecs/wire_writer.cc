#include "codecs/wire_writer.h"

#include <limits>
#include <protozero/pbf_writer.hpp>

#include "base/fail.h"

namespace tenon {

void WireWriter::check_room(size_t size) const {
  if (wire_.size() + size <= static_cast<size_t>(std::numeric_limits<int32_t>::max())) return;
  fail(Code::kResourceExhausted,
       "the graph is larger than 2 GB, which is all that protobuf can hold; keep large weights in "
       "variables, which go into a checkpoint");
}

WireWriter& WireWriter::integer(uint32_t number, int64_t value) {
  protozero::pbf_writer(wire_).add_int64(number, value);
  return *this;
}

WireWriter& WireWriter::float32(uint32_t number, float value) {
  protozero::pbf_writer(wire_).add_float(number, value);
  return *this;
}

WireWriter& WireWriter::bytes(uint32_t number, std::string_view value) {
  constexpr size_t kLongestHeader = 10;
  check_room(kLongestHeader + value.size());
  protozero::pbf_writer(wire_).add_bytes(number, value.empty() ? "" : value.data(), value.size());
  return *this;
}

WireWriter& WireWriter::map_entry(uint32_t number, std::string_view key, std::string_view value) {
  return bytes(number, WireWriter().bytes(1, key).bytes(2, value).take());
}

WireWriter& WireWriter::fields(std::string_view wire) {
  check_room(wire.size());
  wire_ += wire;
  return *this;
}

WireWriter& WireWriter::fields(std::string_view message, FunctionRef<bool(uint32_t)> is_wanted) {
  for (WireFields next(message); next != WireFields::end(); ++next) {
    if (is_wanted((*next).number())) fields(message.substr(0, message.size() - next.rest().size()));
    message = next.rest();
  }
  return *this;
}

}  // namespace tenon
