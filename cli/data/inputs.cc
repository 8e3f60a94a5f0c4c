#include "data/inputs.h"

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/disk.h"
#include "base/text.h"
#include "codecs/npy.h"
#include "codecs/npz.h"
#include "codecs/wav.h"
#include "data/conversion.h"
#include "data/literal.h"
#include "data/media.h"
#include "data/records.h"
#include "json.h"
#include "layout.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

struct Argument {
  std::string name;  // Empty if it was left out.
  std::string value;
};

/// Any text may be asked about, even text that is too long to be a path.
bool is_file(const std::string& text) {
  std::error_code ignored;
  return !is_delimited(text) && std::filesystem::is_regular_file(text, ignored);
}

/// Whether `value` is meant as a NumPy file, even one that is missing or damaged.
bool names_numpy_file(const std::string& value) {
  return !is_delimited(value) && (value.ends_with(".npy") || value.ends_with(".npz"));
}

/// Whether `value` is meant as a table, even one that is missing.
bool names_table(const std::string& value) { return !is_delimited(value) && is_table(value); }

/// Names, paths and strings may all hold '=', so the model's own names decide where to split.
Argument split_argument(const Interface& interface, const std::string& text) {
  const auto split_at = [&](size_t i) { return Argument{text.substr(0, i), text.substr(i + 1)}; };
  const size_t first = text.find('=');
  for (size_t i = first; i != std::string::npos; i = text.find('=', i + 1)) {
    if (interface.has_input(std::string_view(text).substr(0, i))) return split_at(i);
  }
  const bool is_value = first == std::string::npos || is_delimited(text) || is_file(text);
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
const Json& pick_member(const Json& object, const Endpoint& input) {
  if (object.size() == 1) return object.front();
  require(object.contains(input.name), "it has no key '{}'", input.name);
  return object[input.name];
}

Tensor json_value(const Json& json, const Endpoint& input) {
  require(!json.is_object(), "expected a number, a string or a list, but found an object");
  if (json.is_string()) return fit_string(Tensor::scalar(json.get<std::string>()), input);
  return fit_string(parse_literal(json.dump(), input.dtype == DType::kString), input);
}

class InputReader {
 public:
  InputReader(const Interface& interface, const PixelOptions& pixels)
      : interface_(interface), pixels_(pixels) {}

  Inputs read(std::span<const std::string> arguments, const std::vector<core::NodeId>& roots) {
    std::vector<std::string> unnamed;
    for (const std::string& text : arguments) {
      const Argument argument = split_argument(interface_, text);
      if (!argument.name.empty()) {
        add_named(interface_.input(argument.name), argument.value);
      } else if (names_table(argument.value)) {
        add_table({argument.value, std::nullopt});
      } else if (!add_archive(argument.value) && !add_json(argument.value, roots)) {
        unnamed.push_back(argument.value);
      }
    }
    for (const std::string& value : unnamed) add_value(only_open_input(roots, value), value);
    return std::move(inputs_);
  }

 private:
  template <class Read>
  void add(const Endpoint& input, const Read& read) try {
    const auto& given = inputs_.endpoints;
    require(std::ranges::find(given, input.tensor, &Endpoint::tensor) == given.end(),
            "it is given twice");
    inputs_.values.push_back(convert_input(read(), input.dtype));
    inputs_.endpoints.push_back(input);
  } catch (...) {
    throw current_error(fmt::format("input '{}'", input.name));
  }

  Tensor read_file(const std::string& path, const Endpoint& input) {
    const std::string bytes = disk()->read(path);
    try {
      if (is_npz(bytes)) return pick_array(NpzReader(bytes), input);
      if (is_npy(bytes) || names_numpy_file(path)) return decode_npy(bytes);
      if (input.dtype == DType::kString) return fit_string(Tensor::scalar(bytes), input);
      if (is_image(bytes)) {
        inputs_.has_image = true;
        return image_input(bytes, input, pixels_);
      }
      if (is_wav(bytes)) return audio_input(bytes, input);
      require(
          ending_of(path) == ".json",
          "it is not an image (PNG, JPEG, GIF or BMP), a WAV or a NumPy file, and its name does "
          "not end in .json, .jsonl, .csv or .tsv");
      const Json json = parse_json(bytes);
      return json_value(json.is_object() ? pick_member(json, input) : json, input);
    } catch (...) {
      throw current_error(fmt::format("'{}'", path));
    }
  }

  void add_value(const Endpoint& input, const std::string& value) {
    add(input, [&] {
      if (is_file(value) || names_numpy_file(value)) return read_file(value, input);
      return fit_string(parse_literal(value, input.dtype == DType::kString), input);
    });
  }

  void add_named(const Endpoint& input, const std::string& value) {
    if (input.dtype != DType::kString && names_table(value)) return add_table({value, input});
    add_value(input, value);
  }

  void add_table(TableFile table) {
    require(!inputs_.table, "only one table can be fed, but '{}' is a second", table.path);
    inputs_.table = std::move(table);
  }

  /// Feeds a JSON object's members by their keys, or a list to the only input. False if there is
  /// no such file.
  bool add_json(const std::string& path, const std::vector<core::NodeId>& roots) try {
    if (ending_of(path) != ".json" || !is_file(path)) return false;
    const Json json = parse_json(disk()->read(path));
    if (!json.is_object()) {
      const Endpoint input = only_open_input(roots, path);
      add(input, [&] { return json_value(json, input); });
      return true;
    }
    for (const auto& member : json.items()) {
      const Endpoint input = interface_.input(member.key());
      add(input, [&] { return json_value(member.value(), input); });
    }
    return true;
  } catch (...) {
    throw current_error(fmt::format("'{}'", path));
  }

  /// Feeds the arrays of a .npz file by their names. False if there is no such file, or if it is
  /// one array whose name means nothing.
  bool add_archive(const std::string& path) {
    const std::string bytes = is_file(path) ? disk()->read(path) : "";
    if (!is_npz(bytes)) return false;
    try {
      const NpzReader archive(bytes);
      const std::vector<std::string>& names = archive.names();
      if (names.size() == 1 && !interface_.has_input(names[0])) return false;
      for (size_t i = 0; i < names.size(); ++i) {
        add(interface_.input(names[i]), [&] { return archive.read(i); });
      }
      return true;
    } catch (...) {
      throw current_error(fmt::format("'{}'", path));
    }
  }

  Endpoint only_open_input(const std::vector<core::NodeId>& roots, std::string_view value) const {
    const std::vector<Endpoint> open = interface_.open_inputs(roots, inputs_.endpoints);
    const std::vector<Endpoint> required = interface_.without_defaults(open);
    const std::vector<Endpoint>& choices = required.empty() ? open : required;
    if (choices.size() == 1) return choices[0];
    fail("say which input '{}' is for, as NAME=VALUE; {}", value.substr(0, 100),
         choices.empty() ? "the outputs need no further input"
                         : "the choices are " + quoted_list(names_of(choices)));
  }

  const Interface& interface_;
  const PixelOptions& pixels_;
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
  return InputReader(interface, options.pixels).read(options.inputs, roots);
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
