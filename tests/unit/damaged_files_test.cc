// Files that once crashed a parser, hung it, or made it take memory out of all proportion.
#include <gmock/gmock.h>

#include "base/memory_files.h"
#include "codecs/byte_cursor.h"
#include "codecs/checkpoint_index.h"
#include "codecs/checkpoint_v2.h"
#include "codecs/crc32c.h"
#include "codecs/image.h"
#include "codecs/image_encoding.h"
#include "codecs/npy.h"
#include "codecs/sorted_table.h"
#include "codecs/text_format.h"
#include "drawing/diagram.h"
#include "io/npz.h"
#include "models/endpoints.h"
#include "protos/graph_def.h"
#include "tenon/limits.h"
#include "tenon/model.h"

namespace tenon {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

class DamagedFile : public testing::Test {
 protected:
  DamagedFile() { set_limits({.tensor_bytes = 1 << 20, .memory_bytes = 64 << 20}); }
  ~DamagedFile() override { set_limits({}); }
};

/// The error's message, or nothing if there was none.
std::string refusal(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

core::Graph graph_of(const std::string& text) {
  return core::decode_graph_def(text_to_wire(text, kGraphDefType));
}

std::string entry(uint64_t shared, std::string_view key, std::string_view value) {
  std::string bytes;
  for (const uint64_t number : {shared, key.size(), value.size()}) append_varint(bytes, number);
  return bytes.append(key).append(value);
}

/// Returns the block's handle.
std::string append_block(std::string& file, const std::string& entries) {
  const std::string block = entries + "\0\0\0\0\1\0\0\0\0"s;
  std::string handle;
  append_varint(handle, file.size());
  append_varint(handle, block.size() - 1);
  append_fixed(file.append(block), mask_crc(crc32c(block)), 4);
  return handle;
}

void read_table(std::string file, const std::string& index) {
  std::string footer = "\0\0"s + append_block(file, index);
  footer.resize(40);
  append_fixed(footer, 0xDB4775248B80FB57, 8);
  SortedTable(memory_files({{"t", file + footer}})->open("t")).for_each([](auto, auto) {});
}

TEST_F(DamagedFile, TableThatListsOneBlockManyTimes) {
  std::string file;
  const std::string handle = append_block(file, entry(0, "a", "value"));
  read_table(file, entry(0, "a", handle));
  EXPECT_THAT(refusal([&] { read_table(file, entry(0, "a", handle) + entry(0, "b", handle)); }),
              HasSubstr("blocks overlap"));
}

TEST_F(DamagedFile, TableWhoseKeysAllShareALongStart) {
  std::string entries = entry(0, std::string(10'000, 'a'), "");
  for (int i = 0; i < 1000; ++i) entries += entry(10'000, std::to_string(i), "");
  std::string file;
  const std::string index = entry(0, "b", append_block(file, entries));
  EXPECT_THAT(refusal([&] { read_table(file, index); }), HasSubstr("keys are far longer"));
}

TEST_F(DamagedFile, CheckpointWhoseSlicesOverlapAndLeaveAGap) {
  const auto files = memory_files();
  const SavedTensor slices[] = {{"v", Tensor::ones({2}), parse_slice_spec("4 0,2")},
                                {"v", Tensor::ones({2}), parse_slice_spec("4 1,2")}};
  save_checkpoint(*files, "c", slices);
  EXPECT_THAT(refusal([&] { Checkpoint(*files, "c").read("v"); }), HasSubstr("slices overlap"));
}

TEST_F(DamagedFile, CheckpointWhoseSliceHasSlices) {
  const auto files = memory_files();
  const TensorSlice all = {{0, 4}};
  const CheckpointIndex::Record record = {.dtype = f32, .shape = {4}, .slices = {all}};
  write_checkpoint_index(*files, "c", {1, {{"v", record}, {slice_key("v", all), record}}});
  EXPECT_THAT(Checkpoint(*files, "c").entry("v").pieces, testing::IsEmpty());
}

TEST_F(DamagedFile, ConstantThatRepeatsALongString) {
  const core::Graph graph = graph_of(
      "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_STRING "
      "tensor_shape { dim { size: 10000 } } string_val: '" +
      std::string(10'000, 'a') + "' } } } }");
  ASSERT_TRUE(graph[0].fault);
  EXPECT_THAT(graph[0].fault->what(), HasSubstr("memory_bytes"));
}

TEST_F(DamagedFile, StringsOfWhichOneIsLongAreNotPaddedPastTheLimit) {
  Tensor strings(DType::kString, {10'000});
  *strings.data<std::string>() = std::string(10'000, 'a');
  EXPECT_THAT(refusal([&] { encode_npy(strings); }), HasSubstr("memory_bytes"));
}

TEST_F(DamagedFile, ArchiveThatClaimsToExpandPastTheLimit) {
  const std::string name = "a";
  const Tensor tensor = Tensor::zeros({50'000});
  std::string archive = encode_npz({&name, 1}, {&tensor, 1});
  const size_t listing = archive.rfind("PK\1\2");
  archive[listing + 10] = 8;      // The method is deflate,
  archive[listing + 24 + 3] = 6;  // and the size 100 MB.
  EXPECT_THAT(refusal([&] { NpzReader(archive).read(0); }), HasSubstr("memory_bytes"));
}

TEST_F(DamagedFile, GifWhoseFrameIsLargerThanItsData) {
  const std::string gif = "GIF89a\1\0\1\0\0\0\0,\0\0\0\0\x20\x4E\x20\x4E\0\2\1\0\0;"s;
  EXPECT_THAT(refusal([&] { decode_gif(gif); }), HasSubstr("cannot hold a frame of 20000 by"));
}

TEST_F(DamagedFile, PngWhoseChunkClaimsGigabytes) {
  std::string png = encode_png(Tensor::zeros({1, 1, 1}, DType::kUInt8), -1);
  png.replace(png.find("IDAT") - 4, 8, "\x7F\0\0\0tEXt"s);
  EXPECT_THAT(refusal([&] { decode_image(png, {}); }), HasSubstr("a chunk's length is wrong"));
}

std::string progressive_jpeg() {
  return encode_jpeg(Tensor::zeros({8, 8, 1}, DType::kUInt8), {.progressive = true});
}

TEST_F(DamagedFile, JpegWhoseWorkingMemoryPassesTheLimit) {
  std::string jpeg = progressive_jpeg();
  jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, "\x10\0\x10\0"s);
  EXPECT_THAT(refusal([&] { decode_jpeg(jpeg, 0, {.ratio = 8}); }), HasSubstr("tensor_bytes"));
}

TEST_F(DamagedFile, JpegOfEndlessScans) {
  std::string jpeg = progressive_jpeg();
  const size_t last = jpeg.rfind("\xFF\xDA");
  const std::string scan = jpeg.substr(last, jpeg.size() - 2 - last);
  for (int i = 0; i < 1000; ++i) jpeg.insert(last, scan);
  EXPECT_THAT(refusal([&] { decode_jpeg(jpeg, 0, {}); }), HasSubstr("over 500 scans"));
}

TEST_F(DamagedFile, NodeThatClaimsAMillionOutputs) {
  const core::Graph graph = graph_of(R"(
      node { name: 'y' op: 'Neg' attr { key: 'T' value { type: DT_FLOAT } } }
      node { name: 'many' op: 'Unpack' attr { key: 'T' value { type: DT_FLOAT } }
             attr { key: 'num' value { i: 1000000 } } })");
  EXPECT_EQ(core::likely_signature(graph).outputs.size(), 1);
}

TEST_F(DamagedFile, NodeNamedAsATensorKeepsItsReadersWhenWritten) {
  const core::Graph graph = core::decode_graph_def(core::encode_graph_def(graph_of(R"(
      node { name: 'a' op: 'Some' } node { name: 'a:1' op: 'Some' }
      node { name: 'b' op: 'Some' input: 'a:1:0' })")));
  EXPECT_EQ(graph[2].inputs[0], (core::Output{1, 0}));
}

constexpr const char* kFalseArgument = R"(name: 'a' op: '_Arg'
    attr { key: 'T' value { type: DT_FLOAT } } attr { key: 'index' value { i: 1000000 } })";

TEST_F(DamagedFile, GraphWithAnArgument) {
  const core::Graph graph = graph_of("node { "s + kFalseArgument + " }");
  EXPECT_EQ(core::diagram_of(graph, {.outputs = {{"a", {0, 0}}}}).boxes.size(), 2);

  const Model model =
      Model::from_memory({{"model.pbtxt", "graph_def { node { "s + kFalseArgument + R"( } }
      signature_def { key: 'run' value { outputs { key: 'y' value { name: 'a' } } } })"}});
  EXPECT_THAT(refusal([&] { model.call(ValueMap()); }),
              HasSubstr("argument that the graph does not have"));
}

TEST_F(DamagedFile, FunctionWithAnArgumentAmongItsNodes) {
  const core::Graph graph = graph_of("library { function { signature { name: 'f' } node_def { "s +
                                     kFalseArgument + "}}}");
  EXPECT_THAT(refusal([&] { graph.functions.at("f")->body(); }), HasSubstr("does not list"));
}

TEST_F(DamagedFile, FunctionWhoseOutputIndexOverflows) {
  const core::Graph graph = graph_of(R"(library { function {
      signature { name: 'f' output_arg { name: 'y' type: DT_INT32 } }
      node_def { name: 'top' op: 'TopKV2' } ret { key: 'y' value: 'top:indices:2147483647' } } })");
  EXPECT_THAT(refusal([&] { graph.functions.at("f")->body(); }), HasSubstr("index of 2147483647"));
}

}  // namespace
}  // namespace tenon
