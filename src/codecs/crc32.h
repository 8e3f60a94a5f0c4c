// The checksum of zip archives.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

/// What zlib's crc32 gives, but several times sooner on a processor that multiplies polynomials.
uint32_t zip_crc32(std::string_view bytes);

}  // namespace tenon
