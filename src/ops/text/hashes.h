// The hashes that models' weights are indexed by, so each must be TensorFlow's to the bit.
#pragma once

#include <string_view>

#include "base/integers.h"

namespace tenon::core {

/// FarmHash's Fingerprint64.
uint64_t fingerprint(std::string_view bytes);
uint64_t combine_fingerprints(uint64_t first, uint64_t second);

/// MurmurHash64A, with TensorFlow's seed.
uint64_t murmur_hash(std::string_view bytes);

/// SipHash-2-4.
uint64_t sip_hash(uint64_t key0, uint64_t key1, std::string_view bytes);

}  // namespace tenon::core
