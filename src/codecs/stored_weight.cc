#include "codecs/stored_weight.h"

#include <algorithm>

#include "codecs/crc32c.h"

namespace tenon {

Weight::Reader reader_of(StoredWeight stored) {
  return [stored = std::move(stored)](int64_t part_size, Weight::TakePart take) {
    const auto refuse = [&] {
      fail(Code::kDataLoss,
           "'{}' has changed since the model was loaded, and in bfloat16 or int8 only that file "
           "has the exact weights; load the model again",
           stored.path);
    };
    const int64_t count = stored.size / int64_t{sizeof(float)};
    Tensor buffer = uninitialized(f32, {std::min(part_size, count)});
    uint32_t crc = 0;
    for (int64_t done = 0; done < count; done += part_size) {
      const std::span part = buffer.values<float>().first(std::min(part_size, count - done));
      try {
        stored.file->read_at(stored.offset + done * int64_t{sizeof(float)},
                             std::as_writable_bytes(part));
      } catch (const Error& error) {
        if (error.code() == Code::kDataLoss) refuse();
        throw;
      }
      crc = crc32c({storage<char>(buffer), part.size_bytes()}, crc);
      take(part);
    }
    if (crc != stored.crc) refuse();
  };
}

}  // namespace tenon
