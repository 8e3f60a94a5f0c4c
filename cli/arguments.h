// What the command line asks for.
#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "tenon/precision.h"

namespace tenon::cli {

struct ModelOptions {
  std::string path;
  std::string checkpoint;
  /// Separated by commas. An empty string is the empty set.
  std::optional<std::string> tags;
  std::string signature;
};

/// How a pixel from 0 to 255 becomes a model's value: (pixel - mean) * scale.
struct PixelOptions {
  /// Each is empty, or has one number, or one for each channel.
  std::vector<float> mean;
  std::vector<float> scale;
  bool is_bgr = false;
};

enum class TextFormat { kCsv, kJson, kJsonLines };

struct TextOptions {
  /// Of text that has no byte order mark.
  std::string encoding = "UTF-8";
  /// Of text whose name does not say.
  std::optional<TextFormat> format;
};

struct TableOptions {
  std::vector<std::string> kept_columns;
  /// Separated by commas.
  std::string columns;
  /// Zero means that there is no header.
  std::optional<int> header_row;
  std::optional<char> decimal_mark;
  /// Unset means that they are skipped only where no result would lose its row by that.
  std::optional<bool> keeps_empty_rows;
  /// Zero means as many rows as suit their size.
  int batch_size = 0;
};

struct RunOptions {
  ModelOptions model;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> init_ops;
  std::string save_path;
  /// Zero means one for each core.
  int threads = 0;
  Precision precision = Precision::kFloat32;
  PixelOptions pixels;
  TextOptions text;
  TableOptions table;
  std::string labels_path;
  /// Zero means five, or one for a table.
  int top = 0;
};

struct InspectOptions {
  ModelOptions model;
  bool nodes = false;
  bool variables = false;
  bool json = false;
};

struct BenchOptions {
  RunOptions run;
  bool profile = false;
  bool json = false;
};

struct ConvertOptions {
  ModelOptions model;
  std::string destination;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool freeze = false;
  bool optimize = false;
};

struct DrawOptions {
  /// Only its model, inputs and outputs are set.
  RunOptions run;
  std::string destination;
  /// Zero means what fits a page.
  int depth = 0;
  bool colors_memory = false;
};

struct OpsOptions {
  bool json = false;
};

struct MergeOptions {
  enum class Way { kConcat, kCompose, kAverage };

  Way way = Way::kConcat;
  std::vector<std::string> paths;
  /// Each is empty, or has one word for all the models, or one for each.
  std::vector<std::string> checkpoints;
  std::vector<std::string> tags;
  std::vector<std::string> signatures;
  /// Each is "OUTPUT=INPUT".
  std::vector<std::string> connections;
  /// What becomes of the merged model. Its `model` is not set.
  ConvertOptions result;
};

struct ServeOptions {
  /// Its signature is not set, since each request names its own.
  ModelOptions model;
  /// If empty, it comes from the path.
  std::string name;
  std::string host = "127.0.0.1";
  /// Zero turns a port off.
  int grpc_port = 8500;
  int rest_port = 8501;
  int threads = 0;
  Precision precision = Precision::kFloat32;
  bool batches = false;
};

/// The answer to --help or --version.
struct Help {
  std::string text;
};

using Command = std::variant<Help, RunOptions, InspectOptions, BenchOptions, ConvertOptions,
                             MergeOptions, DrawOptions, ServeOptions, OpsOptions>;

struct CommandLine {
  Command command;
  /// For the whole command.
  std::optional<std::chrono::duration<double>> timeout;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `UsageError`.
CommandLine parse_arguments(int count, const char* const* words);

}  // namespace tenon::cli
