#include "codecs/wire_writer.h"

#include <limits>
#include <protozero/pbf_reader.hpp>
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
  // Walking the fields finds any damage before the plain reader meets it.
  protozero::pbf_reader reader(message.data(), message.size());
  for (const WireField& field : WireFields(message)) {
    const char* start = reader.data().data();
    reader.next();
    reader.skip();
    if (is_wanted(field.number())) fields({start, reader.data().data()});
  }
  return *this;
}

}  // namespace tenon
