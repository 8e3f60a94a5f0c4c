#include "data/inputs.h"

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/text.h"
#include "codecs/npy.h"
#include "data/conversion.h"
#include "data/literal.h"
#include "data/media.h"
#include "io/json.h"
#include "io/npz.h"
#include "layout.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

struct Argument {
  std::string name;  // Empty if it was left out.
  std::string value;
};

// Any text may be asked about in these, even text that is too long to be a path.

/// Whether `text` is standard input, or the path of anything at all.
bool is_present(const std::string& text) {
  std::error_code ignored;
  return text == kStandardInput ||
         (!is_delimited(text) && exists(std::filesystem::symlink_status(text, ignored)));
}

/// Whether `text` is evidently meant as a file, even if there is none.
bool looks_like_path(const std::string& text) {
  constexpr std::string_view kDataEndings[] = {
      ".avif", ".bin", ".bmp",  ".flac", ".gif", ".gz",   ".heic", ".jpeg", ".jpg",
      ".m4a",  ".mp3", ".mp4",  ".npy",  ".npz", ".ogg",  ".pb",   ".pdf",  ".png",
      ".raw",  ".tif", ".tiff", ".txt",  ".wav", ".webp", ".xlsx", ".zip",  ".tfrecord"};
  if (is_delimited(text)) return false;
  std::error_code ignored;
  const size_t slash = text.find('/', 1);
  const bool starts_with_folder =
      slash != std::string::npos &&
      (text.starts_with("~/") || std::filesystem::is_directory(text.substr(0, slash), ignored));
  return starts_with_folder || format_in_name(text) ||
         std::ranges::count(kDataEndings, ending_of(text)) > 0;
}

bool has_numpy_ending(const std::string& path) {
  return ending_of(path) == ".npy" || ending_of(path) == ".npz";
}

/// Names, paths and strings may all hold '=', so the model's own names decide where to split.
Argument split_argument(const Interface& interface, const std::string& text) {
  const auto split_at = [&](size_t i) { return Argument{text.substr(0, i), text.substr(i + 1)}; };
  const size_t first = text.find('=');
  for (size_t i = first; i != std::string::npos; i = text.find('=', i + 1)) {
    if (interface.has_input(std::string_view(text).substr(0, i))) return split_at(i);
  }
  const bool is_value = first == std::string::npos || is_delimited(text) || is_present(text);
  return is_value ? Argument{"", text} : split_at(first);
}

/// The array that is named as `input` is, or else the only one.
Tensor pick_array(const NpzReader& archive, const Endpoint& input) {
  const std::vector<std::string>& names = archive.names();
  for (size_t i = 0; i < names.size(); ++i) {
    const bool matches =
        names[i] == input.name || names[i] == input.name + ":0" || names[i] + ":0" == input.name;
    if (matches || names.size() == 1) return archive.read(i);
  }
  fail("it has no array '{}', but {}", input.name, names.empty() ? "none" : quoted_list(names));
}

/// One string, as a batch of one if that is what the input takes.
Tensor fit_string(const Tensor& text, const Endpoint& input) {
  if (input.dtype != DType::kString || text.rank() > 0 || !input.shape.has_rank()) return text;
  return text.reshaped(Shape(Ints(input.shape.rank(), 1)));
}

/// The member that is named as `input` is, or else the only one.
const JsonValue& pick_member(std::span<const JsonValue> members, const Endpoint& input) {
  if (members.size() == 1) return members[0];
  const auto count = std::ranges::count(members, input.name, &JsonValue::key);
  require(count == 1, "it has {} key '{}'", count == 0 ? "no" : "more than one", input.name);
  return *std::ranges::find(members, input.name, &JsonValue::key);
}

/// Runs `work`, and puts the file's path in front of its error.
template <class Work>
auto naming(const InputFile& file, const Work& work) try {
  return work();
} catch (...) {
  throw current_error(fmt::format("'{}'", file.path()));
}

class InputReader {
 public:
  InputReader(const Interface& interface, const RunOptions& options,
              const std::vector<core::NodeId>& roots)
      : interface_(interface), options_(options), roots_(roots) {}

  Inputs read() {
    // A value without a name is for the one input that is left once all the others are given.
    std::vector<std::pair<std::string, FilePtr>> unnamed;
    for (const std::string& text : options_.inputs) {
      const Argument argument = split_argument(interface_, text);
      if (!argument.name.empty()) {
        add_value(interface_.input(argument.name), argument.value, nullptr);
        continue;
      }
      const bool is_file = is_present(text) || (!is_delimited(text) && format_in_name(text));
      const FilePtr file = is_file ? open_file(text) : nullptr;
      if (!file || !naming(*file, [&] { return add_by_names(file); })) {
        unnamed.emplace_back(text, file);
      }
    }
    for (const auto& [value, file] : unnamed) add_value(only_open_input(value), value, file);
    return std::move(inputs_);
  }

 private:
  using FilePtr = std::shared_ptr<InputFile>;
  using enum InputFile::Kind;

  FilePtr open_file(const std::string& path) {
    std::error_code ignored;
    require(!std::filesystem::is_directory(path, ignored),
            "'{}' is a folder; to feed it as text, put it in quotes that reach tenon", path);
    const bool is_standard_input =
        path == kStandardInput || path == "/dev/stdin" || path == "/dev/fd/0";
    const std::string name = is_standard_input ? std::string(kStandardInput) : path;
    require(std::ranges::count(opened_streams_, name) == 0, "'{}' can be read only once", path);
    auto file = std::make_shared<InputFile>(path, options_.text);
    if (file->is_stream()) opened_streams_.push_back(name);
    return file;
  }

  /// Null if `value` is a literal.
  FilePtr open_if_file(const std::string& value, const Endpoint& input) {
    if (is_present(value)) return open_file(value);
    if (!looks_like_path(value)) return nullptr;
    try {
      return open_file(value);
    } catch (const Error& error) {
      if (input.dtype != DType::kString) throw;
      fail(error.code(), "{}; to feed it as text, put it in quotes that reach tenon", error.what());
    }
  }

  template <class Read>
  void add(const Endpoint& input, const Read& read) try {
    const auto& given = inputs_.endpoints;
    // A signature may have two keys for one tensor, and the run checks that their values agree.
    const auto repeats = [&](const Endpoint& other) {
      const bool has_own_key =
          input.entry != nullptr && other.entry != nullptr && input.entry != other.entry;
      return other.tensor == input.tensor && !has_own_key;
    };
    require(std::ranges::none_of(given, repeats), "it is given twice");
    const Tensor value = read();
    if (!value.is_valid()) return;
    inputs_.values.push_back(convert_input(value, input.dtype));
    inputs_.endpoints.push_back(input);
  } catch (...) {
    throw current_error(fmt::format("input '{}'", input.name));
  }

  /// `file` is that of `value`, if that has been opened.
  void add_value(const Endpoint& input, const std::string& value, FilePtr file) {
    add(input, [&] {
      if (!file) file = open_if_file(value, input);
      if (file) return naming(*file, [&] { return read_file(file, input); });
      const bool is_word = value.find_first_of("[\"'") == std::string::npos &&
                           natural_dtype(without_padding(value)) == DType::kInvalid;
      require(!is_word || input.dtype == DType::kString, "'{}' is neither a file nor a number",
              value);
      return fit_string(parse_literal(value, input.dtype), input);
    });
  }

  /// Gives no tensor for a table, whose rows are read later.
  Tensor read_file(const FilePtr& file, const Endpoint& input) {
    const bool takes_bytes = input.dtype == DType::kString;
    const InputFile::Kind kind = takes_bytes ? file->stored_kind() : file->kind();
    if (kind == kNpy || (kind != kNpz && has_numpy_ending(file->path()))) {
      return decode_npy(file->bytes());
    }
    if (kind == kNpz) return pick_array(NpzReader(file->bytes()), input);
    if (takes_bytes && kind != kRecords) return fit_string(Tensor::scalar(file->bytes()), input);
    if (kind == kImage) {
      inputs_.has_image = true;
      return image_input(file->bytes(), input, options_.pixels);
    }
    if (kind == kWav) return audio_input(file->bytes(), input);
    if (kind == kJsonValue) {
      const std::string text = file->text().take_all();
      const JsonReader::Document json = json_.split(text);
      const bool is_object = json.root.kind == JsonValue::Kind::kObject;
      return json_value(is_object ? pick_member(json.parts, input) : json.root, input);
    }
    require(is_table(kind),
            "it is not an image (PNG, JPEG, GIF, BMP or WebP), a WAV, NumPy or TFRecord file, and "
            "its name does not end in .json, .jsonl, .csv or .tsv; if it is text, give --format");
    add_table({file, input});
    return {};
  }

  Tensor json_value(const JsonValue& value, const Endpoint& input) {
    return fit_string(json_.tensor(value.json, input.dtype), input);
  }

  void add_table(TableFile table) {
    require(!inputs_.table, "only one table can be fed, but this is a second");
    inputs_.table = std::move(table);
  }

  /// Feeds a table, JSON, or the arrays of a .npz file. False for a file that is one plain value.
  bool add_by_names(const FilePtr& file) {
    const bool may_be_text = file->is_stream() || file->has_stated_format();
    const InputFile::Kind kind = may_be_text ? file->kind() : file->stored_kind();
    if (kind == kNpz) return add_archive(NpzReader(file->bytes()));
    if (kind == kJsonValue) add_json(*file);
    if (is_table(kind)) add_table({file, std::nullopt});
    return kind == kJsonValue || is_table(kind);
  }

  /// Feeds an object's members by their keys, or any other value to the only input.
  void add_json(InputFile& file) {
    const std::string text = file.text().take_all();
    const JsonReader::Document json = json_.split(text);
    if (json.root.kind != JsonValue::Kind::kObject) {
      const Endpoint input = only_open_input(file.path());
      return add(input, [&] { return json_value(json.root, input); });
    }
    for (const JsonValue& member : json.parts) {
      const Endpoint input = interface_.input(member.key);
      add(input, [&] { return json_value(member, input); });
    }
  }

  /// False if it is one array whose name means nothing.
  bool add_archive(const NpzReader& archive) {
    const std::vector<std::string>& names = archive.names();
    if (names.size() == 1 && !interface_.has_input(names[0])) return false;
    for (size_t i = 0; i < names.size(); ++i) {
      add(interface_.input(names[i]), [&] { return archive.read(i); });
    }
    return true;
  }

  Endpoint only_open_input(std::string_view value) const {
    const std::vector<Endpoint> open = interface_.open_inputs(roots_, inputs_.endpoints);
    const std::vector<Endpoint> required = interface_.without_defaults(open);
    const std::vector<Endpoint>& choices = required.empty() ? open : required;
    if (choices.size() == 1) return choices[0];
    fail("say which input '{}' is for, as NAME=VALUE; {}", value.substr(0, 100),
         choices.empty() ? "the outputs need no further input"
                         : "the choices are " + quoted_list(names_of(choices)));
  }

  const Interface& interface_;
  const RunOptions& options_;
  const std::vector<core::NodeId>& roots_;
  JsonReader json_;
  std::vector<std::string> opened_streams_;
  Inputs inputs_;
};

Tensor made_up_value(const Endpoint& input, std::minstd_rand& random) try {
  Shape shape;
  for (const int64_t size : input.shape) shape.push_back(size == kUnknown ? 1 : size);
  if (!kInexact.contains(input.dtype)) return {input.dtype, shape};
  Tensor value(DType::kFloat32, shape);
  std::uniform_real_distribution<float> uniform;
  for (float& element : value.values<float>()) element = uniform(random);
  return cast(value, input.dtype);
} catch (...) {
  throw current_error(fmt::format("cannot make up the input '{}'", input.name));
}

}  // namespace

Inputs read_inputs(const Interface& interface, const RunOptions& options,
                   const std::vector<core::NodeId>& roots) {
  return InputReader(interface, options, roots).read();
}

void make_up_inputs(const Interface& interface, const std::vector<core::NodeId>& roots,
                    Inputs& inputs) {
  require(!inputs.table, "only 'tenon run' takes a table");
  std::minstd_rand random;
  for (const Endpoint& input :
       interface.without_defaults(interface.open_inputs(roots, inputs.endpoints))) {
    inputs.values.push_back(made_up_value(input, random));
    inputs.endpoints.push_back(input);
  }
}

}  // namespace tenon::cli
