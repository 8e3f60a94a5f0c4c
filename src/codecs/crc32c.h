// The checksum of TensorFlow's checkpoints, which is not zlib's.
#pragma once

#include <bit>
#include <string_view>

#include "base/integers.h"

namespace tenon {

/// The CRC32C of `bytes`, following on from bytes whose checksum was `before`.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

/// The same, as computed on a processor without an instruction for it.
uint32_t portable_crc32c(std::string_view bytes, uint32_t before = 0);

/// The form in which files store a checksum.
constexpr uint32_t mask_crc(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8U; }

}  // namespace tenon
