// Zip and tar archives, with every member read.
#include "base/memory_files.h"
#include "base/paths.h"
#include "containers/archive.h"
#include "harness.h"

namespace tenon::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  starts_archive(bytes);
  attempt([&] {
    const ArchiveFiles archive(memory_files({{"archive", std::string(bytes)}}), "archive", 1);
    for (std::vector<std::string> pending{"archive"}; !pending.empty();) {
      const std::string path = std::move(pending.back());
      pending.pop_back();
      if (archive.kind(path) == FileSystem::Kind::kFile) {
        attempt([&] { archive.read(path); });
        continue;
      }
      for (const std::string& name : archive.list(path)) {
        expect(name != "..", "no member lies outside the archive");
        pending.push_back(join_path(path, name));
      }
    }
  });
  return 0;
}

}  // namespace tenon::fuzz
