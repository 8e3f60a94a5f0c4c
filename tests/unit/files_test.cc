#include <gtest/gtest.h>

#include "base/confined_files.h"
#include "base/memory_files.h"
#include "base/paths.h"
#include "codecs/byte_cursor.h"
#include "codecs/checkpoint_v2.h"
#include "codecs/crc32.h"
#include "codecs/crc32c.h"
#include "codecs/snappy.h"
#include "codecs/sorted_table.h"

namespace tenon {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

Code code_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return Code::kOk;
}

TEST(Paths, AreTakenApartAndJoined) {
  EXPECT_EQ(join_path("a/", "b"), "a/b");
  EXPECT_EQ(join_path("a", "/b"), "/b");
  EXPECT_EQ(parent_path("a//b/"), "a");
  EXPECT_EQ(parent_path("/a"), "/");
  EXPECT_EQ(parent_path("a"), ".");
  EXPECT_EQ(base_name("a/b/"), "b");
  EXPECT_EQ(normal_path("./a//b/../../../c/"), "../c");
  EXPECT_EQ(normal_path("/../a/."), "/a");
  EXPECT_EQ(path_within("a", "a/x/../b"), "b");
  EXPECT_EQ(path_within("a", "ab"), std::nullopt);
  EXPECT_EQ(path_within(".", "../a"), std::nullopt);
  EXPECT_EQ(path_within(".", "/a"), std::nullopt);
}

TEST(MemoryFiles, ActAsADiskDoes) {
  const auto files = memory_files({{"m/a", "old"}, {"m/b/c", ""}});
  EXPECT_EQ(files->kind("./m/b/"), FileSystem::Kind::kFolder);
  EXPECT_EQ(files->list("m"), (Names{"a", "b"}));
  const auto old = files->open("m/a");
  const std::string_view parts[] = {"new", "er"};
  files->write("m/a", parts);
  files->rename("m/a", "z");
  EXPECT_EQ(files->read("z"), "newer");
  EXPECT_EQ(old->size(), 3);
  std::byte two[2];
  EXPECT_EQ(code_of([&] { old->read_at(2, two); }), Code::kDataLoss);
  EXPECT_EQ(code_of([&] { files->remove("m/a"); }), Code::kNotFound);
}

TEST(ConfinedFiles, ShowOnlyWhatIsAllowed) {
  const auto all = memory_files({{"m/assets/a", "a"}, {"m/assets2", ""}, {"m/one", "1"}});
  const auto files = confined_files(all, {"m/assets", "m/one"});
  EXPECT_EQ(files->read("./m/assets/x/../a"), "a");
  EXPECT_EQ(files->list("m"), (Names{"assets", "one"}));
  for (const char* path : {"m/assets2", "m/assets/../assets2", "/m/one", "m", ""}) {
    EXPECT_EQ(code_of([&] { files->open(path); }), Code::kPermissionDenied) << path;
  }
  EXPECT_EQ(code_of([&] { files->list("."); }), Code::kPermissionDenied);
  EXPECT_EQ(code_of([&] { files->write("m/one", {}); }), Code::kPermissionDenied);
  EXPECT_EQ(code_of([&] { files->rename("m/one", "m/assets/b"); }), Code::kPermissionDenied);
  EXPECT_EQ(code_of([&] { files->remove("m/one"); }), Code::kPermissionDenied);
}

TEST(Checkpoint, NeedsOnlyThePathsThatItNames) {
  const auto all = memory_files();
  const SavedTensor saved[] = {{"v", Tensor::scalar(2.5F)}};
  save_checkpoint(*all, "m/c", saved);
  EXPECT_TRUE(is_checkpoint(*all, "m/c"));
  EXPECT_FALSE(is_checkpoint(*all, "m/c.index"));
  const Checkpoint checkpoint(*confined_files(all, checkpoint_paths(*all, "m/c")), "m/c");
  EXPECT_EQ(checkpoint.read("v").item<float>(), 2.5F);
}

TEST(Crc32c, IsTheSameWithAndWithoutTheInstruction) {
  EXPECT_EQ(portable_crc32c("123456789"), 0xE3069283);
  std::string bytes;
  for (uint32_t i = 0; i < 60'000; ++i) bytes += static_cast<char>(i * i >> 7);
  for (const size_t size : {0, 7, 8, 24'575, 24'576, 59'999}) {
    const std::string_view part = std::string_view(bytes).substr(1, size);
    EXPECT_EQ(crc32c(part, 5), portable_crc32c(part, 5)) << size;
  }
}

TEST(ZipCrc32, IsThatOfTheDefinition) {
  EXPECT_EQ(zip_crc32("123456789"), 0xCBF43926);
  std::string bytes = "?";
  uint32_t state = ~0U;
  for (uint32_t i = 0; i < 1000; ++i) {
    ASSERT_EQ(zip_crc32(std::string_view(bytes).substr(1)), ~state) << i;
    bytes += static_cast<char>(i * i >> 3);
    state ^= static_cast<uint8_t>(bytes.back());
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) * 0xEDB88320);
  }
}

TEST(Snappy, ExpandsEachKindOfElement) {
  // "ab", 5 from 2 back, 2 from 7 back, 1 from 1 back, and "c" with its length in a byte of its
  // own.
  const std::string compressed =
      "\x0b\x04"s + "ab" + "\x05\x02" + "\x06\x07\0"s + "\x03\x01\0\0\0"s + "\xf0\0"s + "c";
  EXPECT_EQ(expand_snappy(compressed), "abababaabbc");
  for (size_t size = 0; size < compressed.size(); ++size) {
    EXPECT_EQ(code_of([&] { expand_snappy(compressed.substr(0, size)); }), Code::kDataLoss);
  }
  EXPECT_EQ(code_of([] { expand_snappy("\x04\x01\x01"); }), Code::kDataLoss);
  EXPECT_EQ(code_of([] { expand_snappy("\xff\xff\xff\xff\xff\x7f"); }), Code::kDataLoss);
}

// Appends a block of one entry, as one Snappy literal, and returns the block's handle.
std::string append_compressed(std::string& file, char key, const std::string& value) {
  std::string block = {0, 1, static_cast<char>(value.size()), key};
  block += value + "\0\0\0\0\1\0\0\0"s;
  const size_t start = file.size();
  file += {static_cast<char>(block.size()), static_cast<char>((block.size() - 1) << 2)};
  file += block + '\1';
  append_fixed(file, mask_crc(crc32c(file.substr(start))), 4);
  return {static_cast<char>(start), static_cast<char>(block.size() + 2)};
}

TEST(SortedTable, ReadsCompressedBlocks) {
  std::string file;
  const std::string data = append_compressed(file, 'k', "value");
  std::string footer = "\0\0"s + append_compressed(file, 'l', data);
  footer.resize(40);
  append_fixed(footer, 0xDB4775248B80FB57, 8);

  const SortedTable table(memory_files({{"t", file + footer}})->open("t"));
  std::string found;
  const auto keep = [&](std::string_view /*key*/, std::string_view value) { found = value; };
  EXPECT_TRUE(table.find("k", keep));
  EXPECT_FALSE(table.find("l", keep));
  EXPECT_EQ(found, "value");
}

}  // namespace
}  // namespace tenon
