#include "models/foreign_files.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/paths.h"
#include "codecs/checkpoint.h"
#include "codecs/text_encoding.h"
#include "codecs/wire.h"
#include "models/checkpoint_path.h"

namespace tenon::core {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kHeadSize = 1 << 14;

constexpr std::string_view kKerasAdvice =
    "where a Keras model is not taken, give the SavedModel that tenon convert makes of it";
constexpr std::string_view kOriginalAdvice =
    "use the SavedModel or frozen graph that it was converted from";
constexpr std::string_view kRuntimeAdvice =
    "Tenon runs TensorFlow models, so use the runtime that it was made for";
constexpr std::string_view kUnpackAdvice = "unpack it and give the model inside";
constexpr std::string_view kDownloadAdvice = "download the file itself, by its raw or direct link";
constexpr std::string_view kInputAdvice = "give the model first, and this as an input";
constexpr std::string_view kFolderAdvice = "give the folder that holds saved_model.pb";

/// A kind of file, told by bytes at an offset and, among files that share those, by a word.
struct Magic {
  std::string_view bytes;
  std::string_view kind;
  std::string_view advice;
  std::string_view word = {};
  size_t offset = 0;
};

constexpr std::string_view kPickle = "a Python pickle, as PyTorch and scikit-learn write";
constexpr std::string_view kZip = "PK\3\4";

constexpr Magic kBinaryMagics[] = {
    {"\x89HDF\r\n", "a Keras HDF5 file", kKerasAdvice},
    {kZip, "a Keras archive", kKerasAdvice, "keras_version"},
    {kZip, "a PyTorch model", kRuntimeAdvice, "data.pkl"},
    {kZip, "a zip archive of NumPy arrays", kInputAdvice, "\x93NUMPY"},
    {kZip, "a zip archive", kUnpackAdvice},
    {"TFL3", "a TensorFlow Lite model", kOriginalAdvice, {}, 4},
    {"\x1F\x8B", "a gzip archive", kUnpackAdvice},
    {"BZh", "a bzip2 archive", kUnpackAdvice},
    {"\xFD\x37zXZ", "an xz archive", kUnpackAdvice},
    {"\x28\xB5\x2F\xFD", "a Zstandard archive", kUnpackAdvice},
    {"7z\xBC\xAF", "a 7-Zip archive", kUnpackAdvice},
    {"Rar!", "a RAR archive", kUnpackAdvice},
    {"ustar\0"sv, "a tar archive", kUnpackAdvice, {}, 257},
    {"ustar  ", "a tar archive", kUnpackAdvice, {}, 257},
    {"\x80\2", kPickle, kRuntimeAdvice},
    {"\x80\3", kPickle, kRuntimeAdvice},
    {"\x80\4", kPickle, kRuntimeAdvice},
    {"\x80\5", kPickle, kRuntimeAdvice},
    {"GGUF", "a GGUF model", kRuntimeAdvice},
    {"{\"", "a safetensors file, which holds weights but no graph", kRuntimeAdvice, "data_offsets",
     8},
    {"\x93NUMPY", "a NumPy array", kInputAdvice},
    {"\x89PNG", "a PNG image", kInputAdvice},
    {"\xFF\xD8\xFF", "a JPEG image", kInputAdvice},
    {"RIFF", "a WAV or other RIFF file", kInputAdvice},
    {"\0\5\x16\7"sv, "a macOS resource fork", "give the file whose name lacks the leading '._'"},
};

constexpr Magic kPointerMagics[] = {
    {"version https://git-lfs", "a Git LFS pointer", "run git lfs pull to fetch the real file"},
    {"/annex/objects/", "a git-annex pointer", "run git annex get to fetch the real file"},
};

// These are matched against text in lower case, without its leading blanks.
constexpr Magic kTextMagics[] = {
    {"<", "an HTML web page", kDownloadAdvice, "html"},
    {"<", "an OpenVINO model", kOriginalAdvice, "<layers>"},
    {"<", "an XML document, such as a server's error page", kDownloadAdvice},
    {"{", "a TensorFlow.js model", kOriginalAdvice, "modeltopology"},
    {"{", "a TensorFlow.js model", kOriginalAdvice, "weightsmanifest"},
    {"{", "a Keras model's JSON configuration", kKerasAdvice, "class_name"},
    {"{", "a JSON document", "Tenon reads protobuf's binary and text formats"},
};

/// Files that only their names give away.
struct Ending {
  std::string_view ending;
  std::string_view kind;
  std::string_view advice;
};

constexpr Ending kEndings[] = {
    {"fingerprint.pb", "only the fingerprint of a SavedModel", kFolderAdvice},
    {"keras_metadata.pb", "only the Keras metadata of a SavedModel", kFolderAdvice},
    {"tfhub_module.pb", "only the marker of a TensorFlow Hub module", kFolderAdvice},
    {".caffemodel", "a Caffe model", kRuntimeAdvice},
    {".mlmodel", "a Core ML model", kRuntimeAdvice},
};

[[noreturn]] void refuse(const std::string& path, std::string_view kind, std::string_view advice) {
  fail("'{}' is {}; {}", path, kind, advice);
}

void refuse_if_any(const std::string& path, std::string_view head, std::span<const Magic> magics) {
  for (const Magic& magic : magics) {
    if (head.size() >= magic.offset && head.substr(magic.offset).starts_with(magic.bytes) &&
        head.find(magic.word) != std::string_view::npos) {
      refuse(path, magic.kind, magic.advice);
    }
  }
}

std::string plain_text(std::string_view head) {
  std::string storage;
  std::string text(as_utf8(head, storage));
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// Its version comes first, and its graph (7) has a node (1) with an op (4).
bool is_onnx(std::string_view head) {
  return head.starts_with('\x08') && !peek_bytes(peek_bytes(peek_bytes(head, 7), 1), 4).empty();
}

}  // namespace

std::string read_head(const File& file) {
  std::string head(std::min(file.size(), kHeadSize), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(head)));
  return head;
}

// Its block (2) has a graph (1), which is an Any whose type (1) says so.
bool starts_computation(std::string_view head) {
  return peek_bytes(peek_bytes(peek_bytes(head, 2), 1), 1).ends_with("/tensorflow.GraphDef");
}

bool has_foreign_name(std::string_view path) {
  return std::ranges::any_of(kEndings,
                             [&](const Ending& known) { return path.ends_with(known.ending); });
}

void refuse_pointer(const FileSystem& files, const std::string& path) {
  if (files.kind(path) != FileSystem::Kind::kFile) return;
  refuse_if_any(path, read_head(*files.open(path)), kPointerMagics);
}

void refuse_foreign_content(const std::string& path, std::string_view head) {
  refuse_if_any(path, head, kPointerMagics);
  refuse_if_any(path, head, kBinaryMagics);
  refuse_if_any(path, plain_text(head), kTextMagics);
  if (is_onnx(head)) refuse(path, "an ONNX model", kRuntimeAdvice);
  if (starts_computation(head)) {
    refuse(path, "a typed computation, not a model", "open it with Computation's load");
  }
}

void refuse_unknown_file(const FileSystem& files, const std::string& path) {
  constexpr std::string_view kCopyAdvice = "copy or download it again";
  const std::string head = read_head(*files.open(path));
  if (head.empty()) refuse(path, "empty (0 bytes)", kCopyAdvice);
  const bool is_checkpoint_part = checkpoint_prefix(path) != path && !path.ends_with(".meta");
  if (is_checkpoint_part || is_checkpoint(files, path)) refuse_checkpoint_as_model(files, path);
  for (const Ending& known : kEndings) {
    if (path.ends_with(known.ending)) refuse(path, known.kind, known.advice);
  }
  if (base_name(path).starts_with("events.out.tfevents")) {
    refuse(path, "a TensorBoard event log",
           "give the graph or the .meta file of that training run");
  }
  if (head.find_first_not_of('\0') == std::string::npos) {
    refuse(path, "filled with zero bytes, as an unfinished download is", kCopyAdvice);
  }
  fail(
      "'{}' is not a TensorFlow model: it holds no nodes of a GraphDef, MetaGraph or SavedModel, "
      "binary or text. If it should, it is damaged or truncated; {}",
      path, kCopyAdvice);
}

void refuse_checkpoint_as_model(const FileSystem& files, const std::string& path) {
  constexpr std::string_view kKind = "a checkpoint, which holds weights but no graph";
  const std::string prefix = checkpoint_prefix(path);
  if (files.kind(prefix + ".meta") == FileSystem::Kind::kFile) {
    refuse(path, kKind, fmt::format("give '{}.meta' as the model", prefix));
  }
  if (prefix.ends_with("variables/variables")) refuse(path, kKind, kFolderAdvice);
  refuse(path, kKind,
         "give a .meta file or a GraphDef as the model with this as its checkpoint, or export a "
         "SavedModel from the program that wrote it");
}

}  // namespace tenon::core
