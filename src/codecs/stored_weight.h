// A weight that stays in its file. A session in bfloat16 or int8 holds only rounded weights, and
// goes back to the file when it is asked for the exact ones, as by a save.
#pragma once

#include <memory>
#include <string>

#include "base/file_system.h"
#include "weights/weight.h"

namespace tenon {

struct StoredWeight {
  std::shared_ptr<const File> file;
  std::string path;  // For messages.
  int64_t offset;
  int64_t size;
  uint32_t crc;  // The CRC-32C that the bytes had when the model was loaded.
};

/// It throws `Code::kDataLoss` if the bytes have changed.
Weight::Reader reader_of(StoredWeight stored);

}  // namespace tenon
